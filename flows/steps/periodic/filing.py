"""Filing a sealed report. It is set aside first: a file in the vault that the ledger lacks looks like a cut ledger."""

from compliance.events import ReportSeal
from evidence.records import digest
from evidence.stores.leases import Lease
from flows.steps.site import Site

_PENDING = "reporting/"


def set_aside(site: Site, model: str, entry: ReportSeal, sealed: bytes) -> None:
    site.keep(sealed)
    site.workspace.put(_key(model), entry.model_dump_json().encode())


def is_pending(site: Site, model: str) -> bool:
    return site.workspace.get(_key(model)) is not None


def file_pending(site: Site, lease: Lease, model: str) -> ReportSeal | None:
    """File the model's report that was set aside, if there is one. It can be repeated."""
    if (data := site.workspace.get(_key(model))) is None:
        return None
    pending = ReportSeal.model_validate_json(data)
    filed = next((each for each in site.history(model).reports if each.report == pending.report), None)
    if filed is None:
        sealed = site.kept(pending.file.sha256, f"the periodic report {pending.report}")
        stored = site.vault.put(pending.file.key, sealed, retain_until=site.retain_until())
        filed = pending.model_copy(update={"file": stored})
        with site.database.writing() as connection:
            lease.confirm(connection)
            filed.append(connection, model, subject=filed.report)
    site.workspace.delete(_key(model))
    site.discard(pending.file.sha256)
    return filed


def pending_reports(site: Site) -> set[str]:
    """The vault's keys for reports that were sealed, and cut short before they reached the ledger."""
    found = (site.workspace.get(key) for key in site.workspace.keys(_PENDING))
    return {ReportSeal.model_validate_json(data).file.key for data in found if data}


def _key(model: str) -> str:
    return _PENDING + digest(model)
