"""An MLflow model folder: which of its files are the model, and the listing of their hashes that stands for it."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from evidence.data.documents import SIZE_LIMIT, Document, parse_yaml
from evidence.data.files import MEGABYTE, read_file
from evidence.errors import InputError
from evidence.records import canonical

MANIFEST = "MLmodel"
FOLDER_LIMIT = 4096 * MEGABYTE
ENTRY_LIMIT = 5000
"""Files and folders."""

_FILE_KEYS = {"sklearn": "pickled_model", "xgboost": "data", "lightgbm": "data", "onnx": "data"}
"""For each flavour that vigil can load by itself, the key that names the model's file."""

_ADDED_LATER = {"registered_model_meta", "version.yaml", "version.yml", "thumbs.db"}
_OF_THE_LOGGING = {
    *(MANIFEST, "metadata", "conda.yaml", "python_env.yaml", "requirements.txt", "constraints.txt"),
    *("input_example.json", "serving_input_example.json"),
}


@dataclass(frozen=True)
class ModelFile:
    """A model's file, with what its MLflow folder adds if it lies in one."""

    path: Path | None
    """None if only the folder's own code can load the model."""
    features: tuple[str, ...] | None = None
    folder: Mapping[str, Path] = field(default_factory=dict)
    """Every file of the folder, by its name there."""
    is_native_booster: bool = False


def read_folder(root: Path, place: str, manifest_name: str | None = None) -> ModelFile:
    """`manifest_name` is what messages call the MLmodel file of a folder that is only a copy."""
    if not os.path.lexists(root / MANIFEST):
        raise InputError(place, f"the folder `{root}` has no {MANIFEST} file", "Name the model's file instead.")
    root = root.resolve()
    source = read_file(_inside(root, MANIFEST, place), SIZE_LIMIT)
    document = parse_yaml(replace(source, name=manifest_name or source.name))
    flavours = _mapping(_mapping(document.content).get("flavors"))
    loader = _mapping(flavours.get("python_function")).get("loader_module")
    # With a loader of its own, what is served need not be the flavour's file.
    flavour = next((name for name in _FILE_KEYS if name in flavours and loader in (None, f"mlflow.{name}")), None)
    if flavour is None and not loader:
        cause = f"the model has none of the flavours python_function, {', '.join(_FILE_KEYS)}"
        raise InputError(document.place("flavors"), cause, "Log it with one of them.")
    features = _input_names(document)
    if flavour is None:
        return ModelFile(None, features, _files(root, place))
    stated, key = _mapping(flavours[flavour]), _FILE_KEYS[flavour]
    file = _inside(root, str(inner_path(stated.get(key), document.place("flavors", flavour, key))), place)
    if not os.path.lexists(file):
        raise InputError(place, f"there is no file `{stated[key]}` in the model's folder", "Log the model again.")
    is_native = flavour == "xgboost" and str(stated.get("model_class", "Booster")).endswith("Booster")
    return ModelFile(file, features, _files(root, place), is_native)


def listings(hashes: Mapping[str, str]) -> tuple[bytes, bytes]:
    """That of the whole folder, and that of the part which is the same each time one model is logged."""
    own = {name: hashed for name, hashed in hashes.items() if name.partition("/")[0] not in _OF_THE_LOGGING}
    return canonical(hashes).encode(), canonical(own or hashes).encode()


def inner_path(name: object, place: str) -> PurePosixPath:
    """A path that cannot leave the folder where it starts."""
    if isinstance(name, str) and name.isprintable() and not {"\\", "%"} & set(name):
        path = PurePosixPath(name)
        if path.parts and not path.is_absolute() and ".." not in path.parts:
            return path
    raise InputError(place, "this does not name a file inside the folder", "Give a relative path, without `..`.")


def check_folder_extent(entries: int, size: int, place: str) -> None:
    if entries > ENTRY_LIMIT or size > FOLDER_LIMIT:
        cause = f"the model's folder is over the limit of {ENTRY_LIMIT:,} files or {FOLDER_LIMIT // MEGABYTE:,} MB"
        raise InputError(place, cause, "Log only what the model needs, and narrow its `code_paths`.")


def _files(root: Path, place: str) -> dict[str, Path]:
    """Without hidden files and bytecode, which come and go with whoever opens the folder. The model gets neither."""
    found: dict[str, Path] = {}
    folders, entries, size = [root], 0, 0
    try:
        while folders:
            for path in sorted(folders.pop().iterdir()):
                name = path.relative_to(root).as_posix()
                if path.name.startswith(".") or path.name == "__pycache__" or name.lower() in _ADDED_LATER:
                    continue
                if not name.isprintable():
                    raise InputError(place, "a name in the model's folder is not printable text", "Rename the file.")
                if path.is_dir() and not path.is_symlink():
                    folders.append(path)
                else:
                    found[name] = _inside(root, name, place)
                    size += found[name].stat().st_size
                check_folder_extent(entries := entries + 1, size, place)
    except OSError as error:
        cause = f"`{error.filename}` cannot be read: {error.strerror}"
        raise InputError(place, cause, "Check the path and its rights.") from None
    return found


def _inside(root: Path, name: str, place: str) -> Path:
    file = Path(os.path.realpath(root / name))
    if not file.is_relative_to(root):
        raise InputError(place, f"`{name}` links to a file outside the folder", "Copy the file into it.")
    return file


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
