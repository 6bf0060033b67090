"""Giving each column its type: numbers, true and false, or text."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evidence.data.tables.numerals import Numerals, proven_marks
from evidence.data.tables.table import Column, Mask, Table, literal
from evidence.records.column_names import fold, listed

Cells: TypeAlias = NDArray[Any]
"""A column's rows as int64, float64 or bool, or as objects: text, with NaN where it is missing."""

_MISSING = r"NA|na|(?i:#?n/a|n\.a\.|<na>|null|#null!)|NaN|-?nan|NAN|NaT|\\N|"
# `Na` is sodium and `-` a negative test, so these are missing only among numbers.
_MISSING_NUMBER = r"(?i:na|nan)|[?.–—-]"
_CODE = r"[A-Z]{1,3}\d[\dA-Z]*(?:\.[\dA-Z]+)?"
_QUANTITY = r"[$€£] ?-?[\d.,]+|-?[\d.,]+[ \x{a0}]?[%$€£]"
_STRAY_REMEDY = (
    "Correct it. If it means missing, list it under `missing_values` in the plan; "
    "if the column holds categories, list the column under `text`."
)
_QUESTION_MARKS = (
    "question marks count as a category. If they mean missing, list them under `missing_values`, with any other "
    "spelling, such as NA. A model gets them as it learned them either way."
)


def missing(column: Column, spellings: Sequence[str] | None) -> Mask:
    """The values that are missing in any kind of column."""
    if spellings is None:
        return column.matches(_MISSING)
    # A code such as -999 is saved as -999.0 in a column of decimals.
    patterns = [
        rf"{whole[1]}(?:[.,]0+)?" if (whole := re.fullmatch(r"(-?\d+)(?:\.0+)?", text)) else literal(text)
        for text in map(str.strip, spellings)
    ]
    return column.matches(f"(?i:{'|'.join(patterns)})|")


class TypeInference:
    """Types one table's columns, and keeps what the reader should be told about them."""

    def __init__(
        self, table: Table, columns: Iterable[Column], missing_values: Sequence[str] | None, decimal: str | None
    ) -> None:
        """`columns` are all that may hold numbers, since one can show how another's are written."""
        self._table = table.name
        self._remarks: dict[str, dict[str, None]] = {}
        self._separator, self._missing_values, self._decimal = table.separator, missing_values, decimal
        self._numerals = {column.name: Numerals.of(column, self._present(column)) for column in columns}
        self._marks = proven_marks(each for each in self._numerals.values() if not self._strays(each.column).any())

    @property
    def warnings(self) -> list[str]:
        """One for each kind, with all the columns that it concerns."""
        return [
            f"{self._table}, column{'s' * (len(names) > 1)} {listed(names)}: {remark}"
            for remark, names in self._remarks.items()
        ]

    def infer(self, column: Column) -> Cells:
        """The type that the cells show. Stray words among numbers are refused."""
        strays = self._strays(column)
        if not strays.any():
            return self._numbers(column)
        if self.is_boolean(column):
            return self._booleans(column)
        if self._is_mostly_numbers(column):
            if (words := strays & ~column.matches(_CODE)).any():
                raise column.refusal(words, "this is not a number, unlike most of its column", _STRAY_REMEDY)
            self._warn(
                column, "read as text, for the codes among the numbers. List such columns under `text` to confirm it."
            )
        elif column.matches(_QUANTITY)[strays].all():
            remedy = "Save plain numbers, or list the column under `text` in the plan if the model reads it so."
            raise column.refusal(strays, "this number carries a per cent or currency sign", remedy)
        return self.text(column)

    def like(self, column: Column, model: Cells) -> Cells:
        """The type of `model`, the same column's numbers or booleans in the test data, as far as the cells allow."""
        if model.dtype == np.float64 and np.isnan(model).all():
            return self.infer(column)
        if self.is_boolean(column):
            cells = self._booleans(column)
        elif (strays := self._strays(column)).any():
            kind = "true or false" if model.dtype == np.bool_ else "a number"
            raise column.refusal(strays, f"this is not {kind}, unlike this column of the test data", _STRAY_REMEDY)
        else:
            cells = self._numbers(column)
        with np.errstate(invalid="ignore"):
            alike = cells.astype(model.dtype)
        return alike if np.array_equal(alike, cells, equal_nan=True) else cells

    def text(self, column: Column) -> Cells:
        absent = missing(column, self._missing_values)
        if self._missing_values is None and column.matches(r"\?").any():
            self._warn(column, _QUESTION_MARKS)
        values = np.array(column.texts, dtype=object)
        if len({fold(text) for text in values[~absent]}) < (~absent).sum():
            self._warn(column, "some values differ only by letter case or spacing. A model takes them as different.")
        values[absent] = np.nan
        return values[column.codes]

    def _present(self, column: Column) -> Mask:
        """The values that are not missing, if the column is one of numbers."""
        absent = missing(column, self._missing_values)
        return ~absent if self._missing_values is not None else ~(absent | column.matches(_MISSING_NUMBER))

    def _strays(self, column: Column) -> Mask:
        return self._present(column) & ~self._numerals[column.name].found

    def is_boolean(self, column: Column) -> bool:
        present = self._present(column)
        return bool(present.any() and column.matches("(?i:true|false)")[present].all())

    def _is_mostly_numbers(self, column: Column) -> bool:
        numbers, strays = self._numerals[column.name].found, self._strays(column)
        # A measurement may be `<5` in most rows, and still have many more numbers than words.
        return column.rows(numbers) >= column.rows(strays) or bool(numbers.sum() >= 5 * strays.sum())

    def _booleans(self, column: Column) -> Cells:
        truth, present = column.matches("(?i:true)"), self._present(column)
        return (truth if present.all() else np.where(present, truth, np.nan))[column.codes]

    def _numbers(self, column: Column) -> Cells:
        numbers = self._numerals[column.name].read(self._decimal, self._marks, self._separator)
        # Judged by value, since one program saves as 3 what another saves as 3.0.
        whole = (numbers % 1 == 0) & (np.abs(numbers) < 2**53) & ~(np.signbit(numbers) & (numbers == 0))
        return (numbers.astype(np.int64) if whole.all() else numbers)[column.codes]

    def _warn(self, column: Column, remark: str) -> None:
        self._remarks.setdefault(remark, {})[column.name] = None
