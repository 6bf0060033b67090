"""Finding a model's file, hashing it and telling its format. Nothing is loaded, imported or trusted."""

import hashlib
import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path, PurePosixPath

from evidence.data.archives import unpacked_size
from evidence.data.documents import SIZE_LIMIT, Document, parse_yaml
from evidence.data.files import MEGABYTE, path_remedy, read_file
from evidence.errors import InputError
from evidence.records import Source
from evidence.records.versions import ModelFormat

FILE_LIMIT = 2048 * MEGABYTE
MANIFEST = "MLmodel"

_FILE_KEYS = {"sklearn": "pickled_model", "xgboost": "data", "lightgbm": "data", "onnx": "data"}
"""For each flavour that vigil loads, the key that names the model's file."""

_OPENINGS: tuple[tuple[ModelFormat, bytes], ...] = (
    ("pickle", rb"\x80[\x02-\x05]"),
    ("pickle", rb"\(*c[\w.]+\n[\w.]+\n"),  # protocols 0 and 1 have no header, but soon name a class
    # joblib's compressors: zlib, gzip, bzip2, xz, lzma, lz4
    ("pickle", rb"\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\x00\x00|\x04\x22\x4d\x18"),
    ("xgboost", rb'\s*\{.*(?:"learner"|\x07learner)'),  # JSON, or UBJSON with the key's length before it
    ("lightgbm", rb"(?:\xef\xbb\xbf)?tree\r?\nversion=v\d"),
    ("onnx", rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]"),  # the IR version, then another field of the model
)


@dataclass(frozen=True)
class ModelFile:
    """A model's file, and the names of its inputs where they are recorded beside it."""

    path: Path
    features: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Manifest:
    """What vigil reads of an MLflow model folder's MLmodel file."""

    file: PurePosixPath
    features: tuple[str, ...] | None


def find_model(path: Path, place: str) -> ModelFile:
    """The file itself, or the one model file of an MLflow model folder."""
    if not os.path.isdir(path):  # noqa: PTH112  (`Path.is_dir` raises on a path that it may not search)
        return ModelFile(path)
    if not os.path.lexists(path / MANIFEST):
        raise InputError(place, f"the folder `{path}` has no {MANIFEST} file", "Name the model's file instead.")
    manifest = read_manifest(read_file(path / MANIFEST, SIZE_LIMIT))
    file = Path(os.path.realpath(path / manifest.file))
    if not file.is_relative_to(path.resolve()):
        raise InputError(place, f"`{manifest.file}` links to a file outside the folder", "Copy the file into it.")
    return ModelFile(file, manifest.features)


def read_manifest(source: Source) -> Manifest:
    document = parse_yaml(source)
    flavours = _mapping(_mapping(document.content).get("flavors"))
    flavour = next((name for name in _FILE_KEYS if name in flavours), None)
    if flavour is None:
        cause = f"the model has none of the flavours {', '.join(_FILE_KEYS)}"
        raise InputError(document.place("flavors"), cause, "Log it with one of them; vigil runs no `python_function`.")
    key = _FILE_KEYS[flavour]
    file = inner_path(_mapping(flavours[flavour]).get(key), document.place("flavors", flavour, key))
    return Manifest(file, _input_names(document))


def inner_path(name: object, place: str) -> PurePosixPath:
    """A path that cannot leave the folder where it starts."""
    if isinstance(name, str) and name.isprintable() and not {"\\", "%"} & set(name):
        path = PurePosixPath(name)
        if path.parts and not path.is_absolute() and ".." not in path.parts:
            return path
    raise InputError(place, "this does not name a file inside the folder", "Give a relative path, without `..`.")


def hash_file(path: Path, place: str) -> str:
    """The file's SHA-256. `place` says where the file was named."""
    with _opened(path, place) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tell_format(path: Path, place: str) -> ModelFormat:
    """The model's format, from its bytes alone, so that no name can get a pickle loaded."""
    with _opened(path, place) as file:
        opening = file.read(1024)
        if opening.startswith(b"PK\x03\x04"):
            return "skops" if _holds_schema(file, path.name, place) else "unknown"
    return next((name for name, pattern in _OPENINGS if re.match(pattern, opening, re.DOTALL)), "unknown")


def check_size(size: int, name: str, place: str, limit: int) -> None:
    if size > limit:
        raise InputError(place, f"`{name}` is over the limit of {limit // MEGABYTE:,} MB", "Use a smaller file.")


def _holds_schema(file: BufferedReader, name: str, place: str) -> bool:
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


def _input_names(document: Document) -> tuple[str, ...] | None:
    signature = _mapping(document.content.get("signature")).get("inputs")
    if signature is None:
        return None
    try:
        inputs = [(column.get("name"), column.get("type")) for column in json.loads(str(signature))]
    except (ValueError, TypeError, AttributeError, RecursionError):
        place = document.place("signature", "inputs")
        raise InputError(place, "the signature cannot be read", "Log the model again.") from None
    # A lone tensor is the whole matrix, so its name is no column's.
    if [kind for _, kind in inputs] == ["tensor"]:
        return None
    names = tuple(name for name, _ in inputs if isinstance(name, str))
    return names if names and len(names) == len(inputs) else None


def _mapping(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}
