"""The audit trail."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from flows.steps.browse import trail
from flows.steps.browse.overview import model_names
from vigil.portal.access import TheSite
from vigil.portal.asking import READ, Reader, attachment
from vigil.portal.views import page

router = APIRouter(prefix="/trail")

Search = Annotated[trail.TrailSearch, Query()]


@router.get("", dependencies=[READ])
def entries(request: Request, site: TheSite, search: Search) -> Response:
    listing = trail.find_entries(site, search)
    return page(
        request, "trail.html", listing=listing, search=search, kinds=trail.kinds(site), models=model_names(site)
    )


@router.get("/export.{form}")
def export(site: TheSite, person: Reader, form: trail.Export, search: Search) -> Response:
    return attachment(*trail.export(site, search, form, person.username))


@router.get("/{position}", dependencies=[READ])
def entry(request: Request, site: TheSite, position: int) -> Response:
    return page(request, "entry.html", entry=trail.find_entry(site, position))
