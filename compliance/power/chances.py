"""Each criterion's chance of passing an unchanged model and a truly worse one, and the items that it needs."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from compliance.estimators.catalogue import BY_NAME
from compliance.gate import wording
from compliance.plan import Plan
from compliance.plan.criterion import Criterion
from compliance.power.forecasts import forecast_for
from compliance.power.forecasts.base import ERROR, Forecast, Sample
from compliance.power.forecasts.beliefs import Beliefs, Exam, Window
from compliance.power.records import Assumptions, Chance
from compliance.records.change_control.amendments import demand
from evidence.records.metrics import Metric
from evidence.records.observations import Slot

_MOST_TRIED = 4
"""Of many groups, so many of the smallest and of the largest are tried as the one that has got worse."""


def chances(
    plan: Plan, metrics: Mapping[str, Metric], sources: Mapping[str, Exam | Window], assumed: Assumptions
) -> tuple[Chance, ...]:
    """For the plan's criteria, then its monitoring's. No observation is taken to be missing, and a judge is trusted."""
    beliefs, criteria = Beliefs(plan, metrics, assumed), plan.every_criterion
    return tuple(_chance(each, metrics[each.metric], beliefs, sources[metrics[each.metric].audit]) for each in criteria)


def _chance(criterion: Criterion, metric: Metric, beliefs: Beliefs, source: Exam | Window) -> Chance:
    named = Chance(metric=metric.name, demand=demand(criterion), decides=criterion.decides)
    if (kind := forecast_for(metric)) is None:
        why = "this figure marks an auditor and not a model; `vigil plan try` shows what it comes to"
        return named.model_copy(update={"assuming": why})
    forecast, origin = kind(criterion, metric, beliefs, source).believed()
    groups = sorted(_groups(forecast), key=lambda group: forecast.size(group[1]))
    fewest = beliefs.plan.min_group if criterion.each else 0
    assessed = [sample for members, sample in groups if members >= fewest]
    samples = assessed or [sample for _, sample in groups[-1:]]
    if not samples or not forecast.size(samples[0]):
        return named.model_copy(update={"assuming": "there are no such cases"})
    unchanged, worse = _of_all(forecast, samples) if assessed else (0.0, 0.0)
    needed = forecast.needs(samples[0], beliefs.assumed.power ** (1 / len(samples)))

    assuming = [f"a true value of {wording.number(forecast.usual)} ({origin})"] if origin else []
    assuming += forecast.assuming()
    if not all(each.independent for sample in samples for each in sample):
        assuming.append(f"likeness of {beliefs.assumed.alike:g} within a cluster")
    if criterion.each and assessed:
        assuming.append(f"{len(samples)} independent groups; counts are for one, the smallest")
    elif criterion.each:
        assuming.append(f"no group has the {fewest} {metric.unit} to be assessed; counts are for the largest")
    if needed is None and forecast.remedy:
        assuming.append(forecast.remedy)
    found = {
        "items": forecast.size(samples[0]),
        "unit": forecast.unit,
        "unchanged": unchanged,
        "worse": worse,
        "needed": needed and max(needed, math.ceil(fewest / _counted(forecast)) if isinstance(source, Window) else 0),
        "exact": all(map(forecast.is_exact, samples)),
        "assuming": "; ".join(assuming),
    }
    return named.model_copy(update=found)


def _of_all(forecast: Forecast, samples: list[Sample]) -> tuple[float, float]:
    """That every group passes; and that it does although one is worse, whichever would most easily slip through."""
    places, error = range(len(samples)), min(ERROR, 3 * ERROR / math.sqrt(len(samples)))
    # With one seed for all, the groups' errors would lean one way and add up.
    good = [replace(forecast, seed=n).chance(samples[n], forecast.usual, error) for n in places]
    tried, worse = {*places[:_MOST_TRIED], *places[-_MOST_TRIED:]}, cache(forecast.chance)
    return math.prod(good), max(worse(samples[n], forecast.worse) * math.prod(good[:n] + good[n + 1 :]) for n in tried)


def _groups(forecast: Forecast) -> list[tuple[int, Sample]]:
    """Each with its members, as the gate counts them against `min_group`. Without `each` there is one."""
    source, column = forecast.source, forecast.criterion.each
    if isinstance(source, Window):
        shares = source.groups[column] if column else [1]
        samples = [forecast.in_window(max(1, round(share * source.rows))) for share in shares]
        return [(round(forecast.size(sample) * _counted(forecast)), sample) for sample in samples]
    groups: dict[str, list[Slot]] = {}
    for slot in source.slots:
        if column is None or column in slot.tags:
            groups.setdefault(slot.tags[column] if column else "", []).append(slot)
    metric, method = forecast.metric, BY_NAME[forecast.metric.estimator]
    sizes = (method.size(metric, method.flawless_rows(metric, group)) if column else 1 for group in groups.values())
    return list(zip(sizes, map(forecast.sample, groups.values()), strict=True))


def _counted(forecast: Forecast) -> float:
    """The share of a window's rows that are in the metric's denominator."""
    sick = forecast.window.prevalence
    shares = {"sensitivity": sick, "specificity": 1 - sick} | dict.fromkeys(("auroc", "ece"), min(sick, 1 - sick))
    if forecast.metric.conditions == ("ppv",):
        caught = forecast.beliefs.like(forecast.metric, lambda other: other.conditions == ("sensitivity",))
        shares["ppv"] = min(1.0, sick * caught / max(forecast.usual, 1e-9))
    return max(shares.get(forecast.metric.conditions[0], 1.0), 1e-9)
