"""The exchanges behind an audit: on disk while it runs, and then in its bundle or, if private, in the workspace."""

import json
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from compliance.records.bundle import Bundle, read_transcripts, transcript_lines, unpack
from compliance.records.events import Decision
from compliance.records.history import History
from evidence.errors import full_disk_explained
from evidence.records.calls import Transcript
from evidence.stores import journal
from evidence.stores.database import now
from flows.installation import Installation
from flows.lookup import find_decision


@dataclass(frozen=True)
class Material:
    """An audit's evidence, with the exchanges behind it."""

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
    """A decision's evidence: from the vault, or from the workspace if it has not been filed yet."""
    if seal := history.seals.get(decision.audit):
        return installation.vault.read(seal.evidence)
    return installation.kept(decision.evidence, f"the evidence of audit {decision.audit}")


def keep_private(installation: Installation, audit: str, transcripts: Mapping[str, Transcript]) -> None:
    """Store the transcripts that may quote patients in the workspace."""
    if transcripts:
        installation.workspace.replace(_key(audit), transcript_lines(transcripts))


def erase_private(installation: Installation, audit: str) -> None:
    installation.workspace.delete(_key(audit))


def _key(audit: str) -> str:
    return f"transcripts/{audit}.jsonl"


def erase_abandoned(installation: Installation) -> None:
    """Erase the private text of monitoring audits that were killed. Only the day that an id begins with resumes it."""
    with installation.database.reading() as connection:
        abandoned = [each for each in journal.audits(connection, FIELD_JOURNAL) if each < f"{now():%Y%m%d}"]
    for audit in abandoned:
        with installation.database.writing() as connection:
            if audit in journal.audits(connection, FIELD_JOURNAL):  # or it ran past midnight, and has just been decided
                erase_private(installation, audit)
                journal.erase(connection, audit)


class Spool(Mapping[str, Transcript]):
    """A temporary store of transcripts on disk, by digest, so that memory does not grow with the replies.

    Its file has no name, so a killed audit leaves nothing behind; the journal is what resumes it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[str, int] = {}

    def add(self, transcripts: Iterable[Transcript]) -> None:
        with full_disk_explained():
            for transcript in transcripts:
                if transcript.digest not in self._offsets:
                    offset = self._file.seek(0, os.SEEK_END)
                    self._file.write(json.dumps(transcript.model_dump(exclude_defaults=True)).encode() + b"\n")
                    self._file.flush()
                    self._offsets[transcript.digest] = offset

    def __getitem__(self, digest: str) -> Transcript:
        offset = self._offsets[digest]
        self._file.seek(offset)
        return Transcript.model_validate(json.loads(self._file.readline()))

    def __iter__(self) -> Iterator[str]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, _discard, file)
        return file


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing tries again to write what a full disk refused
        file.close()
