"""Text tables, whichever separator they use, read a block of lines at a time."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from evidence.data.files import MEGABYTE
from evidence.data.tables.body import Body, Rows
from evidence.data.tables.header import HEAD_ROWS, Row, find_header, first_rows, no_header
from evidence.data.tables.table import SEPARATORS, check_size, literal, matches
from evidence.errors import InputError
from evidence.records.data_spec import COLUMN_LIMIT

LINE_LIMIT = 8 * MEGABYTE
CELL_LENGTH_LIMIT = 131_072

_HEAD_SIZE = 2 * MEGABYTE
_DECLARATION = re.compile(r'"?sep=([\t !#-~])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_BAD_QUOTE = "a quote is out of place or never closed"
_LONG_CELL = f"a cell is over the limit of {CELL_LENGTH_LIMIT:,} characters"


def read_delimited(
    name: str, texts: Iterable[str], anchor: str, *, sparse: bool = False
) -> tuple[Body, Iterator[list[Rows]]]:
    """The table that the text begins, and the rows of data in each block of the text."""
    blocks = _whole_lines(name, texts)
    first, separators = next(blocks), SEPARATORS
    if declared := _DECLARATION.match(first):
        separators, first = declared[1], first[declared.end() :]
    # Those that the text lacks would all read it alike, so one speaks for them.
    absent = [each for each in separators if each not in first]
    heads = {each: _head(name, first, each) for each in separators if each not in absent[1:]}
    headers = {separator: header for separator, head in heads.items() if (header := find_header(head, anchor))}
    if not headers:
        separator = max(heads, key=lambda each: sum(len(row.cells) - 1 for row in heads[each]))
        # A broken quote may be what hides the header.
        head = list(_first_rows(name, chain([first], blocks), separator))
        raise no_header(name, "line", head, anchor)
    separator = max(headers, key=lambda each: len(headers[each].filled))
    body = Body(name, "line", heads[separator], headers[separator], anchor, separator, sparse=sparse)
    parsed = _Parser(name, separator, body.width).blocks(chain([first], blocks))
    return body, (body.data(block) for block in parsed)


def _whole_lines(name: str, texts: Iterable[str]) -> Iterator[str]:
    lines = rest = ""
    for text in texts:
        if lines:
            yield lines
        text = rest + text
        end = text.rfind("\n") + 1
        lines, rest = text[:end], text[end:]
        if max(lines.find("\n"), len(rest)) > LINE_LIMIT:
            cause = f"a line is over the limit of {LINE_LIMIT // MEGABYTE} MB, or this is not text"
            raise InputError(name, cause, "Save the table as CSV or Parquet.")
    yield f"{lines}{rest}\n"


def _head(name: str, text: str, separator: str) -> list[Row]:
    """The first rows, as far as they can be read with this separator."""
    head: list[Row] = []
    with suppress(_QuoteError):
        head.extend(_first_rows(name, [text[:_HEAD_SIZE] + "\n"], separator))
    return head


def _first_rows(name: str, blocks: Iterable[str], separator: str) -> Iterator[Row]:
    parser = _Parser(name, separator, width=None, batch=HEAD_ROWS)
    return first_rows(row for block in parser.blocks(blocks) for rows in block for row in rows)


class _QuoteError(InputError):
    """What the wrong separator can also cause."""


class _Parser:
    """Arrow's CSV reader, with what it lacks: line numbers, rows of any width, and a check of the quotes."""

    def __init__(self, name: str, separator: str, width: int | None, batch: int = 500_000) -> None:
        self._name, self._separator, self._width, self._batch = name, separator, width, batch
        mark, pad = re.escape(separator), "" if separator == " " else " *+"
        cell = rf'{pad}(?:"(?:[^"]++|"")*+"{pad}|(?!")[^{mark}\n]*+)'
        self._record = re.compile(rf"({cell}(?:{mark}{cell})*+)\n|(?s:(.+))")

    def blocks(self, texts: Iterable[str]) -> Iterator[Iterator[Rows]]:
        """The rows in each block of whole lines. A row with a line break in a cell may end in the next."""
        line, rest = 1, ""
        for text in texts:
            records, rest = self._split(rest + text)
            heights = np.asarray(pc.count_substring(records, "\n")) + 1
            yield self._rows(records, line + np.cumsum(heights) - heights)
            line += int(heights.sum())
            if len(rest) > LINE_LIMIT:
                break
        if rest:
            raise self._refusal(line, f"{_BAD_QUOTE}, or {_LONG_CELL}" if len(rest) > CELL_LENGTH_LIMIT else _BAD_QUOTE)

    def _split(self, text: str) -> tuple[pa.Array, str]:
        """Each row's text, and the rest from the first bad quote on, which Arrow would let swallow later rows."""
        if '"' not in text:
            return pc.split_pattern(pa.array([text]), "\n").values[:-1], ""
        found = self._record.findall(text)
        rest = found.pop()[1] if found[-1][1] else ""
        records = pa.array([record for record, _ in found], pa.string())
        if self._separator != " " and (' "' in text or '" ' in text):
            padded = rf'(^|{literal(self._separator)}) *("(?:[^"]|"")*") *'
            records = pc.replace_substring_regex(records, padded, r"\1\2")
        return records, rest

    def _rows(self, records: pa.Array, lines: NDArray[np.int64]) -> Iterator[Rows]:
        for start in range(0, len(records), self._batch):
            part = slice(start, start + self._batch)
            filled = ~matches(records[part], rf"[ \t{literal(self._separator)}]*")
            if filled.any():
                batch = records[part].filter(filled)
                likely = self._width or min(batch[0].as_py().count(self._separator) + 1, COLUMN_LIMIT)
                yield from self._runs(batch, lines[part][filled], likely)

    def _runs(self, records: pa.Array, lines: NDArray[np.int64], width: int) -> Iterator[Rows]:
        """Arrow reads one width at a time, so rows of another are read again, in runs."""
        check_size(self._name, columns=width)
        widths, names = np.full(len(records), width), [str(n) for n in range(width)]

        def note_width(row: csv.InvalidRow) -> str:
            widths[row.number - 1] = row.actual_columns
            return "skip"

        text = pc.binary_join(pa.ListArray.from_arrays([0, len(records)], records), "\n")[0]
        # Arrow drops one byte-order mark, which must not be a cell's.
        data = pc.binary_join_element_wise("\ufeff", text, "\n", "").as_buffer()
        cells = csv.read_csv(
            data,
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(delimiter=self._separator, newlines_in_values=True, invalid_row_handler=note_width),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
        if len(cells) == len(records):
            yield self._checked(Rows(lines, cells), records)
            return
        for start, end in pairwise([0, *np.flatnonzero(np.diff(widths)) + 1, len(records)]):
            yield from self._runs(records[start:end], lines[start:end], int(widths[start]))

    def _checked(self, rows: Rows, records: pa.Array) -> Rows:
        long = np.asarray(pc.binary_length(records)) > CELL_LENGTH_LIMIT
        for row in rows.where(long | np.asarray(pc.match_substring(records, "\n"))):
            if max(map(len, row.cells)) > CELL_LENGTH_LIMIT:
                raise self._refusal(row.line, f"{_LONG_CELL}, or a quote is never closed")
            if _swallows_rows(row.cells, self._separator):
                raise self._refusal(row.line, _BAD_QUOTE)
        return rows

    def _refusal(self, line: int, cause: str) -> InputError:
        remedy = 'Close the quote. A quote inside a value is written twice, as in "5"" tall".'
        return _QuoteError(f"{self._name}, line {line}", cause, remedy)


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Two ditto marks in one column are valid quoting, which makes one cell of the rows between them."""
    return any(
        cell.startswith((separator, "\n")) and cell.count(separator) == cell.count("\n") * (len(cells) - 1) > 0
        for cell in cells
    )
