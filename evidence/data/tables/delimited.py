"""Text tables, whichever separator they use."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from evidence.data.files import MEGABYTE
from evidence.data.tables.body import Body
from evidence.data.tables.header import Row, find_header, first_rows, no_header
from evidence.data.tables.table import SEPARATORS, Table, check_size
from evidence.data.text import decode
from evidence.errors import InputError
from evidence.records import Source

LINE_LIMIT = 8 * MEGABYTE

_HEAD_SIZE = 2 * MEGABYTE
_DECLARATION = re.compile(r'"?sep=([^\n"])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_QUOTE_REMEDY = 'Close the quote. A quote inside a value is written twice, as in "5"" tall".'


def read_delimited(source: Source, anchor: str, *, sparse: bool) -> Table:
    text = decode(source)
    check_size(source.name, rows=text.count("\n") - 1)
    _check_lines(source.name, text)
    body, text = find_body(source.name, text, anchor, sparse=sparse)
    return body.read(rows_of(source.name, [text], body.separator or ","))


def _check_lines(name: str, text: str) -> None:
    start = 0
    while len(text) - start > LINE_LIMIT:
        if not (start := text.rfind("\n", start, start + LINE_LIMIT + 1) + 1):
            raise long_line(name)


def long_line(name: str) -> InputError:
    cause = f"a line is over the limit of {LINE_LIMIT // MEGABYTE} MB, or this is not text"
    return InputError(name, cause, "Save the table as CSV or Parquet.")


def find_body(name: str, text: str, anchor: str, *, sparse: bool) -> tuple[Body, str]:
    """The table that the text begins, and the text less any line that declares the separator."""
    separators = SEPARATORS
    if declared := _DECLARATION.match(text):
        separators, text = declared[1], text[declared.end() :]
    heads = {separator: _head(name, text, separator) for separator in separators}
    headers = {separator: header for separator, head in heads.items() if (header := find_header(head, anchor))}
    if not headers:
        separator = max(heads, key=lambda each: sum(len(row.cells) - 1 for row in heads[each]))
        # A broken quote may be what hides the header.
        head = list(first_rows(rows_of(name, [text], separator)))
        raise no_header(name, "line", head, anchor)
    separator = max(headers, key=lambda each: len(headers[each].filled))
    return Body(name, "line", heads[separator], headers[separator], anchor, separator, sparse=sparse), text


def _head(name: str, text: str, separator: str) -> list[Row]:
    """The first rows, as far as they can be read with this separator."""
    head: list[Row] = []
    with suppress(InputError):
        head.extend(first_rows(rows_of(name, [text[:_HEAD_SIZE]], separator)))
    check_size(name, columns=max((len(row.cells) for row in head), default=0))
    return head


def rows_of(name: str, blocks: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    """The rows of a text that comes in blocks of whole lines."""
    # StringIO would take four bytes for each character.
    stream = chain.from_iterable(
        io.TextIOWrapper(io.BytesIO(_unpadded(text, separator).encode()), encoding="utf-8", newline="\n")
        for text in blocks
    )
    # Unless strict, the reader lets an open quote swallow the rows after it.
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for cells in reader:
            if reader.line_num + first_line > line + 1 and _swallows_rows(cells, separator):
                raise csv.Error
            yield Row(line, cells)
            line = reader.line_num + first_line
    except csv.Error as error:
        cause = "a quote is out of place or never closed"
        if "field limit" in str(error):
            cause = f"a cell is over the limit of {csv.field_size_limit():,} characters, or a quote is never closed"
        raise InputError(f"{name}, line {line}", cause, _QUOTE_REMEDY) from None


def _unpadded(text: str, separator: str) -> str:
    """Without the spaces after a closing quote, which a strict reader refuses."""
    if '" ' not in text:
        return text
    mark = re.escape(separator)
    return re.sub(rf'(?m)(?:^|(?<={mark})) *+("(?:[^"]++|"")*+") *+(?={mark}|$)', r"\1", text)


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Two ditto marks in one column are valid quoting, which makes one cell of the rows between them."""
    return any(
        cell.startswith((separator, "\n")) and cell.count(separator) == cell.count("\n") * (len(cells) - 1) > 0
        for cell in cells
    )
