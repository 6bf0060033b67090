"""Writing a plan: beginning a draft, its files, and its submission. The steps between are in `draft_steps.py`."""

from typing import Annotated

from fastapi import APIRouter, File, Response, UploadFile

from evidence.errors import InputError, NotFound
from vigil.accounts import Permission, Person
from vigil.accounts.credentials import own_username
from vigil.drafts import checking, editing, store, submitting
from vigil.drafts.questions import first_questions
from vigil.portal.access import needs
from vigil.portal.asking import ModelName, Typed
from vigil.portal.drafting import Author, Uploader, source_of, sources_of
from vigil.portal.forms import FormRoute
from vigil.portal.routes.draft_steps import Fields, as_typed, draft_page, next_address
from vigil.portal.views import View, redirect
from vigil.queries.overview import inventory_row

router = APIRouter(route_class=FormRoute)

Files = Annotated[list[UploadFile] | None, File()]


@router.get("/drafts")
def list_drafts(view: View, person: Author) -> Response:
    drafts = editing.drafts_for(view.installation, person)
    states = [(each, submitting.standing(view.installation, each)) for each in drafts]
    return view.page("drafts/list.html", drafts=states)


@router.get("/drafts/new")
def new_model(view: View, person: Author, model: str = "") -> Response:
    """A model of the inventory begins with what is said of it there."""
    known: dict[str, str | None] = {}
    if model:
        row = inventory_row(view.installation, model)
        known = {"model": row.model, "manufacturer": row.details.vendor, "intended_use": row.details.purpose}
    asked = as_typed(first_questions(), {key: [value] for key, value in known.items() if value})
    return view.page("drafts/new.html", questions=asked)


@router.post("/drafts/new")
def add_model(view: View, person: Author, fields: Fields) -> Response:
    try:
        draft = editing.begin(view.installation, person, fields)
    except InputError as error:
        return new_model(view.refusing(error, questions=as_typed(first_questions(), fields)), person)
    return redirect(next_address(draft))


@router.get("/drafts/upload")
def upload_form(view: View, person: Author) -> Response:
    return view.page("drafts/upload.html")


@router.post("/drafts/upload")
def upload_plan(view: View, person: Uploader, plan: UploadFile | None = None, files: Files = None) -> Response:
    try:
        text = source_of(plan, "Plan")
        draft = editing.begin_from_file(view.installation, person, text, sources_of(files or ()))
    except InputError as error:
        return upload_form(view.refusing(error), person)
    return redirect(next_address(draft))


@router.post("/models/{model}/amendment")
def amend_plan(view: View, person: Author, name: ModelName) -> Response:
    draft = editing.amend(view.installation, person, name)
    return redirect(f"/drafts/{draft.id}/model", "This is a draft. The plan stays in force until it is approved.")


@router.get("/drafts/{draft}")
def resume(view: View, person: Author, draft: str) -> Response:
    return redirect(next_address(store.find(view.installation, person, draft)))


@router.get("/drafts/{draft}/files")
def files_page(view: View, person: Author, draft: str) -> Response:
    return draft_page(view, store.find(view.installation, person, draft), "files")


@router.post("/drafts/{draft}/files")
def add_files(
    view: View, person: Uploader, draft: str, plan: UploadFile | None = None, files: Files = None
) -> Response:
    try:
        text = next(iter(sources_of([plan])), None)
        editing.add_files(view.installation, person, draft, text, sources_of(files or ()))
    except InputError as error:
        return files_page(view.refusing(error), person, draft)
    return redirect(f"/drafts/{draft}/files", "Uploaded.")


@router.post("/drafts/{draft}/discard")
def discard(view: View, person: Author, draft: str) -> Response:
    editing.discard(view.installation, person, draft)
    return redirect("/drafts", "The draft and its uploads are erased.")


@router.get("/drafts/{draft}/progress")
def progress(
    view: View, person: Annotated[Person, needs(Permission.SUBMIT, keeps_alive=False)], draft: str
) -> Response:
    found = store.find(view.installation, person, draft)
    return Response(status_code=202 if found.is_mapped and not checking.result(view.installation, found) else 204)


@router.post("/drafts/{draft}/check")
def check_again(view: View, person: Author, draft: str) -> Response:
    checking.forget(view.installation, store.find(view.installation, person, draft))
    return redirect(f"/drafts/{draft}/review")


@router.get("/drafts/{draft}/review")
def review(view: View, person: Author, draft: str) -> Response:
    found = store.find(view.installation, person, draft)
    return draft_page(view, found, "review", checked=True, reason="")


@router.post("/drafts/{draft}/review")
def submit(
    view: View,
    person: Author,
    draft: str,
    digest: Typed = "",
    reason: Typed = "",
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        own_username(view.installation, person, username)
        proposal = submitting.submit(view.installation, person, draft, digest, reason, password=password)
    except NotFound:
        raise
    except InputError as error:
        return review(view.refusing(error, reason=reason), person, draft)
    return redirect(f"/proposals/{proposal.id}", "Submitted. An officer other than you can now approve it.")
