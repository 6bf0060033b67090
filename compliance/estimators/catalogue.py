"""The closed set of estimators.

A released estimator's results never change: a better one gets a new name. Adding names raises `ESTIMATORS`, so that
an older vigil asks to be upgraded, while this one recomputes bundles of every earlier number with the same code.
"""

from dataclasses import dataclass

from compliance.estimators import (
    agent,
    calibration,
    composites,
    errors,
    field,
    gaps,
    means,
    points,
    risks,
    security,
    sequential,
    shares,
    stays,
    stress,
)
from compliance.estimators.base import NOTHING, Estimator, Sampling, absent_class
from compliance.estimators.samples import Assumption, Rows, pair, select
from evidence.records.metrics import Estimate, EstimatorName, Metric

ESTIMATORS = 3
"""Stands for all that `verify` recomputes: these, the gate, the checks of observations, and what is withheld."""

BY_NAME: dict[EstimatorName, Estimator] = {
    **shares.BY_NAME,
    **risks.BY_NAME,
    **points.BY_NAME,
    **calibration.BY_NAME,
    **gaps.BY_NAME,
    **stays.BY_NAME,
    **security.BY_NAME,
    **stress.BY_NAME,
    **field.BY_NAME,
    **sequential.BY_NAME,
    **agent.BY_NAME,
    **means.BY_NAME,
    **composites.BY_NAME,
    **errors.BY_NAME,
}


@dataclass(frozen=True)
class Estimators(Sampling):
    def estimate(self, metric: Metric, rows: Rows, missing: Assumption = "ignored") -> Estimate:
        rows = select(metric, rows)
        if not any(row.status == "ok" or missing != "ignored" for row in rows):
            return NOTHING if metric.truth is None else Estimate(n=0, reason=absent_class(metric.truth))
        return BY_NAME[metric.estimator].estimate(metric, rows, missing, self)

    def compare(self, metric: Metric, candidate: Rows, baseline: Rows, missing: Assumption = "ignored") -> Estimate:
        """Candidate minus baseline. `missing` is assumed of the candidate, and its opposite of the baseline."""
        method = BY_NAME[metric.estimator]
        candidate, baseline = select(metric, candidate), select(metric, baseline)
        ours, theirs = pair(candidate, baseline)
        if missing == "ignored":
            ours, theirs = pair(*([row for row in side if row.status == "ok"] for side in (ours, theirs)))
        if not ours:
            return Estimate(n=0, reason="the two versions have no probe in common")
        if not method.paired:
            return method.compare(metric, candidate, baseline, missing, self)
        # Names may have been hashed in one exam and not in the other.
        theirs = [
            row if row.item == twin.item else row.model_copy(update={"item": twin.item})
            for row, twin in zip(theirs, ours, strict=True)
        ]
        return method.compare(metric, ours, theirs, missing, self)
