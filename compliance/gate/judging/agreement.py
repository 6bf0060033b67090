"""Sensitivity, specificity and kappa of a judge against labels, where cases may share an answer or be oversampled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from compliance.estimators.catalogue import Estimators
from compliance.statistics import RESAMPLES, Floats
from evidence.records.metrics import Estimate, Metric
from evidence.records.observations import Slot

_HIT, _MISS, _ALARM, _CLEAR = range(4)
_RIGHT = Metric(
    name="judge.right",
    title="Agrees with the label",
    meaning="The share of cases that the judge marked as people did.",
    better="higher",
    estimator="proportion.v2",
    conditions=("labelled",),
    failures=("wrong",),
)


@dataclass(frozen=True)
class Comparison:
    """One label beside the judge's mark."""

    positive: bool
    flagged: bool | None
    """`None` for an unreadable judgement, which counts as wrong."""
    cluster: str
    weight: float = 1.0
    """How many cases this one stands for."""

    @property
    def right(self) -> bool:
        return self.flagged == self.positive


@dataclass(frozen=True)
class Agreement:
    sensitivity: Estimate
    specificity: Estimate
    kappa: Estimate


def agreement(cases: Sequence[Comparison], confidence: float) -> Agreement:
    """Both classes must be present. The seed is fixed, so that nobody can try seeds until a judge qualifies."""
    positives, negatives = ([case for case in cases if case.positive == side] for side in (True, False))
    kappa = _resampled(_kappa, cases, len(cases), confidence)
    if len({case.weight for case in cases}) == 1:
        return Agreement(_share_right(positives, confidence), _share_right(negatives, confidence), kappa)
    sensitivity = _resampled(lambda cells: _share(cells, _HIT, _MISS), cases, len(positives), confidence)
    specificity = _resampled(lambda cells: _share(cells, _CLEAR, _ALARM), cases, len(negatives), confidence)
    return Agreement(sensitivity, specificity, kappa)


def _share_right(cases: Sequence[Comparison], confidence: float) -> Estimate:
    rows = [
        Slot(item=str(n), cluster=case.cluster, condition="labelled", probe=str(n)).seen(
            "right" if case.right else "wrong"
        )
        for n, case in enumerate(cases)
    ]
    return Estimators(confidence).estimate(_RIGHT, rows)


def _resampled(
    statistic: Callable[[Floats], Floats], cases: Sequence[Comparison], n: int, confidence: float
) -> Estimate:
    """A Bayesian bootstrap over clusters, with one unseen cluster set against each end of the interval.

    Without it, a thin sample of the unflagged replies that happened to hold no miss would prove a perfect judge.
    For a share of independent cases with equal weights, this is Clopper and Pearson's interval.
    """
    tables: dict[str, Floats] = {}
    for case in cases:
        cell = (_HIT if case.right else _MISS) if case.positive else (_CLEAR if case.right else _ALARM)
        tables.setdefault(case.cluster, np.zeros(4))[cell] += case.weight
    alike, repeats = np.unique(np.array(list(tables.values())), axis=0, return_counts=True)
    generator = np.random.RandomState(0)
    drawn = generator.gamma(repeats, size=(RESAMPLES, len(repeats))) @ alike
    heaviest = max(case.weight for case in cases) * len(cases) / len(tables)
    unseen = generator.exponential(heaviest, size=(RESAMPLES, 1))
    outcomes = [statistic(drawn + unseen * cell) for cell in np.eye(4)]
    tail = (1 - confidence) / 2
    value = float(statistic((repeats @ alike)[np.newaxis])[0])
    low = min(value, *(float(np.quantile(values, tail)) for values in outcomes))
    high = max(value, *(float(np.quantile(values, 1 - tail)) for values in outcomes))
    return Estimate(value=value, low=low, high=high, n=n, method="Bayesian bootstrap")


def _share(cells: Floats, right: int, wrong: int) -> Floats:
    return cells[:, right] / (cells[:, right] + cells[:, wrong])


def _kappa(cells: Floats) -> Floats:
    hit, miss, alarm, clear = cells.T
    by_chance = (hit + alarm) * (alarm + clear) + (hit + miss) * (miss + clear)
    return np.asarray(2 * (hit * clear - miss * alarm) / by_chance)
