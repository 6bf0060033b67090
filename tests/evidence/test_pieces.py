"""A file read in pieces gives what it gives whole, or the same refusal."""

import gzip
import io
from functools import partial
from unittest.mock import patch

import pytest

from evidence.data.tables import formats, read_table
from evidence.errors import InputError
from evidence.records import Encoding, Source

HEADER = "id,ward,score\n"
ROWS = [f"p{n},Süd {n % 3},0.{n}\n" for n in range(60)]
ODDITIES = [
    *("", "\n", ",,\n", HEADER, "ID , Ward,score\n", "Report,,\n", "Exported by: the lab\n", "A note here,,\n"),
    *('q,"a, b",1\n', 'q,"a\nb",1\n', 'q, "a" ,1\n', 'q,5" tall,1\n', 'q,"open,1\n', " q ,  x ,1\n", ",x,1\n"),
    *("q,x\n", "q,x,1,2\n", "q,\0,1\n", '"q","",""\n'),
]


def rows_or_refusal(read):
    try:
        return [
            (line, *cells)
            for table in read()
            for line, *cells in zip(
                table.columns["id"].origin.lines,
                *(column.values.take(column.codes).to_pylist() for column in table.columns.values()),
                strict=True,
            )
        ]
    except InputError as error:
        return str(error)


def in_pieces(data, limit=1 << 20, encoding=None):
    with patch.object(formats, "BLOCK", 200):
        return rows_or_refusal(
            lambda: formats.read_pieces("t", io.BytesIO(data), "id", bool, limit, Encoding(encoding))
        )


def whole(data):
    return rows_or_refusal(lambda: [read_table(Source("t", data), "id")])


@pytest.mark.parametrize("oddity", ODDITIES)
def test_an_odd_row_means_the_same_wherever_a_block_ends(oddity):
    for position in (*range(25, 40), 60):
        data = "".join(["Report\n", HEADER, *ROWS[:position], oddity, *ROWS[position:]]).encode()
        assert in_pieces(data) == whole(data), position


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_encodings_and_line_ends(encoding, ending):
    data = "".join([HEADER, *ROWS]).replace("\n", ending).encode(encoding)
    read = partial(in_pieces, encoding="cp1252")
    assert read(data) == read(gzip.compress(data)) == whole("".join([HEADER, *ROWS]).encode())


def test_what_only_the_whole_file_shows_is_refused():
    text = "".join([HEADER, *ROWS])
    plain = "q,x,1\n" * 80
    assert "line 222: a byte here is not UTF-8" in in_pieces(
        (text + plain).encode() + (plain + ROWS[0]).encode("cp1252")
    )
    assert "a row of totals" in in_pieces((text + "Total,,9\n").encode())
    assert "found 0" in in_pieces(HEADER.encode())
    assert "cut short" in in_pieces(gzip.compress(text.encode())[:-20])
    assert "over the limit" in in_pieces(gzip.compress(text.encode()), limit=500)
