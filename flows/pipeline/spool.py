"""An audit's transcripts, kept on disk until its decision, so that memory does not grow with the replies."""

import json
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from evidence.errors import full_disk_explained
from evidence.records.calls import Transcript


class Spool(Mapping[str, Transcript]):
    """By digest. Its file has no name, so a killed audit leaves nothing behind; the journal is what resumes it."""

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
