"""Models, their versions and their plans."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from flows.steps.browse import models, overview, plans, reports
from flows.steps.browse.histories import model_history
from flows.steps.browse.inspection import build_pack
from flows.steps.browse.paging import Page
from flows.steps.browse.standings import ModelRow
from vigil.portal.access import TheSite
from vigil.portal.api.files import file_of
from vigil.portal.asking import READ, Confidant, ModelName, Reader, VersionName, packed

router = APIRouter(tags=["models"])


@router.get("/overview", dependencies=[READ])
def get_overview(site: TheSite) -> overview.Overview:
    """What needs attention, and the audits that are running."""
    return overview.overview(site, overview.all_models(site))


@router.get("/models", dependencies=[READ])
def list_models(site: TheSite, search: Annotated[overview.ModelSearch, Query()]) -> Page[ModelRow]:
    return overview.find_models(overview.all_models(site), search)


@router.get("/models/{model}", dependencies=[READ])
def get_model(site: TheSite, name: ModelName) -> ModelRow:
    return overview.model_row(site, model_history(site, name).model)


@router.get("/models/{model}/versions", dependencies=[READ])
def list_versions(
    site: TheSite, name: ModelName, search: Annotated[models.VersionSearch, Query()]
) -> Page[models.VersionRow]:
    return models.versions(model_history(site, name), search)


@router.get("/models/{model}/versions/{version}/status", dependencies=[READ])
def get_status(site: TheSite, name: ModelName, number: VersionName) -> models.Status:
    """For pipelines: release only if `cleared` is true. It is read from the ledger and the registry each time."""
    return models.status(site, name, number)


@router.get("/models/{model}/trends", dependencies=[READ])
def list_trends(site: TheSite, name: ModelName) -> list[models.Trend]:
    return models.trends(model_history(site, name))


@router.get("/models/{model}/compare", dependencies=[READ])
def compare_versions(site: TheSite, name: ModelName, left: str = "", right: str = "") -> reports.SideBySide:
    """Each side is an audit's id or a version. By default, the newest version and what it was compared with."""
    return reports.side_by_side(model_history(site, name), left, right)


@router.get("/models/{model}/plans/{number}", dependencies=[READ])
def get_plan(site: TheSite, name: ModelName, number: int) -> plans.ApprovedPlan:
    return plans.approved_plan(model_history(site, name), number)


@router.get("/models/{model}/inspection-pack", **file_of(".zip"))
def download_pack(site: TheSite, person: Reader, name: ModelName) -> Response:
    return packed(build_pack(site, name, person.username))


@router.get("/models/{model}/inspection-pack/with-evidence", **file_of(".zip"))
def download_pack_with_evidence(site: TheSite, person: Confidant, name: ModelName) -> Response:
    """Not for viewers."""
    return packed(build_pack(site, name, person.username, evidence=True))
