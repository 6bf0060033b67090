"""Searching files for planted values, inside whatever they are packed in."""

import base64
import gzip
import io
import os
import sqlite3
import zipfile
from contextlib import closing

import pyarrow.parquet as pq
from pypdf import PdfReader
from pypdf.generic import IndirectObject, StreamObject

from tests.support.dossiers import pages_of


def sightings(canaries, files):
    """(canary, place) for each find in `files`, which gives bytes by name. Letter case and line breaks hide nothing."""
    spellings = {canary: [_folded(each) for each in _spellings(canary)] for canary in canaries}
    found = set()
    for name, content in files.items():
        for place, data in _opened(name, content):
            text = _folded(data)
            found |= {(canary, place) for canary in canaries if any(each in text for each in spellings[canary])}
    return sorted(found)


def files_in(folder):
    """An SQLite file also comes as SQL, since its pages split long values."""
    files = {str(path): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    for name in [name for name, data in files.items() if data.startswith(b"SQLite format 3")]:
        with closing(sqlite3.connect(name)) as database:
            files[f"{name} as SQL"] = os.linesep.join(database.iterdump()).encode()
    return files


def _spellings(canary):
    plain = canary.encode()
    yield from (plain, canary.encode("utf-16-be"), plain.hex().encode())
    for skipped in range(3):  # Base64 spells a value in three ways, by where it starts
        yield base64.b64encode(plain[skipped:])[:-4]


def _folded(data):
    return b"".join(data.lower().split())


def _opened(name, data):
    yield name, data
    for part, content in _parts(data):
        yield from _opened(f"{name} > {part}", content)


def _parts(data):
    if data.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from ((name, archive.read(name)) for name in archive.namelist())
    elif data.startswith(b"\x1f\x8b"):
        yield "gzip", gzip.decompress(data)
    elif data.startswith(b"PAR1"):
        yield "rows", str(pq.read_table(io.BytesIO(data)).to_pydict()).encode()
    elif data.startswith(b"%PDF"):
        pdf = PdfReader(io.BytesIO(data))
        yield "text", "".join(pages_of(data)).encode()
        for number in {*pdf.xref_objStm, *pdf.xref.get(0, ())} - {0}:  # attachments and metadata are among them
            found = IndirectObject(number, 0, pdf).get_object()
            yield f"object {number}", found.get_data() if isinstance(found, StreamObject) else repr(found).encode()
