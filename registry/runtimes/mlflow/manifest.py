"""What a model folder's MLmodel file says of how the model is served."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasPath, BaseModel, BeforeValidator, Field, Json, ValidationError

from evidence.data.documents import SIZE_LIMIT, parse_yaml
from evidence.data.files import read_file
from evidence.errors import InputError
from evidence.records import Source
from registry.runtimes.mlflow.signature import Signature, Spec
from registry.sources.versions.model_folders import MANIFEST

_PYFUNC = ("flavors", "python_function")
_Text = Annotated[str, BeforeValidator(lambda given: "" if given is None else str(given))]


def _at(*path: str, default: Any = "") -> Any:
    return Field(default, validation_alias=AliasPath(*path))


class Manifest(BaseModel, frozen=True):
    loader: _Text = _at(*_PYFUNC, "loader_module")
    """Empty if MLflow cannot serve the model."""
    predict_fn: _Text = _at(*_PYFUNC, "predict_fn", default="predict")
    xgboost_class: _Text = _at("flavors", "xgboost", "model_class")
    python_version: _Text = _at(*_PYFUNC, "python_version")
    mlflow_version: _Text = ""
    inputs: Json[tuple[Spec, ...]] | None = _at("signature", "inputs", default=None)
    outputs: Json[tuple[Spec, ...]] | None = _at("signature", "outputs", default=None)
    example: _Text = _at("saved_input_example_info", "artifact_path")

    @property
    def signature(self) -> Signature:
        return Signature(self.inputs or (), self.outputs or ())

    @property
    def python(self) -> str:
        """The minor release. Anything else would be taken for an interpreter's path."""
        if not (found := re.match(r"3\.([89]|[1-9][0-9])(?![0-9])", self.python_version)):
            cause = "it names no Python from 3.8 on"
            raise InputError(f"{MANIFEST} (python_version)", cause, "Log the model again with a later Python.")
        return found[0]


def read_manifest(folder: Path) -> Manifest:
    document = parse_yaml(Source(MANIFEST, read_file(folder / MANIFEST, SIZE_LIMIT).data))
    try:
        return Manifest.model_validate(document.content)
    except ValidationError:
        raise InputError(document.place("signature"), "the signature cannot be read", "Log the model again.") from None
