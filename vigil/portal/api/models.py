"""Models, their versions and their plans."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from vigil.portal.access import TheInstallation
from vigil.portal.api.files import file_of
from vigil.portal.asking import READ, Confidant, ModelName, Reader, VersionName, packed
from vigil.queries import models, overview, plans, reports
from vigil.queries.histories import model_history
from vigil.queries.inspection import build_pack
from vigil.queries.paging import Page
from vigil.queries.standings import ModelRow

router = APIRouter(tags=["models"])


@router.get("/overview", dependencies=[READ])
def get_overview(installation: TheInstallation) -> overview.Overview:
    """What needs attention, and the audits that are running."""
    return overview.overview(installation, overview.all_models(installation))


@router.get("/models", dependencies=[READ])
def list_models(installation: TheInstallation, search: Annotated[overview.ModelSearch, Query()]) -> Page[ModelRow]:
    return overview.find_models(overview.all_models(installation), search)


@router.get("/models/{model}", dependencies=[READ])
def get_model(installation: TheInstallation, name: ModelName) -> ModelRow:
    return overview.model_row(installation, model_history(installation, name).model)


@router.get("/models/{model}/versions", dependencies=[READ])
def list_versions(
    installation: TheInstallation, name: ModelName, search: Annotated[models.VersionSearch, Query()]
) -> Page[models.VersionRow]:
    return models.versions(model_history(installation, name), search)


@router.get("/models/{model}/versions/{version}/status", dependencies=[READ])
def get_status(installation: TheInstallation, name: ModelName, number: VersionName) -> models.Status:
    """For pipelines: release only if `cleared` is true. It is read from the ledger and the registry each time."""
    return models.status(installation, name, number)


@router.get("/models/{model}/trends", dependencies=[READ])
def list_trends(installation: TheInstallation, name: ModelName) -> list[models.Trend]:
    return models.trends(model_history(installation, name))


@router.get("/models/{model}/compare", dependencies=[READ])
def compare_versions(
    installation: TheInstallation, name: ModelName, left: str = "", right: str = ""
) -> reports.SideBySide:
    """Each side is an audit's id or a version. By default, the newest version and what it was compared with."""
    return reports.side_by_side(model_history(installation, name), left, right)


@router.get("/models/{model}/plans/{number}", dependencies=[READ])
def get_plan(installation: TheInstallation, name: ModelName, number: int) -> plans.ApprovedPlan:
    return plans.approved_plan(model_history(installation, name), number)


@router.get("/models/{model}/inspection-pack", **file_of(".zip"))
def download_pack(installation: TheInstallation, person: Reader, name: ModelName) -> Response:
    return packed(build_pack(installation, name, person.username))


@router.get("/models/{model}/inspection-pack/with-evidence", **file_of(".zip"))
def download_pack_with_evidence(installation: TheInstallation, person: Confidant, name: ModelName) -> Response:
    """Not for viewers."""
    return packed(build_pack(installation, name, person.username, evidence=True))
