"""From a decision to a sealed dossier in the vault. Each step can be repeated, and adopts what it finds."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress

from compliance.bundle import unpack
from compliance.dossier import compile_dossier
from compliance.drawing.rendering import render
from compliance.events import Decision, Seal
from compliance.history import History
from compliance.seal.sealing import seal
from evidence.errors import IntegrityError
from evidence.stores.database import now
from evidence.stores.leases import Lease
from flows.steps.audit import runs
from flows.steps.audit.transcripts import read_bundle
from flows.steps.custody.keys import sealer_of
from flows.steps.site import Site


def publish_in_order(
    history: History, decisions: Sequence[Decision], audit: str, publish: Callable[[Decision], None]
) -> None:
    """Each dossier holds the hash of the last, so any left unfiled come first. Another audit's loss holds up none."""
    for decision in decisions:
        if decision.audit not in history.seals:
            with nullcontext() if decision.audit == audit else suppress(IntegrityError):
                publish(decision)


def seal_dossier(site: Site, history: History, decision: Decision) -> bytes:
    """No two sealings give the same bytes and the vault takes only one, so the first is set aside for any retry."""
    if (sealed := site.workspace.get(_staged(decision))) is None:
        sealer = sealer_of(site)
        bundle = unpack(read_bundle(site, history, decision), transcripts=False)
        dossier = compile_dossier(history, decision, bundle, sealer, now())
        sealed = seal(render(dossier), sealer, site.settings.timestamp_url)
        site.workspace.put(_staged(decision), sealed)
    return sealed


def file_dossier(site: Site, lease: Lease, history: History, decision: Decision, sealed: bytes) -> None:
    until = site.retain_until()
    evidence = site.vault.put(decision.evidence_key, read_bundle(site, history, decision), retain_until=until)
    dossier = site.vault.put(decision.dossier_key, sealed, retain_until=until)
    with site.database.writing() as connection:
        lease.confirm(connection)
        entry = Seal(audit=decision.audit, at=now(), dossier=dossier, evidence=evidence)
        entry.append(connection, history.model, subject=decision.audit)
        runs.end(connection, decision.audit)
    site.workspace.delete(_staged(decision))
    site.discard(decision.evidence)


def _staged(decision: Decision) -> str:
    return f"sealed/{decision.audit}.pdf"
