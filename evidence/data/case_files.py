"""The files that the cells of a table name: found on disk and hashed once, and read by their hashes ever after.

A file's name may be a patient's. So names stand only in the table and in one listing of hashes, both of which are kept
in the workspace, and an error gives the table's line.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from evidence.data.files import MEGABYTE, read_file, read_unchanged
from evidence.data.images.dicom import is_dicom
from evidence.data.scans import Scan, read_mask, read_scan
from evidence.data.scans.signals import signal_files
from evidence.data.tables import Column
from evidence.data.tables.cells import missing
from evidence.errors import InputError
from evidence.records import LazyFile, canonical, sha256
from evidence.records.versions import MASK_SUFFIXES
from evidence.tasks.masks import Mask

CASE_LIMIT = 1024 * MEGABYTE
"""The most bytes in the files that one cell names."""
SLICE_LIMIT = 5000
FILE_COUNT_LIMIT = 1_000_000
"""For one table."""

_NAME_MASKS = f"Under the heading `prediction`, in UTF-8, give paths that end in one of {', '.join(MASK_SUFFIXES)}."


@dataclass(frozen=True)
class CaseFile:
    """What one cell names: a file, the slices of a DICOM series, or a WFDB record. Nothing is held in memory."""

    place: str
    """The table, line and column."""
    cell: str
    parts: tuple[LazyFile, ...]

    def scan(self) -> Scan:
        with self.blamed():
            return read_scan(self.parts)

    def mask(self) -> Mask:
        with self.blamed():
            return read_mask(self.parts)

    @property
    def hashes(self) -> tuple[str, ...]:
        return tuple(part.sha256 for part in self.parts)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Have an error name this case."""
        try:
            yield
        except InputError as error:
            raise InputError(self.place, error.cause, error.remedy, self.cell) from None


class Files(Protocol):
    """Where the files of a table's cells are."""

    def parts(self, cell: str) -> tuple[LazyFile, ...]: ...

    @property
    def listing(self) -> bytes:
        """JSON with the hashes of each cell's files."""


class OnDisk:
    """Files as a user has them. Paths start at `folder`, and the listing has those that were asked for."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._count = folder, 0
        self._found: dict[str, tuple[LazyFile, ...]] = {}

    def parts(self, cell: str) -> tuple[LazyFile, ...]:
        if cell not in self._found:
            self._found[cell] = parts = _hashed(self._folder / as_path(cell))
            self._count += len(parts)
            check_count(self._count, cell)
        return self._found[cell]

    @property
    def listing(self) -> bytes:
        return as_listing({cell: [part.sha256 for part in parts] for cell, parts in self._found.items()})


class Copies:
    """Files as they were stored. `read` gives the bytes that have a hash."""

    def __init__(self, listing: bytes, read: Callable[[str], bytes]) -> None:
        self.listing, self._read = listing, read
        self._hashes: dict[str, list[str]] = json.loads(listing)

    def parts(self, cell: str) -> tuple[LazyFile, ...]:
        if cell not in self._hashes:
            raise InputError(cell, "this file was not handed in with the table", _NAME_MASKS)
        return tuple(LazyFile(cell, hashed, partial(self._read, hashed)) for hashed in self._hashes[cell])


def as_listing(hashes: Mapping[str, Sequence[str]]) -> bytes:
    return canonical(hashes).encode()


def as_path(cell: str) -> str:
    """A table made on Windows has backslashes."""
    if not cell.isprintable():
        raise InputError(cell, "this is not a path", "Name a file.")
    return cell.replace("\\", "/")


def check_count(count: int, place: str) -> None:
    if count > FILE_COUNT_LIMIT:
        raise InputError(place, f"the table names over the limit of {FILE_COUNT_LIMIT:,} files", "Use fewer cases.")


def files_of(column: Column, files: Files) -> tuple[CaseFile | None, ...]:
    """For each row what it names, or None where its cell is empty."""
    origin, found = column.origin, []
    cells = np.where(missing(column, None), "", np.array(column.texts, object))[column.codes]
    for cell, line in zip(cells, origin.lines, strict=True):
        case = CaseFile(f"{origin.name}, {origin.unit} {line}, column `{column.name}`", cell, ())
        with case.blamed():
            found.append(CaseFile(case.place, cell, files.parts(cell)) if cell else None)
    return tuple(found)


def _hashed(path: Path) -> tuple[LazyFile, ...]:
    header = Path(f"{path}.hea")
    if os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises on a path that it may not search)
        return _series(path)
    if path.suffix == ".hea":
        header = path
    elif os.path.lexists(path) or not os.path.lexists(header):  # PhysioNet's tables name a record without its suffix
        return tuple(file for file, _ in _each([path]))
    beside = [header.with_name(name) for name in signal_files(read_file(header, MEGABYTE))]
    if not all(map(os.path.lexists, beside)):
        raise InputError(
            str(header), "a signal file that the WFDB header names is missing", "Put it beside the header."
        )
    return tuple(file for file, _ in _each([header, *beside]))


def _series(folder: Path) -> tuple[LazyFile, ...]:
    try:
        paths = [each for each in folder.iterdir() if not (each.name.startswith((".", "DICOMDIR")) or each.is_dir())]
    except OSError as error:
        raise InputError(str(folder), f"cannot be read: {error.strerror}", "Check the path and its rights.") from None
    if len(paths) > SLICE_LIMIT:
        raise InputError(str(folder), f"the folder is over the limit of {SLICE_LIMIT:,} files", "Name one series.")
    slices = []
    for path, (file, data) in zip(paths, _each(paths), strict=True):
        if is_dicom(data):
            slices.append(file)
        elif not data or path.suffix.lower() == ".dcm":  # else a note or a licence, which archives put there
            raise InputError(str(folder), "a slice of the series is damaged or cut short", "Copy the series again.")
    if not slices:
        raise InputError(str(folder), "the folder holds no DICOM files", "Name a file, or the folder of one series.")
    return tuple(sorted(slices, key=lambda file: file.sha256))


def _each(paths: Sequence[Path]) -> Iterator[tuple[LazyFile, bytes]]:
    size = 0
    for path in paths:
        data = read_file(path, CASE_LIMIT).data
        if (size := size + len(data)) > CASE_LIMIT:
            cause = f"the case's files are over the limit of {CASE_LIMIT // MEGABYTE:,} MB"
            raise InputError(str(path), cause, "Crop or compress them.")
        hashed = sha256(data)
        yield LazyFile(str(path), hashed, partial(read_unchanged, path, hashed, CASE_LIMIT)), data
