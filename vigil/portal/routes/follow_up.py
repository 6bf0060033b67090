"""Follow-up cases: from an alert to its closure."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from compliance.records import clocks
from compliance.records.cases import Action
from evidence.errors import InputError
from flows.installation import Installation
from flows.people import REASON_LIMIT
from vigil.accounts import Permission, confirm_identity
from vigil.accounts.credentials import own_username
from vigil.follow_up import cases
from vigil.portal.access import TheInstallation
from vigil.portal.asking import READ, Responder, Typed
from vigil.portal.views import form_page, page, redirect
from vigil.queries.alerts import find_alert
from vigil.queries.follow_up import FollowUpSearch, find_cases
from vigil.queries.overview import model_names

router = APIRouter()


@router.get("/follow-up", dependencies=[READ])
def all_cases(request: Request, installation: TheInstallation, search: Annotated[FollowUpSearch, Query()]) -> Response:
    listing = find_cases(installation, search)
    return page(request, "follow_up/list.html", listing=listing, search=search, models=model_names(installation))


@router.post("/alerts/{alert}/follow-up")
def open_case(installation: TheInstallation, person: Responder, alert: int) -> Response:
    case = cases.case_of_alert(cases.all_cases(installation), alert, find_alert(installation, alert).raised_at)
    if case:
        return redirect(f"/follow-up/{case.case}")
    return redirect(
        f"/follow-up/{cases.open_case(installation, alert, person).case}", "The case is open, and you own it."
    )


@router.get("/follow-up/{case}", dependencies=[READ])
def one_case(request: Request, installation: TheInstallation, case: int) -> Response:
    return _form(request, installation, case)


@router.post("/follow-up/{case}")
def add_step(
    request: Request,
    installation: TheInstallation,
    person: Responder,
    case: int,
    action: Annotated[Action, Form()],
    text: Typed = "",
    owner: Typed = "",
    aware_at: Typed = "",
    offset: Typed = "",
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        if cases.permission_for(action) is Permission.SIGN:
            username, purpose = own_username(installation, person, username), f"rule on follow-up case {case}"
            person = confirm_identity(installation, username, password, needs=Permission.SIGN, purpose=purpose)
        cases.add_step(installation, case, action, person, text=text, owner=owner, aware_at=aware_at + offset.strip())
    except InputError as error:
        return _form(request, installation, case, error, action=action, text=text, aware_at=aware_at, offset=offset)
    return redirect(f"/follow-up/{case}", "That is recorded in the audit trail.")


def _form(
    request: Request, installation: Installation, case: int, error: InputError | None = None, **typed: str
) -> Response:
    return form_page(
        request,
        "follow_up/case.html",
        error,
        case=cases.find_case(installation, case),
        owners=[(each.username, each.name) for each in cases.possible_owners(installation)],
        typed=typed,
        clocks=clocks,
        permanent=cases.PERMANENT,
        limit=REASON_LIMIT,
    )
