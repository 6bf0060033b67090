"""Checks that a perfect model could pass a plan, and that a trivial baseline could not."""

import math
from collections.abc import Iterator, Mapping, Sequence

from compliance.estimators.catalogue import BY_NAME
from compliance.gate.verdict import judge, outcome_of
from compliance.plan import Criterion, Plan
from compliance.plan.modifications import traced
from compliance.statistics import trials_needed
from evidence.data.documents import Document
from evidence.errors import InputError, suggest
from evidence.records.metrics import OTHER_AUDITS, UNSCORED_EVENTS, Estimate, Metric
from evidence.records.observations import Slot

TrivialBaselines = Mapping[str, Mapping[str, float | None]]
"""For each trivial baseline, such as a constant model, the value that each metric would take."""


def check_criteria(
    plan: Plan, document: Document, metrics: Mapping[str, Metric], slots: Mapping[str, Sequence[Slot]]
) -> list[str]:
    """Refuse a criterion that could not pass or could not bite, and return the warnings."""
    warnings = []
    for index, criterion in enumerate(plan.criteria):
        place = document.place("criteria", index)
        metric = metrics[criterion.metric]
        check_limit(criterion, metric, place)
        _check_anchor(plan, criterion, place)
        small = _check_passable(plan, criterion, metric, slots[metric.audit], place)
        if small and metric.across:
            warnings.append(f"`{metric.name}` will leave out groups with too few patients: {', '.join(small)}.")
        elif small:
            warnings.append(
                f"Groups of `{criterion.each}` under {plan.min_group} will not be assessed: {', '.join(small)}."
            )
        if criterion.judge_on == "estimate":
            warnings.append(f"`{metric.name}` is judged on the estimate alone, so noise can decide it.")
    unused = {"previous", "original"} - {criterion.no_worse_than for criterion in plan.criteria}
    if unused and plan.role == "manufacturer":
        warnings.append(
            f"No criterion compares a version with the {' or the '.join(sorted(unused))} one. "
            "FDA's PCCP guidance recommends both comparisons."
        )
    return list(dict.fromkeys([*warnings, *_of_modifications(plan)]))


def trivial_baseline_warnings(
    plan: Plan, metrics: Mapping[str, Metric], exams: Sequence[TrivialBaselines]
) -> list[str]:
    """A warning for each trivial baseline that would pass.

    Non-inferiority criteria are no guard here: the first version has nothing to be compared with.
    """
    guards = [criterion for criterion in plan.criteria if criterion.decides and not criterion.no_worse_than]
    baselines: dict[str, dict[str, float | None]] = {}
    for exam in exams:
        for model, values in exam.items():
            baselines.setdefault(model, {}).update(values)

    def passes(criterion: Criterion, values: Mapping[str, float | None]) -> bool:
        if criterion.metric not in values and OTHER_AUDITS in values:
            return True
        estimate = Estimate(value=values.get(criterion.metric))
        return outcome_of(criterion, metrics[criterion.metric], estimate, estimate) == "pass"

    return [
        f"This plan would pass {model}. Add a criterion that it would fail."
        for model, values in baselines.items()
        if all(passes(criterion, values) for criterion in guards)
    ]


def resolve_group(criterion: Criterion, groups: Sequence[str], place: str) -> Criterion:
    """The criterion with `each` spelt as the exam spells it."""
    if criterion.each is None:
        return criterion
    known = {group.casefold(): group for group in groups}
    if criterion.each.casefold() not in known:
        remedy = suggest(criterion.each, groups) if groups else "Remove `each`, or list the column in `data.subgroups`."
        raise InputError(place, f"`{criterion.metric}` is not broken down by `{criterion.each}`", remedy)
    return criterion.model_copy(update={"each": known[criterion.each.casefold()]})


def _of_modifications(plan: Plan) -> Iterator[str]:
    if plan.modifications and plan.original is None:
        yield "The plan lists modifications and names no `original`, so the first version to pass need declare none."
    for modification in plan.modifications:
        if not any(criterion.decides for criterion in traced(modification, plan.criteria)):
            yield f"Modification `{modification.id}` names no deciding criterion, so nothing is traced to it."


def check_limit(criterion: Criterion, metric: Metric, place: str) -> None:
    if criterion.each and not metric.by_group:
        raise InputError(place, f"`{metric.name}` is not broken down by group", "Remove `each`.")
    low, high = metric.bounds
    limit = criterion.limit(metric.better)
    if not (low <= limit <= high if criterion.margin is None else criterion.margin <= high - low):
        remedy = "Write 90% as 0.90." if high == 1 else "Give a limit in that range."
        span = f"from {low:g} {'upward' if math.isinf(high) else f'to {high:g}'}"
        raise InputError(place, f"`{metric.name}` runs {f'up to {high:g}' if math.isinf(low) else span}", remedy)
    right, wrong = ("at_least", "at_most") if metric.facing(limit).better == "higher" else ("at_most", "at_least")
    if (
        metric.target is not None
        and criterion.margin is None
        and (getattr(criterion, wrong) is not None or limit == metric.target)
    ):
        cause = f"`{metric.name}` is best at {metric.target:g}, so this limit would hold back a perfect model"
        raise InputError(place, cause, f"Use `at_least` below {metric.target:g}, and `at_most` above it.")
    if getattr(criterion, wrong) is not None:
        cause = f"{metric.better} is better for `{metric.name}`, so `{wrong}` would hold back a perfect model"
        raise InputError(place, cause, f"Use `{right}`.")


def _check_anchor(plan: Plan, criterion: Criterion, place: str) -> None:
    if criterion.no_worse_than and not plan.is_anchored(criterion) and plan.original is None:
        raise InputError(
            place,
            f"`{criterion.metric}` is only compared with other versions, so the first would pass however bad it was",
            "Add an absolute criterion (`at_least` or `at_most`) on it, or name the `original` version.",
        )


def _check_passable(
    plan: Plan, criterion: Criterion, metric: Metric, slots: Sequence[Slot], place: str
) -> tuple[str, ...]:
    """Put a perfect model through the real gate, against itself if need be. Returns the groups left out."""
    method = BY_NAME[metric.estimator]
    groups: dict[str | None, list[Slot]] = {}
    for slot in slots:
        groups.setdefault(slot.tags.get(criterion.each) if criterion.each else None, []).append(slot)
    rows = [row for group in groups.values() for row in method.perfect_rows(metric, group)]
    ruling = judge(plan, criterion, metric, rows, rows if criterion.no_worse_than else None)
    if ruling.outcome == "pass":
        return ruling.not_assessed
    if not ruling.comparisons:
        raise InputError(place, str(ruling.reason), "Bring more data, merge groups, or lower `min_group`.")
    worst = ruling.comparisons[0]
    who = "an unchanged" if criterion.no_worse_than else "a perfect"
    where = f" in the group `{worst.group}`" if worst.group else ""
    cause = f"even {who} model could not pass this{where}"
    if worst.estimate.value is None:
        remedy = (
            "Bring such cases, or raise `min_group` above that group's size."
            if worst.group
            else "Change the data, or remove it."
        )
        raise InputError(place, f"{cause}: {worst.estimate.reason}", remedy)
    if events := metric.parameters.get(UNSCORED_EVENTS):
        # What the cases would lack even without those is said first.
        _check_passable(
            plan,
            criterion,
            metric.model_copy(update={"parameters": metric.parameters | {UNSCORED_EVENTS: 0}}),
            slots,
            place,
        )
        cause += f": {events:,.0f} events are in stays without a score, and each may have been missed"
        raise InputError(place, cause, "Bring their scores, or leave out the events of patients whom it is not for.")
    facing = metric if criterion.no_worse_than else metric.facing(ruling.limit)
    end = worst.estimate.low if facing.better == "higher" else worst.estimate.high
    if not method.counts_trials:
        reach = worst.estimate.value if end is None else end
        cause += f": with the cases there are, the interval reaches {reach:.3f}"
        raise InputError(place, cause, "Bring more cases, or loosen the limit.")
    relative_or_upper = criterion.no_worse_than or metric.better == "lower"
    error_rate = abs(ruling.limit) if relative_or_upper else 1 - ruling.limit
    if error_rate < 1e-12:
        raise InputError(place, f"{cause}: no sample rules out every error", "Leave some room in the limit.")
    unit = "cases of the rarer class" if metric.kind == "auroc" else metric.unit
    needed = f"{trials_needed(error_rate, plan.confidence)} {unit}"
    if "cluster" in (worst.estimate.method or ""):
        needed += " that are independent, and those of one patient or case count for less"
    raise InputError(
        place,
        f"{cause}: it takes {needed}. With the test set as it is, the interval reaches {end:.3f}",
        "Bring that many at least, or loosen the limit. A real model, which makes errors, needs more.",
    )
