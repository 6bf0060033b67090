"""The mean agreement of outlines, over the cases in which either mask has the structure."""

import numpy as np

from compliance.estimators.base import NOTHING, PERFECT, Estimator
from compliance.estimators.means import Mean
from compliance.estimators.samples import Assumption, Rows, select
from compliance.estimators.score import Cases, Figure
from evidence.records.metrics import Estimate, Metric
from evidence.records.observations import Observation, Slot


class MeanWherePresent(Mean):
    """A row's `truth` says whether the reference has the structure. It has no value if neither mask has.

    Giving such a case a perfect score would reward a model that outlines nothing, and leaving out every empty
    reference would hide its false outlines.
    """

    def figure(
        self, metric: Metric, rows: Rows, cases: Cases, missing: Assumption, confidence: float
    ) -> tuple[Figure, int] | Estimate:
        def value(row: Observation) -> float | None:
            if row.status == "ok" or missing == "ignored":
                return row.value
            return metric.bounds[metric.better == "lower"] if missing == "bad" else self.perfect(metric, row).value

        values = np.array([value(row) for row in rows], dtype=float)
        if not (counted := ~np.isnan(values)).any():
            return NOTHING
        return cases.mean(values[counted], counted, metric.bounds), int(counted.sum())

    def perfect(self, metric: Metric, slot: Slot) -> Observation:
        return slot.seen(PERFECT, value=metric.ideal if slot.truth else None)

    def size(self, metric: Metric, rows: Rows) -> int:
        """By the reference alone, so that no model decides which groups are judged."""
        return len({row.cluster for row in select(metric, rows) if row.truth})


BY_NAME: dict[str, Estimator] = {"mean.where_present": MeanWherePresent()}
