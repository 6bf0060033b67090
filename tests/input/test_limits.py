"""Whatever is over a limit is refused in words, before it fills the memory."""

import json
import os
import subprocess
import sys

import pyarrow as pa
import pytest

from tests.support import swollen
from tests.support.processes import ROOT
from tests.support.swollen import MB, SHEET, gzipped, parquet, repeated, workbook, workbook_parts, zipped

MOST_TAKEN = 256
"""Megabytes."""


@pytest.fixture(scope="module")
def capped():
    """Gives what a reader says of a file, and the megabytes that it took."""
    # The other allocators reserve gigabytes of addresses that they never use.
    plain = {"ARROW_DEFAULT_MEMORY_POOL": "system", "MALLOC_ARENA_MAX": "1", "OMP_NUM_THREADS": "1"}
    command, pipes = [sys.executable, "-m", "tests.support.capped"], dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | plain, text=True, **pipes) as readers:

        def read(reader, path):
            print(json.dumps([reader, str(path)]), file=readers.stdin, flush=True)
            return json.loads(readers.stdout.readline())

        yield read


def aliases(first, levels):
    lines = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, levels + 1))
    return f"a0: &a0 {first}\n{''.join(lines)}"


def merges():
    return "a0: &a0 {k: v}\n" + "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 20}]}}\n" for n in range(1, 9))


def entities():
    levels = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
    return workbook("<row><c><v>&e9;</v></c></row>", declarations=f'<!DOCTYPE w [<!ENTITY e0 "1111111111">{levels}]>')


def shared_prefixes():
    cells = pa.chunked_array([pa.array(["x" * 100_000] * 100)] * 30)
    return parquet(cells, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")


# A number stands for an empty file of that many megabytes.
CASES = {
    "yaml, too large": (lambda: 2, "limit of 1 MB"),
    "yaml, aliases of aliases": (lambda: aliases("x", 12), "100,000 values"),
    "yaml, aliases of a long text": (lambda: aliases(f"'{'x' * 200_000}'", 4), "4 MB of text"),
    "yaml, merges of merges": (merges, "100,000 values"),
    "yaml, an alias of itself": (lambda: "a: &a [*a]", "20 levels"),
    "yaml, nested": (lambda: "[" * 500_000, "20 levels"),
    "items, nested": (lambda: '{"a":' * 1_000_000, "20 levels"),
    "items, an endless text": (lambda: '{"a": "' + "x" * 10 * MB, "262,144 characters"),
    "items, gzip": (lambda: gzipped(4000), "limit of 64 MB"),
    "table, too large": (lambda: 1025, "limit of 1024 MB"),
    "table, gzip": (lambda: gzipped(4000), "limit of 1,024 MB"),
    "table, an endless line": (lambda: gzipped(40, b"y,x\n" + b"1,2\n" * 200, b","), "a line is over the limit"),
    "table, an endless cell": (lambda: 'y,x\n1,"' + "x\n" * MB, "131,072 characters"),
    "table, wide": (lambda: "y" + ",x" * 500_000 + "\n", "10,000 columns"),
    "table, long": (lambda: "y\n" + "1\n" * 5_000_001, "5,000,000 rows"),
    "table, a workbook over the limit": (lambda: zipped(SHEET, 3000, others=workbook_parts()), "limit of 1,024 MB"),
    "table, a workbook under it": (lambda: zipped("xl/styles.xml", 900, others=workbook_parts()), "100 times"),
    "table, a workbook that lies": (lambda: zipped("xl/styles.xml", 900, 10, workbook_parts()), "is damaged"),
    "table, a workbook's entities": (entities, "is damaged"),
    "table, a workbook's one text": (
        lambda: workbook('<row><c t="s"><v>0</v></c></row>' * 30_000, "x" * 60_000),
        "limit of 1,024 MB",
    ),
    "table, Parquet's rows": (lambda: parquet(pa.nulls(6_000_000, pa.int8())), "5,000,000 rows"),
    "table, Parquet's lists": (
        lambda: parquet(pa.ListArray.from_arrays([0, 10_000_000], pa.nulls(10_000_000, pa.bool_()))),
        "not single numbers",
    ),
    "field, Parquet's fixed widths": (lambda: parquet(repeated(pa.scalar(b"x" * MB, pa.binary(MB)), 300)), "256 MB"),
    "field, gzip": (lambda: gzipped(4000, b"y\n", b"1"), "a line is over the limit"),
    "field, Parquet's one text": (lambda: parquet(repeated("x" * 100_000, 100_000)), "limit of 256 MB"),
    "field, Parquet's shared prefixes": (shared_prefixes, "limit of 256 MB"),
    "model, too large": (lambda: 2049, "limit of 2,048 MB"),
    "model, skops": (lambda: zipped("schema.json", 3000), "unpacks to over the limit of 2,048 MB"),
    "bundle, over the limit": (lambda: zipped("manifest.json", 5000), "limit of 4 GB"),
    "bundle, one that lies": (lambda: zipped("manifest.json", 900, 10), "is damaged"),
    "image, too large": (lambda: 65, "limit of 64 MB"),
    "image, 81 million pixels": (lambda: swollen.png(9000), "limit of 50,000,000 pixels"),
    "image, 900 million pixels": (lambda: swollen.png(30_000), "limit of 50,000,000 pixels"),
    "dossier, too large": (lambda: 257, "limit of 256 MB"),
    "dossier, a swollen stream": (lambda: swollen.pdf(2000), "seal cannot be checked"),
    "dossier, a predictor's width": (
        lambda: swollen.pdf(0, "/DecodeParms << /Predictor 12 /Columns 600000000 >>"),
        "seal cannot be checked",
    ),
    "dossier, countless objects": (lambda: swollen.pdf(0, table="/Size 900000000 /W [0 0 0]"), "cannot be checked"),
    "dossier, an unfinished download": (lambda: b"%PDF-1.7 /ByteRange" + bytes(50 * MB), "cut short"),
    "dossier, nested": (lambda: swollen.pdf(0, "/A " + "[" * MB), "seal cannot be checked"),
    "reply, gzip": (lambda: gzipped(4000), "over-long reply"),
    "upload, to verify": (lambda: "/api/v1/verify", "limit of 50 MiB"),
    "logins, a burst": (lambda: "", "10 of 30 turned away"),
}
SLOW = {"logins, a burst", "table, gzip", "table, a workbook's one text", "field, Parquet's fixed widths"}


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.acceptance] if case in SLOW else []) for case in CASES]
)
def test_what_is_over_a_limit_is_refused_within_little_memory(capped, tmp_path, case):
    make, expected = CASES[case]
    with (path := tmp_path / "file").open("wb") as file:
        if isinstance(content := make(), int):
            file.truncate(content * MB)
        else:
            file.write(content.encode() if isinstance(content, str) else content)
    said, taken = capped(case.partition(",")[0], path)
    assert expected in said
    assert taken < MOST_TAKEN
