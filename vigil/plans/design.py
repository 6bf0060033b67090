"""What an author and an officer should know of a plan before it is approved. Nothing is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import FiniteFloat, TypeAdapter, ValidationError
from sqlalchemy import inspect

from compliance.estimators.field_cases import is_of_cases
from compliance.gate import wording
from compliance.power.analysis import power_analysis
from compliance.power.records import CriterionPower, PlanningAssumptions, percent
from compliance.power.row_samples import TestSet
from compliance.power.windows import Window
from compliance.records.change_control.record import Amendment, amendment_of
from compliance.records.change_control.reuse import Reuse, count_uses
from compliance.records.events import Approval
from compliance.records.history import History
from evidence.errors import InputError, suggest
from evidence.records import sha256
from evidence.records.metrics import Metric
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.settings import Settings
from evidence.stores.database import Database, now
from evidence.stores.schema import ledger
from evidence.stores.urls import open_store
from flows.installation import kept_in
from flows.pipeline.rare_classes import RareClasses
from flows.plan_metrics import every_metric
from vigil.plans.amended_classes import check_amended_classes
from vigil.plans.approve import CheckedPlan
from vigil.plans.proposals import Outlook
from vigil.plans.window import expected_window

_NUMBER = TypeAdapter(FiniteFloat)
_AS_TESTED = ("auroc", "sensitivity", "specificity")
"""Unlike a predictive value or a Brier score, these carry over to a population with another prevalence."""


@dataclass(frozen=True)
class Design:
    """The review of a plan: its power analysis, the reuse of its test data, and what it amends."""

    assumed: PlanningAssumptions
    power: tuple[CriterionPower, ...]
    reuse: tuple[Reuse, ...]
    amendment: Amendment | None
    warnings: tuple[str, ...]
    rare: bool = False
    """Whether under ten test patients are in, or outside, a class."""

    @property
    def outlook(self) -> Outlook:
        """For others to read. A rare class's count would follow from any size, power or prevalence."""
        if not self.rare:
            return Outlook(assumed=self.assumed, chances=self.power, reuse=self.reuse)
        why = f"under {SMALLEST_COUNT} test patients are in, or outside, a class; ask the operator for the figures"
        bare = (CriterionPower(metric=e.metric, demand=e.demand, decides=e.decides, assuming=why) for e in self.power)
        return Outlook(assumed=self.assumed.model_copy(update={"window": ""}), chances=tuple(bare), reuse=self.reuse)


def peek_history(settings: Settings, model: str) -> History:
    """Unlike opening an `Installation`, this makes no home and upgrades no database."""
    database = Database(settings.database_url, settings.home, as_it_is=True)
    try:
        url = database.engine.url
        if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
            return History(model)
        with database.reading() as connection:
            return History.read(connection, model) if inspect(connection).has_table(ledger.name) else History(model)
    finally:
        database.engine.dispose()


def peek_amended_classes(settings: Settings, checked: CheckedPlan) -> None:
    """Refuse what approval would, without changing a store."""
    history, workspace = peek_history(settings, checked.plan.model), open_store(settings.workspace_url, settings.home)
    check_amended_classes(_as_approved(checked, history), checked.test, history.approvals, partial(kept_in, workspace))


def assume(expect: list[str], **numbers: float | None) -> PlanningAssumptions:
    """From the command line's options, which share the names of the fields."""
    expected = {}
    for each in expect:
        name, _, value = each.partition("=")
        try:
            expected[name.strip()] = _NUMBER.validate_python(value)
        except ValidationError:
            remedy = "Write it like --expect performance.sensitivity=0.92."
            raise InputError("--expect", "this is not a metric with a plain number", remedy) from None
    try:
        given = {name: value for name, value in numbers.items() if value is not None}
        return PlanningAssumptions.model_validate(given | {"expected": expected})
    except ValidationError as failure:
        error = failure.errors()[0]
        cause = error["msg"].replace("Input should", "the value should")
        remedy = "Give the rows that one window holds." if error["loc"][0] == "rows" else "Write 10% as 0.10."
        raise InputError(f"--{error['loc'][0]}", cause, remedy) from None


def review(checked: CheckedPlan, history: History, assumed: PlanningAssumptions) -> Design:
    plan, draft = checked.plan, _as_approved(checked, history)
    metrics = every_metric(plan)
    _check_expected(assumed, metrics)
    assumed = assumed.model_copy(update=_last_measured(history, metrics))
    sources: dict[str, TestSet | Window] = dict(checked.exams)
    if plan.monitoring:
        sources["field"], words = expected_window(plan, checked.test, assumed)
        assumed = assumed.model_copy(update={"window": words})
    found = power_analysis(plan, metrics, sources, assumed)
    reuse = count_uses(draft, history.approvals, history.decisions, list(history.trials.values()))
    rare = bool(checked.test and plan.task and RareClasses.of(checked.test, plan.task))
    warnings = [f"The test set has reached `data.max_uses`: {each.words}." for each in reuse if each.spent]
    if weak := _weak(found[: len(plan.criteria)], assumed):
        warnings.append(
            f"On these planning assumptions, {len(weak)} of the deciding criteria would often hold back a sound "
            f"model: {_weakest(weak, rare)}. Bring more items, or reconsider the limits."
        )
    if weak := _weak(found[len(plan.criteria) :], assumed):
        warnings.append(
            f"On these planning assumptions, {len(weak)} of the monitoring criteria would often alert although "
            f"nothing had changed: {_weakest(weak, rare)}. Lengthen `monitoring.window`, "
            f"{'raise `monitoring.sample`' if plan.has('chat') else 'take a larger reference'}, "
            "or reconsider the limits."
        )
    if lax := dict.fromkeys(each.metric for each in found if each.decides and each.lax):
        warnings.append(
            f"On these planning assumptions, a worse model would usually pass the limit on {wording.listing([*lax])}. "
            "Do not rely on that alone to catch one."
        )
    return Design(assumed, found, reuse, amendment_of(history, draft, metrics), tuple(warnings), rare)


def _check_expected(assumed: PlanningAssumptions, metrics: Mapping[str, Metric]) -> None:
    """Any of the plan's metrics may be given, as one criterion's power can rest on another's value."""
    for name, value in assumed.expected.items():
        if name not in metrics:
            raise InputError("--expect", f"this plan does not measure `{name}`", suggest(name, metrics))
        low, high = metrics[name].bounds
        if not low <= value <= high:
            remedy = "Write 92% as 0.92." if high == 1 else "Give a value that it can have."
            raise InputError("--expect", f"`{name}` cannot be {value:g}", remedy)


def _weak(found: Sequence[CriterionPower], assumed: PlanningAssumptions) -> list[CriterionPower]:
    return [each for each in found if each.decides and each.unchanged is not None and each.unchanged < assumed.power]


def _weakest(weak: Sequence[CriterionPower], rare: bool) -> str:
    """A proposal keeps its warnings, so this may not tell of a rare class either."""
    power, metric = min((each.unchanged or 0, each.metric) for each in weak)
    return f"the lowest power is on {metric}" if rare else f"the lowest power, on {metric}, is {percent(power)}"


def _as_approved(checked: CheckedPlan, history: History) -> Approval:
    files = {name: sha256(source.data) for name, source in checked.files.items()}
    files |= {name: each.sha256 for name, each in checked.lazy_files.items()}
    text = checked.plan.model_dump_json()
    return Approval(number=len(history.approvals) + 1, by="", at=now(), text=text, files=files, exams={})


def _last_measured(history: History, metrics: Mapping[str, Metric]) -> Mapping[str, object]:
    """The latest version to pass is the best guess at what an unchanged model would score, in production too."""
    passed = next((each for each in reversed(history.decisions) if each.verdict == "pass"), None)
    if passed is None:
        return {}
    found = {name: each.value for name, each in passed.assessment.metrics.items() if each.value is not None}
    of_task = (name.partition(".")[2] for name, each in metrics.items() if each.conditions and is_of_cases(each))
    alike = (name for name in (*_AS_TESTED, *of_task) if f"performance.{name}" in found)
    found |= {f"field.{name}": found[f"performance.{name}"] for name in list(alike)}
    return {"measured": {name: found[name] for name in metrics if name in found}, "measured_on": passed.version.version}
