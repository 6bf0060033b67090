"""Making an inspection pack, as a zip, and logging that it was taken."""

import hashlib
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePosixPath
from typing import IO

from compliance.inspection import layout
from compliance.records.history import History
from evidence.stores import ledger
from evidence.stores.database import now
from flows.installation import Installation
from vigil.accounts.access_log import Download, log_access
from vigil.queries.entries import explained
from vigil.queries.histories import model_history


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
    from vigil.inspection.contents import contents  # pyHanko is slow to import

    model = model_history(installation, model).model
    with installation.database.reading() as connection:
        entries = list(ledger.entries(connection, model=model))
    history = History.of(model, entries)
    stem = PurePosixPath(history.decisions[0].name).parts[0] if history.decisions else "model"
    name = f"{stem}-inspection-{now():%Y-%m-%d}.zip"
    file = tempfile.TemporaryFile(dir=installation.settings.home)  # noqa: SIM115  (it outlives this call)
    try:
        trail = layout.LEDGER, b"".join(explained(entry).line() for entry in entries)
        _write(file, chain(contents(installation, history, entries, by, evidence=evidence), [trail]))
        size = file.tell()
        file.seek(0)
        what = f"an inspection pack{' with the evidence' if evidence else ''}"
        event = Download(at=now(), by=by, what=what, file=name, sha256=hashlib.file_digest(file, "sha256").hexdigest())
        log_access(installation, model, event)
    except BaseException:
        file.close()
        raise
    return Pack(name, size, file)


def _write(file: IO[bytes], members: Iterable[tuple[str, bytes]]) -> None:
    sums = []
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in members:
            archive.writestr(path, data, zipfile.ZIP_STORED if path.endswith((".pdf", ".zip", ".xz")) else None)
            sums.append(f"{hashlib.sha256(data).hexdigest()}  {path}\n")
        archive.writestr(layout.CHECKSUMS, "".join(sums))
