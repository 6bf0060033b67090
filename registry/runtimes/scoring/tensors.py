"""A table's rows as the tensors that a model of the Open Inference Protocol takes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evidence.data.cohorts import Cohort
from evidence.errors import InputError
from evidence.records.column_names import match_column
from evidence.records.endpoints import Endpoint
from registry.runtimes.binding import ONNX_REPLACES, respell_identifiers, shown
from registry.runtimes.formats.base import FAULTS
from registry.runtimes.scoring.batches import plain
from registry.runtimes.scoring.client import refusal
from registry.runtimes.scoring.open_inference import DTYPES, InferenceModel, Tensor, TensorSpec
from registry.runtimes.scoring.outputs import PLACE, Fields

Wanted = Callable[[Sequence[str]], list[str]]
"""The outputs to ask for by name, given those that a server describes."""

_AS_COLUMNS = (
    "it describes no inputs and was sent a tensor for each column; if it takes one matrix, "
    "give that input's name as the plan's `scoring.matrix`"
)
_AS_DESCRIBED = (
    "it may take fewer rows at once than the plan's `scoring.batch_rows`, take no missing text, "
    "or have no output of the name given"
)


class TensorScorer:
    """Sends one matrix, or a tensor for each column, as the model's metadata say."""

    advice = "name its output of probabilities as the version's `output` (at MLServer, `predict_proba`), or serve one"

    def __init__(self, model: InferenceModel, endpoint: Endpoint, cohort: Cohort, wanted: Wanted) -> None:
        metadata, allowed, matrix = model.metadata(), cohort.default_features, endpoint.scoring.matrix
        self._model = model
        self._parameters = dict(endpoint.parameters) if isinstance(endpoint.parameters, dict) else {}
        self._specs = metadata.inputs or ((TensorSpec(name=matrix, datatype="FP64", shape=(-1, -1)),) if matrix else ())
        self.declares_types = bool(self._specs)
        self._is_matrix = len(self._specs) == 1 and _width(self._specs[0]) != 1
        self.features: Sequence[str] = allowed if self._is_matrix else _bind(self._specs, cohort) or allowed
        self.batch_rows = endpoint.scoring.batch_rows if all(map(_takes_batches, self._specs)) else 1
        self._outputs = wanted([each.name for each in metadata.outputs])
        if not self._is_matrix and "content_type" not in metadata.parameters:
            self._parameters.setdefault("content_type", "pd")  # else MLServer and KServe read only the first tensor
        table = plain(cohort.columns[list(self.features)])
        for spec, part in self._parts(table):
            _check_fit(spec, part, cohort.name)

    def score(self, rows: pd.DataFrame) -> Fields:
        inputs = [_tensor(spec, part) for spec, part in self._parts(rows)]
        hint = _AS_DESCRIBED if self._specs else _AS_COLUMNS
        outputs = self._model.infer(inputs, self._outputs, self._parameters, hint)
        if len(rows) > 1 and any(each.shape[:1] != (len(rows),) for each in outputs.values()):
            raise refusal(f"{FAULTS['shape']} (an output does not have {len(rows):,} rows)")
        return {name: each.reshape(len(rows), each.size // len(rows)) for name, each in outputs.items()}

    def _parts(self, rows: pd.DataFrame) -> list[tuple[TensorSpec, pd.DataFrame]]:
        if self._is_matrix:
            return [(self._specs[0], rows)]
        specs = self._specs or [_spec_of(name, rows[name]) for name in self.features]
        return [(spec, rows[[name]]) for spec, name in zip(specs, self.features, strict=True)]


def _spec_of(name: str, cells: "pd.Series[Any]") -> TensorSpec:
    datatype = "BYTES" if _is_text(cells) else {"b": "BOOL", "i": "INT64"}.get(cells.dtype.kind, "FP64")
    return TensorSpec(name=name, datatype=datatype, shape=(-1, 1))


def _is_text(cells: "pd.Series[Any]") -> bool:
    """True and false with gaps are objects too."""
    return bool(cells.dtype.kind == "O" and pd.api.types.infer_dtype(cells) != "boolean")


def _takes_batches(spec: TensorSpec) -> bool:
    """An input whose first size is fixed gets one row in each request."""
    return spec.shape[:1] == (-1,)


def _width(spec: TensorSpec) -> int:
    """How many cells it takes for each row, or -1 for any number."""
    sizes = spec.shape[1:] if _takes_batches(spec) else spec.shape
    return -1 if -1 in sizes else int(np.prod(sizes))


def _bind(specs: Sequence[TensorSpec], cohort: Cohort) -> tuple[str, ...]:
    """Each input's column. A server cannot ask for one that the plan does not let leave."""

    def column(name: str) -> str:
        if found := match_column(name, cohort.default_features):
            return found
        cause = f"the model reads `{shown(name)}`, which is not among the features that the plan sends"
        raise InputError(PLACE, cause, "If the test data have it, and it may leave, list it in `data.features`.")

    columns = tuple(map(column, respell_identifiers([spec.name for spec in specs], cohort, ONNX_REPLACES)))
    if len(set(columns)) < len(columns):
        raise InputError(PLACE, "two of the model's inputs match one column", "Give each input its own column.")
    return columns


def _check_fit(spec: TensorSpec, cells: pd.DataFrame, place: str) -> None:
    """Refuse a test table that the input could take only by changing its cells."""
    name, width = shown(spec.name), _width(spec)
    if spec.datatype not in DTYPES or spec.shape.count(-1) > 1 + _takes_batches(spec):
        cause = f"the input `{name}` has a type or shape that rows of a table cannot fill"
        raise InputError(PLACE, cause, "Serve the model with one matrix as its input, or a tensor for each column.")
    if width not in {-1, cells.shape[1]}:
        cause = f"the input `{name}` takes {width:,} cells for each row, but the data offer {cells.shape[1]:,}"
        raise InputError(place, cause, "List the columns in the model's order, in the plan's `data.features`.")
    dtype = DTYPES[spec.datatype]
    for column, values in cells.items():
        takes = f"the input `{name}` takes {spec.datatype}, but the column `{column}` holds"
        if dtype.kind == "O":
            if values.dtype != object and cells.shape[1] == 1 and values.notna().any():  # is 7 `7`, `7.0` or `007`?
                raise InputError(place, f"{takes} numbers", "List the column under `text` in the plan.")
        elif _is_text(values):
            raise InputError(place, f"{takes} text", "Serve the model with the step that encodes it.")
        elif dtype.kind != "f" and not np.array_equal(_cast(values.to_numpy(), dtype), values.to_numpy(float)):
            cause = f"{takes} gaps, or numbers that this type cannot hold"
            raise InputError(place, cause, "Serve the model with an input of the type FP32 or FP64.")


def _tensor(spec: TensorSpec, cells: pd.DataFrame) -> Tensor:
    dtype = DTYPES[spec.datatype]
    if dtype.kind == "O":
        texts = [None if pd.isna(cell) else str(cell) for cell in cells.astype(object).to_numpy().ravel()]
        array = np.array(texts, dtype=object)
    elif dtype.kind != "f" and cells.isna().any(axis=None):
        raise refusal(f"its input `{shown(spec.name)}` takes {spec.datatype}, which cannot be missing")
    else:
        array = _cast(cells.to_numpy(), dtype)
    shape = (len(cells), *spec.shape[1:]) if _takes_batches(spec) else spec.shape
    # Without this MLServer hands text to the model as bytes.
    hint = {"content_type": "str"} if dtype.kind == "O" and "content_type" not in spec.parameters else {}
    return Tensor(spec.name, array.reshape(shape), hint if cells.shape[1] == 1 else {})


def _cast(cells: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An audit may alter a whole number by a fraction, and the nearest that the input can hold is then sent."""
    if cells.dtype == dtype:
        return cells
    numbers = cells.astype(np.float64)
    if dtype.kind in "iu":
        numbers = numbers.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(invalid="ignore", over="ignore"):
        return numbers.astype(dtype)
