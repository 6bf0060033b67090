"""Audits: all of them, one of them, its failing cases and its files."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from vigil import signing
from vigil.portal.access import TheInstallation
from vigil.portal.asking import POLL, READ, Confidant, Reader, attachment
from vigil.portal.views import page
from vigil.queries import audits, cases, downloads
from vigil.queries.alerts import AlertSearch, find_alerts
from vigil.queries.overview import model_names
from vigil.queries.running import running

router = APIRouter(prefix="/audits")


@router.get("", dependencies=[READ])
def all_audits(
    request: Request, installation: TheInstallation, search: Annotated[audits.AuditSearch, Query()]
) -> Response:
    listing = audits.find_audits(installation, search)
    return page(
        request,
        "audits.html",
        listing=listing,
        search=search,
        models=model_names(installation),
        running=running(installation),
    )


@router.get("/{audit}", dependencies=[READ])
def one_audit(request: Request, installation: TheInstallation, audit: str) -> Response:
    run, view = audits.so_far(installation, audit)
    if view is None:
        return page(request, "running.html", run=run)
    return page(
        request,
        "audit.html",
        run=run,
        view=view,
        decision=view.decision,
        signing=signing.state_of(view.history, view.decision),
        alerts=find_alerts(installation, AlertSearch(audit=audit)).items,
    )


@router.get("/{audit}/progress", dependencies=[POLL])
def progress(request: Request, installation: TheInstallation, audit: str) -> Response:
    """A piece of the page, for progress.js. It is empty once the audit has ended."""
    run = audits.under_way(installation, audit)
    return page(request, "progress.html", run=run) if run else Response(status_code=204)


@router.get("/{audit}/cases", dependencies=[READ])
def failing_cases(
    request: Request, installation: TheInstallation, audit: str, search: Annotated[cases.CaseSearch, Query()]
) -> Response:
    return page(request, "cases.html", failures=cases.failures(installation, audit, search), search=search)


@router.get("/{audit}/cases/{case}")
def transcript(request: Request, installation: TheInstallation, person: Confidant, audit: str, case: str) -> Response:
    return page(request, "case.html", file=cases.read_case(installation, audit, case, person.username))


@router.get("/{audit}/dossier")
def dossier(installation: TheInstallation, person: Reader, audit: str) -> Response:
    return attachment(*downloads.take(installation, audit, "dossier", person.username))


@router.get("/{audit}/evidence")
def evidence(installation: TheInstallation, person: Confidant, audit: str) -> Response:
    return attachment(*downloads.take(installation, audit, "evidence", person.username))
