"""The steps of a draft plan, each of them one form."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response, UploadFile
from pydantic import JsonValue, TypeAdapter, ValidationError

from evidence.errors import InputError, NotFound
from vigil.accounts import Person
from vigil.drafts import answering, checking, editing, store, submitting
from vigil.drafts.content import Content, put
from vigil.drafts.limits import CRITERIA, Limit, Section, limits_of, offered
from vigil.drafts.questions import Question, questions
from vigil.drafts.store import STEPS, Draft, Step
from vigil.inventory.details import listed_like
from vigil.portal.asking import Typed, with_decimal_point
from vigil.portal.drafting import FILES_LIMIT, Author, Uploader, source_of
from vigil.portal.forms import FormRoute
from vigil.portal.views import PageView, View, redirect

router = APIRouter(prefix="/drafts/{draft}", route_class=FormRoute)

_CRITERION = TypeAdapter(dict[str, JsonValue])
_NUMBER = re.compile(r"\w+\.(threshold|tolerance|horizon)|prevalence|(value|expected)-\d+|new-value")


async def _fields(request: Request) -> dict[str, list[str]]:
    form = await request.form()
    sent = {name: [str(each) for each in form.getlist(name)] for name in form}
    return sent | {name: list(map(with_decimal_point, sent[name])) for name in sent if _NUMBER.fullmatch(name)}


Sent = dict[str, list[str]]
Fields = Annotated[Sent, Depends(_fields)]


def next_address(draft: Draft, after: Step | None = None) -> str:
    """The step that follows or, on coming back, the first that is still to do."""
    later = list(STEPS)[list(STEPS).index(after) + 1 :] if after else draft.pending
    return f"/drafts/{draft.id}/{next((each for each in draft.steps if each in later), 'review')}"


def as_typed(asked: Sequence[Question], fields: Sent) -> list[Question]:
    typed = ((each, fields.get(each.key, [])) for each in asked)
    return [
        each.model_copy(update={"value": values if each.kind in ("many", "lines") else "".join(values)})
        for each, values in typed
    ]


def draft_page(view: PageView, draft: Draft, page: str, *, checked: bool = False, **context: object) -> Response:
    check = checking.result(view.installation, draft) if checked and draft.is_mapped else None
    return view.page(
        f"drafts/{page}.html",
        draft=draft,
        current=context.pop("step", page),
        steps={each: STEPS[each] for each in draft.steps},
        blocked={each for each in draft.steps if answering.blocked_by(draft, each)},
        standing=submitting.standing(view.installation, draft),
        check=check,
        faulty=answering.located(check.fault.place) if check and check.fault else (None, None),
        titles=_titles(draft) if check else {},
        most_megabytes=FILES_LIMIT >> 20,
        **context,
    )


def _titles(draft: Draft) -> dict[str, str]:
    titles: dict[str, str] = {}
    for section in CRITERIA:
        with suppress(InputError):  # which the check reports
            titles |= {name: each.title for name, each in offered(draft.document.content, section).items()}
    return titles


@router.post("/upload")
def upload_table(
    view: View, person: Uploader, draft: str, encoding: Typed = "", table: UploadFile | None = None
) -> Response:
    try:
        editing.upload_table(view.installation, person, draft, source_of(table, "Table"), encoding)
    except InputError as error:
        return step_page(view.refusing(error, encoding=encoding), person, draft, "table")
    return redirect(f"/drafts/{draft}/table")


@router.post("/without-table")
def do_without_table(view: View, person: Author, draft: str) -> Response:
    return redirect(next_address(editing.do_without_table(view.installation, person, draft)))


@router.post("/without-monitoring")
def do_without_monitoring(view: View, person: Author, draft: str) -> Response:
    found = answering.stop_monitoring(view.installation, person, draft)
    return redirect(next_address(found, "monitoring"), "This plan does not monitor the model in use.")


@router.get("/{step}")
def step_page(view: View, person: Author, draft: str, step: Step) -> Response:
    return _step_page(view, person, store.find(view.installation, person, draft), step)


@router.post("/{step}")
def save_step(view: View, person: Author, draft: str, step: Step, fields: Fields) -> Response:
    answers: dict[str, Any] = dict(fields)
    try:
        if step in ("limits", "monitoring"):
            answers |= _limits_in(fields)
            if _one(fields, "new-value") and not _one(fields, "new-metric"):
                raise InputError("Measure", "none is chosen for the new limit", "Choose one, or empty its number.")
        saved = answering.answer(view.installation, person, draft, step, answers)
    except NotFound:
        raise
    except InputError as error:
        return _step_page(view.refusing(error), person, store.find(view.installation, person, draft), step, answers)
    return redirect(f"/drafts/{draft}/{step}", "Saved.") if "stay" in fields else redirect(next_address(saved, step))


def _step_page(view: PageView, person: Person, draft: Draft, step: Step, typed: Content | None = None) -> Response:
    if step not in draft.steps or answering.blocked_by(draft, step):
        return redirect(next_address(draft))
    shown = answering.with_monitoring(draft) if step == "monitoring" else draft
    asked = questions(shown, step)
    context: dict[str, Any] = {"step": step, "questions": asked if typed is None else as_typed(asked, typed)}
    if step == "limits" or step == "monitoring":
        is_saved = typed is None and shown == draft and bool(draft.get(CRITERIA[step]))
        return draft_page(view, draft, "limits", checked=is_saved, **context, **_limits(shown, step, typed, is_saved))
    if step == "model":
        with view.installation.database.reading() as connection:
            return draft_page(view, draft, step, listed=listed_like(connection, draft.model), **context)
    context["preview"] = editing.read_preview(view.installation, person, draft)
    optional = editing.can_do_without_table(draft)
    return draft_page(view, draft, step, encoding=draft.get("data.encoding") or "", optional=optional, **context)


def _limits(draft: Draft, section: Section, typed: Content | None, is_saved: bool) -> dict[str, object]:
    metrics = offered(draft.document.content, section)
    held: Content = {"criteria": draft.get(CRITERIA[section]) or (), "expected": draft.assumed.expected}
    held |= typed or {}
    groups = (section == "monitoring" and draft.get("monitoring.subgroups")) or draft.get("data.subgroups") or ()
    unadded = typed if typed and not _one(typed, "new-metric") else {}
    return {
        "limits": limits_of(held["criteria"], metrics, held["expected"]),
        "metrics": {name: each.title for name, each in metrics.items()},
        "groups": [groups] if isinstance(groups, str) else groups,
        "new": {key: _one(unadded, f"new-{key}") for key in ("kind", "value", "each")},
        "first_power": len(draft.get("criteria") or ()) if section == "monitoring" else 0,
        "is_saved": is_saved,
    }


def _one(fields: Sent, name: str) -> str:
    return "".join(fields.get(name, [])[:1]).strip()


def _limits_in(fields: Sent) -> Content:
    """Each row carries its whole criterion, so the keys that it does not show are kept."""
    criteria, expected = [], {}
    for number in (name.removeprefix("limit-") for name in fields if name.startswith("limit-")):
        try:
            criterion: Content = _CRITERION.validate_json(_one(fields, f"limit-{number}"))
        except ValidationError:
            raise InputError("Limits", "the form is damaged", "Reload its page.") from None
        if _one(fields, f"remove-{number}"):
            continue
        criterion[Limit(criterion=criterion, title="").key] = _one(fields, f"value-{number}")
        put(criterion, "action", _one(fields, f"action-{number}"))
        if (why := _one(fields, f"rationale-{number}")) != "".join(str(criterion.get("rationale") or "").splitlines()):
            put(criterion, "rationale", why)
        if value := _one(fields, f"expected-{number}"):
            expected[str(criterion.get("metric"))] = value
        criteria.append({"metric": criterion.get("metric"), **criterion})
    if metric := _one(fields, "new-metric"):
        kind, value = _one(fields, "new-kind"), _one(fields, "new-value")
        bound = {"no_worse_than": kind, "margin": value} if kind in ("previous", "original") else {kind: value}
        put(bound, "each", _one(fields, "new-each"))
        criteria.append({"metric": metric, **bound})
    return {"criteria": criteria, "expected": expected}
