"""Finding a model's file, hashing it and telling its format. Nothing is loaded, imported or trusted."""

import hashlib
import os
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import IO, Any

from evidence.data.archives import unpacked_size
from evidence.data.files import MEGABYTE, path_remedy
from evidence.errors import InputError
from evidence.records import sha256
from evidence.records.versions import Artifact, ModelFormat
from registry.sources.versions.model_folders import ModelFile, listings, read_folder

FILE_LIMIT = 2048 * MEGABYTE

_OPENINGS: tuple[tuple[ModelFormat, bytes], ...] = (
    ("pickle", rb"\x80[\x02-\x05]"),
    ("pickle", rb"\(*c[\w.]+\n[\w.]+\n"),  # protocols 0 and 1 have no header, but soon name a class
    # joblib's compressors: zlib, gzip, bzip2, xz, lzma, lz4
    ("pickle", rb"\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\x00\x00|\x04\x22\x4d\x18"),
    ("xgboost", rb'\s*\{.*(?:"learner"|\x07learner)'),  # JSON, or UBJSON with the key's length before it
    ("lightgbm", rb"(?:\xef\xbb\xbf)?tree\r?\nversion=v\d"),
    ("onnx", rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]"),  # the IR version, then another field of the model
)


def find_model(path: Path, place: str) -> ModelFile:
    """The file itself, or an MLflow model folder."""
    # `Path.is_dir` raises on a path that it may not search.
    return read_folder(path, place) if os.path.isdir(path) else ModelFile(path)  # noqa: PTH112


def as_artifact(
    model: ModelFile, place: str, left_out: Collection[str] = ()
) -> tuple[Artifact, dict[str, Path | bytes]]:
    """The model's record, and what is kept of it by SHA-256. Files with the hashes `left_out` are no part of it."""
    hashes = {path: hash_file(path, place) for path in filter(None, (model.path, *model.folder.values()))}
    kept: dict[str, Path | bytes] = {hashed: path for path, hashed in hashes.items()}
    whole, own = listings({name: hashes[path] for name, path in model.folder.items() if hashes[path] not in left_out})
    if model.folder:
        kept[sha256(whole)] = whole
    found: dict[str, Any] = {"features": model.features, "folder": sha256(whole) if model.folder else None}
    if model.path is None:
        return Artifact(sha256=sha256(own), format="python_function", **found), kept | {sha256(own): own}
    all_rounds = model.is_native_booster and _stopped_early(model.path, place)
    return Artifact(
        sha256=hashes[model.path], format=tell_format(model.path, place), all_rounds=all_rounds, **found
    ), kept


def hash_file(path: Path, place: str) -> str:
    """The file's SHA-256. `place` says where the file was named."""
    with _opened(path, place) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tell_format(path: Path, place: str) -> ModelFormat:
    with _opened(path, place) as file:
        return format_of(file, path.name, place)


def format_of(file: IO[bytes], name: str, place: str | None = None) -> ModelFormat:
    """The model's format, from its bytes alone, so that no name can get a pickle loaded."""
    opening = file.read(1024)
    if opening.startswith(b"PK\x03\x04"):
        return "skops" if _holds_schema(file, name, place or name) else "unknown"
    return next((kind for kind, pattern in _OPENINGS if re.match(pattern, opening, re.DOTALL)), "unknown")


def check_size(size: int, name: str, place: str, limit: int) -> None:
    if size > limit:
        raise InputError(place, f"`{name}` is over the limit of {limit // MEGABYTE:,} MB", "Use a smaller file.")


def _stopped_early(path: Path, place: str) -> bool:
    """XGBoost writes a booster's attributes first."""
    with _opened(path, place) as file:
        return b"best_iteration" in file.read(MEGABYTE)


def _holds_schema(file: IO[bytes], name: str, place: str) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            # An archive that understates its size meets the memory limit of the process that loads it.
            if unpacked_size(archive) > FILE_LIMIT:
                cause = f"`{name}` unpacks to over the limit of {FILE_LIMIT // MEGABYTE:,} MB"
                raise InputError(place, cause, "Use a smaller model.")
            return "schema.json" in archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


@contextmanager
def _opened(path: Path, place: str) -> Iterator[BufferedReader]:
    try:
        # Opening a pipe or a device could block for ever.
        if not path.is_file():
            cause = f"`{path}` is not a regular file" if path.exists() else f"there is no file `{path}`"
            raise InputError(place, cause, path_remedy(path))
        check_size(path.stat().st_size, path.name, place, FILE_LIMIT)
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(
            place, f"`{path}` cannot be read: {error.strerror}", "Check the path and its rights."
        ) from None
