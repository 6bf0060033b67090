"""The first page, and each model's own."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from compliance.change_control.record import amendment_of
from flows.steps.browse import field, models, overview, plans, reports
from flows.steps.browse.alerts import AlertSearch, find_alerts
from flows.steps.browse.histories import model_history
from flows.steps.browse.inspection import build_pack
from flows.steps.browse.paging import Paging
from flows.steps.browse.running import running
from vigil.portal.access import TheSite
from vigil.portal.asking import READ, Confidant, ModelName, Reader, packed
from vigil.portal.views import page

router = APIRouter()


@router.get("/", dependencies=[READ])
def first_page(request: Request, site: TheSite, search: Annotated[overview.ModelSearch, Query()]) -> Response:
    every = overview.all_models(site)
    listing = overview.find_models(every, search)
    return page(request, "home.html", overview=overview.overview(site, every), listing=listing, search=search)


@router.get("/attention", dependencies=[READ])
def attention(request: Request, site: TheSite, paging: Annotated[Paging, Query()]) -> Response:
    concerns = overview.overview(site, overview.all_models(site)).concerns
    return page(request, "attention.html", listing=paging.of(concerns))


@router.get("/models/{model}", dependencies=[READ])
def model(
    request: Request, site: TheSite, name: ModelName, search: Annotated[models.VersionSearch, Query()]
) -> Response:
    history = model_history(site, name)
    deployments = field.deployments(site, history)
    return page(
        request,
        "model.html",
        deployments=deployments,
        field_trends=field.trends(history, deployments[0].version) if deployments else [],
        history=history,
        row=overview.model_row(site, history.model),
        running=running(site, model=history.model),
        alerts=find_alerts(site, AlertSearch(model=history.model, state="open", size=5)),
        trends=models.trends(history),
        listing=models.versions(history, search),
        search=search,
    )


@router.get("/models/{model}/plans/{number}", dependencies=[READ])
def plan(request: Request, site: TheSite, name: ModelName, number: int) -> Response:
    history = model_history(site, name)
    approved = plans.approved_plan(history, number)
    amendment, latest = amendment_of(history, history.approval(number)), len(history.approvals)
    return page(request, "plan.html", approved=approved, plan=approved.plan, latest=latest, amendment=amendment)


@router.get("/models/{model}/compare", dependencies=[READ])
def compare(request: Request, site: TheSite, name: ModelName, left: str = "", right: str = "") -> Response:
    history = model_history(site, name)
    return page(request, "compare.html", history=history, pair=reports.side_by_side(history, left, right))


@router.get("/models/{model}/inspection-pack")
def inspection_pack(site: TheSite, person: Reader, name: ModelName) -> Response:
    return packed(build_pack(site, name, person.username))


@router.get("/models/{model}/inspection-pack/with-evidence")
def inspection_pack_with_evidence(site: TheSite, person: Confidant, name: ModelName) -> Response:
    return packed(build_pack(site, name, person.username, evidence=True))
