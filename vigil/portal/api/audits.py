"""Audits, their failing cases and their files."""

from typing import Annotated

from fastapi import APIRouter, Query, Response, UploadFile

from flows.steps.browse import audits, cases, downloads, reports
from flows.steps.browse.paging import Page
from flows.steps.browse.running import Running
from flows.steps.browse.standings import AuditRow
from flows.steps.browse.uploads import UPLOAD_LIMIT, UploadReport, check_upload
from vigil.portal.access import TheSite
from vigil.portal.api.files import file_of
from vigil.portal.asking import POLL, READ, UPLOAD, Confidant, Reader, attachment, uploaded

router = APIRouter(tags=["audits"])


@router.get("/audits", dependencies=[READ])
def list_audits(site: TheSite, search: Annotated[audits.AuditSearch, Query()]) -> Page[AuditRow]:
    return audits.find_audits(site, search)


@router.get("/audits/{audit}", dependencies=[READ])
def get_audit(site: TheSite, audit: str) -> reports.AuditReport:
    """A 404 until it has a verdict."""
    return reports.report(audits.audit_view(site, audit))


@router.get("/audits/{audit}/progress", dependencies=[POLL])
def get_progress(site: TheSite, audit: str) -> Running | None:
    """Null once it has finished."""
    return audits.so_far(site, audit)[0]


@router.get("/audits/{audit}/cases", dependencies=[READ])
def list_cases(site: TheSite, audit: str, search: Annotated[cases.CaseSearch, Query()]) -> cases.Failures:
    return cases.failures(site, audit, search)


@router.get("/audits/{audit}/cases/{case}")
def read_case(site: TheSite, person: Confidant, audit: str, case: str) -> cases.CaseFile:
    """Not for viewers. It may hold patient data, and reading it is recorded in the ledger."""
    return cases.read_case(site, audit, case, person.username)


@router.get("/audits/{audit}/dossier", **file_of(".pdf"))
def download_dossier(site: TheSite, person: Reader, audit: str) -> Response:
    """With every signature so far."""
    return attachment(*downloads.take(site, audit, "dossier", person.username))


@router.get("/audits/{audit}/evidence", **file_of(".zip"))
def download_evidence(site: TheSite, person: Confidant, audit: str) -> Response:
    """Not for viewers."""
    return attachment(*downloads.take(site, audit, "evidence", person.username))


@router.post("/verify", dependencies=[UPLOAD], description=f"Up to {UPLOAD_LIMIT >> 20} MiB in all. Nothing is kept.")
def verify_dossier(site: TheSite, dossier: UploadFile, evidence: UploadFile | None = None) -> UploadReport:
    return check_upload(site, uploaded(dossier) or b"", uploaded(evidence))
