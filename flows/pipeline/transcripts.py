"""The exchanges behind an audit: public ones from its bundle, and private ones from the workspace."""

from collections.abc import Mapping
from dataclasses import dataclass

from compliance.records.bundle import Bundle, read_transcripts, transcript_lines, unpack
from compliance.records.events import Decision
from compliance.records.history import History
from evidence.records.calls import Transcript
from evidence.stores import journal
from evidence.stores.database import now
from flows.installation import Installation
from flows.lookup import find_decision


@dataclass(frozen=True)
class Material:
    bundle: Bundle
    transcripts: Mapping[str, Transcript]
    """By digest. Private ones are absent once the workspace has been erased."""


FIELD_JOURNAL = "field"


def audit_material(installation: Installation, audit: str) -> Material:
    history, decision = find_decision(installation, audit)
    bundle = unpack(read_bundle(installation, history, decision))
    private = installation.workspace.get(_key(decision.review.of if decision.review else audit))
    return Material(bundle, {**bundle.transcripts, **read_transcripts(private or b"")})


def read_bundle(installation: Installation, history: History, decision: Decision) -> bytes:
    if seal := history.seals.get(decision.audit):
        return installation.vault.read(seal.evidence)
    return installation.kept(decision.evidence, f"the evidence of audit {decision.audit}")


def keep_private(installation: Installation, audit: str, transcripts: Mapping[str, Transcript]) -> None:
    if transcripts:
        installation.workspace.replace(_key(audit), transcript_lines(transcripts))


def erase_private(installation: Installation, audit: str) -> None:
    installation.workspace.delete(_key(audit))


def _key(audit: str) -> str:
    return f"transcripts/{audit}.jsonl"


def erase_abandoned(installation: Installation) -> None:
    """The private text of field audits that were killed. An id begins with its day, and only that day resumes it."""
    with installation.database.reading() as connection:
        abandoned = [each for each in journal.audits(connection, FIELD_JOURNAL) if each < f"{now():%Y%m%d}"]
    for audit in abandoned:
        with installation.database.writing() as connection:
            if audit in journal.audits(connection, FIELD_JOURNAL):  # or it ran past midnight, and has just been decided
                erase_private(installation, audit)
                journal.erase(connection, audit)
