"""Filing a sealed report. It is set aside first: a file in the vault that the ledger lacks looks like a cut ledger."""

from compliance.records.events import ReportSeal
from evidence.records import digest
from evidence.stores.leases import Lease
from flows.installation import Installation

_PENDING = "reporting/"


def set_aside(installation: Installation, model: str, entry: ReportSeal, sealed: bytes) -> None:
    installation.keep(sealed)
    installation.workspace.put(_key(model), entry.model_dump_json().encode())


def is_pending(installation: Installation, model: str) -> bool:
    return installation.workspace.get(_key(model)) is not None


def file_pending(installation: Installation, lease: Lease, model: str) -> ReportSeal | None:
    """File the model's report that was set aside, if there is one. It can be repeated."""
    if (data := installation.workspace.get(_key(model))) is None:
        return None
    pending = ReportSeal.model_validate_json(data)
    filed = next((each for each in installation.history(model).reports if each.report == pending.report), None)
    if filed is None:
        sealed = installation.kept(pending.file.sha256, f"the periodic report {pending.report}")
        stored = installation.vault.put(pending.file.key, sealed, retain_until=installation.retain_until())
        filed = pending.model_copy(update={"file": stored})
        with installation.database.writing() as connection:
            lease.confirm(connection)
            filed.append(connection, model, subject=filed.report)
    installation.workspace.delete(_key(model))
    installation.discard(pending.file.sha256)
    return filed


def pending_reports(installation: Installation) -> set[str]:
    """The vault's keys for reports that were sealed, and cut short before they reached the ledger."""
    found = (installation.workspace.get(key) for key in installation.workspace.keys(_PENDING))
    return {ReportSeal.model_validate_json(data).file.key for data in found if data}


def _key(model: str) -> str:
    return _PENDING + digest(model)
