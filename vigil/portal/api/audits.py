"""Audits, their failing cases and their files."""

from fastapi import APIRouter, UploadFile
from pydantic import Field

from evidence.records import Record
from vigil.portal.access import TheInstallation
from vigil.portal.asking import POLL, READ, UPLOAD, Confidant, InQuery, uploaded
from vigil.portal.uploads import UploadRoute
from vigil.queries import audits, cases, reports
from vigil.queries.audits import Running
from vigil.queries.items import item_key
from vigil.queries.paging import Page, Words
from vigil.queries.standings import AuditRow
from vigil.queries.uploads import UPLOAD_LIMIT, UploadReport, check_upload

router = APIRouter(tags=["audits"], route_class=UploadRoute)


@router.get("/audits", dependencies=[READ])
def list_audits(installation: TheInstallation, search: InQuery[audits.AuditSearch]) -> Page[AuditRow]:
    return audits.find_audits(installation, search)


@router.get("/audits/{audit}", dependencies=[READ])
def get_audit(installation: TheInstallation, audit: str) -> reports.AuditReport:
    """A 404 until it has a verdict."""
    return reports.report(audits.audit_view(installation, audit))


@router.get("/audits/{audit}/progress", dependencies=[POLL])
def get_progress(installation: TheInstallation, audit: str) -> Running | None:
    """Null once it has finished."""
    return audits.so_far(installation, audit)[0]


@router.get("/audits/{audit}/cases", dependencies=[READ])
def list_cases(installation: TheInstallation, audit: str, search: InQuery[cases.CaseSearch]) -> cases.Failures:
    return cases.failures(installation, audit, search)


@router.get("/audits/{audit}/worst")
def read_worst_cases(installation: TheInstallation, person: Confidant, audit: str) -> cases.Worst:
    """Not for viewers. These are patients, and reading them is recorded in the ledger."""
    return cases.worst_cases(installation, audit, person.username)


@router.get("/audits/{audit}/cases/{case}")
def read_case(installation: TheInstallation, person: Confidant, audit: str, case: str) -> cases.CaseFile:
    """Not for viewers. It may hold patient data, and reading it is recorded in the ledger."""
    return cases.read_case(installation, audit, case, person.username)


class ItemId(Record):
    id: Words = Field(description="An item's `id` or `cluster`, as its file gives it.")


class ItemKey(Record):
    item: str = Field(description="For the parameter `item` of an audit's cases and outcomes.")


@router.post("/item-keys")
def get_item_key(installation: TheInstallation, person: Confidant, given: ItemId) -> ItemKey:
    """Not for viewers. An id may name a patient, so it is sent in a body, and is not kept."""
    return ItemKey(item=item_key(installation, given.id))


@router.post("/verify", dependencies=[UPLOAD], description=f"Up to {UPLOAD_LIMIT >> 20} MiB in all. Nothing is kept.")
def verify_dossier(
    installation: TheInstallation, dossier: UploadFile, evidence: UploadFile | None = None
) -> UploadReport:
    return check_upload(installation, uploaded(dossier) or b"", uploaded(evidence))
