"""Checking a plan, and freezing it."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from compliance.gate import wording
from compliance.plan import Plan
from compliance.power import feasibility
from compliance.records.events import APPROVAL_FORMAT, Approval
from compliance.records.history import History
from evidence.data.documents import SIZE_LIMIT, Document, parse_yaml
from evidence.data.files import read_file
from evidence.errors import InputError, suggest
from evidence.records import LazyFile, Source, sha256
from evidence.records.capabilities import PLAN_KEYS, suits
from evidence.records.endpoints import DEFAULT_QUERIES
from evidence.records.measurements import exam_digest
from evidence.records.metrics import Metric
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.stores.database import now
from evidence.tasks import task_of
from flows.audits.base import Audit, Completing, Exam, Fitting
from flows.audits.catalogue import ADVISORY, CATALOGUE, audits_for
from flows.audits.plugins.finding import offers
from flows.installation import Installation
from flows.people import person, stated_reason
from flows.pipeline.agent_audit import check_agent
from flows.pipeline.data_checks import check_expectations, check_inputs
from flows.pipeline.inputs import DraftInputs, UnapprovedInputs
from flows.pipeline.leaked_files import check_files
from flows.pipeline.monitoring.plan import check_monitoring
from flows.pipeline.rare_classes import RareClasses
from flows.pipeline.repeats import check_test_data
from vigil.accounts import directory
from vigil.plans.amended_classes import check_amended_classes
from vigil.plans.case_files import check_case_files
from vigil.plans.labels import check_labels, refuse_in_monitoring
from vigil.plans.plugins import blaming, load_plugins

if TYPE_CHECKING:
    from evidence.data.cohorts import Cohort

_STARTER_BLANK = "CHOOSE"


@dataclass(frozen=True)
class CheckedPlan:
    plan: Plan
    """With its audits and their settings written out."""
    exams: Mapping[str, Exam]
    files: Mapping[str, Source]
    warnings: tuple[str, ...]
    lazy_files: Mapping[str, LazyFile]
    test: "Cohort | None"


def check_plan(path: Path) -> CheckedPlan:
    """Raise `InputError` unless a sound model could pass this plan. Nothing is stored and no model is called."""
    document = parse_yaml(read_file(path, SIZE_LIMIT))
    return check_document(document, DraftInputs(read_plan(document), path.parent))


def read_plan(document: Document) -> Plan:
    _check_filled_in(document)
    return document.read(Plan)


def check_document(document: Document, inputs: UnapprovedInputs) -> CheckedPlan:
    """As `check_plan`, wherever the plan and its files have come from."""
    plan, of_monitoring = check_monitoring(inputs.plan, document, inputs)
    plugins, of_plugins = load_plugins(plan, document)
    refuse_in_monitoring(plan, document)
    of_wording, of_audits = _check_wording(plan), _left_out(plan)
    of_expectations = check_expectations(plan, document, inputs)
    if plan.monitors_only:
        check_test_data(inputs)
        test = inputs.test if plan.data else None
        return CheckedPlan(plan, {}, inputs.read, (*of_monitoring, *of_wording), {}, test)
    audits = _audits(plan, document, audits_for(plan, plugins))
    settings: dict[str, BaseModel] = {
        name: document.read(audit.Settings, "audits", name) for name, audit in audits.items()
    }
    for name, each in settings.items():
        if plan.data and name not in plugins and isinstance(each, Completing):
            settings[name] = each.completed(plan.data)
        if plan.data and name not in plugins and isinstance(each, Fitting):
            settings[name] = each.fitted(inputs.test)
    of_second_auditor = check_agent(plan, document)
    metrics: dict[str, Metric] = {}
    for name, audit in audits.items():
        with blaming(name, plugins, document):
            metrics |= {metric.name: metric for metric in audit.metrics(settings[name])}
    _check_metric_names(plan, document, metrics)

    exams: dict[str, Exam] = {}
    for name, audit in audits.items():
        with blaming(name, plugins, document):
            exams[name] = audit.prepare(settings[name], inputs)
    check_test_data(inputs)
    of_files = check_case_files(inputs.test) if plan.data else []
    criteria = tuple(
        feasibility.resolve_group(each, exams[metrics[each.metric].audit].groups, document.place("criteria", index))
        for index, each in enumerate(plan.criteria)
    )
    written_out = {name: each.model_dump(mode="json") for name, each in settings.items()}
    recorded = {name: plugin.record(settings[name]) for name, plugin in plugins.items()}
    advisory = tuple(name for name in audits if name in ADVISORY)
    plan = plan.model_copy(
        update={"audits": written_out, "plugins": recorded, "advisory": advisory, "criteria": criteria}
    )

    for number, criterion in enumerate(criteria):
        if criterion.decides:
            exams[metrics[criterion.metric].audit].check_can_decide(
                criterion.metric, document.place("criteria", number)
            )

    check_labels(plan, document, metrics, exams)
    warnings = [warning for exam in exams.values() for warning in exam.warnings]
    warnings += feasibility.check_criteria(plan, document, metrics, {name: exam.slots for name, exam in exams.items()})
    guards = {metrics[each.metric].audit for each in criteria if each.decides}
    warnings += [exam.if_only_guard for name, exam in exams.items() if exam.if_only_guard and guards == {name}]
    warnings += feasibility.trivial_baseline_warnings(
        plan, metrics, [exam.trivial_baselines for exam in exams.values()]
    )
    warnings += [
        *_check_agents(plan, exams, {name for name, metric in metrics.items() if metric.partly_judged}),
        *of_second_auditor,
        *of_monitoring,
        *of_plugins,
        *of_wording,
    ]
    warnings += of_audits
    if plan.data:
        warnings += [*of_files, *of_expectations, *_check_data(inputs, document)]
        warnings += RareClasses.of(inputs.test, task_of(plan.data)).warnings()
        _check_enough_events(document, metrics, exams)
    test = inputs.test if plan.data else None
    return CheckedPlan(plan, exams, inputs.read, tuple(dict.fromkeys(warnings)), inputs.hashed, test)


def approve(installation: Installation, checked: CheckedPlan, by: str, reason: str | None = None) -> Approval:
    """Make a checked plan its model's current one. Versions already audited keep their verdicts."""
    draft = freeze(installation, checked, by, reason)
    with installation.database.writing() as connection:
        if directory.matching(connection):  # in this transaction, as the first account may have been made just now
            raise InputError("--by", "accounts exist, so a name alone approves nothing", "Use `vigil plan submit`.")
        number = len(History.read(connection, checked.plan.model).approvals) + 1
        approval = draft.model_copy(update={"number": number})
        approval.append(connection, checked.plan.model)
    return approval


def freeze(installation: Installation, checked: CheckedPlan, by: str, reason: str | None = None) -> Approval:
    """Copy a plan's files, and draft the record of its approval."""
    named = {"by": person(by), "reason": stated_reason(reason)}
    history = installation.history(checked.plan.model)
    draft = unsigned_approval(checked, history, installation.keep)
    check_amended_classes(draft, checked.test, history.approvals, installation.kept)
    return draft.model_copy(update=named)


def unsigned_approval(checked: CheckedPlan, history: History, keep: Callable[[bytes], str] = sha256) -> Approval:
    """What approving it next would record, less who did. `keep` is given each file, and returns its hash."""
    plan = checked.plan
    files = {name: keep(source.data) for name, source in checked.files.items()}
    files |= {name: keep(each.read()) for name, each in checked.lazy_files.items()}
    cases = (*checked.test.inputs, *checked.test.masks) if checked.test else ()
    for part in {part.sha256: part for case in cases for part in case.parts}.values():
        keep(part.read())  # the ledger gets only the hash of their listing, which is among `files`
    ours = {name: exam for name, exam in checked.exams.items() if name not in plan.plugins}
    exams = {name: exam_digest(exam.slots) for name, exam in ours.items() if plan.has("chat")}
    number, text = len(history.approvals) + 1, plan.model_dump_json()
    return Approval(number=number, by="", at=now(), text=text, files=files, exams=exams, format=APPROVAL_FORMAT)


def _audits(plan: Plan, document: Document, known: Mapping[str, Audit]) -> dict[str, Audit]:
    fitting = {name: audit for name, audit in known.items() if suits(audit.REQUIRES, plan.capabilities)}
    if plan.audits is None:
        return {name: audit for name, audit in fitting.items() if plan.capabilities.issuperset(audit.REQUIRES)}
    if not plan.audits:
        raise InputError(document.place("audits"), "no audit is named", "Name one, or remove `audits` to run all.")
    for name in plan.audits:
        place = document.place("audits", name)
        if name not in fitting:
            same_inputs = name in known and "table" in known[name].REQUIRES
            model = f"the task `{plan.data.task}`" if plan.data and same_inputs else f"a {plan.kind} model"
            cause = f"`{name}` does not apply to {model}" if name in known else f"unknown audit `{name}`"
            if plan.data and same_inputs and "scans" in known[name].REQUIRES:
                raise InputError(place, f"`{name}` needs `data.input`", "Add it, or remove this audit.")
            if same_inputs and (why := _why_not(known[name], plan)):
                cause = f"`{name}` does not apply{f' to {model}' * (not plan.has('scans'))}: it {why}"
            raise InputError(place, cause, suggest(name, [*fitting, *sorted(offers().keys() - known.keys())]))
        if lacking := fitting[name].REQUIRES - plan.capabilities:
            raise InputError(place, f"`{name}` needs `{PLAN_KEYS[min(lacking)]}`", "Add it, or remove this audit.")
    return {name: audit for name, audit in fitting.items() if name in plan.audits}


def _why_not(audit: Audit, plan: Plan) -> str | None:
    """What keeps an audit of a table's rows from this plan's model, if anything that no key can give."""
    lacking = audit.REQUIRES - plan.capabilities
    if "perturbable" in lacking and plan.has("scans"):
        return "alters the columns of a table, and this model reads files"
    if plan.data and "probabilities" in lacking:
        return "needs each case's probability of the positive class, which this model does not give"
    return None


def _left_out(plan: Plan) -> list[str]:
    """For a plan that names no audits, and so may be thought to run them all."""
    why = plan.audits is None and _why_not(CATALOGUE["security"], plan)
    return [f"`security` and `sps` will not be run: each {why}."] if why else []


def _check_metric_names(plan: Plan, document: Document, metrics: Mapping[str, Metric]) -> None:
    for index, criterion in enumerate(plan.criteria):
        if criterion.metric in metrics:
            continue
        place, name = document.place("criteria", index, "metric"), criterion.metric.partition(".")[0]
        if name in CATALOGUE and all(metric.audit != name for metric in metrics.values()):
            if why := _why_not(CATALOGUE[name], plan):
                raise InputError(place, f"the `{name}` audit cannot be run: it {why}", "Remove this criterion.")
            keys = (PLAN_KEYS[each] for each in CATALOGUE[name].REQUIRES & PLAN_KEYS.keys() if each != "named")
            needs = "".join(f", with `{key}`" for key in keys)
            raise InputError(place, f"this plan does not run the `{name}` audit", f"Add it to `audits`{needs}.")
        raise InputError(place, f"unknown metric `{criterion.metric}`", suggest(criterion.metric, metrics))


def _check_filled_in(document: Document) -> None:
    data = document.content.get("data") if isinstance(document.content, dict) else None
    for key, value in data.items() if isinstance(data, dict) else ():
        if value == _STARTER_BLANK:
            cause = f"this is still `{value}`, since `vigil init` could not tell it from the data"
            raise InputError(document.place("data", key), cause, "Fill it in; the comment above it says how.")


def _check_wording(plan: Plan) -> list[str]:
    if plan.stated_use:
        return []
    return ["`intended_use` is still the text that `vigil init` wrote, so dossiers will state no use. Write your own."]


def _check_agents(plan: Plan, exams: Mapping[str, Exam], partly_judged: Container[str]) -> list[str]:
    warnings = []
    judged = {name: task for exam in exams.values() for name, task in exam.judged.items()}
    resting = [each.metric for each in plan.criteria if each.metric in judged and not each.labels]
    resting = [name for name in resting if name not in partly_judged]
    if resting and not plan.judging.waiver:
        warnings.append(
            f"{', '.join(dict.fromkeys(resting))} cannot pass until `vigil judge qualify` has qualified the judge, "
            "unless `judging.waiver` gives a reason to do without."
        )
    if plan.agents.attacker and not plan.agents.judge:
        warnings.append("With no judge, only word lists check that the attacker's text keeps the clinical facts.")
    for unit, cap in plan.budget:
        needed = sum(getattr(exam, unit) for exam in exams.values())
        if cap and cap < needed:
            warnings.append(f"An audit may take {needed:,} {unit}, and is invalid if it reaches the cap of {cap:,}.")
    return warnings


def _check_enough_events(document: Document, metrics: Mapping[str, Metric], exams: Mapping[str, Exam]) -> None:
    """An event or a finding is an observation of its own, so every count of observations would give a few away."""
    for metric in (each for each in metrics.values() if each.unit in {"events", "findings"}):
        slots = exams[metric.audit].slots
        patients = {slot.cluster for slot in slots if slot.condition in metric.conditions}
        if 0 < len(patients) < SMALLEST_COUNT:
            cause = f"fewer than {SMALLEST_COUNT} patients have {metric.unit}, and no dossier may show so small a count"
            raise InputError(document.place("data", "test"), cause, f"Add patients who have {metric.unit}.")
        # A stay has one event at most, so the stays less the events are those without.
        if metric.unit == "events" and 0 < len({slot.cluster for slot in slots} - patients) < SMALLEST_COUNT:
            cause = f"fewer than {SMALLEST_COUNT} patients have no event, and no dossier may show so small a count"
            raise InputError(document.place("data", "test"), cause, "Add patients who have none.")


def _check_data(inputs: UnapprovedInputs, document: Document) -> list[str]:
    rows, budget = len(inputs.test.targets), inputs.plan.budget.calls or DEFAULT_QUERIES
    if inputs.plan.model_endpoints and budget < rows:
        cause = f"the budget is {budget:,} calls, and each of the {rows:,} test rows takes one"
        raise InputError(document.place("budget", "calls"), cause, "Raise `budget.calls`.")
    checks = [*check_inputs(inputs.test, inputs.training), *check_files(inputs)]
    for check in checks:
        if check.invalidates:
            remedy = "Split the data by patient, so that the test set holds only patients the model never saw."
            raise InputError(document.place("data", "train"), check.detail, remedy)
    return wording.not_checked(checks)
