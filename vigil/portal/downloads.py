"""The routes that answer with a file. The pages and the API have the same ones."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from flows.documents import Form
from vigil.inspection.pack import Pack, build_pack
from vigil.portal.access import TheInstallation
from vigil.portal.asking import Confidant, InQuery, ModelName, Reader
from vigil.queries import downloads, inventory, overview, trail

router = APIRouter()

_MEDIA = {
    ".pdf": "application/pdf",
    ".zip": "application/zip",
    ".csv": "text/csv",
    ".jsonl": "application/jsonl",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".xml": "application/xml",
}


def _file_of(tag: str, *endings: str) -> dict[str, Any]:
    content = {_MEDIA[ending]: {"schema": {"type": "string", "format": "binary"}} for ending in endings}
    described = {"description": "The file. The download is recorded in the ledger.", "content": content}
    return {"tags": [tag], "response_class": Response, "responses": {200: described}}


@router.get("/audits/{audit}/dossier", **_file_of("audits", ".pdf"))
def download_dossier(installation: TheInstallation, person: Reader, audit: str) -> Response:
    """With every signature so far."""
    return _attachment(*downloads.take(installation, audit, "dossier", person.username))


@router.get("/audits/{audit}/evidence", **_file_of("audits", ".zip"))
def download_evidence(installation: TheInstallation, person: Confidant, audit: str) -> Response:
    """Not for viewers."""
    return _attachment(*downloads.take(installation, audit, "evidence", person.username))


@router.get("/models/{model}/inspection-pack", **_file_of("models", ".zip"))
def download_pack(installation: TheInstallation, person: Reader, name: ModelName) -> Response:
    return _packed(build_pack(installation, name, person.username))


@router.get("/models/{model}/inspection-pack/with-evidence", **_file_of("models", ".zip"))
def download_pack_with_evidence(installation: TheInstallation, person: Confidant, name: ModelName) -> Response:
    """Not for viewers."""
    return _packed(build_pack(installation, name, person.username, evidence=True))


@router.get("/models/{model}/reports/{report}", **_file_of("follow-up", ".pdf"))
def get_report(installation: TheInstallation, person: Reader, name: ModelName, report: str) -> Response:
    return _attachment(*downloads.take_document(installation, name, report, "pdf", person.username))


@router.get("/models/{model}/documents/{document}.{form}", **_file_of("follow-up", ".pdf", ".docx", ".xml"))
def get_document(installation: TheInstallation, person: Reader, name: ModelName, document: str, form: Form) -> Response:
    """The sealed PDF, an editable Word copy of it, or a model card's XML."""
    return _attachment(*downloads.take_document(installation, name, document, form, person.username))


@router.get("/trail/export.{form}", **_file_of("records", ".csv", ".jsonl"))
def export_trail(
    installation: TheInstallation, person: Reader, form: trail.Export, search: InQuery[trail.TrailSearch]
) -> Response:
    """Every entry that the filters find, oldest first, whatever `page` and `size` say."""
    return _attachment(*trail.export(installation, search, form, person.username))


@router.get("/inventory.xlsx", **_file_of("inventory", ".xlsx"))
def export_inventory(
    installation: TheInstallation, person: Reader, search: InQuery[inventory.InventorySearch]
) -> Response:
    """Every model that the filters find, whatever `page` and `size` say."""
    rows = inventory.narrowed(inventory.inventory(installation, overview.all_models(installation)), search)
    return _attachment(*inventory.export(installation, rows, person.username))


def _attachment(name: str, content: bytes | Iterator[bytes]) -> Response:
    """A file to be saved. `name` is vigil's own, and so plain ASCII."""
    headers, media = {"Content-Disposition": f'attachment; filename="{name}"'}, _MEDIA[PurePosixPath(name).suffix]
    if isinstance(content, bytes):
        return Response(content, headers=headers, media_type=media)
    return StreamingResponse(content, headers=headers, media_type=media)


def _packed(pack: Pack) -> Response:
    response = _attachment(pack.name, pack.chunks())
    response.headers["Content-Length"] = str(pack.size)
    return response
