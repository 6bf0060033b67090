"""CSV for spreadsheets, in which no cell can start a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

# Spreadsheets skip leading space, and some read the full-width signs too. A leading apostrophe is itself
# guarded, so that `unguard` can tell ours from the text's own.
_RISKY = re.compile(r"[\t\r\n']|\s*[=+\-@＝＋－＠]")


def write_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    # Every cell is quoted, or a spreadsheet that splits on semicolons could find a formula inside one.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_guard, row) for row in (columns, *rows))
    return text.getvalue().encode("utf-8-sig", errors="replace")  # Excel needs the mark to read UTF-8


def unguard(cell: str) -> str:
    """A cell's own text, without the apostrophe that `write_csv` put before it."""
    return cell[1:] if cell.startswith("'") and _RISKY.match(cell, 1) else cell


def _guard(value: object) -> str:
    cell = "" if value is None else str(value).replace("\0", "\ufffd")
    return f"'{cell}" if isinstance(value, str) and _RISKY.match(cell) else cell
