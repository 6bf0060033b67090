"""Looking after the permanent stores: checking them against each other, and keeping them for longer."""

from dataclasses import dataclass
from datetime import datetime

from compliance.records.events import Decision, Retention
from compliance.records.history import History
from evidence.errors import InputError, IntegrityError
from evidence.stores import ledger
from flows.documents import pending_documents
from flows.installation import Installation
from flows.people import person
from flows.pipeline import runs
from vigil.integrity.anchors import anchor_ledger, lost_ends
from vigil.signing import pending_copies


@dataclass(frozen=True)
class LedgerReport:
    problems: list[str]
    entries: int = 0
    dossiers: int = 0
    head: str = ledger.GENESIS


def verify_ledger(installation: Installation) -> LedgerReport:
    # In this order, an audit that finishes meanwhile is seen as either under way or sealed.
    unclaimed = set(installation.vault.keys()) - pending_copies(installation) - pending_documents(installation)
    with installation.database.reading() as connection:
        under_way = {run.audit for run in runs.under_way(connection)}
        if problems := list(ledger.broken_links(connection)):
            return LedgerReport(problems)
        entries = list(ledger.entries(connection))
    history = History.of("", entries)
    for stored in history.filed():
        unclaimed.discard(stored.key)
        try:
            installation.vault.read(stored)
        except IntegrityError as error:
            problems.append(f"{error}.")
    for decision in history.decisions + history.field_decisions:
        if seal := history.seals.get(decision.audit):
            if seal.evidence.sha256 != decision.evidence:
                problems.append(f"The evidence filed for audit {decision.audit} is not what was decided on.")
        elif decision.audit not in under_way and not _awaits_filing(installation, decision):
            problems.append(f"Audit {decision.audit} was decided, but the ledger has no dossier for it.")
        unclaimed -= {decision.dossier_key, decision.evidence_key}
    problems += [
        f"{installation.vault.location(key)} is in no ledger entry; the ledger's end may have been cut off."
        for key in sorted(unclaimed)
        if key.endswith((".pdf", ".evidence.zip"))
    ]
    problems += lost_ends(unclaimed, entries)
    return LedgerReport(problems, len(entries), len(history.seals), entries[-1].hash if entries else ledger.GENESIS)


def _awaits_filing(installation: Installation, decision: Decision) -> bool:
    """A monitoring audit has no run. Its evidence lies in the workspace until it is sealed, which may be just now."""
    if decision.look is None:
        return False
    return (
        installation.is_kept(decision.evidence) or decision.audit in installation.history(decision.version.model).seals
    )


def extend_retention(installation: Installation, until: datetime, *, by: str) -> int:
    """Lock every dossier and bundle until at least then. Returns how many objects that covers."""
    by, total = person(by), 0
    with installation.database.reading() as connection:
        models = ledger.models(connection)
    for model in models:
        objects = installation.history(model).filed()
        for stored in objects:
            if installation.vault.extend(stored, until).retained_until is None:
                remedy = "Retention needs an S3 bucket that was made with Object Lock."
                raise InputError("VIGIL_VAULT_URL", "this vault cannot lock its objects", remedy)
        if objects:
            with installation.database.writing() as connection:
                Retention(until=until, by=by, objects=len(objects)).append(connection, model)
        total += len(objects)
    if total:
        anchor_ledger(installation, until=until)
    return total
