"""A version's life: handing it in, go-live and withdrawal, and its extracts."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, Form, Response, UploadFile

from compliance.records.history import History
from evidence.data.documents import Document
from evidence.data.files import MEGABYTE
from evidence.errors import InputError, ServiceError
from evidence.records.versions import respell
from flows.pipeline.monitoring import requests
from flows.production_data.options import Options
from vigil import release
from vigil.accounts import Permission, Person
from vigil.accounts.credentials import own_username
from vigil.hand_in import Stated, audit_again
from vigil.portal.access import needs, uploading
from vigil.portal.addresses import version_url
from vigil.portal.asking import READ, ModelHistory, Typed, VersionName
from vigil.portal.forms import FormRoute
from vigil.portal.sending import BATCH_LIMIT, VERSION_LIMIT, SentVersion, VersionSender, in_turn, take_extract
from vigil.portal.uploads import received
from vigil.portal.views import View, redirect
from vigil.queries.versions import known_version, version_state

router = APIRouter(prefix="/models/{model}", route_class=FormRoute)

SUBMIT = needs(Permission.SUBMIT)
Submitter = Annotated[Person, SUBMIT]


@router.get("/hand-in", dependencies=[SUBMIT])
def hand_in_form(view: View, history: ModelHistory) -> Response:
    return view.page("versions/hand_in.html", history=history, typed=Stated(), limit=VERSION_LIMIT // MEGABYTE)


@router.post("/hand-in")
async def hand_in_version(view: View, person: VersionSender, history: ModelHistory, sent: SentVersion) -> Response:
    def take() -> Response:
        try:
            audit = sent.hand_in(history.model, person)
        except (InputError, ServiceError) as error:
            return hand_in_form(view.refusing(error, typed=sent.stated), history)
        notice = "This version has been audited already." if audit in history.seals else "The version is handed in."
        return redirect(version_url(history.model, respell(sent.version)), notice)

    return await in_turn(take)


@router.get("/versions/{version}", dependencies=[READ])
def one_version(view: View, history: ModelHistory, number: VersionName) -> Response:
    return view.page("versions/version.html", history=history, state=known_version(view.installation, history, number))


@router.post("/versions/{version}/audits")
def ask_for_another_audit(
    view: View, person: Submitter, history: ModelHistory, number: VersionName, reason: Typed = ""
) -> Response:
    try:
        audit_again(view.installation, history.model, respell(number), reason, by=person)
    except (InputError, ServiceError) as error:
        return one_version(view.refusing(error), history, number)
    view.request.app.state.wake()
    return redirect(version_url(history.model, respell(number)), "The service will audit it again.")


@router.get("/go-live", dependencies=[SUBMIT])
def go_live_form(view: View, history: ModelHistory, version: str = "") -> Response:
    if not version.strip():
        return view.page("versions/choose.html", history=history)
    state = version_state(view.installation, history, version)
    return view.page("versions/use.html", history=history, state=state, action="release", reason="")


@router.post("/go-live")
def record_go_live(
    view: View,
    person: Submitter,
    history: ModelHistory,
    version: Typed = "",
    reason: Typed = "",
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        return _signed(view, person, history, version, "release", reason, username, password)
    except (InputError, ServiceError) as error:
        return go_live_form(view.refusing(error, reason=reason), history, version)


@router.get("/versions/{version}/withdrawal", dependencies=[SUBMIT])
def withdrawal_form(view: View, history: ModelHistory, number: VersionName) -> Response:
    state = known_version(view.installation, history, number)
    return view.page("versions/use.html", history=history, state=state, action="withdraw", reason="")


@router.post("/versions/{version}/withdrawal")
def record_withdrawal(
    view: View,
    person: Submitter,
    history: ModelHistory,
    number: VersionName,
    reason: Typed = "",
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        return _signed(view, person, history, respell(number), "withdraw", reason, username, password)
    except (InputError, ServiceError) as error:
        return withdrawal_form(view.refusing(error, reason=reason), history, number)


def _signed(
    view: View,
    person: Person,
    history: History,
    version: str,
    action: release.Action,
    reason: str,
    username: str,
    password: str,
) -> Response:
    installation, model = view.installation, history.model
    username = own_username(installation, person, username)
    use = release.sign_use(installation, model, version, action, reason, username=username, password=password)
    said = [f"You have signed its {'go-live' if action == 'release' else 'withdrawal'}."]
    said += release.follow_in_registry(installation, model, use)
    view.request.app.state.wake()  # other passes may need comparing with it
    return redirect(version_url(model, use.version), " ".join(said))


@router.get("/versions/{version}/extract", dependencies=[SUBMIT])
def extract_form(view: View, history: ModelHistory, number: VersionName) -> Response:
    state = known_version(view.installation, history, number)
    return view.page("versions/extract.html", history=history, state=state, typed={}, limit=BATCH_LIMIT // MEGABYTE)


@router.post("/versions/{version}/extract")
async def upload_extract(
    view: View,
    person: Annotated[Person, uploading(Permission.SUBMIT, BATCH_LIMIT)],
    history: ModelHistory,
    number: VersionName,
    extract: UploadFile | None = None,
) -> Response:
    form = await view.request.form()
    typed = {key: text for key in Options.model_fields if (text := str(form.get(key, "")).strip())}

    def take() -> Response:
        try:
            options, upload = Document("The extract", typed).read(Options), received(extract, "The extract")
            receipt = take_extract(view.installation, history.model, number, upload, options, person, "upload")
        except (InputError, ServiceError) as error:
            return extract_form(view.refusing(error, typed=typed), history, number)
        return view.page("versions/taken.html", history=history, receipt=receipt, name=upload.name)

    return await in_turn(take)


@router.post("/versions/{version}/field/audits", dependencies=[SUBMIT])
def ask_for_monitoring(
    view: View, history: ModelHistory, number: VersionName, until: Annotated[date, Form()]
) -> Response:
    asked = requests.ask(view.installation, history.model, respell(number), until)
    view.request.app.state.wake()
    return redirect(f"{version_url(asked.model, asked.version)}/field", "The service will run that audit next.")
