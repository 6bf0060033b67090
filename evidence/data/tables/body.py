"""The rows below the header, less what is not data: empty rows, repeated headers and closing notes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from evidence.data.tables.header import Row, check_titles
from evidence.data.tables.table import SEPARATORS, SPACE, Origin, Table, assemble, check_size, encode
from evidence.errors import InputError
from evidence.records.column_names import fold

_BATCH_CELLS = 200_000
_NOTE_LIMIT = 20
_PROSE = re.compile(r"#(?!\d)|[-=_*`]{2}|\* |\(?\d+ (rows?|records?)|.*[^\W\d_]{2}(:|[.,]? +\S)")
_REMARK = re.compile(r"#(?!\d)|[^\W\d_][^:]*:(\s|$)")
_SUMMARY = r"(?i)(grand |sub)?totals?:?|(sum|mean|average|summe|gesamt):?"


@dataclass
class Body:
    """Gathers rows into a table."""

    name: str
    unit: str
    head: Sequence[Row]
    header: Row
    anchor: str
    separator: str | None = None
    sparse: bool = False
    _skipped: list[Row] = field(default_factory=list)

    def read(self, rows: Iterable[Row], stored: Iterable[str] = ()) -> Table:
        """`stored` gives the cells that were binary numbers, and is read only after `rows`."""
        check_size(self.name, columns=len(self.header.cells))
        check_titles(self.name, self.unit, self.head, self.header)
        width = self._width()
        data = self._data(rows, width)
        lines: list[int] = []
        batches = []
        # Arrow holds text in a tenth of the memory that Python does.
        while batch := list(islice(data, max(1, _BATCH_CELLS // width))):
            lines.extend(row.line for row in batch)
            check_size(self.name, rows=len(lines), columns=width)
            cells = list(chain.from_iterable(row.cells for row in batch))
            batches.append(pa.array(cells, pa.large_string()))
        cells = pa.chunked_array(batches, pa.large_string()).combine_chunks()
        del batches
        origin = Origin(self.name, self.unit, np.array(lines, dtype=np.int64))
        numbers = pa.array(list(stored), pa.large_string())
        names = [*self.header.cells, *[""] * width][:width]
        starts = np.arange(len(lines)) * width
        columns = [encode(origin, name, cells.take(starts + n), numbers or False) for n, name in enumerate(names)]
        notes = [f"{self.name}, {self.unit} {row.line}: left out as a note below the table." for row in self._skipped]
        table = assemble(origin, columns, self.separator, notes)
        check_totals(table)
        return table

    def _width(self) -> int:
        """The header's, unless the header and the rows differ only in separators that trail."""
        named = max(n for n, name in enumerate(self.header.folded, 1) if name)
        below = [row for row in self.head if row.line > self.header.line]
        widths = Counter(len(row.cells) for row in below if len(row.cells) >= named and not any(row.folded[named:]))
        usual, count = widths.most_common(1)[0] if widths else (0, 0)
        return usual if 2 * count > len(below) else len(self.header.cells)

    def _data(self, rows: Iterable[Row], width: int) -> Iterator[Row]:
        key = fold(self.anchor)
        position = self.header.folded.index(key)
        titles = [row.filled for row in self.head if row.line < self.header.line]
        for row in rows:
            if row.line <= self.header.line:
                continue
            if row.line == self.header.line + 1 and _is_rule(row, self.header):
                continue
            cell = row.cells[position].strip(SPACE) if position < len(row.cells) else ""
            # Nearly every row is plainly data, and is spared the slower checks.
            if len(row.cells) != width or not cell or fold(cell) == key or (width > 2 and not any(row.cells[1:])):
                if row.is_blank or self._repeats_header(row) or row.filled in titles:
                    continue
                if self.sparse and cell:
                    # Typed by hand, a row of one value has no separators.
                    row = Row(row.line, row.cells + [""] * (width - 1)) if len(row.cells) == 1 else row
                elif _is_note(row, width) and len(self._skipped) < _NOTE_LIMIT:
                    self._skipped.append(row)
                    continue
                if len(row.cells) != width:
                    raise self._ragged(row, width)
            if self._skipped:
                place = f"{self.name}, {self.unit} {self._skipped[0].line}"
                cause = f"expected {width} values, found {len(self._skipped[0].filled)}, and more data follow"
                raise InputError(place, cause, "Complete the row, or remove it if it is a note.")
            yield row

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
    for column in islice(table.columns.values(), 1):
        totals = column.matches(_SUMMARY)
        # `Total` may be a real category, as of an operation, but then it is not on the last row alone.
        if totals[column.codes[-1]] and column.counts[column.codes[-1]] == 1:
            raise column.refusal(totals, "this looks like a row of totals", "Remove it: each row is one case.")
