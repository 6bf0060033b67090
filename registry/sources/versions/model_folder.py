"""An MLflow model folder, read as data: nothing that it names is imported or trusted."""

import json
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from evidence.data.documents import SIZE_LIMIT, Document, parse_yaml
from evidence.data.files import read_file
from evidence.errors import InputError
from evidence.records import Source

MANIFEST = "MLmodel"

_FILE_KEYS = {"sklearn": "pickled_model", "xgboost": "data", "lightgbm": "data", "onnx": "data"}
"""For each flavour that vigil loads, the key that names the model's file."""


@dataclass(frozen=True)
class ModelFile:
    path: Path
    features: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Manifest:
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
