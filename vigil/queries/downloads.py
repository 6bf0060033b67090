"""Handing over a dossier or its evidence, checked against the ledger and recorded in it."""

from pathlib import PurePosixPath
from typing import Literal

from evidence.errors import InputError
from evidence.stores.database import now
from flows.installation import Installation
from vigil.queries.access_log import Download
from vigil.queries.histories import decided


def take(installation: Installation, audit: str, what: Literal["dossier", "evidence"], by: str) -> tuple[str, bytes]:
    """A file's name and its bytes. The dossier is the copy with every signature so far."""
    history, _ = decided(installation, audit, afresh=True)
    if audit not in history.seals:
        raise InputError(f"Audit {audit}", "its dossier has not been filed yet", "Try again once it has finished.")
    stored = history.current_copy(audit) if what == "dossier" else history.seals[audit].evidence
    name, data = PurePosixPath(stored.key).name, installation.vault.read(stored)
    event = Download(at=now(), by=by, what=f"the {what} of audit {audit}", file=name, sha256=stored.sha256, audit=audit)
    with installation.database.writing() as connection:
        event.append(connection, history.model)
    return name, data
