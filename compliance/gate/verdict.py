"""From observations to a verdict. Pure: the same plan and rows always give the same answer."""

from collections.abc import Mapping, Sequence
from functools import partial

from pydantic import Field

from compliance.estimators.catalogue import BY_NAME, ESTIMATORS, Estimators
from compliance.estimators.samples import Rows, select, unscored
from compliance.gate.judging.correction import corrected
from compliance.gate.judging.labels import LabelledRate
from compliance.gate.judging.qualification import Qualification
from compliance.gate.results import (
    SMALLEST_COUNT,
    UNLABELLED,
    UNQUALIFIED,
    Assessment,
    Check,
    Comparison,
    CriterionResult,
    Group,
    Outcome,
    verdict_of,
)
from compliance.gate.wording import denominator, listing
from compliance.plan import Criterion, Plan, Role
from compliance.plan.modifications import Declaration
from evidence.records import Record
from evidence.records.field_reasons import LONG_RUN
from evidence.records.labels import NOT_RECORDED
from evidence.records.measurements import Measurement
from evidence.records.metrics import Estimate, Metric
from evidence.records.observations import UNDECIDED, Observation
from evidence.records.versions import natural_key

LASTING = "over the last 26 weeks the result is far beyond the limit in the small group"

_WORST_FIRST: tuple[Outcome, ...] = ("fail", "inconclusive", "pass")
_ROUNDING = 1e-12  # 0.85 - 0.9 is not quite -0.05
_FEWEST_SCREENED = 5
_SCREENING_CONFIDENCE = 0.999
"""Groups under `min_group` can be many and their intervals are rough, so only a plain failure counts in one."""
_MANY_ROWS = 50
"""Few patients with this many rows may be many patients under a placeholder id, so their rows are screened too."""


class Baseline(Record):
    version: str
    fingerprint: str | None = None
    chosen_as: str
    """Why this version, in words for the dossier."""
    problem: str | None = None
    """Why it cannot be compared with."""
    measurements: dict[str, Measurement] = Field(default_factory=dict)


def assess(
    plan: Plan,
    measurements: Mapping[str, Measurement],
    baselines: Mapping[Role, Baseline],
    checks: Sequence[Check],
    qualifications: Sequence[Qualification] = (),
    declaration: Declaration | None = None,
    rules: int = ESTIMATORS,
    labelled: Mapping[str, LabelledRate] | None = None,
) -> Assessment:
    """The verdict, with every figure behind it. `rules` is a bundle's `estimators`, when it is recomputed."""
    estimators, labelled = Estimators(plan.confidence, plan.seed), labelled or {}
    deciding = [audit for audit in plan.audits or () if not plan.only_advises(audit)]
    reasons = {audit: _invalidity(audit, measurements, checks) for audit in deciding}
    invalid = {audit: reason for audit, reason in reasons.items() if reason is not None}
    metrics: dict[str, Estimate] = {}
    groups: dict[str, tuple[Group, ...]] = {}
    context: dict[str, dict[str, Estimate]] = {}
    for audit, measurement in measurements.items():
        if audit in invalid:
            metrics |= {metric.name: Estimate(reason="the audit is invalid") for metric in measurement.metrics}
        else:
            metrics |= {metric.name: estimators.estimate(metric, measurement.rows) for metric in measurement.metrics}
            groups[audit] = _groups(measurement, estimators, rules)
            for metric in measurement.metrics:
                if figures := BY_NAME[metric.estimator].context(metric, measurement.rows, estimators):
                    context[metric.name] = figures

    def rule(criterion: Criterion) -> CriterionResult:
        measurement = measurements[criterion.metric.partition(".")[0]]
        metric = next(metric for metric in measurement.metrics if metric.name == criterion.metric)
        if metric.audit not in invalid:
            ruling = _rule(plan, criterion, metric, measurement.rows, baselines, rules)
            # An unqualified judge may still raise the alarm, but its silence clears nothing.
            if ruling.outcome == "pass" and metric.name in unqualified and not plan.judging.waiver:
                alone = metric.partly_judged and _rule(
                    plan, criterion, metric, _unjudged(measurement), baselines, rules
                )
                if not alone or alone.outcome != "pass":
                    ruling = ruling.model_copy(update={"outcome": "inconclusive", "reason": UNQUALIFIED})
            return _with_labels(ruling, metric, labelled.get(metric.name))
        if rules > 2 and is_usable(metric.audit, checks):
            ruling = _rule(plan, criterion, metric, measurement.rows, baselines, rules)
            if ruling.outcome == "fail":  # even with all that is missing at its best
                return ruling
        limit = criterion.limit(metric.better)
        return CriterionResult(criterion=criterion, outcome="invalid", limit=limit, reason=invalid[metric.audit])

    qualified = {each.task: each for each in qualifications if each.meets(plan.judging.at_least)}
    judged = {name: task for measurement in measurements.values() for name, task in measurement.judged.items()}
    trusted = {name: qualified[task] for name, task in judged.items() if task in qualified}
    unqualified = tuple(sorted(judged.keys() - trusted.keys()))
    rulings = tuple(map(rule, plan.criteria))
    return Assessment(
        verdict=verdict_of(rulings, bool(invalid), declaration),
        declaration=declaration,
        rulings=rulings,
        metrics=metrics,
        groups=groups,
        context=context,
        invalid=invalid,
        public=tuple(sorted(audit for audit, measurement in measurements.items() if measurement.public)),
        unqualified=unqualified,
        labelled={name: rate.estimate for name, rate in labelled.items()},
        corrected={
            metric.name: corrected(metrics[metric.name], trusted[metric.name], plan.confidence)
            for measurement in measurements.values()
            for metric in measurement.metrics
            if metric.name in trusted and _counts_single_judgements(metric, measurement.rows)
        },
    )


def is_usable(audit: str, checks: Sequence[Check]) -> bool:
    """Whether an audit's rows can be relied on as far as they go: it is valid, or invalid only for what it lacks."""
    own = [check for check in checks if check.audit in (None, audit)]
    return any(check.audit for check in own) and all(check.completeness for check in own if check.invalidates)


def judge(
    plan: Plan, criterion: Criterion, metric: Metric, rows: Rows, baseline: Rows | None = None, rules: int = ESTIMATORS
) -> CriterionResult:
    """One criterion, on all the rows or on each large enough group of them."""
    if criterion.margin is None:
        metric = metric.facing(criterion.limit(metric.better))
    method, twins = BY_NAME[metric.estimator], {row.probe: row for row in baseline or ()}

    def compare(group: str | None, part: Rows, confidence: float = plan.confidence) -> Comparison:
        theirs = baseline
        if baseline is not None and group is not None and method.paired:
            theirs = [twins[row.probe] for row in part if row.probe in twins]
        return _compare(Estimators(confidence, plan.seed), criterion, metric, group, part, theirs)

    doubtful, lasting = False, []
    if criterion.each is None:
        comparisons, not_assessed = [compare(None, rows)], list(method.left_out(metric, select(metric, rows)))
    else:
        comparisons, not_assessed = [], []
        for label, part in split(rows, criterion.each).items():
            size = method.size(metric, part) if rules > 2 else _size(part)
            if size >= plan.min_group:
                comparisons.append(compare(label, part))
                continue
            # Too small to clear a version, but being small must not hide harm.
            screened = rules > 2 and size >= _FEWEST_SCREENED
            found = compare(label, part, max(plan.confidence, _SCREENING_CONFIDENCE)) if screened else None
            if found and found.outcome == "fail" and size >= SMALLEST_COUNT:
                comparisons.append(found)
            else:
                not_assessed.append(label)
                doubts = [found.worst or found.estimate] if found else []
                if found and found.worst and found.worst.value is None:  # what is missing could give it any value
                    unseen = all(row.status != "ok" for row in select(metric, part))
                    doubtful |= unseen or found.estimate.value is not None
                if rules > 2 and _rows_in(metric, part) >= _MANY_ROWS:
                    by_row = compare(label, as_independent(part), max(plan.confidence, _SCREENING_CONFIDENCE))
                    doubts += [by_row.best or by_row.estimate]
                doubtful |= any(outcome_of(criterion, metric, each, each) == "fail" for each in doubts)
                weeks = _long_run(metric, part)
                if weeks and method.size(metric, weeks) >= SMALLEST_COUNT:
                    found = compare(label, weeks, max(plan.confidence, _SCREENING_CONFIDENCE))
                    lasting += [f"“{label}”"] * (found.outcome == "fail")
    comparisons.sort(key=lambda each: (_WORST_FIRST.index(each.outcome), standing(each.estimate, metric)))
    outcome, reason = comparisons[0].outcome if comparisons else "inconclusive", None
    if lasting and outcome != "fail":
        outcome, reason = "inconclusive", f"{LASTING} {listing(lasting, most=3)}"
    elif not comparisons:
        reason = f"no group has the {plan.min_group} {denominator(metric)} that the plan asks for"
    elif rules > 2 and outcome == "pass" and [each.group for each in comparisons] == [NOT_RECORDED]:
        outcome, reason = "inconclusive", f"no named group of `{criterion.each}` is large enough to assess"
    elif doubtful and outcome == "pass":
        outcome, reason = "inconclusive", "a group that is too small to assess may be far beyond the limit"
    return CriterionResult(
        criterion=criterion,
        outcome=outcome,
        limit=criterion.limit(metric.better),
        comparisons=tuple(comparisons),
        not_assessed=tuple(not_assessed),
        reason=reason,
    )


def split(rows: Rows, column: str) -> dict[str, list[Observation]]:
    by_label: dict[str, list[Observation]] = {}
    for row in rows:
        if column in row.tags:
            by_label.setdefault(row.tags[column], []).append(row)
    return {label: by_label[label] for label in sorted(by_label, key=natural_key)}


def outcome_of(criterion: Criterion, metric: Metric, worst: Estimate, best: Estimate) -> Outcome:
    """Pass if even the worst case clears the limit, and fail if even the best case is beyond it."""
    if criterion.margin is None:
        metric = metric.facing(criterion.limit(metric.better))
    sign = 1 if metric.better == "higher" else -1
    limit = sign * criterion.limit(metric.better) - _ROUNDING

    def ends(estimate: Estimate) -> list[float]:
        span = [estimate.value] if criterion.judge_on == "estimate" else [estimate.low, estimate.value, estimate.high]
        return [sign * end for end in span if end is not None]

    if ends(worst) and min(ends(worst)) >= limit:
        return "pass"
    return "fail" if ends(best) and max(ends(best)) < limit else "inconclusive"


def _rule(
    plan: Plan, criterion: Criterion, metric: Metric, rows: Rows, baselines: Mapping[Role, Baseline], rules: int
) -> CriterionResult:
    if criterion.no_worse_than is None:
        return judge(plan, criterion, metric, rows, rules=rules)
    settled = partial(CriterionResult, criterion=criterion, limit=criterion.limit(metric.better))
    if (baseline := baselines.get(criterion.no_worse_than)) is None:
        return settled(outcome="not_applicable", reason="there is no earlier version to compare with")
    if baseline.problem or metric.audit not in baseline.measurements:
        reason = baseline.problem or f"version {baseline.version} has no usable results of this audit"
        return settled(outcome="inconclusive", baseline=baseline.version, reason=reason)
    ruling = judge(plan, criterion, metric, rows, baseline.measurements[metric.audit].rows, rules)
    return ruling.model_copy(update={"baseline": baseline.version})


def _compare(
    estimators: Estimators, criterion: Criterion, metric: Metric, group: str | None, rows: Rows, baseline: Rows | None
) -> Comparison:
    if baseline is None:
        involved = [*rows, *unscored(metric, rows)]
        measure = partial(estimators.estimate, metric, involved)
    else:
        probes = {row.probe for row in rows}
        measure = partial(estimators.compare, metric, rows, baseline)
        involved = [*rows, *(row for row in baseline if group is None or row.probe in probes)]
    estimate = measure("ignored")
    if not BY_NAME[metric.estimator].is_incomplete(metric, select(metric, involved)):
        return Comparison(group=group, outcome=outcome_of(criterion, metric, estimate, estimate), estimate=estimate)
    worst, best = measure("bad"), measure("good")
    outcome = "inconclusive" if estimate.value is None else outcome_of(criterion, metric, worst, best)
    return Comparison(group=group, outcome=outcome, estimate=estimate, worst=worst, best=best)


def _unjudged(measurement: Measurement) -> list[Observation]:
    """Its rows, as if the judge had cleared none."""
    return [
        row.model_copy(update={"outcome": UNDECIDED}) if row.outcome == "sound" else row for row in measurement.rows
    ]


def _with_labels(ruling: CriterionResult, metric: Metric, rate: LabelledRate | None) -> CriterionResult:
    """Labels decide a criterion that asks for them, and can fail any other. Only a pass undoes the judge's alarm."""
    criterion, comparison = ruling.criterion, None
    if rate and not (criterion.each or criterion.no_worse_than):
        ends = {
            outcome_of(criterion, metric, end or rate.estimate, end or rate.estimate) for end in (rate.worst, rate.best)
        }
        outcome = ends.pop() if len(ends) == 1 else "inconclusive"
        comparison = Comparison(outcome=outcome, estimate=rate.estimate, worst=rate.worst, best=rate.best)
    if comparison is None:
        waits = criterion.labels and ruling.outcome != "fail"
        return ruling.model_copy(update={"outcome": "inconclusive", "reason": UNLABELLED}) if waits else ruling
    undecided = comparison.outcome == "inconclusive"
    if comparison.outcome == "fail" or (criterion.labels and not (undecided and ruling.outcome == "fail")):
        return ruling.model_copy(update={"outcome": comparison.outcome, "comparisons": (comparison,), "reason": None})
    return ruling


def _counts_single_judgements(metric: Metric, rows: Rows) -> bool:
    """A judge's error rates are for one judgement, and do not carry over to "any of several"."""
    rows = select(metric, rows)
    return metric.better == "lower" and metric.given is None and 0 < len(rows) == _size(rows)


def _invalidity(audit: str, measurements: Mapping[str, Measurement], checks: Sequence[Check]) -> str | None:
    if audit not in measurements or not any(check.audit == audit for check in checks):
        return "its results were not checked"
    return next((check.detail for check in checks if check.invalidates and check.audit in (None, audit)), None)


def _groups(measurement: Measurement, estimators: Estimators, rules: int) -> tuple[Group, ...]:
    # Where training rows are mixed in, each figure rests on other patients, and no one size is true of a group.
    mixed = rules > 2 and any(row.is_of_training for row in measurement.rows)
    return tuple(
        Group(
            column=column,
            label=label,
            size=None if mixed else rows[0].people or len({row.cluster for row in rows}),
            metrics={each.name: estimators.estimate(each, rows) for each in measurement.metrics if each.by_group},
        )
        for column in measurement.groups
        for label, rows in split(measurement.rows, column).items()
    )


def _long_run(metric: Metric, rows: Rows) -> list[Observation]:
    """A small group's cell for many weeks of production data, in place of the window's."""
    own = {f"{LONG_RUN} {name}": name for name in metric.conditions}
    return [row.model_copy(update={"condition": own[row.condition]}) for row in rows if row.condition in own]


def _rows_in(metric: Metric, rows: Rows) -> int:
    """The rows in a metric's denominator, whoever they belong to."""
    counted = select(metric, rows)
    if counted and counted[0].people is not None and "placeholder" not in counted[0].sums:
        return 0  # in a feed that scores every hour, many rows are usual for one patient
    if counted and counted[0].sums:
        return Estimators().estimate(metric, rows).n or 0
    return len({row.item for row in counted})


def as_independent(rows: Rows) -> list[Observation]:
    """The rows as if each were another patient's."""

    def apart(row: Observation) -> Observation:
        sums = {key: (1.0,) * len(each) if key == "repeats" else each for key, each in row.sums.items()}
        return row.model_copy(update={"cluster": row.item, "sums": sums})

    return list(map(apart, rows))


def _size(rows: Rows) -> int:
    return rows[0].people or len({row.item for row in rows})


def standing(estimate: Estimate, metric: Metric) -> float:
    """Sorts the least reassuring first. Rounded, so that a last digit cannot change the order on another machine."""
    ends = [end for end in (estimate.low, estimate.value, estimate.high) if end is not None]
    return round(min((end if metric.better == "higher" else -end for end in ends), default=-1e9), 9)
