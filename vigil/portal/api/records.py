"""Alerts, the audit trail, follow-up cases and documents. What takes an officer's password is not offered."""

from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from compliance.records.cases import Case
from evidence.records import Record
from flows.periodic.report import period_of, write_report
from vigil.documents import KINDS, write_document
from vigil.follow_up import cases
from vigil.follow_up.alerts import acknowledge
from vigil.follow_up.overrule import reviewable
from vigil.portal.access import TheInstallation
from vigil.portal.asking import READ, InQuery, ModelHistory, Responder
from vigil.queries import trail
from vigil.queries.alerts import AlertRow, AlertSearch, FollowUpSearch, find_alert, find_alerts, find_cases
from vigil.queries.cases import Judgements, OutcomeSearch, judgements
from vigil.queries.documents import DocumentRow, documents
from vigil.queries.entries import TrailEntry
from vigil.queries.models import ReportRow
from vigil.queries.paging import Page, Paging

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


follow_up_router = APIRouter(tags=["follow-up"])


class Opening(Record):
    alert: int
    owner: str | None = Field(default=None, description="A username; by default the caller's.")


class NewStep(Record):
    action: Literal["assigned", "assessed", "acted", "marked", "reopened"]
    text: str | None = Field(default=None, description=cases.PERMANENT)
    owner: str | None = Field(default=None, description="For `assigned`.")
    aware_at: str | None = Field(default=None, description="For `marked`: ISO 8601, with the offset from UTC.")


class Wanted(Record):
    kind: str = Field(description=f"One of: {', '.join(KINDS)}.")
    about: str | None = Field(default=None, description="A plan's number or a version; by default the latest.")


class Days(Record):
    since: str = Field(description="The first day, as YYYY-MM-DD.")
    until: str


@follow_up_router.get("/follow-up", dependencies=[READ])
def list_follow_up_cases(installation: TheInstallation, search: InQuery[FollowUpSearch]) -> Page[Case]:
    return find_cases(installation, search)


@follow_up_router.post("/follow-up", status_code=201)
def open_follow_up_case(installation: TheInstallation, person: Responder, given: Opening) -> Case:
    """Not for viewers."""
    return cases.open_case(installation, given.alert, person, owner=given.owner)


@follow_up_router.get("/follow-up/{case}", dependencies=[READ])
def get_follow_up_case(installation: TheInstallation, case: int) -> Case:
    return cases.find_case(installation, case)


@follow_up_router.post("/follow-up/{case}/steps")
def add_follow_up_step(installation: TheInstallation, person: Responder, case: int, given: NewStep) -> Case:
    """Not for viewers. An officer closes a case in person."""
    return cases.add_step(
        installation, case, given.action, person, text=given.text, owner=given.owner, aware_at=given.aware_at
    )


@follow_up_router.get("/audits/{audit}/outcomes", dependencies=[READ])
def list_judged_outcomes(installation: TheInstallation, audit: str, search: InQuery[OutcomeSearch]) -> Judgements:
    """With the overrulings so far. Only a version's latest audit can be reviewed."""
    return judgements(installation, reviewable(installation, audit), search)


@follow_up_router.get("/models/{model}/reports", dependencies=[READ])
def list_reports(history: ModelHistory, paging: InQuery[Paging]) -> Page[ReportRow]:
    return paging.of([ReportRow.of(each) for each in reversed(history.reports)])


@follow_up_router.post("/models/{model}/reports", status_code=201)
def create_report(installation: TheInstallation, person: Responder, history: ModelHistory, given: Days) -> ReportRow:
    """Not for viewers. It is filed for good."""
    model = history.model
    return ReportRow.of(write_report(installation, model, period_of(given.since, given.until), by=person.username))


@follow_up_router.get("/models/{model}/documents", dependencies=[READ])
def list_documents(history: ModelHistory, paging: InQuery[Paging]) -> Page[DocumentRow]:
    """Periodic reports among them."""
    return paging.of(documents(history))


@follow_up_router.post("/models/{model}/documents", status_code=201)
def create_document(
    installation: TheInstallation, person: Responder, history: ModelHistory, given: Wanted
) -> DocumentRow:
    """Not for viewers. It is filed for good. If nothing has changed, the answer is the one that was filed before."""
    filed = write_document(installation, history.model, given.kind, given.about, by=person.username)
    return DocumentRow.of(filed, latest=filed)
