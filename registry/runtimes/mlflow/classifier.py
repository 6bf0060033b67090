"""A `python_function` taken as a classifier: which of its outputs are probabilities, and of which classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from evidence.errors import ModelError
from registry.runtimes.binding import several_outputs
from registry.runtimes.formats.base import FAULTS, Description, Refusal, explain
from registry.runtimes.formats.columns import as_table
from registry.runtimes.mlflow.manifest import Manifest
from registry.runtimes.mlflow.pyfunc import Arrays, Pyfunc
from registry.runtimes.process.child import Answer
from registry.runtimes.process.worker import Worker

OUTPUT_LIMIT = 1000
"""Values for each row."""

Result = TypeVar("Result")

_ONLY_LABELS = (
    "The model could not be loaded: it gives labels and no probabilities; have its `predict` return the risk "
    "as a floating-point number."
)


@dataclass(frozen=True)
class PyfuncClassifier:
    """A `LoadedModel` whose predictions come from another process. It answers as vigil's own worker would."""

    pyfunc: Pyfunc
    manifest: Manifest
    description: Description
    scores: tuple[str, ...] = ()
    """The outputs that are probabilities. An estimator has only those, and no names for them."""

    @property
    def has_ended(self) -> bool:
        return self.pyfunc.child.has_ended

    def ask(self, expected: type[Answer[Result]], request: str, *arguments: object) -> Result:
        try:
            return cast(Result, getattr(Worker(self), request)(*arguments))
        except Refusal as refusal:
            raise ModelError(f"The model gave no prediction: {explain(refusal.fault, refusal.types)}.") from None

    def outputs(self, rows: pd.DataFrame, *, as_served: bool = False) -> dict[str, NDArray[Any]]:
        """Each output as one value for each row. A table's columns are named by their positions."""
        signature = self.manifest.signature
        answer = self.pyfunc.predict(signature.arrays(signature.cast(rows)), signature.form, as_served=as_served)
        return _columns(answer, len(rows))

    def probabilities(self, rows: pd.DataFrame) -> ArrayLike:
        outputs = self.outputs(rows)
        found = [outputs.get(name) for name in self.scores or outputs]
        numbers = [None if each is None else _as_numbers(each) for each in found]
        if any(each is None for each in numbers):
            raise Refusal("shape")
        return as_table(np.column_stack(cast(list[NDArray[Any]], numbers)))

    def labels(self, rows: pd.DataFrame) -> ArrayLike | None:
        if self.scores or self.manifest.predict_fn != "predict":
            return None
        return np.column_stack(list(self.outputs(rows, as_served=True).values()))

    def described_by(self, outputs: dict[str, NDArray[Any]], named: Sequence[str]) -> tuple[Self, Sequence[str]]:
        """With the classes that a sample of its outputs shows, and the version's `output` in terms of those."""
        scores = tuple(name for name, values in outputs.items() if _is_real(values))
        if not scores:
            raise ModelError(_ONLY_LABELS)
        if len(scores) > 1:
            classes = tuple(int(name) if name.isdecimal() and len(name) < 10 else name for name in scores)
            described = replace(self.description, classes=classes, may_overlap=True)
            return replace(self, description=described, scores=scores), named
        is_named = tuple(named) == scores
        # Beside a label, a lone number may be the confidence in that label, and no risk.
        if len(outputs) > 1 and not is_named:
            raise several_outputs(list(outputs))
        described = replace(self.description, classes=(0, 1))
        return replace(self, description=described, scores=scores), ("1",) if is_named else named


def _columns(arrays: Arrays, rows: int) -> dict[str, NDArray[Any]]:
    wrong = ModelError(f"The model gave no prediction: {FAULTS['shape']}; it must give one value or list for each row.")
    # One row's answer is often squeezed.
    tables = {
        name: each.reshape(1, -1) if rows == 1 and each.ndim < 2 else each[:, None] if each.ndim == 1 else each
        for name, each in arrays.items()
    }
    if any(each.ndim != 2 or len(each) != rows for each in tables.values()):
        raise wrong
    if not 0 < (width := sum(each.shape[1] for each in tables.values())) <= OUTPUT_LIMIT:
        raise wrong
    columns = {
        name if table.shape[1] == 1 else f"{name}.{position}".lstrip("."): table[:, position]
        for name, table in tables.items()
        for position in range(table.shape[1])
    }
    if len(columns) < width:
        raise wrong
    return columns


def _is_real(values: NDArray[Any]) -> bool:
    """Whole numbers are labels, and a list with None in it has no type."""
    if values.dtype != object:
        return values.dtype.kind == "f"
    return _as_numbers(values) is not None and any(isinstance(each, float) and each == each for each in values)


def _as_numbers(values: NDArray[Any]) -> NDArray[np.float64] | None:
    is_text = values.dtype == object and any(isinstance(each, str) for each in values)
    return None if is_text or values.dtype.kind == "M" else values.astype(np.float64)
