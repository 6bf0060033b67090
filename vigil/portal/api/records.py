"""Alerts, and the audit trail."""

from fastapi import APIRouter

from evidence.records import Record
from vigil.follow_up.alerts import acknowledge
from vigil.portal.access import TheInstallation
from vigil.portal.asking import READ, InQuery, Responder
from vigil.queries import trail
from vigil.queries.alerts import AlertRow, AlertSearch, find_alert, find_alerts
from vigil.queries.entries import TrailEntry
from vigil.queries.paging import Page

router = APIRouter(tags=["records"])


class Note(Record):
    note: str


@router.get("/alerts", dependencies=[READ])
def list_alerts(installation: TheInstallation, search: InQuery[AlertSearch]) -> Page[AlertRow]:
    return find_alerts(installation, search)


@router.get("/alerts/{alert}", dependencies=[READ])
def get_alert(installation: TheInstallation, alert: int) -> AlertRow:
    return find_alert(installation, alert)


@router.post("/alerts/{alert}/acknowledge")
def acknowledge_alert(installation: TheInstallation, person: Responder, alert: int, given: Note) -> AlertRow:
    """Not for viewers."""
    acknowledge(installation, alert, person, given.note)
    return find_alert(installation, alert)


@router.get("/trail", dependencies=[READ])
def list_entries(installation: TheInstallation, search: InQuery[trail.TrailSearch]) -> Page[TrailEntry]:
    return trail.find_entries(installation, search)


@router.get("/trail/{position}", dependencies=[READ])
def get_entry(installation: TheInstallation, position: int) -> TrailEntry:
    return trail.find_entry(installation, position)
