"""Cells as their file has them. vigil tidies cells to group and compare rows, but a model learned them untidied."""

import datetime
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evidence.data.tables.cells import Cells
from evidence.data.tables.table import Column, Table, matches

PANDAS_MISSING = frozenset(
    "|#N/A|#N/A N/A|#NA|-1.#IND|-1.#QNAN|-NaN|-nan|1.#IND|1.#QNAN|<NA>|N/A|NA|NULL|NaN|None|n/a|nan|null".split("|")  # noqa: SIM905
)
"""The cells that `read_csv` and `read_excel` take as missing, unless they are told otherwise."""


@dataclass(frozen=True)
class Written:
    """How a file has one column, with an entry in `texts` and `tidy` for each distinct cell."""

    texts: pa.Array
    """With any surrounding space. Only Parquet has nulls."""
    tidy: Cells
    dtype: Any
    """As pandas reads the column, or `datetime.date` for dates, which it holds as objects."""
    is_typed: bool
    """The file states the type, as Parquet does."""

    @classmethod
    def of(cls, column: Column, tidy: Cells, dtype: Any = None) -> "Written":
        """`tidy` has the column's rows as vigil types them, and `dtype` is what the file states."""
        cells = column.untrimmed or column
        distinct = np.empty(len(cells.values), dtype=tidy.dtype)
        distinct[cells.codes] = tidy
        if dtype is None:
            return cls(cells.values, distinct, _inferred(cells.values, distinct), is_typed=False)
        return cls(cells.values, distinct, dtype, is_typed=True)


def as_written(column: Column, dtype: Any = None) -> Cells:
    """The column's rows as text, with NaN only where the file has nothing. `dtype` is what the file states."""
    cells = column.untrimmed or column
    values = np.array(cells.values.to_pylist(), dtype=object)
    values[pd.isna(values) if is_text(dtype) else pd.isna(values) | (values == "")] = np.nan
    return values[cells.codes]


def stated_types(table: Table) -> Mapping[str, Any]:
    """The types that a Parquet file states, by column, as pandas has them."""
    if table.schema is None:
        return {}
    found = dict(table.schema.to_pandas(ignore_metadata=True).dtypes)
    with suppress(Exception):  # pandas' notes name its nullable types, but any program may have written them
        found |= dict(table.schema.to_pandas().dtypes)
    dates = {field.name: datetime.date for field in table.schema.schema if pa.types.is_date(field.type)}
    return {str(name).strip(): dtype for name, dtype in (found | dates).items()}


def is_text(dtype: Any) -> bool:
    """Whether a stated type is text, even if every cell looks like a number."""
    return isinstance(dtype, pd.StringDtype | pd.CategoricalDtype)


def _inferred(texts: pa.Array, tidy: Cells) -> Any:
    if tidy.dtype == np.int64 and matches(texts, r".*[.,]0+\s*|.*[eE].*").any():
        return np.dtype(np.float64)
    if tidy.dtype == np.float64 and matches(texts, r"(?i)\s*(?:true|false)\s*").any():
        return np.dtype(np.bool_)
    return tidy.dtype
