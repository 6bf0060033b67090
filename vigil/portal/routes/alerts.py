"""Alerts, and acknowledging them."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from evidence.errors import InputError
from flows.steps.browse.alerts import AlertSearch, find_alert, find_alerts
from flows.steps.browse.overview import model_names
from flows.steps.follow_up.alerts import NOTE_LIMIT, acknowledge
from flows.steps.follow_up.cases import all_cases, case_of_alert
from flows.steps.site import Site
from vigil.portal.access import TheSite
from vigil.portal.asking import READ, Responder, Typed
from vigil.portal.views import form_page, page, redirect

router = APIRouter(prefix="/alerts")


@router.get("", dependencies=[READ])
def all_alerts(request: Request, site: TheSite, search: Annotated[AlertSearch, Query()]) -> Response:
    return page(request, "alerts.html", listing=find_alerts(site, search), search=search, models=model_names(site))


@router.get("/{alert}", dependencies=[READ])
def one_alert(request: Request, site: TheSite, alert: int) -> Response:
    return _form(request, site, alert)


@router.post("/{alert}/acknowledge")
def acknowledge_alert(request: Request, site: TheSite, person: Responder, alert: int, note: Typed = "") -> Response:
    try:
        acknowledge(site, alert, person, note)
    except InputError as error:
        return _form(request, site, alert, note, error)
    return redirect(f"/alerts/{alert}", "The alert is acknowledged, and your note is in the audit trail.")


def _form(request: Request, site: Site, alert: int, note: str = "", error: InputError | None = None) -> Response:
    found = find_alert(site, alert)
    return form_page(
        request,
        "alert.html",
        error,
        alert=found,
        follow_up=case_of_alert(all_cases(site), alert, found.raised_at),
        note=note,
        note_limit=NOTE_LIMIT,
        models=model_names(site),
        addressed=bool(site.settings.alert_urls),
    )
