"""Handing over dossiers, evidence and documents: checked against the ledger, and logged."""

from pathlib import PurePosixPath
from typing import Literal

from evidence.errors import InputError
from evidence.records import sha256
from evidence.stores.database import now
from flows.documents import Form, fetch, find
from flows.installation import Installation
from vigil.accounts.access_log import Download, log_access
from vigil.queries.histories import decided, model_history

_FORMS = {"pdf": "", "docx": "a Word copy of ", "xml": "the XML of "}


def take(installation: Installation, audit: str, what: Literal["dossier", "evidence"], by: str) -> tuple[str, bytes]:
    """A file's name and its bytes. The dossier is the copy with every signature so far."""
    history, _ = decided(installation, audit, afresh=True)
    if audit not in history.seals:
        raise InputError(f"Audit {audit}", "its dossier has not been filed yet", "Try again once it has finished.")
    stored = history.current_copy(audit) if what == "dossier" else history.seals[audit].evidence
    name, data = PurePosixPath(stored.key).name, installation.vault.read(stored)
    event = Download(at=now(), by=by, what=f"the {what} of audit {audit}", file=name, sha256=stored.sha256, audit=audit)
    log_access(installation, history.model, event)
    return name, data


def take_document(installation: Installation, model: str, document: str, form: Form, by: str) -> tuple[str, bytes]:
    history = model_history(installation, model, afresh=True)
    name, data = fetch(installation, find(history, document), form)
    what = f"{_FORMS[form]}the document {document}"
    event = Download(at=now(), by=by, what=what, file=name, sha256=sha256(data))
    log_access(installation, history.model, event)
    return name, data
