"""What the pages and the API take from a request, and the files that both send."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated

from fastapi import Depends, Form, Response, UploadFile
from fastapi.responses import StreamingResponse

from evidence.errors import InputError
from vigil.accounts import Permission, Person
from vigil.portal.access import BODY_LIMIT, needs
from vigil.portal.addresses import named
from vigil.queries.inspection import Pack
from vigil.queries.uploads import UPLOAD_LIMIT

READ = needs(Permission.READ)
UPLOAD = needs(Permission.READ, body_limit=UPLOAD_LIMIT + BODY_LIMIT)
POLL = needs(Permission.READ, keeps_alive=False)

Reader = Annotated[Person, READ]
Confidant = Annotated[Person, needs(Permission.TRANSCRIPTS)]
"""Evidence bundles take this too: they hold transcripts, and a row for each patient."""
Responder = Annotated[Person, needs(Permission.ACKNOWLEDGE)]
Officer = Annotated[Person, needs(Permission.SIGN)]
Admin = Annotated[Person, needs(Permission.ADMINISTER)]

Typed = Annotated[str, Form()]

MEDIA = {".pdf": "application/pdf", ".zip": "application/zip", ".csv": "text/csv", ".jsonl": "application/jsonl"}


async def _model(model: str) -> str:
    return named(model)


async def _version(version: str) -> str:
    return named(version)


ModelName = Annotated[str, Depends(_model)]
VersionName = Annotated[str, Depends(_version)]


def typed_twice(password: str, again: str) -> str:
    if password != again:
        raise InputError("New password", "the two differ", "Type the same one in both fields.")
    return password


def uploaded(file: UploadFile | None) -> bytes | None:
    """A browser sends a nameless, empty file where none was chosen."""
    data = file.file.read() if file else b""
    return data if data or (file and file.filename) else None


def attachment(name: str, content: bytes | Iterator[bytes]) -> Response:
    """`name` is vigil's own, and so plain ASCII."""
    headers, media = {"Content-Disposition": f'attachment; filename="{name}"'}, MEDIA[PurePosixPath(name).suffix]
    if isinstance(content, bytes):
        return Response(content, headers=headers, media_type=media)
    return StreamingResponse(content, headers=headers, media_type=media)


def packed(pack: Pack) -> Response:
    response = attachment(pack.name, pack.chunks())
    response.headers["Content-Length"] = str(pack.size)
    return response
