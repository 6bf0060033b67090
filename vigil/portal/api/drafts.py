"""Draft plans. Submitting one is a signature, and so is done only in person, at `/drafts/{draft}/review`."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Body, File, Form, UploadFile
from pydantic import Field, JsonValue

from compliance.plan import Plan
from compliance.records.change_control.record import Amendment
from evidence.records import Record
from flows.installation import Installation
from vigil.drafts import answering, checking, editing, store
from vigil.drafts.checking import Fault
from vigil.drafts.limits import CRITERIA, offered
from vigil.drafts.questions import Question, questions
from vigil.drafts.store import Draft, Preview, Step
from vigil.plans.proposals import Outlook
from vigil.portal.access import TheInstallation
from vigil.portal.asking import InQuery, ModelName
from vigil.portal.drafting import Author, Uploader, source_of, sources_of
from vigil.portal.uploads import UploadRoute
from vigil.queries.paging import Page, Paging

router = APIRouter(tags=["drafts"], route_class=UploadRoute)

Answers = Annotated[dict[str, JsonValue], Body()]
Files = Annotated[list[UploadFile] | None, File()]


class DraftRow(Record):
    id: str
    model: str
    author: str
    changed_at: datetime
    amends: int | None = Field(description="The number of the approved plan that it began as.")
    steps: tuple[Step, ...]
    pending: tuple[Step, ...] = Field(description="The steps to be answered before it can be submitted.")
    files: dict[str, str] = Field(description="The SHA-256 of each upload.")
    proposal: str | None


class CheckedDraft(DraftRow):
    checking: bool = Field(description="While it is, ask again in a second or two.")
    fault: Fault | None = None
    digest: str | None = Field(default=None, description="Of the plan with its files, as its approval would have it.")
    plan: Plan | None = None
    warnings: tuple[str, ...] = ()
    outlook: Outlook | None = None
    amendment: Amendment | None = None


class Asked(Record):
    questions: list[Question]
    preview: Preview | None = None
    criteria: list[dict[str, JsonValue]] = Field(default_factory=list)
    metrics: dict[str, str] = Field(default_factory=dict, description="The title of each that a criterion may name.")


@router.get("/drafts")
def list_drafts(installation: TheInstallation, person: Author, paging: InQuery[Paging]) -> Page[DraftRow]:
    return paging.of([_row(each) for each in editing.drafts_for(installation, person)])


@router.post("/drafts", status_code=201)
def begin_draft(installation: TheInstallation, person: Author, answers: Answers) -> DraftRow:
    """Give `model`, `intended_use`, `role`, `data.task` and, if you like, `manufacturer`."""
    return _row(editing.begin(installation, person, answers))


@router.post("/drafts/upload", status_code=201)
def upload_draft(installation: TheInstallation, person: Uploader, plan: UploadFile, files: Files = None) -> DraftRow:
    """A YAML plan, with the files that it names."""
    text = source_of(plan, "plan")
    return _row(editing.begin_from_file(installation, person, text, sources_of(files or ())))


@router.post("/models/{model}/amendment")
def begin_amendment(installation: TheInstallation, person: Author, name: ModelName) -> DraftRow:
    """A draft of the plan in force: your own, if you have begun one."""
    return _row(editing.amend(installation, person, name))


@router.get("/drafts/{draft}")
def get_draft(installation: TheInstallation, person: Author, draft: str) -> CheckedDraft:
    """With what `vigil plan check` says of it, once its columns are mapped."""
    return _checked(installation, store.find(installation, person, draft))


@router.post("/drafts/{draft}/discard")
def discard_draft(installation: TheInstallation, person: Author, draft: str) -> DraftRow:
    """Erase it, with its uploads."""
    return _row(editing.discard(installation, person, draft))


@router.post("/drafts/{draft}/table")
def upload_draft_table(
    installation: TheInstallation,
    person: Uploader,
    draft: str,
    table: UploadFile,
    encoding: Annotated[str, Form()] = "",
) -> DraftRow:
    return _row(editing.upload_table(installation, person, draft, source_of(table, "table"), encoding))


@router.post("/drafts/{draft}/files")
def add_draft_files(
    installation: TheInstallation, person: Uploader, draft: str, plan: UploadFile | None = None, files: Files = None
) -> DraftRow:
    """Files that the plan names, or another `plan` in its place."""
    text = next(iter(sources_of([plan])), None)
    return _row(editing.add_files(installation, person, draft, text, sources_of(files or ())))


@router.get("/drafts/{draft}/steps/{step}")
def get_draft_step(installation: TheInstallation, person: Author, draft: str, step: Step) -> Asked:
    """A preview holds patient data, and is recorded in the ledger."""
    answering.check_open(found := store.find(installation, person, draft), step)
    if step == "limits" or step == "monitoring":
        shown = answering.with_monitoring(found) if step == "monitoring" else found
        metrics = {name: each.title for name, each in offered(shown.document.content, step).items()}
        return Asked(questions=questions(shown, step), criteria=shown.get(CRITERIA[step]) or [], metrics=metrics)
    preview = None if step == "model" else editing.read_preview(installation, person, found)
    return Asked(questions=questions(found, step), preview=preview)


@router.post("/drafts/{draft}/steps/{step}")
def answer_draft_step(
    installation: TheInstallation, person: Author, draft: str, step: Step, answers: Answers
) -> DraftRow:
    """Give each question's answer under its key; one that is left out stays as it is, and no suggestion is taken.

    `limits` and `monitoring` also take `criteria`, and the `expected` value of any metric, for its power.
    """
    asked = questions(store.find(installation, person, draft), step)
    held = {each.key: each.value for each in asked if not each.suggested}
    return _row(answering.answer(installation, person, draft, step, held | answers))


@router.post("/drafts/{draft}/without-table")
def do_without_table(installation: TheInstallation, person: Author, draft: str) -> DraftRow:
    """Make it a plan that only monitors."""
    return _row(editing.do_without_table(installation, person, draft))


@router.post("/drafts/{draft}/without-monitoring")
def do_without_monitoring(installation: TheInstallation, person: Author, draft: str) -> DraftRow:
    return _row(answering.stop_monitoring(installation, person, draft))


def _row(draft: Draft) -> DraftRow:
    pending = tuple(each for each in draft.steps if each in draft.pending)
    return DraftRow(**{name: getattr(draft, name) for name in DraftRow.model_fields} | {"pending": pending})


def _checked(installation: Installation, draft: Draft) -> CheckedDraft:
    if not (check := checking.result(installation, draft) if draft.is_mapped else None):
        return CheckedDraft(**dict(_row(draft)), checking=draft.is_mapped)
    found = dict(check)
    if approval := found.pop("approval"):
        found |= {"digest": approval.digest, "plan": approval.plan}
    return CheckedDraft(**dict(_row(draft)), **found, checking=False)
