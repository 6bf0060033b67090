"""A model version as it was audited: facts and hashes, with no paths."""

import re
import unicodedata
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from evidence.records import Record, canonical, sha256
from evidence.records.preprocess import Activation, Preprocess

ModelFormat = Literal["skops", "xgboost", "lightgbm", "onnx", "pickle", "python_function", "unknown"]
MASK_SUFFIXES = (".nii", ".nii.gz", ".png", ".dcm", ".npy", ".npz")
"""A version is read before its plan is known, so it is by these that a prediction is seen to name a file."""


def respell(name: str) -> str:
    """One spelling for a name, whichever way its accents and spaces were typed."""
    return unicodedata.normalize("NFC", name).replace("\u00a0", " ").strip()


def clean_name(name: str) -> str:
    name = respell(name)
    if not 0 < len(name) <= 200 or not name.isprintable():
        raise ValueError(
            "a name has 1 to 200 printable characters. Keep it short, on one line, and free of invisible ones."
        )
    return name


def clean_url(url: str) -> str:
    """One spelling for an endpoint's address. Addresses are stored for good, so one that can hold a key is refused."""
    try:
        parts = urlsplit(url.strip())
        well_formed = parts.scheme in {"http", "https"} and bool(parts.hostname) and parts.port != 0
    except ValueError:
        well_formed = False
    if not well_formed or not url.isprintable():
        raise ValueError("this is not an http or https address. Write it like https://models.example.org/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError(
            "the address holds a login or a query, which would be stored for good. "
            "Remove it, and name the key's variable in the plan's `api_key_env`."
        )
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"


Name = Annotated[str, AfterValidator(clean_name)]
Url = Annotated[str, AfterValidator(clean_url)]


class ServedModel(Record):
    """A chat model behind an OpenAI-compatible endpoint, or a tabular one behind a scoring endpoint."""

    url: Url
    name: Annotated[str, AfterValidator(lambda name: name and clean_name(name))] = ""
    """Only a chat model needs one."""
    system_prompt: str | None = None


class Artifact(Record):
    """A tabular model's file."""

    sha256: str
    """For a `python_function`, which has no one file, that of a listing of its own files."""
    format: ModelFormat
    """Told from the bytes, not the file's name."""
    features: tuple[str, ...] | None = None
    """Input names recorded outside the file, as in an MLflow signature."""
    folder: str | None = None
    """For an MLflow model, the SHA-256 of a JSON listing of its whole folder: each file's hash, by its name."""
    all_rounds: bool = False
    """An XGBoost `Booster` that was stopped early, which MLflow serves with the later rounds too."""


class Predictions(Record):
    """A table of a model's predictions for the test data, with the columns that its version names."""

    sha256: str
    id: str | None = None
    score: str | None = None
    files: str | None = Field(default=None, exclude_if=lambda hashed: hashed is None)
    """Where it names mask files, the SHA-256 of a JSON listing of their hashes."""


class Version(Record):
    """A model version. Exactly one of `artifact`, `endpoint` and `predictions` is set."""

    model: Name
    version: Name
    artifact: Artifact | None = None
    endpoint: ServedModel | None = None
    predictions: Predictions | None = None
    change: str | None = None
    modification: str | None = None
    """Which of the plan's permitted modifications it says it is."""
    train: str | None = None
    """The SHA-256 of the training table, if the version declares its own."""
    thumbnails: str | None = Field(default=None, exclude_if=lambda hashed: hashed is None)
    """The SHA-256 of the thumbnails that intake took of the files that this table names."""
    threshold: float | None = None
    components: dict[str, str] = Field(default_factory=dict)
    simulated: bool = False
    output: tuple[str, ...] = ()
    """Which of the model's outputs or classes is the score. The probabilities of several classes are added up."""
    activation: Activation | None = Field(default=None, exclude_if=lambda name: name is None)
    preprocess: Preprocess | None = Field(default=None, exclude_if=lambda steps: steps is None)
    expected: Predictions | None = None
    """Its makers' own outputs for some of the test cases."""

    @property
    def fingerprint(self) -> str:
        return sha256(self.hashed_text.encode())

    @property
    def hashed_text(self) -> str:
        """All that the model is. What is said of it, or expected of it, does not make a new one."""
        said = {"model", "version", "change", "modification", "expected", "thumbnails"}
        return canonical([self.model_dump(mode="json", exclude_defaults=True, exclude=said)])

    def is_same_submission(self, other: "Version") -> bool:
        """Whether an audit of the one answers for the other. Other `expected` outputs have yet to be checked."""
        return (self.fingerprint, self.expected) == (other.fingerprint, other.expected)

    def is_same_model(self, other: "Version") -> bool:
        """Whether the fingerprints match, or the files do: a new threshold or component list does not change those.

        Another `output` is another model, but naming one for the first time may only spell out what was read before.
        So is a model that is fed or read in another way.
        """
        if (self.preprocess, self.activation) != (other.preprocess, other.activation):
            return False
        if self.output and other.output and set(self.output) != set(other.output):
            return False
        return self.has_same_weights(other)

    def has_same_weights(self, other: "Version") -> bool:
        """Whether the two are the same model but for how it is fed and read."""
        if self.artifact and other.artifact:
            return self.artifact.sha256 == other.artifact.sha256
        if self.predictions and other.predictions:
            return self.predictions.model_dump(exclude={"id"}) == other.predictions.model_dump(exclude={"id"})
        reading = {"output": self.output, "activation": self.activation, "preprocess": self.preprocess}
        return self.fingerprint == other.model_copy(update=reading).fingerprint


def natural_key(name: str) -> tuple[tuple[int, int, str], ...]:
    """A sort key that puts 9 before 10, and 1.9 before 1.10."""
    parts = re.findall(r"[0-9]+|[^0-9]+", name.casefold())
    return tuple((0, int(part), "") if part[0] in "0123456789" else (1, 0, part) for part in parts)
