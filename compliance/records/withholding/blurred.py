"""The figures of an audit before release that are rounded at random, because exact ones would tell of a few patients.

Subgroups' are, after some amendments of the test data (`amended`). So are those that would give a rare class's count.
"""

import math
from collections.abc import Mapping

from compliance.estimators.catalogue import BY_NAME
from compliance.gate.results import TOO_FEW, Assessment, Comparison, CriterionResult, Group
from compliance.gate.verdict import split
from compliance.records.withholding.limits import Limit, agreeing
from compliance.records.withholding.rounding import Rounding, round_number
from evidence.records import digest
from evidence.records.measurements import Measurement
from evidence.records.metrics import Estimate, Metric


def with_rounded_figures(pooled: Assessment, measurements: Mapping[str, Measurement], key: str | None) -> Assessment:
    """`key` is given if the test data were so amended."""
    figures = _Figures(pooled, measurements, key)
    shown = {
        "rulings": tuple(map(figures.ruling, pooled.rulings)),
        "metrics": {name: figures.shown(name, None, None, each) for name, each in pooled.metrics.items()},
        "groups": {audit: tuple(figures.group(audit, e) for e in groups) for audit, groups in pooled.groups.items()},
        "context": {name: kept for name, each in pooled.context.items() if (kept := figures.context(name, each))},
    }
    return pooled.model_copy(update=shown)


class _Figures:
    def __init__(self, pooled: Assessment, measurements: Mapping[str, Measurement], key: str | None) -> None:
        self._rulings, self._measurements = pooled.rulings, measurements
        self._metrics = {metric.name: metric for each in measurements.values() for metric in each.metrics}
        self._amended = {name for name, each in measurements.items() if key and each.groups and not each.public}
        rounded = {name: each for name, each in measurements.items() if each.rounded or name in self._amended}
        self._groups = {(name, column): split(e.rows, column) for name, e in rounded.items() for column in e.groups}
        # A patient's pseudonym is as secret as a key, and the same for all versions, or the rounding would average out.
        self._keys = {
            name: key or digest(min((row.cluster for row in each.rows), default="")) for name, each in rounded.items()
        }

    def group(self, audit: str, group: Group) -> Group:
        figures = {name: self.shown(name, group.column, group.label, each) for name, each in group.metrics.items()}
        return group.model_copy(update={"size": None if audit in self._amended else group.size, "metrics": figures})

    def ruling(self, ruling: CriterionResult) -> CriterionResult:
        name, column, relative = ruling.criterion.metric, ruling.criterion.each, ruling.criterion.margin is not None

        def of_comparison(own: Comparison) -> Comparison:
            exact = {field: each for field, each in own if isinstance(each, Estimate)}
            found = {field: self.shown(name, column, own.group, e, relative=relative) for field, e in exact.items()}
            return own.model_copy(update=found)

        return ruling.model_copy(update={"comparisons": tuple(map(of_comparison, ruling.comparisons))})

    def context(self, name: str, exact: Mapping[str, Estimate]) -> dict[str, Estimate]:
        metric = self._metrics[name]
        if name not in self._measurements[metric.audit].rounded:
            return dict(exact)
        found = {title: self._rounded(metric, None, None, each, relative=True)[0] for title, each in exact.items()}
        return {} if any(each.value is None for each in found.values()) else found

    def shown(
        self, name: str, column: str | None, label: str | None, exact: Estimate, *, relative: bool = False
    ) -> Estimate:
        if exact.value is None or name.partition(".")[0] not in self._keys:
            return exact
        metric = self._metrics[name]
        column = column or metric.across
        if name not in self._measurements[metric.audit].rounded and not (column and metric.audit in self._amended):
            return exact
        found, step = self._rounded(metric, column, label, exact, relative=relative)
        judged = [
            (ruling, each)
            for ruling in self._rulings
            for each in ruling.comparisons
            if (ruling.criterion.metric, ruling.criterion.each or metric.across, each.group) == (name, column, label)
            if relative == (ruling.criterion.margin is not None) and not each.pooled
        ]
        return agreeing(found, exact, list(Limit.of(metric, judged)), step) if step else found

    def _rounded(
        self, metric: Metric, column: str | None, label: str | None, exact: Estimate, *, relative: bool
    ) -> tuple[Estimate, float | None]:
        """With the step that it is rounded to."""
        rounding = Rounding(self._keys[metric.audit]).at(metric.name, column, label)
        rows = self._groups[metric.audit, column].get(label or "") if column else self._measurements[metric.audit].rows
        patients = metric.parameters["smallest"] if metric.across else exact.n or 0
        patients = BY_NAME[metric.estimator].size(metric, rows) if rows else patients
        if exact.value is None or (step := rounding.step(patients)) is None:
            return Estimate(reason=TOO_FEW), None
        if metric.bounds != (0, 1) and exact.low is not None and exact.high is not None and exact.high > exact.low:
            step = round_number(step * (exact.high - exact.low) * math.sqrt(patients) / 2)  # in the figure's own unit
        found = rounding.estimate(exact, step, (-math.inf, math.inf) if relative else metric.bounds)
        return found.model_copy(update={"n": None, "method": exact.method}), step
