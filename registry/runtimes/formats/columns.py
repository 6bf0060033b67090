"""Conversions for the formats that declare their inputs' types."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from registry.runtimes.formats.base import Refusal


def as_numbers(columns: pd.DataFrame | pd.Series) -> NDArray[np.float64]:
    try:
        return np.asarray(columns.to_numpy(dtype=np.float64, na_value=np.nan))
    except ValueError:
        raise Refusal("no_categories") from None


def as_codes(rows: pd.DataFrame) -> NDArray[np.float64]:
    """A column of categories comes with the model's own list, and the model knows each by its place there."""
    frame = rows.copy(deep=False)
    for name in rows.select_dtypes("category"):
        frame[name] = rows[name].cat.codes.replace(-1, np.nan)
    return as_numbers(frame)


def numbered(rows: pd.DataFrame) -> pd.DataFrame:
    """The boosters refuse some characters in names, and the order is the model's already."""
    return rows.set_axis([str(position) for position in range(rows.shape[1])], axis="columns")


def as_table(risks: NDArray[Any]) -> NDArray[np.float64]:
    """A binary model may give only its second class's probability."""
    table = risks.astype(np.float64).reshape(len(risks), -1)
    return np.hstack([1 - table, table]) if table.shape[1] == 1 else table
