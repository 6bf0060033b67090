"""Alerts, and the audit trail."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from evidence.records import Record
from flows.steps.browse import trail
from flows.steps.browse.alerts import AlertRow, AlertSearch, find_alert, find_alerts
from flows.steps.browse.entries import TrailEntry
from flows.steps.browse.paging import Page
from flows.steps.follow_up.alerts import acknowledge
from vigil.portal.access import TheSite
from vigil.portal.api.files import file_of
from vigil.portal.asking import READ, Reader, Responder, attachment

router = APIRouter(tags=["records"])

Search = Annotated[trail.TrailSearch, Query()]


class Note(Record):
    note: str


@router.get("/alerts", dependencies=[READ])
def list_alerts(site: TheSite, search: Annotated[AlertSearch, Query()]) -> Page[AlertRow]:
    return find_alerts(site, search)


@router.get("/alerts/{alert}", dependencies=[READ])
def get_alert(site: TheSite, alert: int) -> AlertRow:
    return find_alert(site, alert)


@router.post("/alerts/{alert}/acknowledge")
def acknowledge_alert(site: TheSite, person: Responder, alert: int, given: Note) -> AlertRow:
    """Not for viewers."""
    acknowledge(site, alert, person, given.note)
    return find_alert(site, alert)


@router.get("/trail", dependencies=[READ])
def list_entries(site: TheSite, search: Search) -> Page[TrailEntry]:
    return trail.find_entries(site, search)


@router.get("/trail/export.{form}", **file_of(".csv", ".jsonl"))
def export_trail(site: TheSite, person: Reader, form: trail.Export, search: Search) -> Response:
    """Every entry that the filters find, oldest first, whatever `page` and `size` say."""
    return attachment(*trail.export(site, search, form, person.username))


@router.get("/trail/{position}", dependencies=[READ])
def get_entry(site: TheSite, position: int) -> TrailEntry:
    return trail.find_entry(site, position)
