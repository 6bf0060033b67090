"""The JSON API. It answers from the same functions as the pages."""

from functools import cache
from typing import Any

from fastapi import APIRouter
from fastapi.openapi.utils import get_openapi

from evidence.records import Record
from vigil.portal import downloads, drafting
from vigil.portal.api import audits, drafts, field, inventory, models, records, versions
from vigil.portal.asking import READ


class Problem(Record):
    detail: str
    place: str | None = None
    cause: str | None = None
    remedy: str | None = None


router = APIRouter(
    prefix="/api/v1",
    responses={"4XX": {"model": Problem, "description": "Refused"}, "5XX": {"model": Problem, "description": "Failed"}},
    generate_unique_id_function=lambda route: route.name,
)
for _part in (downloads, models, drafts, drafting, versions, field, audits, records, inventory):
    router.include_router(_part.router)
router.include_router(records.follow_up_router)
router.include_router(models.proposal_router)


@router.get("/openapi.json", dependencies=[READ], include_in_schema=False)
def openapi() -> dict[str, Any]:
    return _described()


@cache
def _described() -> dict[str, Any]:
    about = r"In a path, write a name's `/`, `\`, `~`, `%` and leading `.` as `~2F`, `~5C`, `~7E`, `~25` and `~2E`."
    document = get_openapi(title="vigil", version="1", description=about, routes=router.routes)
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"token": []}]}
