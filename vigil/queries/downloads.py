"""Handing over dossiers, evidence, documents and inspection packs: checked against the ledger, and logged."""

import hashlib
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import PurePosixPath
from typing import IO, Literal

from compliance.records.history import History
from compliance.seal.authorities import authorities_pem, timestamp_authorities_pem
from evidence.data.sheets import write_csv
from evidence.errors import InputError
from evidence.records import sha256
from evidence.stores import ledger
from evidence.stores.database import now
from evidence.stores.objects import Stored
from flows.documents import Form, fetch, find
from flows.installation import Installation
from vigil.accounts.access_log import Download, log_access
from vigil.queries.entries import explained
from vigil.queries.histories import decided, model_history


def take(installation: Installation, audit: str, what: Literal["dossier", "evidence"], by: str) -> tuple[str, bytes]:
    """A file's name and its bytes. The dossier is the copy with every signature so far."""
    history, _ = decided(installation, audit, afresh=True)
    if audit not in history.seals:
        raise InputError(f"Audit {audit}", "its dossier has not been filed yet", "Try again once it has finished.")
    stored = history.current_copy(audit) if what == "dossier" else history.seals[audit].evidence
    name, data = PurePosixPath(stored.key).name, installation.vault.read(stored)
    event = Download(at=now(), by=by, what=f"the {what} of audit {audit}", file=name, sha256=stored.sha256, audit=audit)
    log_access(installation, history.model, event)
    return name, data


def take_document(installation: Installation, model: str, document: str, form: Form, by: str) -> tuple[str, bytes]:
    history = model_history(installation, model, afresh=True)
    name, data = fetch(installation, find(history, document), form)
    what = f"{'a Word copy of ' if form == 'docx' else ''}the document {document}"
    event = Download(at=now(), by=by, what=what, file=name, sha256=sha256(data))
    log_access(installation, history.model, event)
    return name, data


FORMAT = 1

_INDEX = ("audit", "version", "verdict", "time", "plan", "change", "dossier", "signed copy", "signatures")


@dataclass(frozen=True)
class Pack:
    name: str
    size: int
    file: IO[bytes]

    def chunks(self) -> Iterator[bytes]:
        with self.file:
            self.file.seek(0)
            while chunk := self.file.read(1 << 20):
                yield chunk


def build_pack(installation: Installation, model: str, by: str, *, evidence: bool = False) -> Pack:
    """The inspection pack: all that an inspector needs of one model, in a zip that is checked without this server.

    It is made whole on disk, a file at a time, so a damaged dossier stops it before any of it is sent.
    """
    model = model_history(installation, model).model
    with installation.database.reading() as connection:
        entries = list(ledger.entries(connection, model=model))
    history = History.of(model, entries)
    stem = PurePosixPath(history.decisions[0].name).parts[0] if history.decisions else "model"
    name = f"{stem}-inspection-{now():%Y-%m-%d}.zip"
    file = tempfile.TemporaryFile(dir=installation.settings.home)  # noqa: SIM115  (it outlives this call)
    try:
        _write(file, _contents(installation, history, entries, by, evidence=evidence))
        size = file.tell()
        file.seek(0)
        what = f"an inspection pack{' with the evidence' if evidence else ''}"
        event = Download(at=now(), by=by, what=what, file=name, sha256=hashlib.file_digest(file, "sha256").hexdigest())
        log_access(installation, model, event)
    except BaseException:
        file.close()
        raise
    return Pack(name, size, file)


def _write(file: IO[bytes], contents: Iterable[tuple[str, bytes]]) -> None:
    sums = []
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in contents:
            archive.writestr(path, data, zipfile.ZIP_STORED if path.endswith((".pdf", ".zip")) else None)
            sums.append(f"{hashlib.sha256(data).hexdigest()}  {path}\n")
        archive.writestr("SHA256SUMS", "".join(sums))


def _contents(
    installation: Installation, history: History, entries: list[ledger.Entry], by: str, *, evidence: bool
) -> Iterator[tuple[str, bytes]]:
    guide = (files("vigil.queries") / "inspection.txt").read_text(encoding="utf-8")
    facts = {"format": FORMAT, "model": history.model, "by": by, "at": f"{now():%Y-%m-%d %H:%M}"}
    yield "README.txt", guide.format(**facts, last=entries[-1].position).encode()
    yield "audits.csv", write_csv(_INDEX, _index(history))
    yield "ledger.jsonl", b"".join(explained(entry).line() for entry in entries)
    for approval in history.approvals:
        yield f"plans/plan-{approval.number}.json", approval.text.encode()
    yield "authorities.pem", authorities_pem(installation.settings.keys)
    if timestamps := timestamp_authorities_pem(installation.settings.keys):
        yield "timestamp-authorities.pem", timestamps
    for stored in history.filed():
        if evidence or stored.key.endswith(".pdf"):
            yield _path(stored), installation.vault.read(stored)


def _index(history: History) -> Iterator[tuple[object, ...]]:
    for each in history.decisions + history.field_decisions:
        change = f"Production data from {each.look.window}" if each.look else each.version.change
        seal, signed = history.seals.get(each.audit), history.signatures.get(each.audit, [])
        yield (
            *(each.audit, each.version.version, each.verdict, each.at.isoformat(), each.plan, change),
            _path(seal.dossier) if seal else "not filed",
            _path(signed[-1].file) if signed else None,
            "; ".join(f"{one.name}: {one.subject} {one.meaning}, {one.at:%Y-%m-%d}" for one in signed),
        )


def _path(stored: Stored) -> str:
    if PurePosixPath(stored.key).parts[1:-1] == ("reports",):
        return f"reports/{PurePosixPath(stored.key).name}"
    return f"{'dossiers' if stored.key.endswith('.pdf') else 'evidence'}/{PurePosixPath(stored.key).name}"
