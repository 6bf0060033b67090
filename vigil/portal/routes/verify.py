"""Checking a dossier that someone holds."""

from fastapi import APIRouter, Request, Response, UploadFile

from evidence.errors import InputError
from vigil.portal.access import TheInstallation
from vigil.portal.asking import READ, UPLOAD, uploaded
from vigil.portal.views import form_page
from vigil.queries.uploads import UPLOAD_LIMIT, UploadReport, check_upload

router = APIRouter(prefix="/verify")


@router.get("", dependencies=[READ])
def verifying_form(request: Request) -> Response:
    return _form(request)


@router.post("", dependencies=[UPLOAD])
def check(
    request: Request,
    installation: TheInstallation,
    dossier: UploadFile | None = None,
    evidence: UploadFile | None = None,
) -> Response:
    try:
        report = check_upload(installation, uploaded(dossier) or b"", uploaded(evidence))
    except InputError as error:
        return _form(request, error)
    return _form(request, report=report)


def _form(request: Request, error: InputError | None = None, report: UploadReport | None = None) -> Response:
    return form_page(request, "verify.html", error, report=report, limit=UPLOAD_LIMIT >> 20)
