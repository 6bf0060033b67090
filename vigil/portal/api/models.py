"""Models, their versions and their plans."""

from fastapi import APIRouter

from vigil.portal.access import TheInstallation
from vigil.portal.asking import READ, InQuery, ModelHistory, ModelName, VersionName
from vigil.queries import models, overview, plans, reports
from vigil.queries.paging import Page
from vigil.queries.standings import ModelRow

router = APIRouter(tags=["models"])


@router.get("/overview", dependencies=[READ])
def get_overview(installation: TheInstallation) -> overview.Overview:
    """What needs attention, and the audits that are running."""
    return overview.overview(installation, overview.all_models(installation))


@router.get("/models", dependencies=[READ])
def list_models(installation: TheInstallation, search: InQuery[overview.ModelSearch]) -> Page[ModelRow]:
    return overview.find_models(overview.all_models(installation), search)


@router.get("/models/{model}", dependencies=[READ])
def get_model(installation: TheInstallation, history: ModelHistory) -> ModelRow:
    return overview.model_row(installation, history.model)


@router.get("/models/{model}/versions", dependencies=[READ])
def list_versions(history: ModelHistory, search: InQuery[models.VersionSearch]) -> Page[models.VersionRow]:
    return models.versions(history, search)


@router.get("/models/{model}/versions/{version}/status", dependencies=[READ])
def get_status(installation: TheInstallation, name: ModelName, number: VersionName) -> models.Status:
    """For pipelines: release only if `cleared` is true. It is read from the ledger and the registry each time."""
    return models.status(installation, name, number)


@router.get("/models/{model}/trends", dependencies=[READ])
def list_trends(history: ModelHistory) -> list[models.Trend]:
    return models.trends(history)


@router.get("/models/{model}/compare", dependencies=[READ])
def compare_versions(history: ModelHistory, left: str = "", right: str = "") -> reports.SideBySide:
    """Each side is an audit's id or a version. By default, the newest version and what it was compared with."""
    return reports.side_by_side(history, left, right)


@router.get("/models/{model}/plans/{number}", dependencies=[READ])
def get_plan(history: ModelHistory, number: int) -> plans.ApprovedPlan:
    return plans.approved_plan(history, number)
