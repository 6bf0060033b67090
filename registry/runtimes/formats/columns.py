"""Conversions for the formats that declare their inputs' types."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evidence.records.labels import number_text
from registry.runtimes.formats.base import Refusal


def as_text(values: Iterable[Any]) -> list[str]:
    """A code is spelt alike whether it comes as 3, 3.0 or "3". A missing value is the empty text."""
    return ["" if pd.isna(each) else number_text(each) if isinstance(each, float) else str(each) for each in values]


def category_codes(values: pd.Series, known: Iterable[Any]) -> NDArray[np.intp]:
    """Each value's position among a model's categories. One that it never met is -1, and counts as missing."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return np.asarray(pd.Index(as_text(known)).get_indexer(pd.Index(as_text(distinct)))[codes])


def as_numbers(columns: pd.DataFrame | pd.Series) -> NDArray[np.float64]:
    try:
        return np.asarray(columns.to_numpy(dtype=np.float64, na_value=np.nan))
    except ValueError:
        raise Refusal("no_categories") from None


def as_table(risks: NDArray[Any]) -> NDArray[np.float64]:
    """A binary model may give only its second class's probability."""
    table = risks.astype(np.float64).reshape(len(risks), -1)
    return np.hstack([1 - table, table]) if table.shape[1] == 1 else table
