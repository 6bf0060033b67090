"""Batches that a server reads alike, so that a row's risk does not depend on which rows share its batch.

A server infers each column's type from the cells that it is sent. Text that is all missing becomes None where it was
NaN, whole numbers stop being floats, and codes become numbers or dates. So each batch that lacks a kind of cell is
padded with a row that has it, and that row's answer is dropped.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evidence.tasks.base import Flags, Indexes

_NUMBER = r"[-+.,0-9eE ]+"
_DATE = r"[0-9]+[-/.:][0-9].*"


def plain(rows: pd.DataFrame) -> pd.DataFrame:
    """With each column as bool, int64, float64 or objects, and NaN for whatever JSON cannot hold."""

    def column(cells: "pd.Series[Any]") -> NDArray[Any]:
        if isinstance(cells.dtype, pd.CategoricalDtype):
            cells = cells.astype(object).infer_objects()
        kind = cells.dtype.kind
        if kind in "biu" and not cells.hasnans:
            return np.asarray(cells, bool if kind == "b" else np.int64)
        if kind in "iuf":
            numbers = cells.to_numpy(np.float64, na_value=np.nan)
            return np.where(np.isfinite(numbers), numbers, np.nan)
        return np.where(cells.isna(), np.nan, cells.to_numpy(object))

    columns = {name: column(cells) for name, cells in rows.items()}
    return pd.DataFrame({name: pd.Series(cells, dtype=cells.dtype) for name, cells in columns.items()})


class Batcher:
    """Splits rows into batches of at most `size`, in each of which the columns look as they do in the whole table."""

    def __init__(self, table: pd.DataFrame, size: int) -> None:
        table = plain(table)
        kinds = _kinds(table)
        self._examples, self._size = table.iloc[_covering(kinds, _found(kinds))], size

    def split(self, rows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, int]]:
        """Each batch, and how many of its rows were asked for. The padding comes after those."""
        parts = [plain(rows), self._examples]
        # Joined, true and 1.0 would be neither numbers nor booleans.
        mixed = {name: float for name in rows if {part[name].dtype.kind for part in parts} in ({"b", "f"}, {"b", "i"})}
        pool = pd.concat([part.astype(mixed) for part in parts], ignore_index=True)
        kinds, start = _kinds(pool), 0
        present = _found(kinds)
        while start < len(rows):
            count = min(self._size, len(rows) - start)
            while True:
                padding = _covering(kinds, present & ~_found(kinds[start : start + count]))
                if count + len(padding) <= self._size or count == 1:
                    break
                count = max(1, self._size - len(padding))
            yield pool.iloc[[*range(start, start + count), *padding[: self._size - count]]], count
            start += count


def _kinds(rows: pd.DataFrame) -> Flags:
    """For each row, whether it has each of the kinds of cell of which a single one changes a column's type."""
    kinds = [np.zeros(len(rows), bool)]
    for _, cells in rows.items():
        values, known = cells.to_numpy(), cells.notna().to_numpy()
        kinds += [known, ~known]
        if values.dtype == object:
            codes, distinct = pd.factorize(cells)
            texts = pd.Series([*map(str, distinct), "0.0"], dtype=object)  # the last stands for a gap, and fits both
            kinds += [~texts.str.fullmatch(pattern).to_numpy(bool)[codes] for pattern in (_NUMBER, _DATE)]
        elif values.dtype.kind == "f":
            kinds.append(known & (values != values.round()))
    return np.column_stack(kinds)


def _found(kinds: Flags) -> Flags:
    return np.asarray(kinds.any(axis=0))


def _covering(kinds: Flags, wanted: Flags) -> Indexes:
    """A few rows that have all the wanted kinds between them."""
    chosen = []
    while wanted.any():
        chosen.append(row := int(kinds[:, wanted].sum(axis=1).argmax()))
        wanted = wanted & ~kinds[row]
    return np.array(chosen, np.intp)
