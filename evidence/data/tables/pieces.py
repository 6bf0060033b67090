"""A table too large to hold, read piece by piece by the rules that `read_table` applies to a whole one."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from itertools import chain
from typing import IO, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from evidence.data.files import MEGABYTE
from evidence.data.tables.body import Body, check_totals
from evidence.data.tables.delimited import LINE_LIMIT, find_body, long_line, rows_of
from evidence.data.tables.formats import check_supported, read_table
from evidence.data.tables.header import Row, check_titles
from evidence.data.tables.parquet import check_flat, column_of, stored_size, text_sizes
from evidence.data.tables.table import SPACE, Column, Origin, Table, assemble, check_size, encode, matches
from evidence.data.text import decode_blocks
from evidence.errors import InputError
from evidence.records import Encoding, Source
from evidence.records.column_names import fold
from evidence.records.data_spec import TABLE_LIMIT

BLOCK = LINE_LIMIT
"""The bytes of text that are read at a time, and so the most in a line."""
PIECE_CELLS = 1_000_000

_SAMPLE = 2000


def read_pieces(
    name: str, file: IO[bytes], anchor: str, wanted: Callable[[str], bool], limit: int, encoding: Encoding
) -> Iterator[Table]:
    """The file's rows in order. `limit` is in bytes, uncompressed.

    A column that is not `wanted` may come blank, unless it could hold ids: whole numbers or text.
    """
    try:
        if _begins(file, b"\x1f\x8b"):
            file = cast(IO[bytes], gzip.GzipFile(fileobj=file))
        check_supported(Source(name, start := file.read(16)))
        file.seek(0)
        if start.startswith(b"PAR1\x15"):
            yield from _parquet(name, file, anchor, wanted, limit)
        elif start.startswith(b"PK\x03\x04"):
            yield read_table(Source(name, file.read(min(limit, TABLE_LIMIT) + 1)), anchor)
        else:
            yield from _delimited(name, _blocks(name, file, limit, encoding), anchor)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(name, "this gzip file is damaged or cut short", "Compress it again.") from None


def _begins(file: IO[bytes], signature: bytes) -> bool:
    found = file.read(len(signature))
    file.seek(0)
    return found == signature


def _check_bytes(name: str, size: int, limit: int) -> None:
    if size > limit:
        cause = f"the table is over the limit of {limit // MEGABYTE:,} MB, uncompressed"
        raise InputError(name, cause, "Split it into several.")


def _blocks(name: str, file: IO[bytes], limit: int, encoding: Encoding) -> Iterator[str]:
    """Whole lines."""
    rest = ""
    for text in decode_blocks(name, file, encoding, BLOCK):
        _check_bytes(name, file.tell(), limit)
        lines, end, rest = (rest + text).rpartition("\n")
        if len(rest) > LINE_LIMIT:
            raise long_line(name)
        if end:
            yield lines + end
    if rest:
        yield rest


def _delimited(name: str, texts: Iterator[str], anchor: str) -> Iterator[Table]:
    found, first = find_body(name, next(texts, ""), anchor, sparse=False)
    body = _Pieces(**{each.name: getattr(found, each.name) for each in fields(found)})
    last = None
    for last in body.pieces(chain([first], texts)):
        yield last
    check_totals(last or assemble(Origin(name, "line", np.arange(0)), []))


class _Pieces(Body):
    """Arrow splits the blocks in which no row needs a second look, and `Body` all others."""

    def pieces(self, texts: Iterator[str]) -> Iterator[Table]:
        check_size(self.name, columns=len(self.header.cells))
        check_titles(self.name, self.unit, self.head, self.header)
        width, separator, line = self._width(), self.separator or ",", 1
        for text in texts:
            if not _has_plain_quotes(text, separator):
                # A cell may then run on into the next block.
                yield from self._by_row(rows_of(self.name, chain([text], texts), separator, line), width)
            elif line > self.header.line and (table := self._at_once(text, line, width)):
                yield table
            else:
                yield from self._by_row(rows_of(self.name, [text], separator, line), width)
            line += text.count("\n")

    def _by_row(self, rows: Iterable[Row], width: int) -> Iterator[Table]:
        data = self._data(rows, width)
        while True:
            lines, cells, size = [], [], 0
            for row in data:
                lines.append(row.line)
                cells += row.cells
                if (size := size + width + len("".join(row.cells))) > BLOCK:
                    break
            if not lines:
                return
            yield self._table(np.array(lines), [pa.array(cells[n::width], pa.large_string()) for n in range(width)])

    def _at_once(self, text: str, line: int, width: int) -> Table | None:
        names = [str(n) for n in range(width)]
        with suppress(pa.ArrowInvalid):
            read = csv.read_csv(
                pa.py_buffer(data := text.encode()),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                csv.ParseOptions(delimiter=self.separator or ",", ignore_empty_lines=False),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
            )
            columns = [each.combine_chunks() for each in read.columns]
            if self._is_all_data(columns):
                return self._table(np.arange(line, line + read.num_rows), columns)
        return None

    def _is_all_data(self, columns: list[pa.Array]) -> bool:
        """Whether `Body` would take each of these rows without a closer look."""
        anchors = columns[self.header.folded.index(fold(self.anchor))]
        lengths = sum(np.asarray(pc.binary_length(each)) for each in columns[1:])
        unusual = matches(anchors, rf"[^!-~]*|.*[^ -~].*|(?i: *{re.escape(self.anchor)} *)")
        return not (self._skipped or unusual.any() or (len(columns) > 2 and not np.all(lengths)))

    def _table(self, lines: np.ndarray, cells: list[pa.Array]) -> Table:
        origin = Origin(self.name, self.unit, lines)
        names = chain(self.header.cells, [""] * len(cells))
        columns = [_column(origin, name, each) for name, each in zip(names, cells, strict=False)]
        notes = [f"{self.name}, line {row.line}: left out as a note below the table." for row in self._skipped]
        return assemble(origin, columns, self.separator, notes)


def _has_plain_quotes(text: str, separator: str) -> bool:
    """Whether every quote begins or ends a cell of one line."""
    mark = rf"\x{{{ord(separator):x}}}"
    cell = rf'(?:"[^"\n]*"|[^"\n{mark}]*)'
    return '"' not in text or bool(matches(pa.array([text]), rf"{cell}(?:[\n{mark}]{cell})*")[0])


def _column(origin: Origin, name: str, cells: pa.Array) -> Column:
    """Where few cells repeat, finding those that do would cost more than it saves."""
    if 2 * len(cells[:_SAMPLE].unique()) <= _SAMPLE:
        return encode(origin, name, cells)
    rows = np.arange(len(cells), dtype=np.int32)
    return Column(origin, name.strip(SPACE), pc.utf8_trim(cells, SPACE), rows, np.zeros(len(cells), dtype=np.bool_))


def _parquet(name: str, file: IO[bytes], anchor: str, wanted: Callable[[str], bool], limit: int) -> Iterator[Table]:
    try:
        source = pq.ParquetFile(file, buffer_size=MEGABYTE, pre_buffer=False, page_checksum_verification=True)
        facts, first = source.metadata, 1
        check_size(name, columns=facts.num_columns)
        _check_bytes(name, stored := stored_size(facts), limit)
        titles = source.schema_arrow.names
        check_flat(name, (field for field in source.schema_arrow if wanted(field.name)))
        kept = [field.name for field in source.schema_arrow if wanted(field.name) or _could_be_ids(field.type)]
        rows = min(PIECE_CELLS // facts.num_columns, BLOCK * facts.num_rows // max(stored, 1))
        positions = [n for n in range(facts.num_columns) if facts.schema.column(n).path in kept]
        for size, longest in text_sizes(file, facts, positions):
            _check_bytes(name, size, limit)
            rows = min(rows, 8 * BLOCK // max(longest, 1))
        for batch in source.iter_batches(max(rows, 1), columns=kept, use_threads=False):
            batch.validate(full=True)
            origin = Origin(name, "row", np.arange(first, first := first + batch.num_rows))
            blank = pa.nulls(batch.num_rows, pa.large_string())
            read = dict(zip(batch.schema.names, batch.columns, strict=True))
            _check_precision(name, [cells for title, cells in read.items() if fold(title) == fold(anchor)], anchor)
            columns = [column_of(origin, title, pa.chunked_array([read.get(title, blank)])) for title in titles]
            yield assemble(origin, columns)
    except (pa.ArrowException, OSError, UnicodeError):
        raise InputError(name, "this Parquet file is damaged or cut short", "Export it again.") from None
    if first == 1:
        assemble(Origin(name, "row", np.arange(0)), [])


def _could_be_ids(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return bool(pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string()))


def _check_precision(name: str, columns: Iterable[pa.Array], anchor: str) -> None:
    for cells in columns:
        exact = {pa.float32(): 2**24, pa.float64(): 2**53}.get(cells.type)
        if exact and (pc.max(pc.abs(cells)).as_py() or 0) >= exact:
            cause = "these floating-point numbers are too long to have kept their last digits"
            raise InputError(f"{name}, column `{anchor}`", cause, "Export the column as text or as integers.")
