"""A version's YAML file, and the facts that it shares with a version's tags in MLflow."""

import unicodedata
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from evidence.data_spec import Fraction
from evidence.documents import SIZE_LIMIT, Document, parse_yaml
from evidence.errors import InputError
from evidence.records import Record
from evidence.text import read_file
from evidence.versions import Artifact, Name, ServedModel, Version
from registry.base import Submission
from registry.model_files import hash_file, tell_format
from registry.model_folder import ModelFile, find_model


def _check_path(path: str) -> str:
    if not path.strip() or "\0" in path:
        raise ValueError("this is not a path. Name a file.")
    if "://" in path:
        raise ValueError("this is an address, not a path. Download the file and give its path.")
    return path


FilePath = Annotated[str, AfterValidator(_check_path)]


class Facts(Record):
    """A version as its author states it, with files by name."""

    model: Name
    version: Name
    artifact: FilePath | None = None
    endpoint: ServedModel | None = None
    change: str | None = None
    train: FilePath | None = None
    threshold: Fraction | None = None
    components: dict[str, str] = Field(default_factory=dict)
    simulated: bool = False


def read_version_file(path: Path) -> Submission:
    """Read a version and hash the files that it names."""
    document = parse_yaml(read_file(path, SIZE_LIMIT))
    facts = read_facts(document)
    path = path.parent.resolve() / path.name
    model = find_model(path.parent / facts.artifact, document.place("artifact")) if facts.artifact else None
    train = path.parent / facts.train if facts.train else None
    return submit(facts, document, str(path), model, train)


def read_facts(document: Document) -> Facts:
    facts = document.read(Facts)
    remedy = "Give `artifact` for a tabular model, or `endpoint` for a chat model."
    if facts.artifact is None and facts.endpoint is None:
        raise InputError(document.place(), "there is neither an `artifact` nor an `endpoint`", remedy)
    if facts.endpoint:
        if facts.artifact:
            raise InputError(document.place("endpoint"), "there is both an `artifact` and an `endpoint`", remedy)
        for key in ("train", "threshold"):
            if getattr(facts, key) is not None:
                raise InputError(document.place(key), f"a chat model has no `{key}`", "Remove it.")
    return facts


def submit(facts: Facts, document: Document, origin: str, model: ModelFile | None, train: Path | None) -> Submission:
    """Put each file's hash in the place of its name."""
    files: dict[str, Path] = {}
    artifact = train_hash = None
    if model:
        place = document.place("artifact")
        sha256 = hash_file(model.path, place)
        artifact = Artifact(sha256=sha256, format=tell_format(model.path, place), features=model.features)
        files[sha256] = model.path
    if train:
        train_hash = hash_file(train, document.place("train"))
        files[train_hash] = train
    version = Version.model_validate(dict(facts) | {"artifact": artifact, "train": train_hash})
    return Submission(version, origin, files)


def listed_name(name: str) -> str:
    """A registry's name for a model or version, spelt as in a `Version`. Even a name that is refused gets listed."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode()).strip()
