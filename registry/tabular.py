"""A tabular model under audit, kept at arm's length in a child process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evidence.calls import TabularModel
from evidence.cohorts import Cohort
from evidence.data_spec import DataSpec
from evidence.errors import InputError, ModelError
from evidence.versions import Artifact
from registry.binding import bind_features, positive_class, respell_identifiers
from registry.child import Answer, Child, start_child
from registry.formats.base import FAULTS, Description

BATCH_ROWS = 20_000
BATCH_CELLS = 2_000_000

Value = TypeVar("Value")


@dataclass(frozen=True)
class Loading:
    """What the plan allows a model's file."""

    allow_pickle: bool = False
    trusted_types: tuple[str, ...] = ()
    """Types that a skops file may hold beside the usual ones, by their full names."""
    time_limit: float = 300
    """Seconds for the load, and again for each batch of predictions."""


@contextmanager
def open_model(
    path: Path, artifact: Artifact, cohort: Cohort, spec: DataSpec, loading: Loading
) -> Iterator[TabularModel]:
    """Load a model for as long as the context lasts.

    Raises `InputError` if the plan forbids the model or the data do not fit it, and `ModelError` if it is broken.
    """
    if artifact.format == "pickle" and not loading.allow_pickle:
        raise InputError(
            "the version's artifact",
            "the file is a pickle, which can run any code as it loads",
            "Save the model with skops, or set `allow_pickle: true` in the plan and approve it again.",
        )
    if artifact.format == "unknown":
        raise ModelError(f"The model could not be loaded: {FAULTS['format']}.")
    with start_child(loading.time_limit) as child:
        model = child.ask(Answer[Description], "load", path.absolute(), artifact.format, loading.trusted_types)
        if len(model.classes) < 2:
            raise ModelError("The model could not be loaded: it knows fewer than two classes.")
        names = model.features or artifact.features
        if names and artifact.format == "onnx":
            names = respell_identifiers(names, cohort)
        features = bind_features(names, model.width, cohort, spec)
        yield _ChildModel(child, features, names or features, positive_class(model.classes, cohort, spec))


@dataclass(frozen=True)
class _ChildModel:
    child: Child
    features: Sequence[str]
    own_names: Sequence[str]
    positive: int

    def risks(self, rows: pd.DataFrame) -> NDArray[np.float64]:
        risks = np.array(self._predict(Answer[list[float]], "risks", rows), dtype=np.float64)
        return np.where((risks >= 0) & (risks <= 1), risks, np.nan)

    def calls(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        return np.array(self._predict(Answer[list[bool]], "calls", rows), dtype=np.bool_)

    def _predict(self, expected: type[Answer[list[Value]]], request: str, rows: pd.DataFrame) -> list[Value]:
        # The model gets its own columns and no more; even the index could hold patients' ids.
        inputs = rows[list(self.features)].set_axis(list(self.own_names), axis="columns")
        size = max(1, min(BATCH_ROWS, BATCH_CELLS // max(1, len(self.features))))
        values: list[Value] = []
        for start in range(0, len(inputs), size):
            batch = inputs.iloc[start : start + size].reset_index(drop=True)
            answer = self.child.ask(expected, request, batch, self.positive)
            if len(answer) != len(batch):
                raise ModelError(f"The model gave no prediction: {FAULTS['shape']}.")
            values += answer
        return values
