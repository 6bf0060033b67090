"""Numbers written with a decimal point or a decimal comma, with or without thousands set apart."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evidence.data.tables.table import Column, Mask

_GAPS = " \u00a0\u2009\u202f'’"
_SIGN = "[-+−]?"
_OTHER = {".": ",", ",": "."}
_REMEDY = 'Add `decimal: "."` or `decimal: ","` under `data` in the plan, or save the numbers without separators.'


def _grammar(mark: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{_OTHER[mark]}{_GAPS}]\d{{3}})+"
    return rf"{_SIGN}(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE]{_SIGN}\d+)?"


@dataclass(frozen=True)
class Numerals:
    """Which of a column's values are numbers, under each decimal mark."""

    column: Column
    under: dict[str, Mask]
    """The values written as text that are numbers with this mark."""
    found: Mask
    """The values that are numbers one way or the other."""

    @classmethod
    def of(cls, column: Column, among: Mask) -> Self:
        point, comma = (column.matches(_grammar(mark)) & among for mark in ".,")
        return cls(column, {".": point & ~column.stored, ",": comma & ~column.stored}, point | comma)

    def only(self, mark: str) -> Mask:
        return self.under[mark] & ~self.under[_OTHER[mark]]

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some value proves, as `0,5` does and `1,234` does not."""
        return {mark for mark in ".," if self.only(mark).any()}

    def read(self, declared: str | None, elsewhere: set[str], separator: str | None) -> NDArray[np.float64 | np.int64]:
        """Each value as a number, or NaN. `elsewhere` holds the marks that the file's other columns prove."""
        mark = declared or self._mark(elsewhere, separator)
        if (wrong := self.only(_OTHER[mark])).any():
            cause = f"this number does not use the decimal mark `{mark}` of {'the plan' if declared else 'its column'}"
            raise self.column.refusal(wrong, cause, "Write every number in the same way.")
        text = pc.replace_substring_regex(self.column.values, rf"[{_OTHER[mark]}{_GAPS}]|^\+", "")
        text = pc.replace_substring(pc.replace_substring(text, mark, "."), "−", "-")
        text = pc.if_else(self.found, pc.if_else(self.column.stored, self.column.values, text), None)
        try:
            # A float would round whole numbers of more than 15 digits.
            integers = text.cast(pa.int64()) if self.column.matches(r"-?\d{16,}").any() else None
        except pa.ArrowInvalid:
            integers = None
        numbers = np.asarray(text.cast(pa.float64()) if integers is None or integers.null_count else integers)
        if (overflow := np.isinf(numbers)).any():
            raise self.column.refusal(overflow, "this number is too large", "Correct it, or leave the cell empty.")
        return numbers

    def _mark(self, elsewhere: set[str], separator: str | None) -> str:
        commoner = max(".,", key=lambda mark: self.column.rows(self.only(mark)))
        doubtful = self.under["."] & self.under[","] & self.column.matches(".*[.,].*")
        if not doubtful.any():
            return commoner
        used = {mark for mark in ".," if (doubtful & self.column.matches(f".*[{mark}].*")).any()}
        if self.marks:
            # One mistyped `1,5` must not turn its neighbours' 1.234 into 1234.
            grouped = self.only(commoner) & self.column.matches(f".*[{_OTHER[commoner]}].*")
            if used == {commoner} or grouped.any():
                return commoner
        elif separator == "," and used == {"."}:
            if elsewhere != {","}:
                return "."
        elif len(elsewhere) == 1:
            return min(elsewhere)
        raise self.column.refusal(doubtful, "this number's separator could mark decimals or thousands", _REMEDY)


def proven_marks(columns: Iterable[Numerals]) -> set[str]:
    """The decimal marks that some value in these columns proves."""
    return {mark for numerals in columns for mark in numerals.marks}
