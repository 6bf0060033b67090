"""Production data, and what the monitoring audits found."""

import io
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool

from evidence.data.files import MEGABYTE
from evidence.records.versions import respell
from flows.production_data.catalogue import Arrival, Receipt
from flows.production_data.options import Options
from vigil.accounts import Permission, Person
from vigil.portal.access import TheInstallation, needs
from vigil.portal.asking import READ, InQuery, ModelHistory, ModelName, VersionName
from vigil.queries import field
from vigil.queries.histories import model_history
from vigil.queries.paging import Page, Paging

router = APIRouter(prefix="/models/{model}", tags=["field"])

BATCH_LIMIT = 64 * MEGABYTE
UNPACKED_LIMIT = 256 * MEGABYTE

Sender = Annotated[Person, needs(Permission.SUBMIT, body_limit=BATCH_LIMIT)]
_TURNS = CapacityLimiter(2)
"""Each batch may take some hundred megabytes, and those that wait must hold no thread that a page needs."""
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
    """As `vigil ingest`. The body is the file itself, of up to 64 MiB, or 256 MiB once uncompressed."""
    if request.headers.get("Content-Type", "").lower().startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body, as `curl --data-binary @FILE` does.")
    model = (await run_in_threadpool(model_history, installation, name)).model
    body = await request.body()

    def take() -> Receipt:
        from flows.production_data.ingest import from_stream, ingest  # slow to import

        pieces = from_stream("the batch", io.BytesIO(body), UNPACKED_LIMIT)
        return ingest(
            installation, model, respell(number), pieces, by=person.recorded_as, channel="API", options=options
        )

    return await to_thread.run_sync(take, limiter=_TURNS)
