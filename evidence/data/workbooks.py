"""Writing a workbook for a spreadsheet."""

import io
import re
from collections.abc import Iterable, Sequence

from evidence.data.text import fit_for_xml

_LIKE_AN_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{4}_)")


def write_workbook(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """One sheet, whose text stays text even where it looks like a formula, a number or a date."""
    from openpyxl import Workbook  # slow to import
    from openpyxl.styles import Alignment, Font

    book, file, wrapped = Workbook(), io.BytesIO(), Alignment(vertical="top", wrap_text=True)
    sheet = book.active
    for line, row in enumerate((columns, *rows), 1):
        for place, value in enumerate(row, 1):
            text = _LIKE_AN_ESCAPE.sub("_x005F_", fit_for_xml(value)) if isinstance(value, str) else None
            cell = sheet.cell(line, place, value if text is None else text)
            cell.alignment = wrapped
            if text:
                cell.data_type, cell.quotePrefix = "s", True
    for cell in sheet[1]:
        cell.font, sheet.column_dimensions[cell.column_letter].width = Font(bold=True), 22
    sheet.title, sheet.freeze_panes, sheet.auto_filter.ref = title, "B2", sheet.dimensions
    book.save(file)
    return file.getvalue()
