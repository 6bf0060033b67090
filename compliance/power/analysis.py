"""The power analysis of a plan: each criterion's power, its false-pass rate, and the sample size that it needs."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

from compliance.gate.judging.labels import rank
from compliance.gate.wording import denominator, number
from compliance.plan import Criterion, Plan
from compliance.power.exact import ExactProportion
from compliance.power.perturbed import restated
from compliance.power.records import CriterionPower, PlanningAssumptions
from compliance.power.row_samples import TestSet, TestSetSampler
from compliance.power.simulation import ERROR, Simulation
from compliance.power.stay_windows import StaySampler
from compliance.power.study import Analysis, NoFigureError, Study
from compliance.power.windows import Window, simulate_window
from compliance.records.change_control.amendments import demand
from evidence.records.field_reasons import BY_STAY, STAY_SENSITIVITY
from evidence.records.metrics import Metric
from evidence.records.observations import Slot


@dataclass(frozen=True)
class _Group:
    """One sample that the gate judges by itself. Without `each` there is only the whole."""

    members: float
    """As the gate counts them against `min_group`."""
    analysis: Callable[[], Analysis]


def power_analysis(
    plan: Plan, metrics: Mapping[str, Metric], sources: Mapping[str, TestSet | Window], assumed: PlanningAssumptions
) -> tuple[CriterionPower, ...]:
    """For the plan's criteria, then its monitoring's. No observation is taken to be missing, and a judge is trusted."""

    @cache
    def figures(criterion: Criterion) -> dict[str, object]:
        try:
            return _figures(Study(plan, criterion, metrics, assumed), sources)
        except NoFigureError as why:
            return {"assuming": str(why)}

    def analysed(criterion: Criterion) -> CriterionPower:
        # One margin is often set against both baselines, and has the same power against either.
        bare = {"no_worse_than": criterion.no_worse_than and "previous", "id": None, "rationale": None}
        named = CriterionPower(metric=criterion.metric, demand=demand(criterion), decides=criterion.decides)
        return named.model_copy(update=figures(criterion.model_copy(update=bare)))

    return tuple(map(analysed, plan.every_criterion))


def _figures(study: Study, sources: Mapping[str, TestSet | Window]) -> dict[str, object]:
    if study.plan.only_advises(study.metric.audit):
        raise NoFigureError("this figure marks an auditor and not a model; `vigil plan try` shows what it comes to")
    source, each = sources[study.metric.audit], study.criterion.each
    if isinstance(source, Window) and source.cases and study.metric.name in source.cases.metrics:
        study, source = replace(study, metrics=source.cases.metrics), source.cases.test_set
    times, more = 1, list[str]()
    if study.metric.perturbed and not isinstance(source, Window):
        study, source, times, more = restated(study, source)
    groups = _of_window(study, source) if isinstance(source, Window) else _of_test_set(study, source)
    if not (ordered := sorted(groups, key=lambda group: group.members)):
        raise NoFigureError("there are no such cases")
    fewest = study.plan.min_group if each else 0
    assessed = [group for group in ordered if round(group.members) >= fewest]
    analyses = [group.analysis() for group in assessed or ordered[-1:]]
    power, false_pass = _of_all(analyses * times) if assessed else (0.0, 0.0)
    first = analyses[0]
    needed = first.size_needed(study.assumed.power ** (1 / len(analyses) / times))
    if needed and each:
        needed = max(
            needed, math.ceil(round(fewest * first.size / max((assessed or ordered[-1:])[0].members, 1e-9), 6))
        )

    assuming = [*more, *first.assumptions, "" if needed else first.remedy]
    if (error := math.hypot(*(analysis.error for analysis in analyses))) > 2 * ERROR:
        assuming.append(f"few runs could be afforded, so the figures may be off by {200 * error:.0f} points")
    if study.criterion.labels:
        assuming.append("the labelled items alone, to which a good judge adds some power")
    if each and assessed:
        assuming.append(f"{len(analyses)} independent groups; counts are for one, the smallest")
    elif each:
        lacking = f"{fewest} {denominator(study.metric)}"
        assuming.append(f"no group has the {lacking} to be assessed; counts are for the largest")
    return {
        "items": first.size,
        "unit": first.unit,
        "unchanged": power,
        "worse": false_pass,
        "needed": needed,
        "exact": all(analysis.exact for analysis in analyses),
        "scalable": first.scalable,
        "assuming": "; ".join(filter(None, assuming)),
    }


def _of_all(groups: list[Analysis]) -> tuple[float, float]:
    """How often every group passes; and how often although one is worse, whichever would most easily slip through."""
    powers = [group.power(min(ERROR, 1.5 * ERROR / math.sqrt(len(groups)))) for group in groups]
    tried = [n for n, group in enumerate(groups) if group.exact or n in (0, len(groups) - 1)]
    return math.prod(powers), max(groups[n].false_pass_rate() * math.prod(powers[:n] + powers[n + 1 :]) for n in tried)


def _of_test_set(study: Study, test_set: TestSet) -> Iterator[_Group]:
    metric, estimator, column = study.metric, study.estimator, study.criterion.each
    given = metric.given and metric.given.condition
    slots = [slot for slot in test_set.slots if slot.condition in (*metric.conditions, given)]
    slots = [slot for slot in slots if metric.truth in (None, slot.truth)]
    if metric.kind == "proportion":  # an item counts once, so one of its rows can stand for all
        slots = list({(slot.item, slot.condition == given): slot for slot in slots}.values())
    if study.criterion.labels:
        slots = sorted(slots, key=lambda slot: rank("", slot.item))[: study.criterion.labels]
    parts: dict[str, list[Slot]] = {}
    for slot in slots:
        if column is None or column in slot.tags:
            parts.setdefault(slot.tags[column] if column else "", []).append(slot)

    def analysis(part: list[Slot], seed: int) -> Analysis:
        items = {slot.item: slot.cluster for slot in part if slot.condition in metric.conditions}
        if metric.kind == "proportion" and not given and len(set(items.values())) == len(items):
            return ExactProportion(study, len(items), metric.unit)
        return Simulation(study, TestSetSampler(study, [slot for slot in part if slot.item in items], test_set), seed)

    # With one seed for all, the groups' errors would lean one way and add up.
    for seed, part in enumerate(parts.values()):
        if any(slot.condition in metric.conditions for slot in part):
            members = estimator.size(metric, estimator.perfect_rows(metric, part)) if column else 0
            yield _Group(members, partial(analysis, part, seed))


def _of_window(study: Study, window: Window) -> Iterator[_Group]:
    metric, monitoring, column = study.metric, study.plan.monitoring, study.criterion.each
    assert monitoring, "only a plan that monitors has a window"
    sick, sensitivity = window.prevalence, study.related_in_window("sensitivity")
    unit = "stays" if monitoring.repeated else "rows"

    def counted(value: float) -> float:
        """The share of the rows that are in the metric's denominator."""
        shares = {"sensitivity": sick, "specificity": 1 - sick, "ppv": min(1.0, sick * sensitivity / max(value, 1e-9))}
        shares |= {STAY_SENSITIVITY: sick, "lead_time": sick * study.related_in_window(STAY_SENSITIVITY)}
        return (shares | dict.fromkeys(("auroc", "ece"), min(sick, 1 - sick))).get(metric.conditions[0], 1.0)

    def exact(rows: int) -> ExactProportion:
        found = ExactProportion(study, rows, unit, counted)
        if metric.conditions == ("ppv",):
            found.assumptions.append(f"a sensitivity of {number(sensitivity)}")
        return found

    for seed, share in enumerate(window.groups[column] if column else [1]):
        rows = max(1, round(share * window.rows))
        if metric.kind == "proportion":  # of a sample of a chat model's exchanges
            read = max(1, round(rows * min(1, monitoring.sample / window.rows)))
            yield _Group(read, partial(ExactProportion, study, read, metric.unit))
        elif metric.kind == "field.share":
            yield _Group(rows * counted(exact(rows).value), partial(exact, rows))
        elif metric.conditions[0] in BY_STAY:
            yield _Group(rows * counted(1), partial(Simulation, study, StaySampler(study, window, rows), seed))
        else:
            yield _Group(rows * counted(1), partial(simulate_window, study, window, rows, seed))
