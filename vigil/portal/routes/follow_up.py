"""Follow-up cases: from an alert to its closure."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from compliance import clocks
from compliance.cases import Action
from evidence.errors import InputError
from flows.steps.accounts import Permission, confirm_identity
from flows.steps.accounts.credentials import own_username
from flows.steps.browse.alerts import find_alert
from flows.steps.browse.follow_up import FollowUpSearch, find_cases
from flows.steps.browse.overview import model_names
from flows.steps.follow_up import cases
from flows.steps.people import REASON_LIMIT
from flows.steps.site import Site
from vigil.portal.access import TheSite
from vigil.portal.asking import READ, Responder, Typed
from vigil.portal.views import form_page, page, redirect

router = APIRouter()


@router.get("/follow-up", dependencies=[READ])
def all_cases(request: Request, site: TheSite, search: Annotated[FollowUpSearch, Query()]) -> Response:
    listing = find_cases(site, search)
    return page(request, "follow_up/list.html", listing=listing, search=search, models=model_names(site))


@router.post("/alerts/{alert}/follow-up")
def open_case(site: TheSite, person: Responder, alert: int) -> Response:
    case = cases.case_of_alert(cases.all_cases(site), alert, find_alert(site, alert).raised_at)
    if case:
        return redirect(f"/follow-up/{case.case}")
    return redirect(f"/follow-up/{cases.open_case(site, alert, person).case}", "The case is open, and you own it.")


@router.get("/follow-up/{case}", dependencies=[READ])
def one_case(request: Request, site: TheSite, case: int) -> Response:
    return _form(request, site, case)


@router.post("/follow-up/{case}")
def add_step(
    request: Request,
    site: TheSite,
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
            username, purpose = own_username(site, person, username), f"rule on follow-up case {case}"
            person = confirm_identity(site, username, password, needs=Permission.SIGN, purpose=purpose)
        cases.add_step(site, case, action, person, text=text, owner=owner, aware_at=aware_at + offset.strip())
    except InputError as error:
        return _form(request, site, case, error, action=action, text=text, aware_at=aware_at, offset=offset)
    return redirect(f"/follow-up/{case}", "That is recorded in the audit trail.")


def _form(request: Request, site: Site, case: int, error: InputError | None = None, **typed: str) -> Response:
    return form_page(
        request,
        "follow_up/case.html",
        error,
        case=cases.find_case(site, case),
        owners=[(each.username, each.name) for each in cases.possible_owners(site)],
        typed=typed,
        clocks=clocks,
        permanent=cases.PERMANENT,
        limit=REASON_LIMIT,
    )
