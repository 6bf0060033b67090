"""However a table was saved, it reads as the clean one does, or is refused."""

import csv
import gzip
import io
import zipfile
from datetime import date
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evidence.data.cohorts import read_cohort
from evidence.data.tables import MissingColumnError, read_table
from evidence.errors import InputError
from evidence.records import Source
from evidence.tasks.binary import BinarySpec

HEADER = "site,age,dose,y\n"
ROWS = "Zürich,54,1.25,1\nLyon,61,0.5,0\nLyon,47,2.125,0\n"
CLEAN = HEADER + ROWS
COLUMNS = {"site": ["Zürich", "Lyon", "Lyon"], "age": [54, 61, 47], "dose": [1.25, 0.5, 2.125]}
FRAME = pd.DataFrame(COLUMNS | {"y": [1, 0, 0]})
CELLS = [list(FRAME), *FRAME.to_numpy().tolist()]


def read(data, **keys):
    source = Source("t", data.encode() if isinstance(data, str) else data)
    return read_cohort(source, BinarySpec(**{"test": "t", "label": "y"} | keys))


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def workbook(*sheets, merge=None):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    return saved(book.save)


def parquet(**columns):
    return saved(lambda buffer: pq.write_table(pa.table(columns), buffer, row_group_size=1))


def zipped(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("t.csv", CLEAN)


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "declared separator": "sep=:\n" + CLEAN.replace(",", ":"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "label in capitals": CLEAN.replace(",y\n", ", Y \n"),
    "padded": CLEAN.replace(",", " ,\u00a0"),
    "padded quotes": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", " , "),
    "empty rows": "\n,,,\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "empty columns": CLEAN.replace(",", ",,").replace("\n", ",\n"),
    "separator after each row": HEADER + ROWS.replace("\n", ",\n"),
    "separator after the header": HEADER.replace("\n", ",\n") + ROWS,
    "titles": "Cohort; 2026, final\nOutcome:,y\n\n" + CLEAN,
    "footer": CLEAN + "\nSource: registry, 2026\nExported by the ward,,,\n(3 rows)\n",
    "files joined": CLEAN.replace("Lyon,47", f"\ufeff{HEADER.upper()}Lyon,47"),
    "pandas index": FRAME.to_csv(),
    "pandas index saved twice": pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv(),
    "label's name in the index": FRAME.set_axis(["y", "b", "c"]).to_csv(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "Parquet": saved(FRAME.to_parquet),
    "Parquet with an index": saved(FRAME.set_axis([7, 3, 9]).to_parquet),
    "Excel": saved(FRAME.to_excel),
    "Excel with notes": workbook([["y", "the outcome"], ["age", "years"]], [["Cohort"], [], *CELLS], merge="A1:D1"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_reads_the_same_however_it_was_saved(form):
    cohort = read(SAME[form])
    assert cohort.tidy.to_dict("list") == COLUMNS
    assert list(cohort.tidy.dtypes) == [object, np.int64, np.float64]
    assert cohort.default_features == ("site", "age", "dose")
    assert cohort.truth.tolist() == [True, False, False]


REFUSED = {
    "empty": ("", "found 0 rows"),
    "header only": (HEADER, "expected at least 1 row.*found 0"),
    "header twice": (HEADER * 2, "found 0"),
    "duplicate name": (CLEAN.replace("dose", "age "), "column 3: two columns are named `age`"),
    "nameless column": (CLEAN.replace("dose", ""), "line 2, column 3: .* no name"),
    "misspelt label": (CLEAN.replace(",y\n", ",yy\n"), "(?s)no column `y`.*Did you mean `yy`"),
    "short row": (CLEAN + "Lyon,3,1\n", "line 5: expected 4 cells.*found 3"),
    "cut short": (CLEAN + "Lyo", "line 5: expected 4 cells.*found 1"),
    "unquoted decimal comma": (CLEAN.replace("0.5", "0,5"), "line 3: expected 4 cells.*found 5"),
    "last row with another separator": (CLEAN + "New York;3;1;0\n", "line 5: expected 4 cells"),
    "note among the rows": (CLEAN + "Second ward\n" + ROWS, "line 5: .*more data follow"),
    "totals": (CLEAN + "Total,162,3.875,1\n", "line 5, column `site`: .*totals"),
    "rows above the header": (ROWS + CLEAN, "line 1: this looks like data"),
    "open quote": (CLEAN.replace("Lyon,61", '"Lyon,61'), "line 3: a quote"),
    "ditto marks": (CLEAN.replace("Lyon", '"'), "line 3: a quote"),
    "lines counted past a break": (HEADER + '"a\nb",1,1,1\n\nc,2,2,\n', "line 5, column `y`: the label is missing"),
    "huge cell": (CLEAN + "x" * 200_000, "line 5: a cell is over the limit"),
    "cut gzip": (SAME["gzip"][:-9], "gzip file is damaged"),
    "cut Parquet": (SAME["Parquet"][:-9], "Parquet file is damaged"),
    "Parquet with broken text": (parquet(x=pa.array([b"\xc3("]).view(pa.string()), y=[1]), "is damaged"),
    "cut workbook": (SAME["Excel"][:-99], "is damaged"),
    "zip": (saved(zipped), "not an Excel workbook"),
    "old Excel": (b"\xd0\xcf\x11\xe0" + bytes(99), r"\.xls"),
    "nested Parquet": (parquet(x=[[1], [2]], y=[0, 1]), "column `x`: its cells are not single"),
    "two sheets of data": (workbook(CELLS, CELLS), "2 sheets"),
    "formula never computed": (workbook([*CELLS, ["a", "=B2+1", 1, 0]]), "row 5, column B: this formula"),
    "merged cells": (workbook(CELLS, merge="A3:A4"), "row 3: the cells A3:A4 are merged"),
    "error cell": (workbook([*CELLS, ["a", "#DIV/0!", 1, 0]]), "row 5, column `age`: this is not a number"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_table_in_doubt_is_refused_with_its_place(form):
    data, message = REFUSED[form]
    with pytest.raises(InputError, match=message):
        read(data)


def test_a_closing_note_is_reported_by_its_line_alone():
    assert read(CLEAN + "Checked by Ada\n").warnings == ("t, line 5: left out as a note below the table.",)


def test_in_a_sparse_table_the_anchor_alone_makes_a_row():
    source = Source("t", b"ask,hint,topic\nWhy so?,None,Gout\nWhy not?,,\n")
    assert len(read_table(source, "ask").require("ask").codes) == 1
    table = read_table(source, "ask", sparse=True)
    assert (len(table.require("ask").codes), table.warnings) == (2, ())


@pytest.mark.parametrize(("text", "missing"), [(CLEAN, True), ("ask,hint\nWhy?,None\n", True), ('z,y\n"1,2\n', False)])
def test_a_missing_column_is_told_from_other_faults(text, missing):
    with pytest.raises(InputError) as refusal:
        read_table(Source("t", text.encode()), "z")
    assert isinstance(refusal.value, MissingColumnError) == missing


@pytest.mark.parametrize(
    "text",
    [
        "Ada,54,benign\nBob,61,other\n",
        "Ada,Lyon,benign\nBob,Bern,other\n",
        "Ada,NA,benign\nBob,61,other\nCy,62,other\n",
        "Ada,54,malignant\nBob,61,benign\nCy,62,malignant\n",
        "Bob,54,benign\nAda,61,malignant\nCy,62,benign\n",
    ],
)
def test_a_file_without_a_header_is_refused_without_quoting_it(text):
    with pytest.raises(InputError, match="header") as refusal:
        read(text, label="malignant", positive="malignant", features=["Adam"])
    assert not {"Ada", "Bob", "benign"} & set(str(refusal.value).replace("`", " ").replace(",", " ").split())


def test_a_column_may_hold_its_own_name_and_others_be_named_by_numbers():
    cohort = read("0,1,malignant\n0,5,malignant\n0,1,benign\n", label="malignant", positive="malignant")
    assert (cohort.default_features, cohort.truth.tolist()) == (("0", "1"), [True, False])


def test_a_label_may_come_first_and_be_prose():
    cohort = read("y,x\nhad event,1\nno event,\n", positive="had event")
    assert cohort.truth.tolist() == [True, False]


def test_stored_numbers_are_not_reread_with_the_decimal_mark_of_text():
    cohort = read(workbook([["x", "y"], [1.234, 1], ["2,5", 0]]))
    assert cohort.tidy["x"].tolist() == [1.234, 2.5]
    assert read(parquet(x=[1.234, 2.345], y=[1, 0]), decimal=",").tidy["x"].tolist() == [1.234, 2.345]


def test_parquet_s_own_types_keep_their_values():
    data = parquet(
        single=pa.array([0.1, 2], pa.float32()),
        exact=[Decimal("1.234"), Decimal("2.000")],
        day=[date(2026, 1, 2)] * 2,
        kind=pa.DictionaryArray.from_arrays([1, 1], ["unused", "b"]),
        gap=[float("nan"), None],
        word=["a", None],
        id=[123456789012.0, 17.0],
        y=[True, False],
    )
    cohort = read(data, patient="id", missing_values=["?"])
    first = {"single": float(np.float32(0.1)), "exact": 1.234, "day": "2026-01-02", "kind": "b", "word": "a"}
    assert cohort.tidy.iloc[0].dropna().to_dict() == first
    assert cohort.tidy["word"].isna().tolist() == [False, True]
    assert cohort.patients == ("123456789012", "17")


@pytest.mark.parametrize("form", ["clean", "gzip", "Parquet", "Excel"])
@pytest.mark.parametrize(("limit", "amount"), [("TABLE", 70), ("ROW", 2), ("COLUMN", 3), ("CELL", 11)])
def test_each_limit_holds_in_each_format(monkeypatch, form, limit, amount):
    monkeypatch.setattr(f"evidence.data.tables.table.{limit}_LIMIT", amount // 2 if limit == "TABLE" else amount)
    with pytest.raises(InputError, match="over the limit"):
        read(SAME[form])


@pytest.mark.parametrize("pack", [lambda rows: gzip.compress((CLEAN * rows).encode()), lambda n: workbook(CELLS * n)])
def test_the_size_limit_also_holds_once_decompressed(monkeypatch, pack):
    data = pack(100)
    monkeypatch.setattr("evidence.data.tables.table.TABLE_LIMIT", len(data))
    with pytest.raises(InputError, match="uncompressed"):
        read(data)


WORDS = st.text("aZé日 ,;|\t\n\"'#", max_size=8).map(lambda text: f"w{text}w")
RECORDS = st.lists(
    st.tuples(st.floats(allow_nan=False, allow_infinity=False), st.integers(-(2**63), 2**63 - 1), WORDS), min_size=2
)


@given(RECORDS, st.sampled_from([",", ";", "\t", "|", "Parquet"]), st.sampled_from(".,"))
def test_values_read_back_bit_for_bit(records, form, mark):
    frame = pd.DataFrame(records, columns=["real", "whole", "word"]).assign(y=np.arange(len(records)) % 2)
    data = saved(frame.to_parquet) if form == "Parquet" else frame.to_csv(sep=form, decimal=mark, index=False)
    columns = read(data, decimal=mark).tidy
    assert columns["real"].to_numpy(np.float64).tobytes() == frame["real"].to_numpy().tobytes()
    assert columns[["whole", "word"]].to_dict("list") == frame[["whole", "word"]].to_dict("list")


@given(st.sampled_from(list(SAME)), st.integers(0, 9999), st.binary(max_size=3))
def test_a_damaged_file_is_read_whole_or_explained(form, position, noise):
    data = SAME[form].encode() if isinstance(SAME[form], str) else SAME[form]
    position %= len(data)
    try:
        cohort = read(data[:position] + noise + data[position + 1 :])
    except InputError as error:
        outcome = error.place.startswith("t") and error.cause and error.remedy
    else:
        outcome = len(cohort.truth) == 3 or cohort.warnings
    assert outcome
