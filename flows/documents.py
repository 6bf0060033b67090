"""Sealing and filing a model's documents, and fetching them again."""

import io
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Literal

from compliance.records.events import ReportSeal
from compliance.records.history import History
from evidence.errors import InputError, NotFound
from evidence.records import digest, sha256
from evidence.stores import ledger
from evidence.stores.database import now
from evidence.stores.leases import Lease
from evidence.stores.objects import Stored
from flows.installation import Installation
from flows.names import new_id, slug
from flows.pipeline.clearance import note_alias
from flows.pipeline.keys import sealer_of

if TYPE_CHECKING:
    from compliance.reports.documents.content import Draft
    from compliance.seal.certificates import Sealer

Form = Literal["pdf", "docx", "xml"]

CARD, CARD_XML = "model-card", "model-card.xml"
"""The kind of document that has an XML form, and the name under which its PDF carries that."""

_PENDING = "reporting/"


def issue(installation: Installation, model: str, compose: Callable[[], "Draft"], *, by: str) -> ReportSeal:
    """File what `compose` drafts, unless the last document on its subject says the same, which is then the answer."""
    with installation.leases.hold(lease_name(model)) as lease:
        file_pending(installation, lease, model)
        return issue_under(installation, lease, model, compose, by=by)


def issue_under(
    installation: Installation, lease: Lease, model: str, compose: Callable[[], "Draft"], *, by: str | None
) -> ReportSeal:
    """The same, for one who holds the lease and has filed what was pending. `by` is `None` for the schedule."""
    note_alias(installation, installation.history(model))
    draft, sealer = compose(), sealer_of(installation)
    content = draft.content
    says = digest(content, [sha256(each.data) for each in draft.attached], sealer.fingerprint)
    earlier = [each for each in installation.history(model).documents if each.kind == content.kind]
    last = next((each for each in reversed(earlier) if each.about == content.subject), None)
    if last and last.says == says and by is not None:  # the schedule goes on from its own last entry
        return last
    name = new_id()
    sealed = _sealed(installation, draft, sealer, name, by, earlier[-1].file.sha256 if earlier else None)
    about = f"{content.period.since}-to-{content.period.until}" if content.period else slug(content.subject.lower())
    key = f"{slug(model)}/reports/{slug(model)}-{content.kind}-{about}-{name}.pdf"
    entry = ReportSeal(
        **content.model_dump(include={"kind", "title", "subject", "period", "headline"}),
        report=name,
        at=now(),
        by=by,
        says=says,
        file=Stored(key=key, sha256=sha256(sealed), size=len(sealed)),
    )
    # Kept until it is filed: a file in the vault that the ledger lacks looks like a cut ledger.
    installation.keep(sealed)
    installation.workspace.put(_key(model), entry.model_dump_json().encode())
    filed = file_pending(installation, lease, model)
    assert filed
    return filed


def _sealed(
    installation: Installation, draft: "Draft", sealer: "Sealer", name: str, by: str | None, previous: str | None
) -> bytes:
    from compliance.reports.documents.content import Document, read_document  # slow, and seldom needed
    from compliance.reports.documents.pdf import to_pdf
    from compliance.seal.sealing import seal

    with installation.database.reading() as connection:
        *_, head = ledger.entries(connection, model=draft.content.model)
    document = Document(
        id=name,
        issued_at=now(),
        by=by,
        content=draft.content,
        attachments={each.name: sha256(each.data) for each in draft.attached},
        previous=previous,
        ledger_position=head.position,
        ledger_hash=head.hash,
        sealed_by=sealer.subject,
        certificate=sealer.fingerprint,
        development=sealer.development,
    )
    pdf = to_pdf(document, *draft.attached)
    assert read_document(pdf) == (document, []), "it would be filed for good, and never verify"
    return seal(pdf, sealer, installation.settings.timestamp_url)


def find(history: History, document: str) -> ReportSeal:
    if filed := next((each for each in history.documents if each.report == document), None):
        return filed
    raise NotFound(document[:60], "this model has no such document", "Its page and `vigil documents` list them.")


def forms_of(filed: ReportSeal) -> tuple[Form, ...]:
    """A report of an earlier release has no Word copy."""
    return ("pdf", "docx", "xml") if filed.kind == CARD else ("pdf", "docx") if filed.says else ("pdf",)


def fetch(installation: Installation, filed: ReportSeal, form: Form = "pdf") -> tuple[str, bytes]:
    """A document's file name and its bytes, checked against the ledger. A Word file is drawn from the PDF's data."""
    name, pdf = PurePosixPath(filed.file.key), installation.vault.read(filed.file)
    if form == "pdf":
        return name.name, pdf
    if form == "xml":
        if filed.kind != CARD:
            raise InputError(f"Document {filed.report}", "only a model card comes as XML", "Ask for its PDF.")
        from pypdf import PdfReader

        return f"{name.stem}.xml", PdfReader(io.BytesIO(pdf)).attachments[CARD_XML][0]
    from compliance.reports.documents.content import read_document
    from compliance.reports.documents.word import to_word

    if (found := read_document(pdf)) is None:
        cause = "an earlier release filed it, so it has no Word copy"
        raise InputError(f"Report {filed.report}", cause, "Write a report on the same period again.")
    return f"{name.stem}.docx", to_word(found[0], filed.file.sha256)


def lease_name(model: str) -> str:
    return f"report {model}"


def is_pending(installation: Installation, model: str) -> bool:
    return installation.workspace.get(_key(model)) is not None


def file_pending(installation: Installation, lease: Lease, model: str) -> ReportSeal | None:
    """File the model's document that was sealed and set aside, if there is one. It can be repeated."""
    if (data := installation.workspace.get(_key(model))) is None:
        return None
    pending = ReportSeal.model_validate_json(data)
    filed = next((each for each in installation.history(model).documents if each.report == pending.report), None)
    if filed is None:
        sealed = installation.kept(pending.file.sha256, f"the document {pending.report}")
        stored = installation.vault.put(pending.file.key, sealed, retain_until=installation.retain_until())
        filed = pending.model_copy(update={"file": stored})
        with installation.database.writing() as connection:
            lease.confirm(connection)
            filed.append(connection, model, subject=filed.report)
    installation.workspace.delete(_key(model))
    installation.discard(pending.file.sha256)
    return filed


def pending_documents(installation: Installation) -> set[str]:
    """The vault's keys for documents that were sealed, and cut short before they reached the ledger."""
    found = (installation.workspace.get(key) for key in installation.workspace.keys(_PENDING))
    return {ReportSeal.model_validate_json(data).file.key for data in found if data}


def _key(model: str) -> str:
    return _PENDING + digest(model)
