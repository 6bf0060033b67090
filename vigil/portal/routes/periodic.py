"""A model's periodic reports."""

from fastapi import APIRouter, Request, Response

from evidence.errors import InputError
from flows.installation import Installation
from flows.periodic.report import period_of, write_report
from vigil.portal.access import TheInstallation
from vigil.portal.addresses import model_url
from vigil.portal.asking import READ, ModelName, Reader, Responder, Typed, attachment
from vigil.portal.views import form_page, redirect
from vigil.queries.histories import model_history
from vigil.queries.periodic import take_report

router = APIRouter(prefix="/models/{model}/reports")


@router.get("", dependencies=[READ])
def all_reports(request: Request, installation: TheInstallation, name: ModelName) -> Response:
    return _form(request, installation, name)


@router.post("")
def new_report(
    request: Request,
    installation: TheInstallation,
    person: Responder,
    name: ModelName,
    since: Typed = "",
    until: Typed = "",
) -> Response:
    model = model_history(installation, name).model
    try:
        write_report(installation, model, period_of(since, until), by=person.username)
    except InputError as error:
        return _form(request, installation, name, error, since, until)
    return redirect(f"{model_url(model)}/reports", "The report is sealed and filed.")


@router.get("/{report}")
def download_report(installation: TheInstallation, person: Reader, name: ModelName, report: str) -> Response:
    return attachment(*take_report(installation, name, report, person.username))


def _form(
    request: Request,
    installation: Installation,
    name: str,
    error: InputError | None = None,
    since: str = "",
    until: str = "",
) -> Response:
    return form_page(
        request, "reports/list.html", error, history=model_history(installation, name), since=since, until=until
    )
