"""The audit trail."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from vigil.portal.access import TheInstallation
from vigil.portal.asking import READ, Reader, attachment
from vigil.portal.views import page
from vigil.queries import trail
from vigil.queries.overview import model_names

router = APIRouter(prefix="/trail")

Search = Annotated[trail.TrailSearch, Query()]


@router.get("", dependencies=[READ])
def entries(request: Request, installation: TheInstallation, search: Search) -> Response:
    listing = trail.find_entries(installation, search)
    return page(
        request,
        "trail.html",
        listing=listing,
        search=search,
        kinds=trail.kinds(installation),
        models=model_names(installation),
    )


@router.get("/export.{form}")
def export(installation: TheInstallation, person: Reader, form: trail.Export, search: Search) -> Response:
    return attachment(*trail.export(installation, search, form, person.username))


@router.get("/{position}", dependencies=[READ])
def entry(request: Request, installation: TheInstallation, position: int) -> Response:
    return page(request, "entry.html", entry=trail.find_entry(installation, position))
