"""Conversions for the formats that declare their inputs' types."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evidence.labels import number_text


def as_text(values: Iterable[Any]) -> list[str]:
    """A code is spelt alike whether it comes as 3, 3.0 or "3". A missing value is the empty text."""
    return ["" if pd.isna(each) else number_text(each) if isinstance(each, float) else str(each) for each in values]


def as_table(risks: NDArray[Any]) -> NDArray[np.float64]:
    """A binary model may give only its second class's probability."""
    table = risks.astype(np.float64).reshape(len(risks), -1)
    return np.hstack([1 - table, table]) if table.shape[1] == 1 else table
