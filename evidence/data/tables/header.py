"""Finding the header among a file's first rows, without mistaking a patient's row for it.

Column names appear in messages and cell values must not, so a row is quoted only once it is known to be a header.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import islice

from evidence.data.tables.table import SPACE, MissingColumnError, no_such_column
from evidence.errors import InputError
from evidence.records.column_names import fold

HEAD_ROWS = 100

NUMERAL = re.compile(r"[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?")
_NO_VALUE = re.compile(r"(?i)#?n/?a|nan|null|none|\W*")


@dataclass
class Row:
    """One row's cells, and the line on which it starts."""

    line: int
    cells: list[str]

    @cached_property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip(SPACE))]

    @cached_property
    def folded(self) -> list[str]:
        return [fold(cell.strip(SPACE)) for cell in self.cells]

    @property
    def is_blank(self) -> bool:
        return not any(cell.strip(SPACE) for cell in self.cells)


def first_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return islice((row for row in rows if not row.is_blank), HEAD_ROWS)


def find_header(head: Sequence[Row], anchor: str) -> Row | None:
    """The first full row that names the column `anchor`. A title may mention it too, but has few cells."""
    wanted = fold(anchor)
    named = [row for row in head if wanted in row.folded]
    headers = [row for row in named if not _is_data(row, row.folded.index(wanted), head)]
    fullest = max((len(row.filled) for row in headers), default=0)
    return next((row for row in headers if 2 * len(row.filled) > fullest), None)


def check_titles(name: str, unit: str, head: Sequence[Row], header: Row) -> None:
    """Refuse data above the header, where they would be skipped as titles."""
    for row in head[: head.index(header)]:
        if len(row.filled) >= max(3, len(header.filled)) and _has_numbers(row):
            cause = f"this looks like data, but the header is below it, on {unit} {header.line}"
            raise InputError(f"{name}, {unit} {row.line}", cause, "Move the header above all the data.")


def no_header(name: str, unit: str, head: Sequence[Row], anchor: str) -> InputError:
    """The error for a file in which no header names `anchor`."""
    if not head:
        return InputError(name, "expected a header and rows of data, found 0 rows", "Export the table again.")
    # One cell may be the unnamed head of an index.
    fullest = max(len(row.filled) for row in head)
    row = next(row for row in head if len(row.filled) >= min(fullest, max(2, fullest - 1)))
    error = _not_in(f"{name}, {unit} {row.line}", row, head, anchor)
    if isinstance(error, MissingColumnError) and not _has_numbers(row):
        error.likely_header = row.filled
    return error


def _not_in(place: str, row: Row, head: Sequence[Row], anchor: str) -> InputError:
    if _heads_numbers(row, head):
        return no_such_column(place, anchor, row.filled)
    remedy = "Check the name in the plan, and that a header names the columns, between commas, semicolons or tabs."
    # A cell so like the plan's own word tells nothing of a patient.
    if near := get_close_matches(anchor, row.filled, n=1, cutoff=0.8):
        remedy = f"Did you mean `{near[0]}`? {remedy}"
    cause = f"there is no header with a column `{anchor}`"
    return MissingColumnError(place, cause, remedy, ", ".join(row.filled)[:200])


def _is_data(row: Row, position: int, head: Sequence[Row]) -> bool:
    """A column `malignant` may hold the value `malignant`, so the name alone does not make a header."""
    echoes = _echoes(row, head)
    if position in echoes:
        return len(echoes) > 1 or _has_numbers(row)
    return any("." in cell and NUMERAL.fullmatch(cell) for cell in row.filled) and bool(echoes)


def _heads_numbers(row: Row, head: Sequence[Row]) -> bool:
    """Whether the row is all words, seen nowhere else, with a column of numbers below one of them."""
    if _has_numbers(row) or _echoes(row, head):
        return False
    below = [other.folded for other in head if other.line > row.line and len(other.cells) == len(row.cells)]
    return any(
        not _NO_VALUE.fullmatch(name) and 2 * sum(bool(NUMERAL.fullmatch(cell)) for cell in cells) > len(cells)
        for name, *cells in zip(row.folded, *below, strict=True)
    )


def _echoes(row: Row, head: Sequence[Row]) -> set[int]:
    """The positions at which another row has the same word."""
    own = row.folded
    return {
        position
        for other in head
        if (theirs := other.folded) != own
        for position, (mine, cell) in enumerate(zip(own, theirs, strict=False))
        if mine and mine == cell and not NUMERAL.fullmatch(mine)
    }


def _has_numbers(row: Row) -> bool:
    numbers = [cell for cell in row.filled if NUMERAL.fullmatch(cell)]
    # 0, 1, 2 and so on are the names that pandas gives to the columns of an array.
    return len(numbers) == 1 or numbers != [str(n) for n in range(len(numbers))]
