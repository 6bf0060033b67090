"""Every estimator that a metric may name. A new one is a module with a `BY_NAME`, listed here.

A released estimator's results never change: a better one gets a new name. So this vigil recomputes every earlier
bundle with the code that made it, and asks to be upgraded for a name that it does not know.
"""

from dataclasses import dataclass

from compliance.estimators import (
    agent,
    calibration,
    classes,
    composites,
    detection,
    errors,
    field,
    field_cases,
    field_stays,
    gaps,
    means,
    outlines,
    perturbed,
    points,
    precision,
    risks,
    security,
    sequential,
    shares,
    stays,
    stress,
    survival,
)
from compliance.estimators.base import NOTHING, Estimator, Sampling, absent_class
from compliance.estimators.samples import Assumption, Rows, pair, select
from compliance.estimators.treatment import allowing_for_treatment
from evidence.errors import IntegrityError
from evidence.records.metrics import Estimate, Metric
from evidence.records.observations import UNPAIRED

ESTIMATORS = 3
"""The edition of the rules that `verify` recomputes: the gate, the checks of observations, and what is withheld."""


class _Catalogue(dict[str, Estimator]):
    def __missing__(self, name: str) -> Estimator:
        raise IntegrityError(f"This vigil has no estimator called `{name}`. Upgrade vigil to recompute that metric.")


_MODULES = (
    *(agent, calibration, classes, composites, detection, errors, field, field_cases, field_stays, gaps, means),
    *(outlines, points, precision, risks, security, sequential, shares, stays, stress, survival),
)
BY_NAME = _Catalogue(entry for module in _MODULES for entry in module.BY_NAME.items())
BY_NAME |= perturbed.by_name(BY_NAME)


@dataclass(frozen=True)
class Estimators(Sampling):
    """Estimates any metric, at one confidence level."""

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption = "ignored") -> Estimate:
        rows = select(metric, rows)
        if not any(row.status == "ok" or missing != "ignored" for row in rows):
            return NOTHING if metric.truth is None else Estimate(n=0, reason=absent_class(metric.truth))
        found = BY_NAME[metric.estimator].estimate(metric, rows, missing, self)
        return allowing_for_treatment(metric, rows, found, missing)

    def compare(self, metric: Metric, candidate: Rows, baseline: Rows, missing: Assumption = "ignored") -> Estimate:
        """Candidate minus baseline. `missing` is assumed of the candidate, and its opposite of the baseline."""
        method = BY_NAME[metric.estimator]
        candidate, baseline = select(metric, candidate), select(metric, baseline)
        ours, theirs = pair(candidate, baseline)
        if missing == "ignored":
            ours, theirs = pair(*([row for row in side if row.status == "ok"] for side in (ours, theirs)))
        if not ours:
            return Estimate(n=0, reason=UNPAIRED)
        if not method.paired:
            return method.compare(metric, candidate, baseline, missing, self)
        # Names may have been hashed in one exam and not in the other.
        theirs = [
            row if row.item == twin.item else row.model_copy(update={"item": twin.item})
            for row, twin in zip(theirs, ours, strict=True)
        ]
        return method.compare(metric, ours, theirs, missing, self)
