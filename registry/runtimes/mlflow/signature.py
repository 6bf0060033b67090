"""An MLflow signature, and what MLflow's scoring server does to rows because of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import AliasPath, BaseModel, Field

from evidence.errors import ModelError
from evidence.records.column_names import match_column
from registry.runtimes.formats.base import FAULTS

Form = Literal["table", "arrays", "array"]

_NUMBERS = {
    **{"integer": "int32", "long": "int64", "float": "float32", "double": "float64", "boolean": "bool"},
    **{name: name for name in ("bool", "float16", "float32", "float64")},
    **{name: name for size in (8, 16, 32, 64) for name in (f"int{size}", f"uint{size}")},
}
_NESTED = {"array", "object", "map", "any", "sparkml_vector"}


class Spec(BaseModel, frozen=True):
    """One column or tensor."""

    type: str
    name: str | int | None = None
    dtype: str = Field("", validation_alias=AliasPath("tensor-spec", "dtype"))
    shape: tuple[int, ...] = Field((-1,), validation_alias=AliasPath("tensor-spec", "shape"))

    @property
    def number(self) -> str | None:
        """NumPy's type, if this takes numbers."""
        return _NUMBERS.get(self.dtype or self.type)

    @property
    def is_text(self) -> bool:
        return (self.dtype or self.type) in {"string", "str"}

    @property
    def width(self) -> int | None:
        """How many values each row has, if that is fixed."""
        return None if self.type in _NESTED or -1 in self.shape[1:] else math.prod(self.shape[1:])


@dataclass(frozen=True)
class Signature:
    """Either part is empty if the model was logged without it."""

    inputs: Sequence[Spec]
    outputs: Sequence[Spec]

    @property
    def form(self) -> Form:
        if not any(each.type == "tensor" for each in self.inputs):
            return "table"
        return "array" if len(self.inputs) == 1 else "arrays"

    @property
    def width(self) -> int | None:
        return _width(self.inputs)

    @property
    def output_width(self) -> int | None:
        return _width(self.outputs)

    def specs_for(self, columns: Sequence[Any]) -> list[Spec | None]:
        """By name, or else by position."""
        if self.form == "array":
            return [self.inputs[0]] * len(columns)
        named = {str(each.name): each for each in self.inputs if each.name is not None}
        found = [match_column(str(column), list(named)) for column in columns]
        if not any(found) and len(columns) == len(self.inputs):
            return list(self.inputs)
        return [named[name] if name else None for name in found]

    def cast(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Raises `ModelError` where the server would refuse the rows. Like it, this cuts a fraction off a `long`."""
        cast = rows.copy(deep=False)
        for position, spec in enumerate(self.specs_for(list(rows))):
            values = rows.iloc[:, position]
            if spec and not isinstance(values.dtype, pd.CategoricalDtype):
                cast.isetitem(position, _cast(values, spec))
        return cast

    def check_whole(self, rows: pd.DataFrame) -> None:
        """For real rows: the server would cut their fractions off, and `mlflow.pyfunc` would refuse them."""
        for (name, given), (_, cast) in zip(rows.items(), self.cast(rows).items(), strict=True):
            if given.dtype.kind == "f" and cast.dtype.kind in "iub" and (given != cast).any():
                raise _unfit(name, "whole numbers", "the test data have others")

    def arrays(self, rows: pd.DataFrame) -> dict[str, NDArray[Any]]:
        """Rows that are cast, as the named arrays of this `form`."""
        given = {"": rows.to_numpy()} if self.form == "array" else {name: rows[name].to_numpy() for name in rows}
        shapes = (spec.shape[1:] if spec else () for spec in self.specs_for(list(given)))
        try:
            return {name: given[name].reshape(len(rows), *shape) for name, shape in zip(given, shapes, strict=True)}
        except ValueError:
            raise ModelError(f"The model gave no prediction: {FAULTS['inputs']}.") from None


def _width(specs: Sequence[Spec]) -> int | None:
    widths = [each.width for each in specs]
    return None if None in widths else sum(filter(None, widths)) or None


def _cast(values: pd.Series, spec: Spec) -> pd.Series:
    try:
        if spec.type == "datetime":
            return pd.to_datetime(values).dt.as_unit("ns")
        if spec.number is None or values.dtype == spec.number:
            return values
        is_whole = values.dtype.kind in "biu" and not values.hasnans  # pandas's own integers can have gaps
        numbers = values if is_whole else pd.to_numeric(values).astype(np.float64)
    except (ValueError, TypeError):
        raise _unfit(values.name, "times" if spec.type == "datetime" else "numbers", "a cell is not one") from None
    if spec.number.startswith("float") or np.isfinite(numbers).all():
        return numbers.astype(spec.number)
    if spec.type == "boolean":
        return numbers.astype(bool).astype(object).where(numbers.notna(), np.nan)
    raise _unfit(values.name, "whole numbers", "values are missing there")


def _unfit(name: object, takes: str, but: str) -> ModelError:
    shown = "".join(filter(str.isprintable, str(name)[:80]))
    return ModelError(
        f"The model gave no prediction: its MLflow signature takes {takes} in `{shown}`, but {but}; "
        "log it with a signature that fits such rows."
    )
