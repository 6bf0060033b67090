"""Reading a user's file, and writing one for them, with errors that say what to do."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from evidence.errors import InputError
from evidence.records import Source, sha256

MEGABYTE = 1 << 20


def read_file(path: Path, limit: int) -> Source:
    """Read a regular file of at most `limit` bytes."""
    try:
        if not path.is_file():
            cause = "this is not a regular file" if path.exists() else "there is no such file"
            raise InputError(str(path), cause, path_remedy(path))
        if path.stat().st_size > limit:
            raise too_large(str(path), limit)
        return Source(str(path), path.read_bytes())
    except OSError as error:
        raise InputError(str(path), f"cannot be read: {error.strerror}", "Check the path and its rights.") from None


def too_large(name: str, limit: int) -> InputError:
    return InputError(name, f"the file is over the limit of {limit // MEGABYTE} MB", "Use a smaller file.")


def read_unchanged(path: Path, hashed: str, limit: int) -> bytes:
    """Read a file again that was hashed."""
    data = read_file(path, limit).data
    if sha256(data) != hashed:
        raise InputError(str(path), "the file changed while it was read", "Try again once it is fully written.")
    return data


@contextmanager
def unpacked(name: str, file: IO[bytes]) -> Iterator[IO[bytes]]:
    """The file from its start or, if it is gzip, what it holds."""
    is_gzip = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    try:
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb")) if is_gzip else file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(name, "this gzip file is damaged or cut short", "Compress it again.") from None


def path_remedy(path: Path) -> str:
    r"""The remedy for a file that is not there.

    Within double quotes, YAML makes a tab of the `\t` in `data\test.csv`.
    """
    if "\\" in str(path) or not str(path).isprintable():
        return "Write `/` between folders, not a backslash."
    return "Check the path. A relative one starts at the file that holds it."


def write_copy(path: Path, data: bytes) -> None:
    """Write a copy of something filed, unless it is there already, and never over another file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            _create(path, data, 0o666)
        elif path.read_bytes() != data:
            raise InputError(str(path), "another file of this name is there", "Move it, or choose another folder.")
    except OSError as error:
        raise InputError(str(path.parent), f"cannot be written: {error.strerror}", "Choose another folder.") from None


def write_new(path: Path, data: bytes) -> None:
    """Write an export that may hold patient data: for its owner alone, and never over another file."""
    try:
        _create(path, data, 0o600)
    except OSError as error:
        raise InputError(str(path), f"cannot be written: {error.strerror}", "Name a new file.") from None


def _create(path: Path, data: bytes, mode: int) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
    except BaseException:
        path.unlink()  # half a file would pass for a whole one, and stand in the way of the next try
        raise
