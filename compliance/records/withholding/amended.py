"""Subgroup figures of test data that were amended by a few patients, randomly rounded.

The dossiers from before the amendment are sealed. Exact figures beside theirs would show the group of each patient who
was added, removed or corrected. Overall figures stay exact, since they name no group.
"""

import math
from collections import Counter
from collections.abc import Mapping

from compliance.estimators.catalogue import BY_NAME
from compliance.gate.results import TOO_FEW, Assessment, Comparison, CriterionResult, Group
from compliance.gate.verdict import split
from compliance.records.withholding.limits import Limit, agreeing
from compliance.records.withholding.rounding import Rounding, round_number
from evidence.records.measurements import Measurement
from evidence.records.metrics import Estimate, Metric
from evidence.records.rare_labels import SMALLEST_COUNT

Measurements = Mapping[str, Measurement]


def differ_by_few(before: Measurements, after: Measurements) -> bool:
    """Whether a group's count of a class has moved by under ten, and not as between two unrelated sets of cases."""
    then, now = _counts(before), _counts(after)
    for column in then.keys() & now.keys():
        cells = [(then[column][each], now[column][each]) for each in {*then[column], *now[column]}]
        moves = [new - old for old, new in cells]
        related = min(moves) >= 0 or max(moves) <= 0 or sum(map(abs, moves)) < 2 * SMALLEST_COUNT
        if related and any(0 < abs(new - old) < SMALLEST_COUNT for old, new in cells):
            return True
    return False


def _counts(measurements: Measurements) -> dict[str, Counter[tuple[str, bool | None]]]:
    """By column, the patients of each label and class."""
    found: dict[str, Counter[tuple[str, bool | None]]] = {}
    for measurement in (each for each in measurements.values() if not each.public):
        for column in measurement.groups:
            patients = {(row.tags[column], row.truth, row.cluster) for row in measurement.rows if column in row.tags}
            found[column] = found.get(column, Counter()) | Counter(each[:2] for each in patients)
    return found


def with_rounded_groups(pooled: Assessment, measurements: Measurements, key: str) -> Assessment:
    """A pooled assessment, with every figure that depends on who is in which group rounded."""
    private = {name: each for name, each in measurements.items() if each.groups and not each.public}
    metrics = {metric.name: metric for each in private.values() for metric in each.metrics}
    rows = {(name, column): split(each.rows, column) for name, each in private.items() for column in each.groups}

    def shown(metric: Metric, column: str, label: str | None, exact: Estimate, *, relative: bool = False) -> Estimate:
        if exact.value is None:
            return exact
        judged = [
            (ruling, each)
            for ruling in pooled.rulings
            for each in ruling.comparisons
            if (ruling.criterion.metric, ruling.criterion.each or metric.across, each.group)
            == (metric.name, column, label)
            if relative == (ruling.criterion.margin is not None) and not each.pooled
        ]
        part, rounding = rows[metric.audit, column].get(label or ""), Rounding(key).at(metric.name, column, label)
        patients = metric.parameters["smallest"] if metric.across else exact.n or 0
        patients = BY_NAME[metric.estimator].size(metric, part) if part else patients
        if (step := rounding.step(patients)) is None:
            return Estimate(reason=TOO_FEW)
        if metric.bounds != (0, 1) and exact.low is not None and exact.high is not None and exact.high > exact.low:
            step = round_number(step * (exact.high - exact.low) * math.sqrt(patients) / 2)  # in the figure's own unit
        found = rounding.estimate(exact, step, (-math.inf, math.inf) if relative else metric.bounds)
        found = agreeing(found, exact, list(Limit.of(metric, judged)), step)
        return found.model_copy(update={"n": None, "method": exact.method})

    def of_group(group: Group) -> Group:
        figures = {name: shown(metrics[name], group.column, group.label, each) for name, each in group.metrics.items()}
        return group.model_copy(update={"size": None, "metrics": figures})

    def of_ruling(ruling: CriterionResult) -> CriterionResult:
        metric, relative = metrics.get(ruling.criterion.metric), ruling.criterion.margin is not None
        if metric is None or not (column := ruling.criterion.each or metric.across):
            return ruling

        def of_comparison(own: Comparison) -> Comparison:
            exact = {name: each for name, each in own if isinstance(each, Estimate)}
            return own.model_copy(
                update={name: shown(metric, column, own.group, each, relative=relative) for name, each in exact.items()}
            )

        return ruling.model_copy(update={"comparisons": tuple(map(of_comparison, ruling.comparisons))})

    gaps = {name: shown(each, each.across, None, pooled.metrics[name]) for name, each in metrics.items() if each.across}
    groups = {name: tuple(map(of_group, each)) for name, each in pooled.groups.items() if name in private}
    rulings = tuple(map(of_ruling, pooled.rulings))
    return pooled.model_copy(
        update={"rulings": rulings, "metrics": pooled.metrics | gaps, "groups": pooled.groups | groups}
    )
