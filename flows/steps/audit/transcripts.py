"""The exchanges behind an audit: public ones from its bundle, and private ones from the workspace."""

from collections.abc import Mapping
from dataclasses import dataclass

from compliance.bundle import Bundle, read_transcripts, transcript_lines, unpack
from compliance.events import Decision
from compliance.history import History
from evidence.calls import Transcript
from flows.steps.lookup import find_decision
from flows.steps.site import Site


@dataclass(frozen=True)
class Material:
    bundle: Bundle
    transcripts: Mapping[str, Transcript]
    """By digest. Private ones are absent once the workspace has been erased."""


def audit_material(site: Site, audit: str) -> Material:
    history, decision = find_decision(site, audit)
    bundle = unpack(read_bundle(site, history, decision))
    private = site.workspace.get(_key(decision.review.of if decision.review else audit))
    return Material(bundle, {**bundle.transcripts, **read_transcripts(private or b"")})


def read_bundle(site: Site, history: History, decision: Decision) -> bytes:
    if seal := history.seals.get(decision.audit):
        return site.vault.read(seal.evidence)
    return site.kept(decision.evidence, f"the evidence of audit {decision.audit}")


def keep_private(site: Site, audit: str, transcripts: Mapping[str, Transcript]) -> None:
    if transcripts:
        site.workspace.replace(_key(audit), transcript_lines(transcripts))


def erase_private(site: Site, audit: str) -> None:
    site.workspace.delete(_key(audit))


def _key(audit: str) -> str:
    return f"transcripts/{audit}.jsonl"
