"""Production data, and what the monitoring audits found."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool

from evidence.records import Record
from evidence.records.versions import respell
from flows.pipeline.monitoring import requests
from flows.production_data.catalogue import Arrival, Receipt
from flows.production_data.options import Options
from vigil.accounts import Permission, Person
from vigil.portal.access import TheInstallation, needs
from vigil.portal.asking import READ, InQuery, ModelHistory, ModelName, VersionName
from vigil.portal.sending import BATCH_LIMIT, in_turn, take_extract
from vigil.portal.uploads import body_as_file
from vigil.queries import field
from vigil.queries.histories import model_history
from vigil.queries.paging import Page, Paging

router = APIRouter(prefix="/models/{model}", tags=["field"])

Sender = Annotated[Person, needs(Permission.SUBMIT, body_limit=BATCH_LIMIT)]
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


@router.get("/field", dependencies=[READ])
def list_deployments(installation: TheInstallation, history: ModelHistory) -> list[field.Deployment]:
    """For each version with production data: what is kept, and its latest monitoring audit."""
    return field.deployments(installation, history)


@router.get("/versions/{version}/field/audits", dependencies=[READ])
def list_field_audits(
    installation: TheInstallation, history: ModelHistory, number: VersionName, paging: InQuery[Paging]
) -> Page[field.FieldAudit]:
    return field.field_audits(history, field.deployment(installation, history, number).version, paging)


@router.get("/versions/{version}/field/trends", dependencies=[READ])
def list_field_trends(
    installation: TheInstallation, history: ModelHistory, number: VersionName
) -> list[field.FieldTrend]:
    return field.trends(history, field.deployment(installation, history, number).version)


@router.get("/versions/{version}/field/batches", dependencies=[READ])
def list_batches(
    installation: TheInstallation, history: ModelHistory, number: VersionName, paging: InQuery[Paging]
) -> Page[Arrival]:
    return field.arrivals(installation, history.model, field.deployment(installation, history, number).version, paging)


@router.post("/versions/{version}/field/batches", openapi_extra={"requestBody": {"required": True, "content": _FILE}})
async def send_batch(
    request: Request,
    installation: TheInstallation,
    person: Sender,
    name: ModelName,
    number: VersionName,
    options: InQuery[Options],
) -> Receipt:
    """As `vigil ingest`. The body is the file itself, of up to 1,024 MB, also once uncompressed."""
    if request.headers.get("Content-Type", "").lower().startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body, as `curl --data-binary @FILE` does.")
    model = (await run_in_threadpool(model_history, installation, name)).model
    async with body_as_file(request, "the batch") as upload:
        return await in_turn(lambda: take_extract(installation, model, number, upload, options, person, "API"))


class LastDay(Record):
    until: date


@router.post("/versions/{version}/field/audits", status_code=202, dependencies=[needs(Permission.SUBMIT)])
def ask_for_field_audit(
    request: Request, installation: TheInstallation, history: ModelHistory, number: VersionName, given: LastDay
) -> requests.Request:
    """Have the service audit the window that ends on a day, as `vigil monitor --until` does."""
    asked = requests.ask(installation, history.model, respell(number), given.until)
    request.app.state.wake()
    return asked
