"""The rows below the header, less what is not data: empty rows, repeated headers and closing notes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, islice
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evidence.data.tables.header import Row, check_titles
from evidence.data.tables.table import (
    SEPARATORS,
    SPACE,
    Column,
    Mask,
    Origin,
    Table,
    assemble,
    check_size,
    encode,
    literal,
    matches,
    no_rows,
)
from evidence.errors import InputError
from evidence.records.column_names import fold

_BATCH_CELLS = 200_000
_SAMPLE = 2000
_NOTE_LIMIT = 20
_PROSE = re.compile(r"#(?!\d)|[-=_*`]{2}|\* |\(?\d+ (rows?|records?)|.*[^\W\d_]{2}(:|[.,]? +\S)")
_REMARK = re.compile(r"#(?!\d)|[^\W\d_][^:]*:(\s|$)")
_SUMMARY = r"(?i)(grand |sub)?totals?:?|(sum|mean|average|summe|gesamt):?"


@dataclass(frozen=True)
class Rows:
    """Rows of one width, in Arrow, which holds text in a tenth of the memory that Python does."""

    lines: NDArray[np.int64]
    cells: pa.Table

    @classmethod
    def of(cls, rows: Iterable[Row]) -> Iterator[Self]:
        for width, run in groupby(rows, key=lambda row: len(row.cells)):
            while batch := list(islice(run, max(1, _BATCH_CELLS // width))):
                columns = zip(*(row.cells for row in batch), strict=True)
                cells = pa.table({str(n): pa.array(each, pa.large_string()) for n, each in enumerate(columns)})
                yield cls(np.array([row.line for row in batch]), cells)

    def where(self, mask: Mask) -> "Rows":
        if not mask.any():
            return Rows(self.lines[:0], self.cells[:0])
        return self if mask.all() else Rows(self.lines[mask], self.cells.filter(mask))

    def __iter__(self) -> Iterator[Row]:
        step = max(1, _BATCH_CELLS // self.cells.num_columns)
        for start in range(0, len(self.lines), step):
            columns = self.cells.slice(start, step).to_pydict().values()
            for line, *cells in zip(self.lines[start : start + step].tolist(), *columns, strict=True):
                yield Row(line, cells)


def _of_piece(origin: Origin, name: str, cells: pa.Array) -> Column:
    """Where few cells repeat, finding those that do would cost more than it saves."""
    if 2 * len(cells[:_SAMPLE].unique()) <= _SAMPLE:
        return encode(origin, name, cells)
    rows = np.arange(len(cells), dtype=np.int32)
    return Column(origin, name.strip(SPACE), pc.utf8_trim(cells, SPACE), rows, np.zeros(len(cells), dtype=np.bool_))


@dataclass
class Body:
    """Picks the data out of a file's rows, and makes tables of them."""

    name: str
    unit: str
    head: Sequence[Row]
    header: Row
    anchor: str
    separator: str | None = None
    sparse: bool = False
    _notes: list[Row] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_size(self.name, columns=len(self.header.cells))
        check_titles(self.name, self.unit, self.head, self.header)
        self._position = self.header.folded.index(fold(self.anchor))
        self._titles = [row.filled for row in self.head if row.line < self.header.line]

    @cached_property
    def width(self) -> int:
        """The header's, unless the header and the rows differ only in separators that trail."""
        named = max(n for n, name in enumerate(self.header.folded, 1) if name)
        below = [row for row in self.head if row.line > self.header.line]
        widths = Counter(len(row.cells) for row in below if len(row.cells) >= named and not any(row.folded[named:]))
        usual, count = widths.most_common(1)[0] if widths else (0, 0)
        return usual if 2 * count > len(below) else len(self.header.cells)

    def data(self, runs: Iterable[Rows]) -> list[Rows]:
        """Those of the file's next rows that are data."""
        kept = []
        for run in runs:
            keep = run.lines > self.header.line
            doubtful = keep & self._is_doubtful(run)
            keep[doubtful] = [self._is_data(row) for row in run.where(doubtful)]
            if self._notes and (keep & (run.lines > self._notes[0].line)).any():
                cause = f"expected {self.width} values, found {len(self._notes[0].filled)}, and more data follow"
                place = f"{self.name}, {self.unit} {self._notes[0].line}"
                raise InputError(place, cause, "Complete the row, or remove it if it is a note.")
            if keep.any():
                kept.append(run.where(keep))
        return kept

    def whole(self, blocks: Iterable[list[Rows]], stored: Iterable[str] = ()) -> Table:
        """One table of all the data. `stored` gives the cells that were binary numbers, and is read last."""
        runs: list[Rows] = []
        count = 0
        for block in blocks:
            runs += block
            check_size(self.name, rows=(count := count + sum(len(run.lines) for run in block)), columns=self.width)
        if not runs:
            raise no_rows(self.name)
        numbers = pa.array(list(stored), pa.large_string())
        table = self.table(runs, lambda origin, name, cells: encode(origin, name, cells, numbers or False))
        check_totals(table)
        return table

    def table(self, runs: Sequence[Rows], column: Callable[[Origin, str, pa.Array], Column] = _of_piece) -> Table:
        origin = Origin(self.name, self.unit, np.concatenate([run.lines for run in runs]))
        # Typed by hand, a sparse table's row of one value has no separators, and its other cells become nulls.
        empty = pa.table({str(n): pa.array([], pa.large_string()) for n in range(self.width)})
        cells = pa.concat_tables([empty, *(run.cells for run in runs)], promote_options="default")
        names = [*self.header.cells, *[""] * self.width][: self.width]
        columns = [column(origin, name, each.combine_chunks()) for name, each in zip(names, cells.columns, strict=True)]
        lines, several = ", ".join(str(row.line) for row in self._notes), len(self._notes) > 1
        note = f"{self.name}, {self.unit}{'s' * several} {lines}: left out as a note below the table."
        return assemble(origin, columns, self.separator, [note] if lines else [])

    def _is_doubtful(self, run: Rows) -> Mask:
        """Nearly every row is plainly data, and is spared `_is_data`."""
        if run.cells.num_columns != self.width:
            return np.ones(len(run.lines), dtype=np.bool_)
        anchors, key = run.cells.column(self._position).combine_chunks(), fold(self.anchor)
        alike = matches(anchors, rf"(?is).*[^ -~].*| *(?:{' +'.join(map(literal, key.split()))})? *")
        names = [cell for cell in anchors.filter(alike).unique().to_pylist() if fold(cell.strip(SPACE)) in ("", key)]
        lone = np.full(len(run.lines), self.width > 2)
        for cells in run.cells.columns[1:]:
            if not lone.any():
                break
            lone &= matches(cells, " *")
        named = np.asarray(pc.is_in(anchors, pa.array(names, anchors.type)))
        return np.asarray(named | lone | (run.lines == self.header.line + 1))

    def _is_data(self, row: Row) -> bool:
        if row.line == self.header.line + 1 and _is_rule(row, self.header):
            return False
        width = len(row.cells)
        cell = row.cells[self._position].strip(SPACE) if self._position < width else ""
        is_full = width <= 2 or any(each.strip(" ") for each in row.cells[1:])
        if width == self.width and is_full and fold(cell) not in ("", fold(self.anchor)):
            return True
        if row.is_blank or self._repeats_header(row) or row.filled in self._titles:
            return False
        if not (self.sparse and cell) and _is_note(row, self.width) and len(self._notes) < _NOTE_LIMIT:
            self._notes.append(row)
            return False
        if width != self.width and not (self.sparse and cell and width == 1):
            raise self._ragged(row, self.width)
        return True

    def _repeats_header(self, row: Row) -> bool:
        return len(row.filled) == len(self.header.filled) and all(
            fold(cell) == fold(name) for cell, name in zip(row.filled, self.header.filled, strict=True)
        )

    def _ragged(self, row: Row, width: int) -> InputError:
        remedy = "Give every row one cell for each column. Check that the file was not cut short."
        if len(row.cells) > width:
            remedy = "Give every column a name, and put quotes around any value that holds the separator."
        cause = f"expected {width} cells, as in the rest of the table, found {len(row.cells)}"
        return InputError(f"{self.name}, {self.unit} {row.line}", cause, remedy)


def _is_rule(row: Row, header: Row) -> bool:
    """SQL clients underline each name with dashes."""
    return len(row.filled) == len(header.filled) and set("".join(row.filled)) == {"-"} and "--" in max(row.filled)


def _is_note(row: Row, width: int) -> bool:
    """Whether the row is a line of prose, perhaps split at its commas, and not what is left of a patient's."""
    if len(row.filled) == 1:
        [text] = row.filled
        # A whole row lands in one cell if it is quoted, or has another separator.
        return bool(_PROSE.match(text)) and not any(text.count(mark) == width - 1 for mark in SEPARATORS)
    room = 2 if len(row.cells) == width else width - 1
    return len(row.filled) <= min(room, width - 1) and bool(_REMARK.match(row.filled[0]))


def check_totals(table: Table) -> None:
    """Refuse a table whose last row holds totals."""
    for column in islice(table.columns.values(), 1):
        totals = column.matches(_SUMMARY)
        # `Total` may be a real category, as of an operation, but then it is not on the last row alone.
        if totals[column.codes[-1]] and column.counts[column.codes[-1]] == 1:
            raise column.refusal(totals, "this looks like a row of totals", "Remove it: each row is one case.")
