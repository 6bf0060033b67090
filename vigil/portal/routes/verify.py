"""Checking a dossier that someone holds."""

from fastapi import APIRouter, Request, Response, UploadFile

from evidence.errors import InputError
from flows.steps.browse.uploads import UPLOAD_LIMIT, check_upload
from vigil.portal.access import TheSite
from vigil.portal.asking import READ, UPLOAD, uploaded
from vigil.portal.views import page

router = APIRouter(prefix="/verify")

_BLANK = {"limit": UPLOAD_LIMIT >> 20, "report": None, "problem": None}


@router.get("", dependencies=[READ])
def form(request: Request) -> Response:
    return page(request, "verify.html", 200, **_BLANK)


@router.post("", dependencies=[UPLOAD])
def check(
    request: Request, site: TheSite, dossier: UploadFile | None = None, evidence: UploadFile | None = None
) -> Response:
    try:
        report = check_upload(site, uploaded(dossier) or b"", uploaded(evidence))
    except InputError as error:
        return page(request, "verify.html", 400, **_BLANK | {"problem": error})
    return page(request, "verify.html", 200, **_BLANK | {"report": report})
