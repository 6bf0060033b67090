"""What the pages and the API take from a request about a draft plan."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Response, UploadFile

from evidence.data.files import MEGABYTE
from evidence.records import Source
from vigil.accounts import Permission, Person
from vigil.drafts import store
from vigil.portal.access import TheInstallation, needs, uploading
from vigil.portal.uploads import received, received_if_any

FILES_LIMIT = 256 * MEGABYTE

Author = Annotated[Person, needs(Permission.SUBMIT)]
Uploader = Annotated[Person, uploading(Permission.SUBMIT, FILES_LIMIT)]

_YAML = {"content": {"application/yaml": {"schema": {"type": "string"}}}}

router = APIRouter(tags=["drafts"])


def source_of(file: UploadFile | None, label: str) -> Source:
    return received(file, label).source(FILES_LIMIT)


def sources_of(files: Sequence[UploadFile | None]) -> list[Source]:
    return [upload.source(FILES_LIMIT) for each in files if (upload := received_if_any(each))]


@router.get("/drafts/{draft}/plan.yaml", response_class=Response, responses={200: _YAML})
def download_draft(installation: TheInstallation, person: Author, draft: str) -> Response:
    """Beside the same files, `vigil plan check` reads it as the same plan."""
    headers = {"Content-Disposition": 'attachment; filename="plan.yaml"'}
    return Response(store.find(installation, person, draft).text, headers=headers, media_type="application/yaml")
