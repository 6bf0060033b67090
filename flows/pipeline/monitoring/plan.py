"""Checking a plan's `monitoring` section."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from compliance.estimators.field_cases import is_of_cases
from compliance.plan import Plan
from compliance.plan.criterion import Criterion
from compliance.plan.modifications import check_ids
from compliance.plan.monitoring import COMPARED, OF_OUTCOMES, Monitoring
from compliance.power import feasibility
from compliance.statistics import trials_needed
from evidence.data.documents import Document
from evidence.errors import InputError, suggest
from evidence.records.column_names import fold
from evidence.records.field_reasons import BY_STAY
from evidence.records.metrics import Metric
from flows.audits import field
from flows.audits.field import stay_metrics
from flows.audits.redteam.judges.scorer import JudgePolicy, JudgeScorer
from flows.pipeline.inputs import PlanInputs, repeated_columns
from flows.production_data.fhir.paths import check_fhir

_OF_SCORES = {"field.score_drift", "field.cusum"}
_OF_OUTCOMES = OF_OUTCOMES | {"field.cusum", "field.unknown_outcomes"}
_OF_FLAGS = {f"field.{name}" for name in ["sensitivity", "specificity", "ppv", "alert_rate", "cusum", *BY_STAY]}
_NEEDS = {
    "field.auroc": "scores, and this model gives bare flags",
    "field.brier": "`scores: probability`",
    "field.ece": "`scores: probability`",
    **{f"field.{name}": "`monitoring.repeated`" for name in BY_STAY},
}


def field_metrics(plan: Plan) -> list[Metric]:
    """The metrics that monitoring measures under this plan."""
    monitoring = plan.monitoring or Monitoring()
    if plan.has("chat"):
        return field.chat_metrics(policy_of(plan).flagged if plan.agents.judge else None)
    if task := monitoring.task(plan.data):
        from flows.pipeline.monitoring import of_task  # it loads pandas

        return of_task.metrics(task)
    metrics = field.tabular_metrics(monitoring.scores, monitoring.false_alarms)
    if monitoring.repeated or monitoring.completed(plan.data).patient:
        metrics = list(map(stay_metrics.by_row, metrics))
    if monitoring.repeated:
        metrics = [*stay_metrics.by_stay(monitoring.repeated.window), *metrics]
    return [_facing(each, monitoring.criteria) if each.name == "field.alert_rate" else each for each in metrics]


def policy_of(plan: Plan) -> JudgePolicy:
    """The judge's policy. It is the hallucination audit's, since that is what the judge is qualified under."""
    settings = (plan.audits or {}).get("hallucination") or {}
    with suppress(ValidationError):  # that audit refuses bad settings in its own words
        return JudgePolicy.model_validate({key: settings[key] for key in JudgePolicy.model_fields if key in settings})
    return JudgePolicy()


def _facing(metric: Metric, criteria: Iterable[Criterion]) -> Metric:
    """A model that has gone quiet is as wrong as one that floods the ward, so the plan says which way is bad."""
    ours = [each for each in criteria if each.metric == metric.name]
    floors = [each.at_least for each in ours if each.at_least is not None]
    ceilings = [each.at_most for each in ours if each.at_most is not None]
    if floors and ceilings:
        return metric.model_copy(update={"target": (max(floors) + min(ceilings)) / 2})
    return metric.model_copy(update={"better": "higher"}) if floors else metric


def check_monitoring(plan: Plan, document: Document, inputs: PlanInputs) -> tuple[Plan, list[str]]:
    """The plan with its monitoring written out, and the warnings. What monitoring will read is asked for."""
    for index in (index for index, each in enumerate(plan.criteria) if each.stops):
        cause, remedy = "a stop rule is for a version in use", "Remove `action`, or put the rule under `monitoring`."
        raise InputError(document.place("criteria", index, "action"), cause, remedy)
    if plan.monitoring is None:
        return plan, []
    from flows.pipeline.monitoring import input_features, of_task  # they load pandas
    from flows.production_data.layout import with_a_role

    task = of_task.checked_task(plan, document)
    place = partial(document.place, "monitoring")
    try:
        check_ids(plan.in_the_field().modifications, plan.monitoring.criteria)
    except ValueError as error:
        raise InputError(place("criteria"), *str(error).rsplit(". ", 1)) from None
    monitoring = plan.monitoring.completed(plan.data)
    monitoring = _with_columns(monitoring if task else _of_its_kind(plan, monitoring, document), inputs, document)
    monitoring = input_features.watching(monitoring, plan, inputs)
    of_its_task = of_task.check(plan, task, monitoring, document) if task else []
    # Left among the features, such a column would be blank in every row, and so drift for ever.
    own = with_a_role(monitoring)
    taken = [name for name in monitoring.features or () if fold(name) in own]
    if monitoring.features:
        features = tuple(name for name in monitoring.features if name not in taken)
        monitoring = monitoring.model_copy(update={"features": features})
    if monitoring.repeated and plan.data and not (monitoring.reference or repeated_columns(plan)):
        cause = "the test data do not say when each event began, so stays in production cannot be compared with them"
        remedy = "Add `repeated` under `audits.performance`, or give a period as `monitoring.reference`."
        raise InputError(place("repeated"), cause, remedy)
    if monitoring.fhir:
        check_fhir(monitoring, place("fhir"))
    for column in monitoring.known_labels:
        if fold(column) not in map(fold, monitoring.subgroups or ()):
            cause = f"`{column}` is not among the subgroups"
            raise InputError(place("known_labels", column), cause, suggest(column, monitoring.subgroups or ()))
    metrics = {each.name: each for each in field_metrics(plan)}
    criteria = []
    for index, criterion in enumerate(monitoring.criteria):
        if criterion.metric not in metrics:
            needs = {"field.hallucination_rate": "`agents.judge`"} if plan.has("chat") else {} if task else _NEEDS
            known = criterion.metric in needs
            cause = (
                f"`{criterion.metric}` needs {needs[criterion.metric]}"
                if known
                else f"`{criterion.metric}` is not measured in production"
            )
            remedy = "Provide that, or remove the criterion." if known else suggest(criterion.metric, metrics)
            raise InputError(place("criteria", index, "metric"), cause, remedy)
        if criterion.each and not monitoring.subgroups:
            raise InputError(
                place("criteria", index), "there are no subgroups", "List them under `monitoring.subgroups`."
            )
        criteria.append(feasibility.resolve_group(criterion, monitoring.subgroups or (), place("criteria", index)))
        feasibility.check_limit(criterion, metrics[criterion.metric], place("criteria", index))
        _check_measurable(plan, monitoring, criterion, metrics[criterion.metric], place("criteria", index))
    if plan.has("chat") and plan.agents.judge:
        JudgeScorer.load(inputs, policy_of(plan))
    monitoring = monitoring.model_copy(update={"criteria": tuple(criteria)})
    warnings = [f"`{name}` has another role in production data, so it is not watched as a feature." for name in taken]
    return plan.model_copy(update={"monitoring": monitoring}), [
        *warnings,
        *of_its_task,
        *_warnings(plan, monitoring, metrics),
    ]


def _of_its_kind(plan: Plan, monitoring: Monitoring, document: Document) -> Monitoring:
    given = plan.monitoring.model_dump(exclude_defaults=True) if plan.monitoring else {}
    foreign: list[str]
    if plan.has("chat"):
        foreign = [key for key in ("reference", "label", "features", "threshold", "outcomes_within") if key in given]
        foreign += [key for key in ("events", "input") if key in given]
        foreign += ["scores"] if given.get("scores", "text") != "text" else []
        monitoring = monitoring.model_copy(update={"scores": "text"})
    else:
        foreign = [key for key in ("sample",) if key in given] + ["scores"] * (monitoring.scores == "outputs")
        _check_scale(plan, monitoring, document)
    if foreign:
        cause = f"`{foreign[0]}` does not apply to this {plan.kind} model"
        raise InputError(document.place("monitoring", foreign[0]), cause, "Remove it.")
    return monitoring


def _check_scale(plan: Plan, monitoring: Monitoring, document: Document) -> None:
    """What was tested before release is what is monitored."""
    tested = Monitoring().completed(plan.data)
    is_tested = plan.data and (not plan.monitors_only or tested.scores != "probability")
    for key in ("scores", "lower_is_riskier") if is_tested else ():
        if getattr(monitoring, key) != getattr(tested, key):
            cause = f"`{key}` differs from that of `data`"
            raise InputError(document.place("monitoring", key), cause, "Give it under `data` alone.")
    if monitoring.scores == "flag" and monitoring.threshold is not None:
        raise InputError(document.place("monitoring", "threshold"), "bare flags take no `threshold`", "Remove it.")
    if monitoring.scores == "any" and monitoring.threshold is None and not is_tested:
        cause = "scores on any scale have no usual threshold"
        raise InputError(document.place("monitoring"), cause, "Give `threshold`, where the model alerts.")


def _with_columns(monitoring: Monitoring, inputs: PlanInputs, document: Document) -> Monitoring:
    """Spelt as the test data spell them, which must have them if they are the reference."""
    if inputs.plan.data is None:
        return monitoring
    from evidence.data.scans.features import FEATURES  # they load pandas
    from flows.production_data.layout import watched_by_default

    test, update = inputs.test, {}
    wanted = {"features": monitoring.features or watched_by_default(test), "subgroups": monitoring.subgroups or ()}
    columns = [*test.columns, *(FEATURES if inputs.data.input else ())]
    for key, known in (("features", columns), ("subgroups", list(test.subgroups))):
        spelt = {fold(name): name for name in known} | {name: name for name in known}
        update[key] = tuple(spelt.get(name) or spelt.get(fold(name), name) for name in wanted[key])
        for name in update[key] if monitoring.reference is None else ():
            if name not in known:
                cause = f"`{name}` is not among the {'columns' if key == 'features' else key} of the plan's `data`"
                raise InputError(
                    document.place("monitoring", key), cause, "Add it there, or give a `reference` period."
                )
    return monitoring.model_copy(update=update)


def _check_measurable(plan: Plan, monitoring: Monitoring, criterion: Criterion, metric: Metric, place: str) -> None:
    name, limit = metric.name, criterion.limit(metric.better)
    if name in _OF_OUTCOMES and not monitoring.has_outcomes:
        raise InputError(place, f"`{name}` needs outcomes", "Give `monitoring.label` or `monitoring.events`.")
    is_scored = not plan.monitors_only and (plan.audits is None or "performance" in plan.audits)
    if name in COMPARED and not monitoring.reference and (not plan.data or (name in _OF_SCORES and not is_scored)):
        remedy = "Give `monitoring.reference: {since: YYYY-MM-DD, until: YYYY-MM-DD}`, a period when all was well."
        raise InputError(place, f"`{name}` has nothing to compare with", remedy)
    if name in COMPARED - _OF_SCORES and not (monitoring.features or monitoring.subgroups):
        raise InputError(place, f"`{name}` needs inputs", "List the feed's columns under `monitoring.features`.")
    perfect = metric.maximum if metric.facing(limit).better == "higher" else metric.minimum
    if limit == perfect and criterion.judge_on == "interval" and name not in {"field.cusum", "field.volume"}:
        raise InputError(
            place, "no model could pass this: no sample rules out every error", "Leave some room in the limit."
        )
    sampled = metric.kind == "proportion" and criterion.judge_on == "interval"
    if sampled and (needed := trials_needed(limit, plan.confidence)) > monitoring.sample:
        cause = f"even a perfect model could not pass this: it takes {needed:,} exchanges"
        raise InputError(place, cause, "Raise `monitoring.sample`, or loosen the limit.")


def _warnings(plan: Plan, monitoring: Monitoring, metrics: Mapping[str, Metric]) -> Iterable[str]:
    limited = {each.metric for each in monitoring.criteria if each.decides}
    if not limited:
        yield "No monitoring criterion decides, so a window passes whenever data arrive."
    of_outcomes = any(name in _OF_OUTCOMES or is_of_cases(metrics[name]) for name in limited)
    if of_outcomes and monitoring.outcomes_within is None and not monitoring.repeated:
        yield (
            "`monitoring.outcomes_within` is not given, so outcomes are due at once. Each that has not arrived "
            "counts against the model, and can keep it from passing."
        )
    if limited & _OF_FLAGS and monitoring.scores == "probability" and monitoring.threshold is None and not plan.data:
        yield "`monitoring.threshold` is not given, so a score of 0.5 or more counts as an alert."
    if monitoring.window <= 2:
        yield "A scheduled audit runs early in its last day, so `monitoring.window` may end before any row has arrived."
    for name in ("field.leak_rate", "field.hallucination_rate"):
        if name in limited and not plan.judging.waiver:
            yield f"{name} cannot pass until `vigil judge qualify` has qualified a judge."
    for each in monitoring.criteria:
        if each.judge_on == "estimate":
            yield f"`{each.metric}` is judged on the estimate alone, so noise can decide it in every window."
