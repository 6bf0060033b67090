"""Finding a model, an audit and its files by the names that users type."""

from pathlib import Path

from compliance.records.events import Approval, Decision
from compliance.records.history import History
from evidence.data.files import write_copy
from evidence.errors import InputError, NotFound, suggest
from evidence.stores import ledger
from flows.installation import Installation


def known_history(installation: Installation, model: str) -> History:
    """The history of a model that has an approved plan."""
    history = installation.history(model)
    if not history.approvals:
        with installation.database.reading() as connection:
            models = sorted({each.model for each in ledger.entries(connection, kind=Approval.KIND)})
        remedy = suggest(model, models) if models else "Approve a plan for it, or check VIGIL_HOME."
        raise NotFound(model, "no plan was ever approved for a model of this name", remedy)
    return history


def model_of(installation: Installation, audit: str) -> str | None:
    """The model that an audit decided on. Its id may be anything that a user typed."""
    if not (audit.isascii() and audit.isprintable()):
        return None
    with installation.database.reading() as connection:
        entry = next(ledger.entries(connection, kind=Decision.KIND, subject=audit), None)
    return entry.model if entry else None


def find_decision(installation: Installation, audit: str) -> tuple[History, Decision]:
    """An audit's decision, with its model's history."""
    history = installation.history(model) if (model := model_of(installation, audit)) else None
    if history is None or (decision := history.decision(audit)) is None:
        raise NotFound(audit, "no audit has this id", "`vigil history MODEL` lists the ids.")
    return history, decision


def download(installation: Installation, audit: str, folder: Path) -> tuple[Path, Path]:
    """Copy a dossier, as last signed, and its evidence out of the vault, checking both against the ledger."""
    history, _ = find_decision(installation, audit)
    if audit not in history.seals:
        raise InputError(audit, "its dossier has not been filed yet", "Run the audit again to finish it.")
    dossier, evidence = history.current_copy(audit), history.seals[audit].evidence
    paths = (folder / Path(dossier.key).name, folder / Path(evidence.key).name)
    contents = [installation.vault.read(stored) for stored in (dossier, evidence)]
    for path, data in zip(paths, contents, strict=True):
        write_copy(path, data)
    return paths
