"""Alerts, and acknowledging them."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from evidence.errors import InputError
from flows.installation import Installation
from vigil.follow_up.alerts import NOTE_LIMIT, acknowledge
from vigil.follow_up.cases import all_cases, case_of_alert
from vigil.portal.access import TheInstallation
from vigil.portal.asking import READ, Responder, Typed
from vigil.portal.views import form_page, page, redirect
from vigil.queries.alerts import AlertSearch, find_alert, find_alerts
from vigil.queries.overview import model_names

router = APIRouter(prefix="/alerts")


@router.get("", dependencies=[READ])
def all_alerts(request: Request, installation: TheInstallation, search: Annotated[AlertSearch, Query()]) -> Response:
    return page(
        request,
        "alerts.html",
        listing=find_alerts(installation, search),
        search=search,
        models=model_names(installation),
    )


@router.get("/{alert}", dependencies=[READ])
def one_alert(request: Request, installation: TheInstallation, alert: int) -> Response:
    return _form(request, installation, alert)


@router.post("/{alert}/acknowledge")
def acknowledge_alert(
    request: Request, installation: TheInstallation, person: Responder, alert: int, note: Typed = ""
) -> Response:
    try:
        acknowledge(installation, alert, person, note)
    except InputError as error:
        return _form(request, installation, alert, note, error)
    return redirect(f"/alerts/{alert}", "The alert is acknowledged, and your note is in the audit trail.")


def _form(
    request: Request, installation: Installation, alert: int, note: str = "", error: InputError | None = None
) -> Response:
    found = find_alert(installation, alert)
    return form_page(
        request,
        "alert.html",
        error,
        alert=found,
        follow_up=case_of_alert(all_cases(installation), alert, found.raised_at),
        note=note,
        note_limit=NOTE_LIMIT,
        models=model_names(installation),
        addressed=bool(installation.settings.alert_urls),
    )
