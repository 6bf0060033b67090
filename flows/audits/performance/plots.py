"""The tables and curves of the test rows' risks."""

import math

import numpy as np
from numpy.typing import NDArray

from evidence.intervals import wilson
from evidence.records.exhibits import Axis, Curve, Lines, Mark, Series, Table

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]

_SMALLEST_BIN = 10
_USUAL_BIN = 25


def confusion(truth: Flags, flagged: Flags, threshold: float) -> Table:
    return Table(
        title=f"Decisions at the threshold of {threshold:g}",
        columns=("True class", "Flagged", "Cleared"),
        rows=tuple(
            (name, f"{(cases & flagged).sum():,}", f"{(cases & ~flagged).sum():,}")
            for name, cases in (("Positive", truth), ("Negative", ~truth))
        ),
    )


def roc(truth: Flags, risks: Floats, threshold: float) -> Curve:
    def point(cut: float) -> tuple[float, float]:
        return round(float((risks[~truth] >= cut).mean()), 4), round(float((risks[truth] >= cut).mean()), 4)

    # Quantiles of each class, so that a rare one still gets a smooth line.
    steps = np.linspace(0, 1, 101)
    cuts = {threshold, *np.quantile(risks[truth], steps), *np.quantile(risks[~truth], steps)}
    return Curve(
        title="ROC curve",
        x_label="1 − specificity",
        y_label="Sensitivity",
        points=tuple(sorted({(0.0, 0.0), *map(point, cuts)})),
        marks=(point(threshold),),
        note="The dot is the threshold; the diagonal is guessing.",
    )


def reliability(truth: Flags, risks: Floats, cluster: NDArray[np.intp]) -> Lines:
    """Bins of equal size, as those of equal width put nearly all patients of a rare outcome in the first."""
    count = int(np.clip(len(risks) // _USUAL_BIN, 2, 10))
    cuts = np.quantile(risks, np.linspace(0, 1, count + 1)[1:-1])
    # A risk that enough cases share to fill a bin gets one to itself, so that it does not swallow its neighbours.
    shared = [cut for cut in cuts if (risks == cut).sum() >= len(risks) / count]
    bins = np.searchsorted(cuts, risks) + np.searchsorted(shared, risks, "right")
    members = [among for n in np.unique(bins) if len(set(cluster[among := bins == n].tolist())) >= _SMALLEST_BIN]
    rates = [(round(float(risks[among].mean()), 4), *_rate(truth[among], cluster[among])) for among in members]
    top = min(1.0, math.ceil(max((max(each) for each in rates), default=1) * 10 + 1e-9) / 10)
    return Lines(
        title="Calibration",
        x=Axis(label="Risk given", low=0, high=top),
        y=Axis(label="Rate observed", low=0, high=top),
        series=(
            Series(
                name="This version",
                points=tuple((risk, rate) for risk, rate, _, _ in rates),
                band=tuple((risk, low, high) for risk, _, low, high in rates),
                draw="both",
            ),
            Series(name="Ideal", points=((0, 0), (top, top)), draw="guide"),
        ),
        note=f"With 95% intervals. Bins of under {_SMALLEST_BIN} patients are left out.",
    )


def decision_curve(truth: Flags, risks: Floats, threshold: float) -> Lines:
    prevalence = float(truth.mean())
    top = min(0.95, math.ceil(max(float(np.quantile(risks, 0.99)), 1.5 * threshold, 1.5 * prevalence) * 10) / 10)
    cuts = np.linspace(0, top, 51).round(4).tolist()

    def benefit(name: str, given: Floats) -> Series:
        worth = (np.where(truth, 1, -cut / (1 - cut))[given >= cut].sum() / len(truth) for cut in cuts)
        return Series(
            name=name, points=tuple((cut, round(float(each), 5)) for cut, each in zip(cuts, worth, strict=True))
        )

    guides = (benefit("Flag everybody", np.ones(len(risks))), Series(name="Flag nobody", points=((0, 0), (top, 0))))
    return Lines(
        title="Decision curve",
        x=Axis(
            label="Risk at which acting is worthwhile",
            low=0,
            high=top,
            references=(Mark(at=threshold, label="Threshold"),),
        ),
        y=Axis(label="Net benefit", low=round(-prevalence / 5, 5)),
        series=(benefit("This version", risks), *(each.model_copy(update={"draw": "guide"}) for each in guides)),
        note="The model helps where its line is above both others.",
    )


def _rate(events: Flags, cluster: NDArray[np.intp]) -> tuple[float, float, float]:
    """With Wilson's interval, on as many independent rows as would vary as much."""
    rate, n = float(events.mean()), len(events)
    variance = float((np.bincount(cluster, events - rate) ** 2).sum()) / n**2
    trials = len(set(cluster.tolist())) if rate in (0, 1) else 1 / max(1 / n, variance / (rate * (1 - rate)))
    interval = wilson(rate * trials, trials)
    return round(rate, 4), round(interval.low, 4), round(interval.high, 4)
