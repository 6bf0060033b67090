"""Telling a table's format from its bytes, since a file's name often misleads."""

import io
from codecs import BOM_UTF8
from dataclasses import replace

from evidence.data.files import MEGABYTE, unpacked
from evidence.data.tables.delimited import read_delimited
from evidence.data.tables.parquet import read_parquet
from evidence.data.tables.table import Table, check_size
from evidence.errors import InputError
from evidence.records import Source

_GZIP = b"\x1f\x8b"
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
    _GZIP: "compressed twice",
}


def read_table(source: Source, anchor: str, *, sparse: bool = False) -> Table:
    """Read a table whose header is known by one column that it must have, `anchor`.

    In a `sparse` table that column alone makes a row, so no row that fills it is taken for a closing note.
    """
    check_size(source.name, size=len(source.data))
    if source.data.startswith(_GZIP):
        source = _decompressed(source)
    check_supported(source)
    # PAR1 is also a gene, and so may begin a header.
    if source.data.startswith(b"PAR1") and (source.data.endswith(b"PAR1") or source.data[4:5] == b"\x15"):
        return read_parquet(source)
    if source.data.startswith(b"PK\x03\x04"):
        from evidence.data.tables.excel import read_excel  # openpyxl is slow to import.

        return read_excel(source, anchor, sparse=sparse)
    return read_delimited(source, anchor, sparse=sparse)


def check_supported(source: Source) -> None:
    for signature, kind in _UNSUPPORTED.items():
        if source.data[:32].removeprefix(BOM_UTF8).startswith(signature):
            raise InputError(source.name, f"this is {kind}", "Save the table as CSV, Parquet or plain .xlsx.")


def _decompressed(source: Source) -> Source:
    with unpacked(source.name, io.BytesIO(source.data)) as stream:
        # Measure first, so that an archive far over the limit is refused without being held.
        while stream.read(MEGABYTE):
            check_size(source.name, size=stream.tell())
        stream.seek(0)
        return replace(source, data=stream.read())
