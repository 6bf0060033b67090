"""Synthetic models, whose rows `plan check` puts through the real estimators to find a criterion's power."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Columns = Mapping[str, NDArray[Any]]
"""By the name of a field of `Observation`, one entry for each row."""
_Rows = TypeVar("_Rows")


@dataclass(frozen=True)
class Draw:
    """One version on one simulated test set. Each array has an entry for each row.

    The noise is already alike between versions and within clusters, so a model need not know of either.
    """

    condition: NDArray[np.str_]
    truth: NDArray[np.bool_]
    target: Floats
    """A row for each slot's vector, where the task stores them."""
    uniform: Floats
    """For an outcome: a row fails where this is below the rate of failure."""
    normal: Floats
    """For a number. It is independent of `uniform`."""


@dataclass(frozen=True)
class SyntheticModel(Generic[_Rows]):
    """A family of models with one parameter, which is solved for so that a metric has its assumed true value."""

    assumption: str
    """What the family is like, as the plan's author reads it after "Assumes"."""
    parameters: tuple[float, ...]
    """The typical value of the parameter, and then the ends toward which it may be moved, in the order tried."""
    rows: _Rows
    unit: str | None = None
    """What the sample size counts, where that is not the metric's own unit."""
    scalable: bool = True
    """False where the method fixes its own number of rows."""


RowModel = SyntheticModel[Callable[[Draw, Any], Columns]]
"""Of a test set. The parameter is a number, or an array with one for each row where a subgroup lags."""
