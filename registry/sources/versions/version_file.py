"""A version's YAML file, and the facts that it shares with a version's tags in MLflow."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from evidence.data.documents import SIZE_LIMIT, Document, parse_yaml
from evidence.data.files import read_file
from evidence.errors import InputError
from evidence.records import Record
from evidence.records.data_spec import Fraction
from evidence.records.versions import Artifact, Name, Predictions, ServedModel, Version, respell
from registry.sources.base import Submission
from registry.sources.versions.model_files import ModelFile, find_model, hash_file, tell_format


def _check_path(path: str) -> str:
    if not path.strip() or "\0" in path:
        raise ValueError("this is not a path. Name a file.")
    if "://" in path:
        raise ValueError("this is an address, not a path. Download the file and give its path.")
    return path


FilePath = Annotated[str, AfterValidator(_check_path)]


class PredictionsFile(Record):
    file: FilePath
    id: str | None = None
    score: str | None = None


def _as_mapping(given: object) -> object:
    return {"file": given} if isinstance(given, str) else given


class Facts(Record):
    """A version as its author states it, with files by name."""

    model: Name
    version: Name
    artifact: FilePath | None = None
    endpoint: ServedModel | None = None
    predictions: Annotated[PredictionsFile | None, BeforeValidator(_as_mapping)] = None
    change: str | None = None
    modification: str | None = None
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
    predictions = path.parent / facts.predictions.file if facts.predictions else None
    return submit(facts, document, str(path), model, train, predictions)


def read_facts(document: Document) -> Facts:
    facts = document.read(Facts)
    given = [key for key in ("artifact", "endpoint", "predictions") if getattr(facts, key)]
    remedy = (
        "Give one of `artifact` (a model's file), `endpoint` (a served model) and `predictions` (a table of risks)."
    )
    if not given:
        raise InputError(document.place(), "there is neither an `artifact` nor an `endpoint`", remedy)
    if len(given) > 1:
        raise InputError(document.place(given[1]), f"there is both `{given[0]}` and `{given[1]}`", remedy)
    return facts


def submit(
    facts: Facts, document: Document, origin: str, model: ModelFile | None, train: Path | None, predictions: Path | None
) -> Submission:
    """The version that the facts describe, with each file's hash in the place of its name."""
    files: dict[str, Path] = {}
    artifact = train_hash = recorded = None
    if model:
        place = document.place("artifact")
        sha256 = hash_file(model.path, place)
        artifact = Artifact(sha256=sha256, format=tell_format(model.path, place), features=model.features)
        files[sha256] = model.path
    if train:
        train_hash = hash_file(train, document.place("train"))
        files[train_hash] = train
    if predictions and facts.predictions:
        sha256 = hash_file(predictions, document.place("predictions"))
        recorded = Predictions(sha256=sha256, id=facts.predictions.id, score=facts.predictions.score)
        files[sha256] = predictions
    version = Version.model_validate(dict(facts) | {"artifact": artifact, "train": train_hash, "predictions": recorded})
    return Submission(version, origin, files)


def listed_name(name: str) -> str:
    """A registry's name for a model or version, spelt as in a `Version`. Even a name that is refused gets listed."""
    return respell(name.encode(errors="replace").decode())
