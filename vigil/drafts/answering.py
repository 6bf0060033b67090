"""Saving the answers to one step. What is plainly wrong is refused at once, and the check finds the rest."""

import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

from pydantic import ConfigDict

from compliance.plan import Criterion
from compliance.plan.monitoring import Monitoring
from compliance.plan.schedule import Schedule
from compliance.power.records import PlanningAssumptions
from evidence.data.cohorts import read_cohort
from evidence.data.tables import read_table
from evidence.errors import InputError, NotFound
from evidence.records import Record, Source
from evidence.records.versions import clean_name
from evidence.tasks import TASKS
from flows.installation import Installation
from vigil.accounts import Person
from vigil.drafts import store
from vigil.drafts.content import Content, as_text, as_yaml, put, value_at
from vigil.drafts.inputs import DraftFiles
from vigil.drafts.limits import CRITERIA, Section, add_examples
from vigil.drafts.questions import PREVALENCE, ROWS, SCORE, Answers, Question, questions
from vigil.drafts.store import STEPS, Draft, Step
from vigil.drafts.tables import encoded, with_outcome
from vigil.inventory.details import listed_like

EXPECTED = "expected"
_KEY = re.compile(r" \(([\w.]+)(?:\[(\d+)\])?[^()]*\)$")
_OPTIONS = {"--expect": "Expected value", "--rows": ROWS, "--prevalence": PREVALENCE}


class _Limits(Record):
    model_config = ConfigDict(extra="ignore")

    criteria: tuple[Criterion, ...]


def answer(installation: Installation, person: Person, identifier: str, step: Step, answers: Answers) -> Draft:
    """`answers` has every question's key. The last two steps also take `criteria`, and `expected` values by metric."""
    with store.held(installation, person, identifier) as draft:
        check_open(draft, step)
        asked, answers, content = questions(draft, step), as_text(answers), deepcopy(draft.document.content)
        given = {each.key: each.read(answers) for each in asked}
        for each in asked:
            is_new = given[each.key] != each.value or (step in draft.pending and draft.get(each.key) is None)
            if is_new and each.key not in (SCORE, ROWS, PREVALENCE):
                put(content, each.key, given[each.key])
        try:
            changed = _STEPS[step](installation, draft, content, {**answers, **given})
        except InputError as error:
            raise _on_the_form(error, asked) from None
        pending = tuple(each for each in changed.pending if each != step)
        return store.save(installation, _holding(changed, content).but(pending=pending, proposal=None))


def check_open(draft: Draft, step: Step) -> None:
    if step not in draft.steps:
        raise NotFound(STEPS[step], "this draft has no such step", "Go back to the draft.")
    if earlier := blocked_by(draft, step):
        raise InputError(STEPS[step], f"the step {STEPS[earlier]} comes first", "Save that one.")


def blocked_by(draft: Draft, step: Step) -> Step | None:
    """The step without whose answers this one cannot be asked."""
    before = list(STEPS)[: list(STEPS).index(step)]
    return next((each for each in before if each in ("table", "columns") and each in draft.pending), None)


def stop_monitoring(installation: Installation, person: Person, identifier: str) -> Draft:
    """Make it a plan that only audits versions before their release."""
    with store.held(installation, person, identifier) as draft:
        check_open(draft, "monitoring")
        if not draft.get("criteria"):
            raise InputError("Monitoring", "this plan does nothing else", "Keep it, or discard the draft.")
        content = {key: value for key, value in draft.document.content.items() if key != "monitoring"}
        changed = _expecting(_holding(draft, content), "monitoring", {})
        pending = tuple(each for each in draft.pending if each != "monitoring")
        return store.save(installation, changed.but(pending=pending, proposal=None))


def with_monitoring(draft: Draft) -> Draft:
    """As its step shows it: with the examples, if it has no monitoring yet."""
    if draft.get("monitoring"):
        return draft
    add_examples(draft, content := deepcopy(draft.document.content), "monitoring")
    return _holding(draft, content)


def located(place: str) -> tuple[Step | None, int | None]:
    """The step at which an error of the check is mended, and the number of the limit that it is about."""
    key, number = found.groups() if (found := _KEY.search(place)) else ("", None)
    steps: dict[str, Step] = {"data": "columns", "criteria": "limits", "monitoring": "monitoring"}
    return steps.get(key.partition(".")[0]), int(number) if number and key in CRITERIA.values() else None


def checked_name(place: str, text: str, clean: Callable[[str], str] = clean_name) -> str:
    try:
        return clean(text)
    except ValueError as error:
        cause, _, remedy = str(error).partition(". ")
        raise InputError(place, cause, remedy) from None


def unused_name(installation: Installation, name: str) -> str:
    if installation.history(name := checked_name("Name", name)).approvals:
        remedy = "Choose another name, or open that model and press “Amend the plan”."
        raise InputError("Name", "a model of this name has an approved plan", remedy)
    with installation.database.reading() as connection:
        if (listed := listed_like(connection, name)) not in (None, name):
            raise InputError("Name", f"the inventory has “{listed}”", "Spell it alike, or choose another name.")
    return name


def _holding(draft: Draft, content: Content) -> Draft:
    """An uploaded file keeps its comments for as long as nothing in it changes."""
    return draft if content == draft.document.content else draft.but(text=as_yaml(content))


def _on_the_form(error: InputError, asked: Sequence[Question]) -> InputError:
    """A line of a plan that was not saved is no place to look, so the field is named instead."""
    found = _KEY.search(error.place) if re.search(r", line \d+ \(", error.place) else None
    key, number = found.groups() if found else (_OPTIONS.get(error.place, error.place), None)
    labels = {each.key: each.label for each in asked} | {"data": "Columns", "monitoring": "Monitoring"}
    place = f"Limit {number}" if key in CRITERIA.values() and number else labels.get(key, key)
    return InputError(place, error.cause, error.remedy, error.found)


def _model(installation: Installation, draft: Draft, content: Content, answers: Answers) -> Draft:
    if answers.get("model", draft.model) != draft.model:
        content["model"] = unused_name(installation, answers["model"])
    if answers.get("data.task", draft.task) != draft.task:
        content["data"] = {key: value for key, value in content["data"].items() if key in ("task", "test", "encoding")}
        draft = draft.but(score=None)
    if content.get("role") != draft.get("role") and draft.is_mapped and "limits" in draft.pending:
        content.pop("audits", None)  # the other role has another starter
        add_examples(draft, content, "limits")
    return draft.but(model=clean_name(content["model"]))


def _outcome(installation: Installation, draft: Draft, content: Content, answers: Answers) -> Draft:
    if not draft.preview:
        raise InputError("Table", "none has been uploaded", "Upload one first.")
    data, columns = content["data"], draft.preview.columns
    label, score = data.get("label") or data["labels"][0], answers.get(SCORE, draft.score) or None
    if score == label:
        raise InputError(SCORE, "this is also the outcome", "Give each column one role.")
    if any(data.get(key) != draft.get(f"data.{key}") for key in ("label", "labels", "time")):
        for key in ("positive", "negative", "classes"):
            data.pop(key, None)
    if data != draft.get("data") or score != draft.score:
        draft = draft.but(pending=tuple({*draft.pending, "columns"}))
    draft, source = draft.but(score=score if score in columns else None), _table(installation, draft)
    return draft.but(preview=with_outcome(draft, source, read_table(source, label), label))


def _columns(installation: Installation, draft: Draft, content: Content, answers: Answers) -> Draft:
    _check_threshold(draft, content, "data", "columns")
    if draft.score:  # or it would be watched for drift as one of the model's own inputs
        left_out = answers.get("data.not_features", [])
        put(content, "data.not_features", list(dict.fromkeys([*left_out, draft.score])))
    spec = _holding(draft, content).document.read(TASKS[draft.task].Settings, "data")
    read_cohort(_table(installation, draft), spec)
    # Examples that nobody has saved follow the columns, since they name the classes and the scale.
    if "limits" in draft.pending or not content.get("criteria"):
        add_examples(draft, content, "limits")
        draft = draft.but(pending=tuple({*draft.pending, "limits"}))
    if "monitoring" in draft.pending:
        add_examples(draft, content, "monitoring")
    return draft


def _limits(installation: Installation, draft: Draft, content: Content, answers: Answers) -> Draft:
    draft = _with_criteria(draft, content, "limits", answers)
    _holding(draft, content).document.read(_Limits)
    if "monitoring" in draft.pending:
        add_examples(draft, content, "monitoring")
    return draft


def _monitoring(installation: Installation, draft: Draft, content: Content, answers: Answers) -> Draft:
    draft = _with_criteria(draft, content, "monitoring", answers)
    if "monitoring.scores" in answers and not content.get("data"):
        _check_threshold(draft, content, "monitoring", "monitoring")
    document = _holding(draft, content).document
    document.read(Monitoring, "monitoring")
    document.read(Schedule, "schedule")
    numbers: dict[str, Any] = {key: answers.get(key) or None for key in (ROWS, PREVALENCE)}
    return draft.but(assumed=_assumed([], **numbers).model_copy(update={"expected": draft.assumed.expected}))


_STEPS = {"model": _model, "table": _outcome, "columns": _columns, "limits": _limits, "monitoring": _monitoring}


def _table(installation: Installation, draft: Draft) -> Source:
    source = DraftFiles(installation, draft).source(str(draft.get("data.test")))
    return encoded(source, draft.get("data.encoding"))


def _check_threshold(draft: Draft, content: Content, section: str, step: Step) -> None:
    """YAML's default of 0.5 would be a silent guess on a form."""
    key = f"{section}.threshold"
    has_scores = draft.task == "binary" and value_at(content, f"{section}.scores") != "flag"
    if has_scores and not value_at(content, key) and (step in draft.pending or draft.get(key)):
        raise InputError(key, "no value is given", "Give the score from which the model alerts in your hospital.")


def _with_criteria(draft: Draft, content: Content, section: Section, answers: Answers) -> Draft:
    criteria, expected = answers.get("criteria"), answers.get(EXPECTED) or {}
    if not criteria:
        raise InputError("Limits", "there are none, so any model would pass", "Add at least one.")
    if not isinstance(expected, dict):
        raise InputError(EXPECTED, "expected a value for each metric", 'Write it as {"METRIC": 0.9}.')
    put(content, CRITERIA[section], criteria)
    return _expecting(draft, section, expected)


def _assumed(expect: list[str], **numbers: Any) -> PlanningAssumptions:
    if not (expect or any(numbers.values())):
        return PlanningAssumptions()
    from vigil.plans.design import assume  # slow to import

    return assume(expect, **numbers)


def _expecting(draft: Draft, section: Section, expected: Answers) -> Draft:
    in_use = section == "monitoring"
    others = {name: each for name, each in draft.assumed.expected.items() if name.startswith("field.") != in_use}
    own = _assumed([f"{name}={value}" for name, value in expected.items() if value]).expected
    return draft.but(assumed=draft.assumed.model_copy(update={"expected": others | own}))
