"""Audits: all of them, one of them, its failing cases and its files."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from flows.steps import signing
from flows.steps.browse import audits, cases, downloads
from flows.steps.browse.alerts import AlertSearch, find_alerts
from flows.steps.browse.overview import model_names
from flows.steps.browse.running import running
from vigil.portal.access import TheSite
from vigil.portal.asking import POLL, READ, Confidant, Reader, attachment
from vigil.portal.views import page

router = APIRouter(prefix="/audits")


@router.get("", dependencies=[READ])
def all_audits(request: Request, site: TheSite, search: Annotated[audits.AuditSearch, Query()]) -> Response:
    listing = audits.find_audits(site, search)
    return page(request, "audits.html", listing=listing, search=search, models=model_names(site), running=running(site))


@router.get("/{audit}", dependencies=[READ])
def one_audit(request: Request, site: TheSite, audit: str) -> Response:
    run, view = audits.so_far(site, audit)
    if view is None:
        return page(request, "running.html", run=run)
    return page(
        request,
        "audit.html",
        run=run,
        view=view,
        decision=view.decision,
        signing=signing.state_of(view.history, view.decision),
        alerts=find_alerts(site, AlertSearch(audit=audit)).items,
    )


@router.get("/{audit}/progress", dependencies=[POLL])
def progress(request: Request, site: TheSite, audit: str) -> Response:
    """A piece of the page, for progress.js. It is empty once the audit has ended."""
    run = audits.under_way(site, audit)
    return page(request, "progress.html", run=run) if run else Response(status_code=204)


@router.get("/{audit}/cases", dependencies=[READ])
def failing_cases(
    request: Request, site: TheSite, audit: str, search: Annotated[cases.CaseSearch, Query()]
) -> Response:
    return page(request, "cases.html", failures=cases.failures(site, audit, search), search=search)


@router.get("/{audit}/cases/{case}")
def transcript(request: Request, site: TheSite, person: Confidant, audit: str, case: str) -> Response:
    return page(request, "case.html", file=cases.read_case(site, audit, case, person.username))


@router.get("/{audit}/dossier")
def dossier(site: TheSite, person: Reader, audit: str) -> Response:
    return attachment(*downloads.take(site, audit, "dossier", person.username))


@router.get("/{audit}/evidence")
def evidence(site: TheSite, person: Confidant, audit: str) -> Response:
    return attachment(*downloads.take(site, audit, "evidence", person.username))
