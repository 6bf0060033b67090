"""An object store in a folder: one read-only file for each key."""

import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from evidence.errors import InputError, ServiceError
from evidence.records import sha256
from evidence.stores.objects import STAGING, Stored, already_taken, check_key, check_prefix

_ABANDONED_AFTER = 3600  # seconds; no write that is still going has been silent for so long


class FolderStore:
    """Write-once by its own conduct. Nothing binds the folder's owner, so it never reports a retention."""

    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    def put(self, key: str, data: bytes, *, retain_until: datetime | None = None) -> Stored:
        with self._explained("write to"):
            path = self._path(key)
            self._sweep()
            if not write_once(path, data, mode=0o440, staging=self._root / STAGING) and path.read_bytes() != data:
                raise already_taken(self.location(key))
        return Stored(key=key, sha256=sha256(data), size=len(data))

    def get(self, key: str) -> bytes | None:
        with self._explained("read"), suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return self._path(key).read_bytes()
        return None

    def read(self, stored: Stored) -> bytes:
        return stored.checked(self.get(stored.key), self.location(stored.key))

    def exists(self, key: str) -> bool:
        with self._explained("read"):
            return self._path(key).is_file()

    def keys(self, prefix: str = "") -> Iterator[str]:
        with self._explained("list"):
            yield from self._walk("", check_prefix(prefix))

    def location(self, key: str) -> str:
        return str(self._root / check_key(key))

    def extend(self, stored: Stored, until: datetime) -> Stored:
        self.read(stored)
        return stored

    def replace(self, key: str, pieces: Iterable[bytes]) -> None:
        self.delete(key)
        with self._explained("write to"):
            if not write_once(self._path(key), pieces, mode=0o440, staging=self._root / STAGING):
                raise already_taken(self.location(key))

    def delete(self, key: str) -> None:
        with self._explained("delete from"):
            self._sweep()
            if (path := self._path(key)).is_file():
                path.unlink(missing_ok=True)
                sync_folder(path.parent)

    def _path(self, key: str) -> Path:
        path = self._root / check_key(key)
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self._root)):
            raise InputError(str(path), "a symbolic link leads out of the store", "Put the files themselves there.")
        return path

    def _walk(self, folder: str, prefix: str) -> Iterator[str]:
        try:
            with os.scandir(self._root / folder) as listing:
                names = [entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in listing]
        except FileNotFoundError:
            return
        for key in sorted(folder + name for name in names):
            if not key.endswith("/"):
                if key.startswith(prefix):
                    yield key
            elif key != f"{STAGING}/" and (key.startswith(prefix) or prefix.startswith(key)):
                yield from self._walk(key, prefix)

    def _sweep(self) -> None:
        """Erase what killed writers left behind: it may be patient data, and no key leads to it."""
        for leftover in (self._root / STAGING).glob("*"):
            with suppress(FileNotFoundError):
                if leftover.stat().st_mtime < time.time() - _ABANDONED_AFTER:
                    leftover.unlink()

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            if self._root.is_file():
                raise InputError(str(self._root), "it is a file, where a store needs a folder", "Give a folder.")
            yield
        except OSError as error:
            raise ServiceError(f"Cannot {action} the folder {self._root}: {error.strerror}.") from error


def write_once(path: Path, data: bytes | Iterable[bytes], *, mode: int, staging: Path | None = None) -> bool:
    """Create a file durably, whole or not at all. False if the name is taken: of several writers, one wins."""
    created = False
    if not path.exists():
        staging = staging or path.parent
        _make_folder(staging)
        _make_folder(path.parent)
        with tempfile.NamedTemporaryFile(dir=staging, prefix=".partial-") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
            with suppress(FileExistsError):
                os.link(file.name, path)  # unlike a rename, this never replaces
                created = True
    # Also when adopting: the earlier writer may have died just short of this.
    sync_folder(path.parent)
    return created


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o750, exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
