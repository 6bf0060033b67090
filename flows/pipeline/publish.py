"""From a decision to a sealed dossier in the vault. Each step can be repeated, and adopts what it finds."""

from functools import partial

from compliance.records.bundle import unpack
from compliance.records.events import Decision, Seal
from compliance.reports.dossier import compile_dossier
from compliance.reports.drawing.rendering import render
from compliance.seal.sealing import seal
from evidence.errors import IntegrityError
from evidence.stores.database import now
from evidence.stores.leases import Lease
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.keys import sealer_of
from flows.pipeline.observer import Observer
from flows.pipeline.transcripts import read_bundle


def publish(installation: Installation, lease: Lease, decision: Decision, observer: Observer) -> None:
    """Seal and file a decision's dossier. Each holds the hash of the one before, so any left unfiled come first."""
    history = installation.history(decision.version.model)
    for each in history.field_decisions if decision.look else history.decisions:
        if each.audit in history.seals:
            continue
        try:
            sealed = observer.stage("Seal the dossier", partial(seal_dossier, installation, each))
            observer.stage("File the dossier", partial(file_dossier, installation, lease, each, sealed))
        except IntegrityError as error:
            # No retry brings lost evidence back. Ending the run lets a new audit take its place.
            with installation.database.writing() as connection:
                runs.end(connection, each.audit)
            if each.audit == decision.audit:  # another audit's loss holds up none
                remedy = "Run it again." if each.look else "Audit the version again with --again."
                raise IntegrityError(f"{error}\nIts dossier cannot be filed. {remedy}") from None


def seal_dossier(installation: Installation, decision: Decision) -> bytes:
    """The sealed PDF. No two sealings give the same bytes and the vault takes only one, so the first is set aside."""
    if (sealed := installation.workspace.get(_staged(decision))) is None:
        sealer, history = sealer_of(installation), installation.history(decision.version.model)
        bundle = unpack(read_bundle(installation, history, decision), transcripts=False)
        dossier = compile_dossier(history, decision, bundle, sealer, now())
        sealed = seal(render(dossier), sealer, installation.settings.timestamp_url)
        installation.workspace.put(_staged(decision), sealed)
    return sealed


def file_dossier(installation: Installation, lease: Lease, decision: Decision, sealed: bytes) -> None:
    """Put the dossier and its evidence in the vault, and note that in the ledger."""
    history, until = installation.history(decision.version.model), installation.retain_until()
    if decision.audit not in history.seals:  # or this is a retry, and only the clearing up is left
        bundle = read_bundle(installation, history, decision)
        evidence = installation.vault.put(decision.evidence_key, bundle, retain_until=until)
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
