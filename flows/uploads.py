"""A file that someone sent to the portal or the API."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from io import SEEK_CUR, SEEK_SET, BufferedReader, RawIOBase
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from evidence.data.files import MEGABYTE, too_large
from evidence.errors import ServiceError
from evidence.records import Source
from evidence.stores.folder import FolderStore
from flows.installation import Installation


@dataclass(frozen=True)
class Upload:
    """It lasts as long as its request. A use case puts what it wants to keep in the workspace."""

    name: str
    """What its sender calls it. Errors show it, and it is never a path."""
    file: IO[bytes]
    size: int
    sha256: str

    def source(self, limit: int) -> Source:
        """All of it in memory, as `read_file` gives a file of at most `limit` bytes."""
        if self.size > limit:
            raise too_large(self.name, limit)
        return Source(self.name, self.rewound().read())

    def pieces(self) -> Iterator[bytes]:
        """For `ObjectStore.replace`, which holds one at a time."""
        return iter(partial(self.rewound().read, MEGABYTE), b"")

    def rewound(self) -> IO[bytes]:
        self.file.seek(0)
        return self.file


def shown_name(given: str) -> str:
    """A sender's name for a file, without the folders that some browsers add, and fit to print."""
    name = given.replace("\\", "/").rpartition("/")[2]
    return "".join(each if each.isprintable() else "\ufffd" for each in name).strip()[-200:] or "the file"


def nameless_file(installation: Installation) -> IO[bytes]:
    """A file for patient data, which is gone once it is closed or the process dies.

    It is on the workspace's disk, or in the home if the workspace is a bucket. The system's temporary folder may be
    memory, or on a disk that is not encrypted.
    """
    folder = installation.settings.home
    if isinstance(installation.workspace, FolderStore):
        folder = Path(installation.workspace.location("x")).parent
    try:
        folder.mkdir(mode=0o750, parents=True, exist_ok=True)
        return TemporaryFile(dir=folder)
    except OSError as error:
        raise ServiceError(f"Cannot write to {folder}: {error.strerror}.\nMake room there.") from None


def reopened(file: IO[bytes]) -> IO[bytes]:
    """A second reader of an open file, with a position of its own. Closing it leaves the file open."""
    return BufferedReader(_Cursor(file))


class _Cursor(RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = SEEK_SET) -> int:
        start = (self._position + offset, SEEK_SET) if whence == SEEK_CUR else (offset, whence)
        self._position = self._file.seek(*start)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._position)
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
