"""Describing the routes that answer with a file."""

from typing import Any

from fastapi import Response

from vigil.portal.asking import MEDIA


def file_of(*endings: str) -> dict[str, Any]:
    content = {MEDIA[ending]: {"schema": {"type": "string", "format": "binary"}} for ending in endings}
    described = {"description": "The file. The download is recorded in the ledger.", "content": content}
    return {"response_class": Response, "responses": {200: described}}
