import sys

import pytest

from tests.support.field_feed import HEADER, MODEL, approve_monitoring, row
from tests.support.follow_up import command


@pytest.mark.parametrize(("reader", "quoted"), [("a log", False), ("a terminal", True), ("a debugger", True)])
def test_a_refused_cell_is_kept_out_of_captured_output(world, capsys, monkeypatch, reader, quoted):
    approve_monitoring(world.installation)
    rows = world.write("rows.csv", HEADER + row("a") + row("b", score="Canarywharf"))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: reader == "a terminal")
    monkeypatch.setenv("VIGIL_DEBUG", "1" * (reader == "a debugger"))
    done = command(world.folder / "home", capsys, "ingest", MODEL, "1", rows)
    assert (done.code, "rows.csv" in done.err, "Canarywharf" in done.out + done.err) == (2, True, quoted)


def test_a_batch_in_a_code_page_is_taken_only_with_a_known_encoding(world, capsys):
    approve_monitoring(world.installation)
    (rows := world.folder / "rows.csv").write_bytes((HEADER + row("a", ward="Łódź")).encode("cp1250"))
    bare, unknown, named = (
        command(world.folder / "home", capsys, "ingest", MODEL, "1", rows, *options)
        for options in ((), ("--encoding", "polish"), ("--encoding", "windows-1250"))
    )
    assert (bare.code, unknown.code, named.code) == (2, 2, 0)
    assert ("--encoding" in bare.err, "this is not an encoding" in unknown.err) == (True, True)
