"""The first page, and each model's own."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from compliance.records.change_control.record import amendment_of
from vigil.portal.access import TheInstallation
from vigil.portal.asking import READ, Confidant, ModelName, Reader, packed
from vigil.portal.views import page
from vigil.queries import field, models, overview, plans, reports
from vigil.queries.alerts import AlertSearch, find_alerts
from vigil.queries.histories import model_history
from vigil.queries.inspection import build_pack
from vigil.queries.paging import Paging
from vigil.queries.running import running

router = APIRouter()


@router.get("/", dependencies=[READ])
def first_page(
    request: Request, installation: TheInstallation, search: Annotated[overview.ModelSearch, Query()]
) -> Response:
    every = overview.all_models(installation)
    listing = overview.find_models(every, search)
    return page(request, "home.html", overview=overview.overview(installation, every), listing=listing, search=search)


@router.get("/attention", dependencies=[READ])
def attention(request: Request, installation: TheInstallation, paging: Annotated[Paging, Query()]) -> Response:
    concerns = overview.overview(installation, overview.all_models(installation)).concerns
    return page(request, "attention.html", listing=paging.of(concerns))


@router.get("/models/{model}", dependencies=[READ])
def model(
    request: Request, installation: TheInstallation, name: ModelName, search: Annotated[models.VersionSearch, Query()]
) -> Response:
    history = model_history(installation, name)
    deployments = field.deployments(installation, history)
    return page(
        request,
        "model.html",
        deployments=deployments,
        field_trends=field.trends(history, deployments[0].version) if deployments else [],
        history=history,
        row=overview.model_row(installation, history.model),
        running=running(installation, model=history.model),
        alerts=find_alerts(installation, AlertSearch(model=history.model, state="open", size=5)),
        trends=models.trends(history),
        listing=models.versions(history, search),
        search=search,
    )


@router.get("/models/{model}/plans/{number}", dependencies=[READ])
def plan(request: Request, installation: TheInstallation, name: ModelName, number: int) -> Response:
    history = model_history(installation, name)
    approved = plans.approved_plan(history, number)
    amendment, latest = amendment_of(history, history.approval(number)), len(history.approvals)
    return page(request, "plan.html", approved=approved, plan=approved.plan, latest=latest, amendment=amendment)


@router.get("/models/{model}/compare", dependencies=[READ])
def compare(
    request: Request, installation: TheInstallation, name: ModelName, left: str = "", right: str = ""
) -> Response:
    history = model_history(installation, name)
    return page(request, "compare.html", history=history, pair=reports.side_by_side(history, left, right))


@router.get("/models/{model}/inspection-pack")
def inspection_pack(installation: TheInstallation, person: Reader, name: ModelName) -> Response:
    return packed(build_pack(installation, name, person.username))


@router.get("/models/{model}/inspection-pack/with-evidence")
def inspection_pack_with_evidence(installation: TheInstallation, person: Confidant, name: ModelName) -> Response:
    return packed(build_pack(installation, name, person.username, evidence=True))
