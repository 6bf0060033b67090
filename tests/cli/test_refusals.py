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
