"""The fixtures and outside checkers that other tests lean on."""

import pytest
from pypdf import PdfWriter
from sqlalchemy import create_engine, inspect, text

from tests.support.pdf_tools import assert_pdf_a3b


@pytest.mark.parametrize("turn", [1, 2])
def test_each_test_gets_an_empty_database(postgres_url, turn):
    engine = create_engine(postgres_url)

    assert inspect(engine).get_table_names() == []
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE left_behind (id integer)"))
    engine.dispose()


def test_verapdf_objects_to_an_ordinary_pdf(tmp_path):
    writer = PdfWriter()
    writer.add_blank_page(100, 100)
    writer.write(tmp_path / "plain.pdf")

    with pytest.raises(AssertionError, match="FAIL"):
        assert_pdf_a3b(tmp_path / "plain.pdf")
