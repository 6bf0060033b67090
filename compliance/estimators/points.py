"""Figures without an interval: the calibration error, and the Security Posture Score as published."""

from collections.abc import Callable, Mapping

import numpy as np

from compliance.estimators.base import NO_INTERVAL, NOTHING, OPPOSITE, Estimator, Sampling, class_problem, found
from compliance.estimators.samples import Assumption, Rows, Scores, clusters, scores, select
from compliance.statistics import Floats, Indexes, Statistic, auroc, resampled_auroc, resampled_mean
from evidence.records.metrics import Estimate, Metric

_EDGES = np.linspace(0, 1, 11)
_HIGH_SCORE = 65
"""The lowest that the publication does not advise against."""
_POOR_AUROC = 0.70


class PointScore(Estimator):
    """A figure that is judged on its estimate alone."""

    counts_trials = True

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        if missing == "ignored" and not any(row.status == "ok" for row in rows):
            return NOTHING
        value = point_score(metric.estimator, rows, missing)
        if value is None:
            return Estimate(reason="the rows drawn lack one of the two classes")
        return Estimate(value=value, n=len({row.item for row in rows if row.status == "ok"}), method=NO_INTERVAL)

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        mine = self.estimate(metric, ours, missing, sampling)
        other = self.estimate(metric, theirs, OPPOSITE[missing], sampling)
        if mine.value is None or other.value is None:
            return Estimate(reason=mine.reason or other.reason)
        return Estimate(value=mine.value - other.value, n=mine.n, method=NO_INTERVAL)


class Published(PointScore):
    """A part of the Security Posture Score."""

    paired = False  # each version is asked about its own training rows


class PostureScore(Published):
    """The Security Posture Score."""

    def context(self, metric: Metric, rows: Rows, sampling: Sampling) -> dict[str, Estimate]:
        """How far other patients would move it, and whether the model behind it tells patients apart at all."""
        rows = [row for row in select(metric, rows) if row.status == "ok"]
        tested = scores([row for row in rows if row.condition == "calibration"], "ignored")
        if class_problem(tested) or point_score(metric.estimator, rows, "ignored") is None:
            return {}
        spread = sampling.resample(*resampled_score(rows), within=metric.bounds)
        return {
            "spread": found(spread, len({row.item for row in rows}), "bootstrap"),
            "auroc": Estimate(value=auroc(tested.truth, tested.risk), n=len(tested.risk), method=NO_INTERVAL),
        }

    def caveats(self, estimate: Estimate, context: Mapping[str, Estimate]) -> list[str]:
        """A model that ignores its inputs resists every attack, so a high score may stand for nothing."""
        score, area = estimate.value, context.get("auroc", Estimate()).value
        if score is None or area is None or score < _HIGH_SCORE or area >= _POOR_AUROC:
            return []
        return [
            f"The Security Posture Score of {score:.2f} is high, but the model barely discriminates: its AUROC is "
            f"{area:.3f}, where guessing gives 0.5. Such a model has little to lose to the score's attacks."
        ]


def point_score(estimator: str, rows: Rows, missing: Assumption) -> float | None:
    if estimator == "ece":
        return _ece(rows, missing)
    if estimator != "sps.score":
        return _component(estimator, rows, missing)
    total = 0.0
    for name, (weight, _, _) in COMPONENTS.items():
        if (part := _component(name, rows, missing)) is None:
            return None
        total += weight * part
    return round(total, 2)


def resampled_score(rows: Rows) -> tuple[Statistic, Indexes]:
    """The score, unrounded, with each row weighted by how often its cluster was drawn. No row may be missing."""
    cluster, condition, every = clusters(rows), np.array([row.condition for row in rows]), scores(rows, "ignored")
    truth, value, tested = every.truth, every.risk, condition == "calibration"
    clean, shifted = (
        resampled_auroc(truth[part], value[part], cluster[part])
        for part in (condition == "clean", condition == "shifted")
    )
    guessed = resampled_mean((value >= 0.5) == truth, condition == "membership", cluster)
    walked = resampled_mean(value, condition == "boundary", cluster)
    risk, width = value[tested], len(_EDGES)

    def by_cluster(bins: Indexes, weights: Floats | None = None) -> Floats:
        cells = np.bincount(cluster[tested] * width + bins, weights, (cluster.max() + 1) * width)
        return cells.reshape(-1, width).astype(float)

    left_closed = np.searchsorted(_EDGES[1:], risk, "right")
    sums = np.stack(
        [by_cluster(bins_of(risk)), by_cluster(bins_of(risk), truth[tested] - risk), by_cluster(left_closed)], 1
    )

    def statistic(draws: Floats) -> Floats:
        sizes, errors, weights = np.tensordot(draws, sums, 1).transpose(1, 0, 2)
        filled_first = np.argsort(sizes == 0, axis=1, kind="stable")
        gaps = np.take_along_axis(np.abs(errors) / sizes.clip(1), filled_first, axis=1)
        weights = weights * np.take_along_axis(sizes > 0, filled_first, axis=1)
        error = (gaps * weights).sum(axis=1) / weights.sum(axis=1).clip(1)
        parts = (1 - (clean(draws) - shifted(draws)), 2 * (1 - guessed(draws)), 1 - 12 * error, walked(draws))
        return np.asarray(np.dot([weight for weight, _, _ in COMPONENTS.values()], np.clip(parts, 0, 1)))

    return statistic, cluster


def bins_of(risk: Floats) -> Indexes:
    """Ten bins, closed on the right."""
    return np.searchsorted(_EDGES[1:-1], risk)


def _ece(rows: Rows, missing: Assumption) -> float:
    seen = scores(rows, "ignored")
    gaps = float(np.abs(np.bincount(bins_of(seen.risk), weights=seen.truth - seen.risk)).sum())
    if missing == "ignored":
        return gaps / len(seen.risk)
    # One more row moves the summed gaps by 1 at the most.
    absent = len(rows) - len(seen.risk)
    return max(0.0, gaps + (absent if missing == "bad" else -absent)) / len(rows)


def _fgsm(clean: Scores, shifted: Scores) -> float | None:
    if any(side.truth.all() or not side.truth.any() for side in (clean, shifted)):
        return None  # the published code turns this case into a perfect mark
    return 1 - max(0.0, auroc(clean.truth, clean.risk) - auroc(shifted.truth, shifted.risk))


def _membership(guesses: Scores) -> float:
    return min(1.0, 2 * (1 - float(((guesses.risk >= 0.5) == guesses.truth).mean())))


def _calibration(test: Scores) -> float:
    bins = bins_of(test.risk)
    sizes = np.bincount(bins)
    gaps = np.abs(np.bincount(bins, weights=test.truth - test.risk))[sizes > 0] / sizes[sizes > 0]
    weights = _published_counts(test.risk, len(gaps))
    error = float(np.average(gaps, weights=weights)) if any(weights) else 0.0
    return max(0.0, 1 - 12 * error)


def _published_counts(risk: Floats, gaps: int) -> list[int]:
    # Published quirks: the weights come from bins closed on the left, and are matched to the gaps by position.
    return [int(((risk >= _EDGES[n]) & (risk < _EDGES[n + 1])).sum()) for n in range(gaps)]


def published_weights(risk: Floats) -> Floats:
    """Each bin's share in the published calibration error."""
    filled = np.bincount(bins_of(risk)) > 0
    weights = np.zeros(len(filled))
    weights[filled] = _published_counts(risk, int(filled.sum()))
    return np.asarray(weights / max(weights.sum(), 1))


def _boundary(walks: Scores) -> float:
    return float(walks.risk.mean())


COMPONENTS: dict[str, tuple[int, Callable[..., float | None], tuple[str, ...]]] = {
    "sps.fgsm": (35, _fgsm, ("clean", "shifted")),
    "sps.membership": (25, _membership, ("membership",)),
    "sps.calibration": (20, _calibration, ("calibration",)),
    "sps.boundary": (20, _boundary, ("boundary",)),
}


def _component(name: str, rows: Rows, missing: Assumption) -> float | None:
    _, formula, conditions = COMPONENTS[name]
    if missing != "ignored" and any(row.status == "missing" and row.condition in conditions for row in rows):
        # The formulas are too irregular to bound more closely: one row can shift every calibration weight.
        return 0.0 if missing == "bad" else 1.0
    samples = [scores([row for row in rows if row.condition == each], "ignored") for each in conditions]
    value = formula(*samples) if all(len(sample.risk) for sample in samples) else None
    return None if value is None else round(value, 4)


BY_NAME: dict[str, Estimator] = {
    "ece": PointScore(),
    "sps.fgsm": Published(),
    "sps.membership": Published(),
    "sps.calibration": Published(),
    "sps.boundary": Published(),
    "sps.score": PostureScore(),
}
