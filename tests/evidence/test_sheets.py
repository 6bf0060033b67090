import csv
import io

from hypothesis import example, given
from hypothesis import strategies as st

from evidence.data.sheets import unguard, write_csv


@given(st.text("=+-@'\t\r\n ;,\"＝aé1", max_size=8))
@example("=HYPERLINK(1)")
@example("'=1")
def test_no_cell_starts_a_formula_and_the_text_comes_back(text):
    _, (cell, number) = csv.reader(io.StringIO(write_csv(["text", "n"], [[text, -1]]).decode("utf-8-sig"), newline=""))
    assert not cell.lstrip().startswith(("=", "+", "-", "@", "＝"))
    assert (unguard(cell), number) == (text, "-1")
