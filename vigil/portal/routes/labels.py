"""Labelling a random sample of an audit's replies. No page here shows what the judge made of one."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from evidence.errors import InputError, NotFound, ServiceError
from flows.people import REASON_LIMIT
from flows.pipeline.clearance import try_alias
from flows.plan_metrics import metrics_of
from vigil.accounts import Permission
from vigil.accounts.credentials import own_username
from vigil.judges import labelling
from vigil.judges.replies import FAULTY_IF
from vigil.portal.asking import Officer, Reader, Typed
from vigil.portal.forms import FormRoute
from vigil.portal.views import View, redirect

router = APIRouter(prefix="/audits/{audit}/labels", route_class=FormRoute)


@router.get("")
def labelling_page(view: View, person: Reader, audit: str) -> Response:
    found = labelling.progress(view.installation, audit)
    waiting = labelling.waiting_for(view.installation, found, person) if person.may(Permission.SIGN) else []
    titles = {name: each.title for name, each in metrics_of(found.history.plan_of(found.decision)).items()}
    unplanned = labelling.UNPLANNED_SIZE
    return view.page("review/labels.html", found=found, waiting=waiting, titles=titles, unplanned=unplanned)


@router.post("")
def draw_sample(view: View, person: Officer, audit: str) -> Response:
    return _onward(view, person, labelling.draw(view.installation, audit, person))


@router.post("/close")
def close_labelling(view: View, person: Officer, audit: str, username: Typed = "", password: Typed = "") -> Response:
    try:
        username = own_username(view.installation, person, username)
        decision = labelling.close(view.installation, audit, username=username, password=password)
    except NotFound:
        raise
    except (InputError, ServiceError) as error:
        return labelling_page(view.refusing(error), person, audit)
    trouble = try_alias(view.installation, decision.version.model)
    notice = "Closed. This new dossier shows both verdicts; the first is unchanged."
    return redirect(f"/audits/{decision.audit}", f"{notice} {trouble}" if trouble else notice)


@router.get("/{number}")
def label_form(view: View, person: Officer, audit: str, number: int) -> Response:
    found = labelling.progress(view.installation, audit)
    reading = labelling.read_question(view.installation, found, number, person)
    label = found.standing.get(number)
    return view.page(
        "review/label.html",
        found=found,
        number=number,
        reading=reading,
        fault=FAULTY_IF[reading.task],
        label=label,
        answer=label.answer if label and label.by == person.username else None,
        note=labelling.note_by(view.installation, found, number, person.username),
        theirs=labelling.note_by(view.installation, found, number, label.by) if label else "",
        limit=REASON_LIMIT,
    )


@router.post("/{number}")
def give_label(
    view: View,
    person: Officer,
    audit: str,
    number: int,
    answer: Annotated[Literal["sound", "faulty", "skipped"] | None, Form()] = None,
    note: Typed = "",
) -> Response:
    try:
        if answer is None:
            raise InputError("Your label", "none is chosen", "Choose one of the three.")
        found = labelling.give_label(view.installation, audit, number, answer, person, note)
    except NotFound:
        raise
    except InputError as error:
        return label_form(view.refusing(error, answer=answer, note=note), person, audit, number)
    return _onward(view, person, found, number, f"Reply {number} is saved.")


def _onward(
    view: View, person: Officer, found: labelling.Progress, after: int | None = None, notice: str | None = None
) -> Response:
    """To this person's next reply, or to the labelling page if there is none."""
    waiting = labelling.waiting_for(view.installation, found, person, after)
    return redirect(f"/audits/{found.of}/labels" + (f"/{waiting[0]}" if waiting else ""), notice)
