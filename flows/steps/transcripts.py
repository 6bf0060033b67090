"""The exchanges behind an audit: public ones from its bundle, and private ones from the workspace."""

from collections.abc import Mapping
from dataclasses import dataclass

from compliance.bundle import Bundle, read_transcripts, transcript_lines, unpack
from compliance.history import Decision, History
from evidence import ledger
from evidence.calls import Transcript
from evidence.errors import InputError
from flows.steps.site import Site


@dataclass(frozen=True)
class Material:
    bundle: Bundle
    transcripts: Mapping[str, Transcript]
    """By digest. Private ones are absent once the workspace has been erased."""


def audit_material(site: Site, audit: str) -> Material:
    history, decision = find_decision(site, audit)
    bundle = unpack(read_bundle(site, history, decision))
    return Material(bundle, {**bundle.transcripts, **read_transcripts(site.workspace.get(_key(audit)) or b"")})


def find_decision(site: Site, audit: str) -> tuple[History, Decision]:
    with site.database.reading() as connection:
        entry = next(ledger.entries(connection, kind=Decision.KIND, subject=audit), None) if audit.isascii() else None
    history = site.history(entry.model) if entry else None
    if history is None or (decision := history.decision(audit)) is None:
        raise InputError(audit, "no audit has this id", "`vigil history MODEL` lists the ids.")
    return history, decision


def read_bundle(site: Site, history: History, decision: Decision) -> bytes:
    if seal := history.seals.get(decision.audit):
        return site.vault.read(seal.evidence)
    return site.kept(decision.evidence, f"the evidence of audit {decision.audit}")


def keep_private(site: Site, audit: str, transcripts: Mapping[str, Transcript]) -> None:
    if transcripts:
        site.replace(_key(audit), transcript_lines(transcripts))


def _key(audit: str) -> str:
    return f"transcripts/{audit}.jsonl"
