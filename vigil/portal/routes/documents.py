"""A model's documents, and the forms that ask for one."""

from fastapi import APIRouter, Response

from compliance.records.events import ReportSeal
from compliance.records.history import History
from evidence.errors import InputError
from flows.periodic.report import period_of, write_report
from vigil.documents import KINDS, write_document
from vigil.portal.addresses import model_url
from vigil.portal.asking import READ, InQuery, ModelHistory, Responder, Typed
from vigil.portal.forms import FormRoute
from vigil.portal.views import View, redirect
from vigil.queries.documents import documents
from vigil.queries.paging import Paging

router = APIRouter(route_class=FormRoute)


@router.get("/models/{model}/documents", dependencies=[READ])
def all_documents(view: View, history: ModelHistory, paging: InQuery[Paging]) -> Response:
    listing = paging.of(documents(history))
    return view.page(
        "reports/documents.html", history=history, listing=listing, kinds=KINDS, zip=zip, since="", until=""
    )


@router.post("/models/{model}/documents")
def new_document(view: View, person: Responder, history: ModelHistory, kind: Typed = "", about: Typed = "") -> Response:
    try:
        return _filed(history, write_document(view.installation, history.model, kind, about, by=person.username))
    except InputError as error:
        return all_documents(view.refusing(error), history, Paging())


@router.post("/models/{model}/reports")
def new_report(view: View, person: Responder, history: ModelHistory, since: Typed = "", until: Typed = "") -> Response:
    try:
        period = period_of(since, until)
        return _filed(history, write_report(view.installation, history.model, period, by=person.username))
    except InputError as error:
        return all_documents(view.refusing(error, since=since, until=until), history, Paging())


def _filed(before: History, filed: ReportSeal) -> Response:
    known = filed in before.documents
    said = "Nothing has changed since it was last written, so that one stands." if known else "It is sealed and filed."
    return redirect(f"{model_url(before.model)}/documents", said)
