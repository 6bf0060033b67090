"""What lies where in a pack. Making one and checking one both go by this."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from compliance.records.history import History
from evidence.data.sheets import write_csv
from evidence.records import Record
from evidence.stores.objects import Stored

FORMAT = 2
MANIFEST, CHECKSUMS, LEDGER = "pack.json", "SHA256SUMS", "ledger.jsonl"
AUTHORITIES, TIMESTAMP_AUTHORITIES = "authorities.pem", "timestamp-authorities.pem"

_COLUMNS = ("audit", "version", "verdict", "time", "plan", "change", "dossier", "signed copy", "signatures", "evidence")


class Manifest(Record):
    format: int = FORMAT
    model: str
    evidence: bool
    """Whether the evidence bundles were asked for."""


def path_of(stored: Stored) -> str:
    key = PurePosixPath(stored.key)
    folder = "/".join(key.parts[1:-1]) or ("dossiers" if key.suffix == ".pdf" else "evidence")
    return f"{folder}/{key.name}"


def from_the_vault(history: History, *, evidence: bool) -> dict[str, Stored]:
    """By its path, each file that the ledger lists. Evidence bundles are patient data, and go in only if asked for."""
    left_out = set() if evidence else {seal.evidence for seal in history.seals.values()}
    return {path_of(stored): stored for stored in history.filed() if stored not in left_out}


def from_the_ledger(history: History, *, evidence: bool) -> dict[str, bytes]:
    """By its path, each file that is written from the ledger. Plans and versions hash to what dossiers print."""
    files = {"audits.csv": write_csv(_COLUMNS, _audits(history, evidence=evidence))}
    files |= {f"plans/plan-{approval.number}.txt": approval.hashed_text.encode() for approval in history.approvals}
    for version in (decision.version for decision in history.decisions + history.field_decisions):
        files[f"versions/{version.fingerprint[:16]}.json"] = version.hashed_text.encode()
        if prompt := version.endpoint and version.endpoint.system_prompt:
            files[f"versions/{version.fingerprint[:16]}.system-prompt.txt"] = prompt.encode()
    return files


def _audits(history: History, *, evidence: bool) -> Iterator[tuple[object, ...]]:
    for each in history.decisions + history.field_decisions:
        change = f"Production data from {each.look.window}" if each.look else each.version.change
        if review := each.review:
            change = f"Audit {review.of}, whose verdict was {review.measured}, judged again after {review.after}"
        seal, signed = history.seals.get(each.audit), history.signatures.get(each.audit, [])
        yield (
            *(each.audit, each.version.version, each.verdict, each.at.isoformat(), each.plan, change),
            path_of(seal.dossier) if seal else "not filed",
            path_of(signed[-1].file) if signed else None,
            "; ".join(f"{one.name}: {one.subject} {one.meaning}, {one.at:%Y-%m-%d}" for one in signed),
            path_of(seal.evidence) if seal and evidence else None,
        )
