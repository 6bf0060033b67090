"""Beginning a draft, giving it files, and discarding it."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

from compliance.plan import Plan
from evidence.data.documents import SIZE_LIMIT, parse_yaml
from evidence.data.files import too_large
from evidence.data.tables import read_table, read_unfamiliar
from evidence.data.text import decode
from evidence.errors import InputError, VigilError
from evidence.records import Source, sha256
from evidence.records.data_spec import known_encoding
from evidence.stores.database import now
from flows.installation import Installation
from vigil.accounts import Permission, Person
from vigil.accounts.access_log import TableRead, log_access
from vigil.drafts import checking, store
from vigil.drafts.answering import checked_name, unused_name
from vigil.drafts.content import Content, as_text, as_yaml, content_of, put
from vigil.drafts.inputs import DraftFiles, bare_name, refuse_new_credentials
from vigil.drafts.limits import add_examples
from vigil.drafts.questions import Answers, first_questions
from vigil.drafts.store import TABULAR, Draft, Preview
from vigil.drafts.tables import encoded, preview_of, with_outcome
from vigil.queries.histories import model_history

MOST_DRAFTS, MOST_FILES = 20, 100


def drafts_for(installation: Installation, person: Person) -> list[Draft]:
    """An admin is shown everyone's, to erase those of people who have left."""
    every = store.every_draft(installation)
    return [each for each in every if each.author == person.username or person.may(Permission.ADMINISTER)]


def begin(installation: Installation, person: Person, answers: Answers) -> Draft:
    content: Content = {}
    for question in first_questions():
        put(content, question.key, question.read(as_text(answers)))
    content["model"] = unused_name(installation, content["model"])
    draft = _new(installation, person, content["model"])
    return store.save(
        installation, draft.but(text=as_yaml(content), pending=("table", "columns", "limits", "monitoring"))
    )


def amend(installation: Installation, person: Person, model: str) -> Draft:
    """Begin from the plan in force, with its files. An amendment of it that is under way is carried on."""
    approval = model_history(installation, model).approvals[-1]
    wanted = (person.username, approval.plan.model, approval.number)
    for draft in store.every_draft(installation):
        if (draft.author, draft.model, draft.amends) == wanted:
            return draft
    draft = _new(installation, person, approval.plan.model)
    draft = draft.but(text=as_yaml(content_of(approval.plan)), amends=approval.number)
    return store.save(installation, _previewed(installation, draft, approval.plan))


def begin_from_file(installation: Installation, person: Person, plan: Source, files: Sequence[Source]) -> Draft:
    """The file is refused at once if it is no plan. What its check finds is shown with the draft."""
    draft, files = _with_plan(installation, _new(installation, person, ""), plan), _named(files)
    _check_count(files)
    # Its record comes first, so that no upload is ever in the workspace unlisted.
    return add_files(installation, person, store.save(installation, draft).id, None, files)


def add_files(
    installation: Installation, person: Person, identifier: str, plan: Source | None, files: Sequence[Source]
) -> Draft:
    """Add files that the plan names, over any of the same names, or put another plan in its place."""
    with store.held(installation, person, identifier) as draft:
        draft, files = _with_plan(installation, draft, plan) if plan else draft, _named(files)
        hashes = draft.files | {each.name: sha256(each.data) for each in files}
        _check_count(list(hashes))
        try:
            whole = draft.document.read(Plan)
        except InputError:  # a draft that is still being written
            for table in (each for each in files if each.name == draft.get("data.test")):
                draft = _with_table(draft, table, draft.get("data.encoding") or "")
            return store.save(installation, draft.but(files=hashes, proposal=None), *files)
        draft = store.save(installation, draft.but(files=hashes, proposal=None), *files)
        return store.save(installation, _previewed(installation, draft, whole))


def upload_table(
    installation: Installation, person: Person, identifier: str, upload: Source, encoding: str = ""
) -> Draft:
    """Make this the test table. One that cannot be read is not kept."""
    with store.held(installation, person, identifier) as draft:
        if "table" not in draft.steps:
            raise InputError(draft.model, "this plan's files are not mapped on a form", "Upload them under Files.")
        if encoding:
            checked_name("Encoding", encoding, known_encoding)
        table = _named([upload])[0]
        return store.save(installation, _with_table(draft, table, encoding), table)


def do_without_table(installation: Installation, person: Person, identifier: str) -> Draft:
    """Make it a plan that only monitors."""
    with store.held(installation, person, identifier) as draft:
        if not can_do_without_table(draft):
            raise InputError(
                draft.model, "this plan needs its table", "For one that only monitors, add the model anew."
            )
        content = {key: value for key, value in draft.document.content.items() if key != "data"}
        add_examples(draft, content, "monitoring")
        changes: Content = {"files": {}, "preview": None, "score": None, "pending": ("monitoring",)}
        return store.save(installation, draft.but(text=as_yaml(content), **changes))


def can_do_without_table(draft: Draft) -> bool:
    is_blank = not (draft.get("criteria") or draft.get("monitoring"))
    return draft.task == "binary" and "table" in draft.pending and is_blank


def read_preview(installation: Installation, person: Person, draft: Draft) -> Preview | None:
    """Patient data, so it takes what a transcript takes, and is logged as one is."""
    if not person.may(Permission.TRANSCRIPTS):
        raise InputError(person.recorded_as, *person.refusal(Permission.TRANSCRIPTS))
    if draft.preview:
        read = TableRead(at=now(), by=person.recorded_as, draft=draft.id, sha256=draft.preview.sha256)
        log_access(installation, draft.model, read)
    return draft.preview


def discard(installation: Installation, person: Person, identifier: str) -> Draft:
    with store.held(installation, person, identifier, to_discard=True) as draft:
        checking.stop(draft)
        store.erase(installation, draft)
    return draft


def _new(installation: Installation, person: Person, model: str) -> Draft:
    if sum(each.author == person.username for each in store.every_draft(installation)) >= MOST_DRAFTS:
        raise InputError("Drafts", f"you have reached the limit of {MOST_DRAFTS}", "Discard one that you do not need.")
    return Draft(id=secrets.token_hex(8), author=person.username, changed_at=now(), model=model)


def _with_plan(installation: Installation, draft: Draft, upload: Source) -> Draft:
    from vigil.plans.approve import read_plan  # slow to import

    source = _named([upload])[0]
    if len(source.data) > SIZE_LIMIT:
        raise too_large(source.name, SIZE_LIMIT)
    plan = read_plan(document := parse_yaml(source))
    if draft.amends and plan.model != draft.model:
        cause = f"this draft amends the plan of {draft.model}"
        raise InputError(document.place("model"), cause, "Correct the name, or upload the plan as a new draft.")
    if not (history := installation.history(plan.model)).approvals:
        unused_name(installation, plan.model)
    refuse_new_credentials(plan, document, history)
    changes: Content = {"pending": (), "preview": None, "score": None, "assumed": {}}
    return draft.but(model=plan.model, name=source.name, text=decode(source), **changes)


def _with_table(draft: Draft, table: Source, encoding: str) -> Draft:
    source = encoded(table, encoding)
    preview, content = preview_of(source, read_unfamiliar(source)), deepcopy(draft.document.content)
    files = {name: each for name, each in draft.files.items() if name != bare_name(str(draft.get("data.test")))}
    put(content, "data.test", source.name)
    put(content, "data.encoding", encoding)
    put(content, "data.task", content["data"].get("task") or (draft.task != "binary" and draft.task))
    return draft.but(
        text=as_yaml(content),
        files=files | {source.name: preview.sha256},
        preview=preview,
        pending=tuple({*draft.pending, "table", "columns"}),
        proposal=None,
    )


def _named(uploads: Sequence[Source]) -> list[Source]:
    named = [replace(each, name=checked_name("The file's name", bare_name(each.name))) for each in uploads]
    names = [each.name for each in named]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(twice[0], "two files have this name", "Rename one of them, in the plan too.")
    return named


def _check_count(files: Sequence[object]) -> None:
    if len(files) > MOST_FILES:
        raise InputError("Files", f"the draft is over the limit of {MOST_FILES} files", "Use `vigil plan submit`.")


def _previewed(installation: Installation, draft: Draft, plan: Plan) -> Draft:
    """With a preview, if its table can be mapped on a form. The check says what is wrong with one that cannot."""
    if plan.data and plan.data.task in TABULAR:
        with suppress(VigilError):
            source = encoded(DraftFiles(installation, draft).source(plan.data.test), plan.data.encoding)
            return draft.but(
                preview=with_outcome(draft, source, read_table(source, plan.data.anchor), plan.data.anchor)
            )
    return draft.but(preview=None)
