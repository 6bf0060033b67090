"""A model's periodic reports."""

from fastapi import APIRouter, Request, Response

from evidence.errors import InputError
from flows.steps.browse.histories import model_history
from flows.steps.browse.periodic import take_report
from flows.steps.periodic.report import period_of, write_report
from flows.steps.site import Site
from vigil.portal.access import TheSite
from vigil.portal.addresses import model_url
from vigil.portal.asking import READ, ModelName, Reader, Responder, Typed, attachment
from vigil.portal.views import form_page, redirect

router = APIRouter(prefix="/models/{model}/reports")


@router.get("", dependencies=[READ])
def all_reports(request: Request, site: TheSite, name: ModelName) -> Response:
    return _form(request, site, name)


@router.post("")
def new_report(
    request: Request, site: TheSite, person: Responder, name: ModelName, since: Typed = "", until: Typed = ""
) -> Response:
    model = model_history(site, name).model
    try:
        write_report(site, model, period_of(since, until), by=person.username)
    except InputError as error:
        return _form(request, site, name, error, since, until)
    return redirect(f"{model_url(model)}/reports", "The report is sealed and filed.")


@router.get("/{report}")
def download_report(site: TheSite, person: Reader, name: ModelName, report: str) -> Response:
    return attachment(*take_report(site, name, report, person.username))


def _form(
    request: Request, site: Site, name: str, error: InputError | None = None, since: str = "", until: str = ""
) -> Response:
    return form_page(request, "reports/list.html", error, history=model_history(site, name), since=since, until=until)
