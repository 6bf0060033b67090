"""Figures that are judged on the estimate: the calibration error and the published scores."""

from compliance.estimators.base import NO_INTERVAL, NOTHING, OPPOSITE, Estimator, Sampling, class_problem, found
from compliance.estimators.point_scores import point_score, resampled_score
from compliance.estimators.samples import Assumption, Rows, scores, select
from compliance.statistics import auroc
from evidence.records.metrics import Estimate, EstimatorName, Metric


class PointScore(Estimator):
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
    paired = False  # each version is asked about its own training rows


class PostureScore(Published):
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


BY_NAME: dict[EstimatorName, Estimator] = {
    "ece": PointScore(),
    "sps.fgsm": Published(),
    "sps.membership": Published(),
    "sps.calibration": Published(),
    "sps.boundary": Published(),
    "sps.score": PostureScore(),
}
