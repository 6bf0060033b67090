"""One version in real use."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from flows.steps.browse import field
from flows.steps.browse.histories import model_history
from flows.steps.browse.paging import Paging
from vigil.portal.access import TheSite
from vigil.portal.asking import READ, ModelName, VersionName
from vigil.portal.views import page

router = APIRouter(prefix="/models/{model}/versions/{version}/field", dependencies=[READ])


@router.get("")
def audits(
    request: Request, site: TheSite, name: ModelName, number: VersionName, paging: Annotated[Paging, Query()]
) -> Response:
    history = model_history(site, name)
    return page(
        request,
        "field/audits.html",
        history=history,
        deployment=field.deployment(site, history, number),
        trends=field.trends(history, number),
        titles=field.titles(history),
        listing=field.field_audits(history, number, paging),
    )


@router.get("/batches")
def batches(
    request: Request, site: TheSite, name: ModelName, number: VersionName, paging: Annotated[Paging, Query()]
) -> Response:
    history = model_history(site, name)
    deployment, listing = field.deployment(site, history, number), field.arrivals(site, history.model, number, paging)
    return page(request, "field/batches.html", history=history, deployment=deployment, listing=listing)
