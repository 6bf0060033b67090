"""What every format is read into: named columns of text cells that remember their lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evidence.data.files import MEGABYTE
from evidence.errors import InputError, suggest
from evidence.records.column_names import by_fold, fold, match_column
from evidence.records.data_spec import CELL_LIMIT, COLUMN_LIMIT, ROW_LIMIT, TABLE_LIMIT

Mask: TypeAlias = NDArray[np.bool_]

SEPARATORS = ",;\t|"
SPACE = " \t\n\r\v\f\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"

_INDEX_NAME = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.1")


class MissingColumnError(InputError):
    """No header names the column that was asked for."""

    likely_header: Sequence[str] = ()
    """The cells of the row that stands where a header would, if none is a number. They may yet be a patient's."""


class NoRowsError(InputError):
    """The table has a header and nothing below it."""


@dataclass(frozen=True)
class Origin:
    """Where a table's rows stand in its file."""

    name: str
    unit: str
    """What the format calls a row's position: "line" or "row"."""
    lines: NDArray[np.int64]


@dataclass(frozen=True)
class Column:
    """One column's cells as text.

    Each distinct value is kept once, so that work on a column grows with its variety and not its length.

    A mask has one entry for each of the `values`. Indexed with `codes`, it has one for each row.
    """

    origin: Origin
    name: str
    values: pa.Array
    """The distinct cells as text, without surrounding space. An empty cell is ""."""
    codes: NDArray[np.int32]
    """Each row's position in `values`."""
    stored: Mask
    """The values that the file holds as binary numbers, whose decimal mark is therefore never in doubt."""
    untrimmed: "Column | None" = None
    """The cells with their surrounding space, if any has some, and in Parquet with a null apart from an empty text."""

    @cached_property
    def texts(self) -> list[str]:
        return list(self.values.to_pylist())

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.codes, minlength=len(self.values))

    @property
    def place(self) -> str:
        return f"{self.origin.name}, column `{self.name}`"

    def matches(self, pattern: str) -> Mask:
        return matches(self.values, pattern)

    def rows(self, which: Mask) -> int:
        return int(self.counts[which].sum())

    def refusal(self, which: Mask, cause: str, remedy: str) -> InputError:
        """An error that points at the first row to hold one of these values."""
        return self.refusal_of_rows(which[self.codes], cause, remedy)

    def refusal_of_rows(self, rows: Mask, cause: str, remedy: str) -> InputError:
        row = int(rows.argmax())
        place = f"{self.origin.name}, {self.origin.unit} {self.origin.lines[row]}, column `{self.name}`"
        if (count := int(rows.sum())) > 1:
            cause += f" ({count:,} rows in all)"
        return InputError(place, cause, remedy, found=self.values[self.codes[row]].as_py() or None)


@dataclass(frozen=True)
class Table:
    """Named columns of one length, with any warnings from reading them."""

    name: str
    columns: dict[str, Column]
    """In file order, without empty unnamed columns or a saved index."""
    separator: str | None = None
    warnings: tuple[str, ...] = ()
    schema: pa.Table | None = None
    """The types that a Parquet file states, as a table of no rows, which can hold each column's categories."""

    @cached_property
    def _alike(self) -> dict[str, list[str]]:
        return by_fold(self.columns)

    def find(self, name: str) -> Column | None:
        match = match_column(name, self._alike.get(fold(name), ()))
        return None if match is None else self.columns[match]

    def require(self, name: str) -> Column:
        if column := self.find(name):
            return column
        raise no_such_column(self.name, name, list(self.columns))


def matches(values: pa.Array, pattern: str) -> Mask:
    """Which values the regular expression matches from end to end."""
    return np.asarray(pc.match_substring_regex(values, f"^(?:{pattern})$"), dtype=np.bool_)


def literal(text: str) -> str:
    """A pattern for `matches` that stands for this text. Python's escapes are not all Arrow's."""
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


def encode(
    origin: Origin, name: str, cells: pa.Array, stored: pa.Array | bool = False, *, keep_empty: bool = False
) -> Column:
    """A column from text cells. `stored` lists those that were binary numbers, or speaks for them all.

    `keep_empty` is for a format in which an empty text is not a null.
    """
    raw = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    # A stored dictionary may hold values that no row uses, and trimming may make two values one.
    used = raw.indices.dictionary_encode(null_encoding="encode")
    written = raw.dictionary.take(used.dictionary)
    trimmed = pc.utf8_trim(written.fill_null(""), SPACE).dictionary_encode()
    values = trimmed.dictionary
    mask = np.full(len(values), stored) if isinstance(stored, bool) else np.asarray(pc.is_in(values, stored))
    column = Column(origin, name.strip(SPACE), values, np.asarray(trimmed.indices.take(used.indices)), mask)
    if written.equals(values) and not (keep_empty and column.matches("").any()):
        return column
    if not keep_empty:
        written = written.fill_null("")
    untrimmed = replace(column, values=written, codes=np.asarray(used.indices), stored=mask[trimmed.indices])
    return replace(column, untrimmed=untrimmed)


def assemble(
    origin: Origin, columns: Sequence[Column], separator: str | None = None, warnings: Sequence[str] = ()
) -> Table:
    """A table of the columns that hold data."""
    if not len(origin.lines):
        raise no_rows(origin.name)
    named: dict[str, Column] = {}
    notes = list(warnings)
    for position, column in enumerate(columns, 1):
        place = f"{origin.name}, column {position}"
        if column.name in named:
            raise InputError(place, f"two columns are named `{column.name}`", "Rename or remove one of them.")
        if column.name and not _INDEX_NAME.fullmatch(column.name):
            named[column.name] = column
        elif not column.name and (filled := ~column.matches("")).any():
            if named:
                line = origin.lines[filled[column.codes].argmax()]
                place = f"{origin.name}, {origin.unit} {line}, column {position}"
                raise InputError(place, "this value's column has no name", "Name the column, or remove it.")
            if not column.matches(r"\d*").all():
                notes.append(f"{place}: it has no name, so it was left out as a saved index.")
    return Table(origin.name, named, separator, tuple(notes))


def no_rows(name: str) -> InputError:
    cause = "expected at least 1 row of data below the header, found 0"
    return NoRowsError(name, cause, "Export the table again, with its rows.")


def no_such_column(place: str, name: str, columns: Sequence[str]) -> InputError:
    if alike := [f"`{column}`" for column in columns if fold(column) == fold(name)]:
        return InputError(place, f"`{name}` could be {' or '.join(alike)}", "Spell it exactly as the table does.")
    return MissingColumnError(place, f"there is no column `{name}`", suggest(name, columns))


def check_bytes(name: str, size: int, limit: int) -> None:
    """Refuse a table that is read in pieces once it passes its `limit`."""
    if size > limit:
        cause = f"the table is over the limit of {limit // MEGABYTE:,} MB, uncompressed"
        raise InputError(name, cause, "Split it into several.")


def check_size(name: str, *, size: int = 0, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
    for amount, limit, wording in (
        (size, TABLE_LIMIT, f"{TABLE_LIMIT // MEGABYTE:,} MB, uncompressed"),
        (rows, ROW_LIMIT, f"{ROW_LIMIT:,} rows"),
        (columns, COLUMN_LIMIT, f"{COLUMN_LIMIT:,} columns"),
        (cells or rows * columns, CELL_LIMIT, f"{CELL_LIMIT:,} cells"),
    ):
        if amount > limit:
            remedy = "Use a sample of the patients, or leave out columns that no model reads."
            raise InputError(name, f"the table is over the limit of {wording}", remedy)
