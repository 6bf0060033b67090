"""What the pages and the API take from a request."""

import re
from typing import Annotated, TypeVar

from fastapi import Depends, Form, Query, UploadFile

from compliance.records.history import History
from evidence.errors import InputError
from vigil.accounts import Permission, Person
from vigil.portal.access import BODY_LIMIT, TheInstallation, needs
from vigil.portal.addresses import named
from vigil.queries.histories import model_history
from vigil.queries.uploads import UPLOAD_LIMIT

READ = needs(Permission.READ)
UPLOAD = needs(Permission.READ, body_limit=UPLOAD_LIMIT + BODY_LIMIT)
SIGN = needs(Permission.SIGN)
ADMINISTER = needs(Permission.ADMINISTER)
POLL = needs(Permission.READ, keeps_alive=False)

Reader = Annotated[Person, READ]
Confidant = Annotated[Person, needs(Permission.TRANSCRIPTS)]
"""Evidence bundles take this too: they hold transcripts, and a row for each patient."""
Responder = Annotated[Person, needs(Permission.ACKNOWLEDGE)]
Submitter = Annotated[Person, needs(Permission.SUBMIT)]
Officer = Annotated[Person, SIGN]
Admin = Annotated[Person, ADMINISTER]

Typed = Annotated[str, Form()]

Filters = TypeVar("Filters")
InQuery = Annotated[Filters, Query()]


async def _model(model: str) -> str:
    return named(model)


async def _version(version: str) -> str:
    return named(version)


ModelName = Annotated[str, Depends(_model)]
VersionName = Annotated[str, Depends(_version)]


def _history(installation: TheInstallation, name: ModelName) -> History:
    return model_history(installation, name)


ModelHistory = Annotated[History, Depends(_history)]
"""Of the model in the path. Declare it after the person, so that a stranger learns of no model."""


def typed_twice(password: str, again: str) -> str:
    if password != again:
        raise InputError("New password", "the two differ", "Type the same one in both fields.")
    return password


def uploaded(file: UploadFile | None) -> bytes | None:
    """An upload's bytes, or `None` for the nameless, empty file that a browser sends where none was chosen."""
    data = file.file.read() if file else b""
    return data if data or (file and file.filename) else None


def with_decimal_point(typed: str) -> str:
    """`0,15` as `0.15`. `1,500` could be two numbers, so it stays, and is refused as no plain number."""
    is_decimal = re.fullmatch(r"[+-]?(?![1-9]\d{0,2},\d{3}$)\d*,\d+", typed.strip(), re.ASCII)
    return typed.replace(",", ".") if is_decimal else typed
