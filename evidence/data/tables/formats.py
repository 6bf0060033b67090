"""Reading a table whole or in pieces. Its format is told from its bytes, since a file's name often misleads."""

import io
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO, Literal

from evidence.data.files import MEGABYTE, unpacked
from evidence.data.tables.body import check_totals
from evidence.data.tables.delimited import LINE_LIMIT, read_delimited
from evidence.data.tables.parquet import read_parquet, read_parquet_pieces
from evidence.data.tables.table import MissingColumnError, Table, check_bytes, check_size, no_rows
from evidence.data.text import decode_blocks
from evidence.errors import InputError
from evidence.records import Encoding, Source
from evidence.records.data_spec import TABLE_LIMIT

BLOCK = LINE_LIMIT
"""The bytes of text that are read at a time."""

_NO_COLUMN = "a name that no column has"
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected Office file",
    b"%PDF-": "a PDF",
    b"BZh91AY": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"ARROW1": "a Feather file",
    b"SQLite format": "a database",
    b"<?xml": "XML",
    **dict.fromkeys((b"<html", b"<HTML", b"<table", b"<TABLE", b"<!DOCTYPE", b"<!doctype"), "a web page"),
    b'{"': "JSON",
    b"[{": "JSON",
    b"\x1f\x8b": "compressed twice",
}


def read_table(
    source: Source, anchor: str, *, sparse: bool = False, is_prose: Callable[[str], bool] | None = None
) -> Table:
    """Read a table whose header is known by one column that it must have, `anchor`.

    In a `sparse` table that column alone makes a row, so no row that fills it is taken for a closing note.
    `is_prose` says of a column's name whether a workbook's cells in it are read as shown, and not as stored.
    """
    name = source.name
    check_size(name, size=len(source.data))
    with unpacked(name, io.BytesIO(source.data)) as file:
        # Measure first, so that a file far over a limit is refused without being held.
        while file.read(MEGABYTE):
            check_size(name, size=file.tell())
        match _format(name, file):
            case "parquet":
                return read_parquet(replace(source, data=file.read()))
            case "excel":
                from evidence.data.tables.excel import read_excel  # openpyxl is slow to import.

                return read_excel(replace(source, data=file.read()), anchor, sparse=sparse, is_prose=is_prose)
        check_size(name, rows=sum(text.count("\n") for text in decode_blocks(name, file, source.encoding)) - 1)
        body, blocks = read_delimited(name, decode_blocks(name, file, source.encoding, BLOCK), anchor, sparse=sparse)
        return body.whole(blocks)


def read_unfamiliar(source: Source) -> Table:
    """Read a table none of whose columns is known, for a person to choose among them."""
    try:
        return read_table(source, _NO_COLUMN)
    except MissingColumnError as error:
        if not error.likely_header:
            remedy = "Put the columns' names, none of them a bare number, in a row above the data."
            raise InputError(error.place, "this is not a row of column names", remedy) from None
        # The first column is where notes and totals stand, and the one that a saved index heads.
        return read_table(source, error.likely_header[-1])


def read_pieces(
    name: str, packed: IO[bytes], anchor: str, wanted: Callable[[str], bool], limit: int, encoding: Encoding
) -> Iterator[Table]:
    """Read a table that is too large to hold, piece by piece.

    `limit` is in bytes, uncompressed. A column that is not `wanted` may come blank, unless it could hold ids.
    """
    last = None
    with unpacked(name, packed) as file:
        match _format(name, file):
            case "parquet":
                for last in read_parquet_pieces(name, file, anchor, wanted, limit):
                    yield last
            case "excel":
                yield (last := read_table(Source(name, file.read(min(limit, TABLE_LIMIT) + 1)), anchor))
            case "text":
                body, blocks = read_delimited(name, _texts(name, file, encoding, limit), anchor)
                for last in map(body.table, filter(None, blocks)):
                    yield last
                if last:
                    check_totals(last)
    if last is None:
        raise no_rows(name)


def _texts(name: str, file: IO[bytes], encoding: Encoding, limit: int) -> Iterator[str]:
    for text in decode_blocks(name, file, encoding, BLOCK):
        check_bytes(name, file.tell(), limit)
        yield text


def _format(name: str, file: IO[bytes]) -> Literal["parquet", "excel", "text"]:
    file.seek(0)
    start = file.read(32)
    file.seek(0)
    for signature, kind in _UNSUPPORTED.items():
        if start.removeprefix(BOM_UTF8).startswith(signature):
            raise InputError(name, f"this is {kind}", "Save the table as CSV, Parquet or plain .xlsx.")
    # PAR1 is also a gene, and so may begin a header.
    if start.startswith(b"PAR1") and _CONTROL.search(start):
        return "parquet"
    return "excel" if start.startswith(b"PK\x03\x04") else "text"
