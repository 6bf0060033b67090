"""From a decision to a sealed dossier in the vault. Each step can be repeated, and adopts what it finds."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress

from compliance.records.bundle import unpack
from compliance.records.events import Decision, Seal
from compliance.records.history import History
from compliance.reports.dossier import compile_dossier
from compliance.reports.drawing.rendering import render
from compliance.seal.sealing import seal
from evidence.errors import IntegrityError
from evidence.stores.database import now
from evidence.stores.leases import Lease
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.keys import sealer_of
from flows.pipeline.transcripts import read_bundle


def publish_in_order(
    history: History, decisions: Sequence[Decision], audit: str, publish: Callable[[Decision], None]
) -> None:
    """Each dossier holds the hash of the last, so any left unfiled come first. Another audit's loss holds up none."""
    for decision in decisions:
        if decision.audit not in history.seals:
            with nullcontext() if decision.audit == audit else suppress(IntegrityError):
                publish(decision)


def seal_dossier(installation: Installation, history: History, decision: Decision) -> bytes:
    """No two sealings give the same bytes and the vault takes only one, so the first is set aside for any retry."""
    if (sealed := installation.workspace.get(_staged(decision))) is None:
        sealer = sealer_of(installation)
        bundle = unpack(read_bundle(installation, history, decision), transcripts=False)
        dossier = compile_dossier(history, decision, bundle, sealer, now())
        sealed = seal(render(dossier), sealer, installation.settings.timestamp_url)
        installation.workspace.put(_staged(decision), sealed)
    return sealed


def file_dossier(installation: Installation, lease: Lease, history: History, decision: Decision, sealed: bytes) -> None:
    until = installation.retain_until()
    evidence = installation.vault.put(
        decision.evidence_key, read_bundle(installation, history, decision), retain_until=until
    )
    dossier = installation.vault.put(decision.dossier_key, sealed, retain_until=until)
    with installation.database.writing() as connection:
        lease.confirm(connection)
        entry = Seal(audit=decision.audit, at=now(), dossier=dossier, evidence=evidence)
        entry.append(connection, history.model, subject=decision.audit)
        runs.end(connection, decision.audit)
    installation.workspace.delete(_staged(decision))
    installation.discard(decision.evidence)


def _staged(decision: Decision) -> str:
    return f"sealed/{decision.audit}.pdf"
