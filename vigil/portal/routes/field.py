"""One version in real use."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from vigil.portal.access import TheInstallation
from vigil.portal.asking import READ, ModelName, VersionName
from vigil.portal.views import page
from vigil.queries import field
from vigil.queries.histories import model_history
from vigil.queries.paging import Paging

router = APIRouter(prefix="/models/{model}/versions/{version}/field", dependencies=[READ])


@router.get("")
def audits(
    request: Request,
    installation: TheInstallation,
    name: ModelName,
    number: VersionName,
    paging: Annotated[Paging, Query()],
) -> Response:
    history = model_history(installation, name)
    return page(
        request,
        "field/audits.html",
        history=history,
        deployment=field.deployment(installation, history, number),
        trends=field.trends(history, number),
        titles=field.titles(history),
        listing=field.field_audits(history, number, paging),
    )


@router.get("/batches")
def batches(
    request: Request,
    installation: TheInstallation,
    name: ModelName,
    number: VersionName,
    paging: Annotated[Paging, Query()],
) -> Response:
    history = model_history(installation, name)
    deployment, listing = (
        field.deployment(installation, history, number),
        field.arrivals(installation, history.model, number, paging),
    )
    return page(request, "field/batches.html", history=history, deployment=deployment, listing=listing)
