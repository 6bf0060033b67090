"""An assessment's figures worked out again, with each pool of subgroups as one group."""

from collections.abc import Collection, Mapping

from compliance.estimators.catalogue import BY_NAME, Estimators
from compliance.estimators.samples import Rows, select
from compliance.gate.results import POOLED, WITHHELD, Assessment, Comparison, CriterionResult, Group
from compliance.gate.verdict import Baseline, judge
from compliance.plan import Plan, Role
from compliance.records.withholding.pools import Pools
from evidence.records.measurements import Measurement
from evidence.records.metrics import Estimate, Metric
from evidence.records.observations import Observation
from evidence.records.rare_labels import SMALLEST_COUNT

POOL = "Pooled groups"
WITH_POOLS = ", with small groups pooled"


def pooled_assessment(
    plan: Plan, assessment: Assessment, measurements: Mapping[str, Measurement], baselines: Mapping[Role, Baseline]
) -> Assessment:
    """The assessment with no figure from which a small group's counts follow."""
    private = {name: each for name, each in measurements.items() if each.groups and not each.public}
    figures = _Figures(plan, private, baselines)
    metrics = {metric.name: metric for each in private.values() for metric in each.metrics}
    shown = {
        "rulings": tuple(
            figures.ruling(each, metrics[each.criterion.metric]) if each.criterion.metric in metrics else each
            for each in assessment.rulings
        ),
        "metrics": {
            name: figures.overall(metrics[name], each) if name in metrics else each
            for name, each in assessment.metrics.items()
        },
        "groups": {
            audit: figures.groups(private[audit], each) if audit in private else each
            for audit, each in assessment.groups.items()
        },
    }
    return assessment.model_copy(update=shown)


class _Figures:
    def __init__(self, plan: Plan, measurements: Mapping[str, Measurement], baselines: Mapping[Role, Baseline]) -> None:
        self._plan, self._measurements, self._baselines = plan, measurements, baselines
        self._pools, self._estimators = Pools(plan, measurements.values()), Estimators(plan.confidence, plan.seed)
        self._pooled: dict[tuple[str, str, frozenset[str]], Rows] = {}

    def overall(self, metric: Metric, estimate: Estimate) -> Estimate:
        """A gap is one group's figure less another's."""
        if estimate.value is None:
            return estimate
        if metric.across and (pool := self._pool_in_gap(metric, metric.across)):
            found = self._estimators.estimate(metric, self._with_pool(metric, metric.across, pool))
            if found.value is None:
                return Estimate(reason=POOLED)
            return found.model_copy(update={"method": f"{found.method}{WITH_POOLS}"})
        return estimate

    def groups(self, measurement: Measurement, groups: tuple[Group, ...]) -> tuple[Group, ...]:
        """Each column's groups, and after them its pool."""
        shown = []
        for column in measurement.groups:
            metrics = [metric for metric in measurement.metrics if metric.by_group]
            pools = {metric.name: self._pools.of(metric, column) for metric in metrics}
            for group in (each for each in groups if each.column == column):
                hidden = {name: Estimate(reason=POOLED) for name, pool in pools.items() if group.label in pool}
                size = group.size if not hidden and (group.size or 0) >= SMALLEST_COUNT else None
                shown.append(group.model_copy(update={"size": size, "metrics": group.metrics | hidden}))
            if together := {
                each.name: self._of_pool(each, column, pool) for each in metrics if (pool := pools[each.name])
            }:
                shown.append(Group(column=column, label=POOL, pooled=True, metrics=together))
        return tuple(shown)

    def ruling(self, ruling: CriterionResult, metric: Metric) -> CriterionResult:
        if column := ruling.criterion.each:
            comparisons = self._by_group(ruling, metric, column)
        elif metric.across and ruling.comparisons and (pool := self._pool_in_gap(metric, metric.across)):
            rows = self._with_pool(metric, metric.across, pool)
            found = self._judged(ruling, metric, rows, metric.across, pool)
            comparisons = [_in_place_of(each, found) for each in ruling.comparisons]
        else:
            comparisons = [
                each.model_copy(update={name: self.overall(metric, one) for name, one in _estimates(each).items()})
                for each in ruling.comparisons
            ]
        return ruling.model_copy(update={"comparisons": tuple(comparisons)})

    def _by_group(self, ruling: CriterionResult, metric: Metric, column: str) -> list[Comparison]:
        pool, comparisons = self._pools.of(metric, column), list(map(_uncounted, ruling.comparisons))
        hidden = {each.group for each in comparisons if each.group in pool and each.estimate.value is not None}
        if not hidden:
            return comparisons
        counts, rows = self._pools.counts(metric, column), self._together(metric, column, pool)
        found = self._judged(ruling, metric, rows, column, pool) if rows else None

        def shown(own: Comparison) -> Comparison:
            if counts[own.group or ""] < SMALLEST_COUNT:  # the pool's figure would be mostly other groups'
                return Comparison(group=own.group, outcome=own.outcome, estimate=Estimate(reason=WITHHELD))
            return _uncounted(_in_place_of(own, found))

        return [shown(each) if each.group in hidden else each for each in comparisons]

    def _judged(
        self, ruling: CriterionResult, metric: Metric, rows: Rows, column: str, pool: set[str]
    ) -> Comparison | None:
        role, theirs = ruling.criterion.no_worse_than, None
        if role:
            theirs = _relabelled(self._baselines[role].measurements[metric.audit].rows, column, pool)
        plan = self._plan.model_copy(update={"min_group": 1})
        return next(iter(judge(plan, ruling.criterion, metric, rows, theirs).comparisons), None)

    def _of_pool(self, metric: Metric, column: str, pool: set[str]) -> Estimate:
        counts = self._pools.counts(metric, column)
        if sum(counts.get(label, 0) for label in pool) < SMALLEST_COUNT:
            return Estimate(reason=WITHHELD)
        return self._estimators.estimate(metric, self._together(metric, column, pool))

    def _together(self, metric: Metric, column: str, pool: set[str]) -> Rows:
        """The pool's rows as one group."""
        return [row for row in select(metric, self._with_pool(metric, column, pool)) if row.tags.get(column) == POOL]

    def _pool_in_gap(self, metric: Metric, column: str) -> set[str]:
        """The pool, if the gap compares any of its groups."""
        if not (pool := self._pools.of(metric, column)):
            return pool
        rows = select(metric, self._rows(metric))
        compared = {row.tags.get(column) for row in rows} - set(BY_NAME[metric.estimator].left_out(metric, rows))
        return pool if pool & compared else set()

    def _with_pool(self, metric: Metric, column: str, pool: set[str]) -> Rows:
        """All the audit's rows, with the pool as one group. Most metrics share a pool."""
        if (key := (metric.audit, column, frozenset(pool))) not in self._pooled:
            self._pooled[key] = _relabelled(self._rows(metric), column, pool)
        return self._pooled[key]

    def _rows(self, metric: Metric) -> Rows:
        return self._measurements[metric.audit].rows


def _relabelled(rows: Rows, column: str, pool: Collection[str]) -> list[Observation]:
    return [
        row.model_copy(update={"tags": row.tags | {column: POOL}}) if row.tags.get(column) in pool else row
        for row in rows
    ]


def _estimates(comparison: Comparison) -> dict[str, Estimate]:
    return {name: found for name, found in comparison if isinstance(found, Estimate)}


def _in_place_of(own: Comparison, pool: Comparison | None) -> Comparison:
    """A group's own outcome, with its pool's figures."""
    if pool is None or pool.estimate.value is None:
        return Comparison(group=own.group, outcome=own.outcome, estimate=Estimate(reason=POOLED))
    return pool.model_copy(update={"group": own.group, "outcome": own.outcome, "pooled": True})


def _uncounted(comparison: Comparison) -> Comparison:
    estimates = _estimates(comparison).items()
    return comparison.model_copy(update={name: each.model_copy(update={"n": None}) for name, each in estimates})
