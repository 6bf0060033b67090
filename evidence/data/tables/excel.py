"""Excel workbooks."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from evidence.data.archives import check_members, unpacked_size
from evidence.data.files import MEGABYTE
from evidence.data.tables.body import Body, Rows
from evidence.data.tables.header import Row, find_header, first_rows, no_header
from evidence.data.tables.table import SPACE, Table, check_size
from evidence.errors import InputError
from evidence.records import Source
from evidence.records.labels import number_text

INFLATION_LIMIT = 100
"""How many times its own size a workbook may unpack to, beyond `ANY_WORKBOOK`."""
ANY_WORKBOOK = 16 * MEGABYTE

# openpyxl has no error of its own: it lets through whatever the zip and XML readers raise.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    LookupError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_LINE_BREAK = re.compile(r"(?:\r|_x000D_)\n?")
_PLAIN_NUMBER = re.compile(r"(?P<grouped>#,##)?(?P<whole>0+)(?:\.(?P<places>0+))?(?P<percent> ?%)?")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")


def read_excel(source: Source, anchor: str, *, sparse: bool, is_prose: Callable[[str], bool] | None) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(source.data)) as archive, warnings.catch_warnings():
            _check_archive(source, archive)
            # openpyxl warns of styles and extensions that it drops, and may quote a cell.
            warnings.simplefilter("ignore")
            return _read(source, archive, anchor, sparse=sparse, is_prose=is_prose)
    except _DAMAGE:
        cause = "this zip file is not an Excel workbook, or is damaged"
        raise InputError(source.name, cause, "Unpack it, or save the table as .xlsx or CSV.") from None


def _check_archive(source: Source, archive: zipfile.ZipFile) -> None:
    check_size(source.name, size=(size := unpacked_size(archive)))
    if size > max(ANY_WORKBOOK, INFLATION_LIMIT * len(source.data)):
        cause = f"the file unpacks to over the limit of {INFLATION_LIMIT} times its size"
        raise InputError(source.name, cause, "Save the table as CSV or Parquet.")
    check_members(archive)


def _read(
    source: Source, archive: zipfile.ZipFile, anchor: str, *, sparse: bool, is_prose: Callable[[str], bool] | None
) -> Table:
    sheets = _sheets(source, results=True)
    if not sheets:
        remedy = "Save it as an Excel Workbook, not as Strict Open XML, with the table on a visible sheet."
        raise InputError(source.name, "the workbook has no sheet that can be read", remedy)
    heads = {title: _head(source.name, sheet) for title, sheet in sheets.items()}
    headers = {title: header for title, head in heads.items() if (header := find_header(head, anchor))}
    if not headers:
        raise no_header(source.name, "row", max(heads.values(), key=len, default=[]), anchor)
    legends = {one for one in headers for other in headers.values() if _describes(heads[one], headers[one], other)}
    headers = {title: header for title, header in headers.items() if title not in legends} or headers
    # A title page may name the anchor too, but beside none of the other columns, and above few rows.
    below = {title: sum(row.line > header.line for row in heads[title]) for title, header in headers.items()}
    title = max(headers, key=lambda each: (len(headers[each].filled), below[each]))
    header = headers[title]
    names = {each: set(headers[each].folded) - {""} for each in headers}
    rivals = [each for each in headers if len(names[each] & names[title]) > 1 or names[each] == names[title]]
    if len(rivals) > 1:
        cause = f"{len(rivals)} sheets have a column `{anchor}`"
        raise InputError(source.name, cause, "Save the right sheet as a file of its own.", ", ".join(rivals))
    markup = archive.read(sheets[title]._worksheet_path)
    if _FORMULA.search(markup):
        _check_formulas(source.name, sheets[title], _sheets(source, results=False)[title])
    stored: set[str] = set()
    rows = _rows(source.name, sheets[title], stored, len(header.cells))
    if is_prose:
        prose = [n for n, heading in enumerate(header.cells) if is_prose(heading.strip(SPACE))]
        rows = _as_shown(source.name, rows, sheets[title], header, prose)
    body = Body(source.name, "row", heads[title], header, anchor, sparse=sparse)
    table = body.whole((body.data([run]) for run in Rows.of(rows)), stored)
    _check_merged(table, markup)
    return table


def _sheets(source: Source, *, results: bool) -> dict[str, Any]:
    """The visible sheets, with formulas as their last results or as themselves."""
    book = openpyxl.load_workbook(io.BytesIO(source.data), read_only=True, data_only=results, keep_links=False)
    for sheet in book.worksheets:
        # Some writers record a wrong extent, and rows beyond it would be lost.
        sheet.reset_dimensions()
    return {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _describes(head: list[Row], own: Row, header: Row) -> bool:
    """Whether a sheet has another's column names one below another, and not side by side."""
    names, columns = set(header.folded) - {""}, zip(*(row.folded for row in head), strict=True)
    return len(names.intersection(own.folded)) == 1 and any(len(names.intersection(cells)) > 1 for cells in columns)


def _head(name: str, sheet: Any) -> list[Row]:
    head = list(first_rows(_rows(name, sheet, set())))
    width = max((len(row.cells) for row in head), default=0)
    return [Row(row.line, row.cells + [""] * (width - len(row.cells))) for row in head]


def _rows(name: str, sheet: Any, stored: set[str], width: int = 0) -> Iterator[Row]:
    """Rows of at least `width` cells. The text of each binary number is added to `stored`."""
    seen = size = 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        seen += len(values)
        cells = [_text(value) for value in values]
        # Any number of cells can point to one long text.
        size += sum(map(len, cells))
        check_size(name, size=size, rows=line, cells=seen)
        stored.update(cell for cell, value in zip(cells, values, strict=True) if isinstance(value, float))
        while cells and not cells[-1].strip():
            cells.pop()
        yield Row(line, cells + [""] * (width - len(cells)))


def _text(value: object) -> str:
    if isinstance(value, float):
        return number_text(value)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, str):
        return _LINE_BREAK.sub("\n", value) if "\r" in value or "_x000D_" in value else value
    return "" if value is None else str(value)


def _as_shown(name: str, rows: Iterator[Row], sheet: Any, header: Row, positions: list[int]) -> Iterator[Row]:
    """Excel stores a typed `90%` as 0.9 and `1-2` as a date, and only the cell's format tells."""
    for row, cells in zip(rows, sheet.iter_rows(), strict=True):
        for position in positions if row.line > header.line else ():
            if position >= len(cells) or isinstance(cells[position].value, str | bool | None):
                continue
            cell, place = cells[position], f"{name}, row {row.line}, column `{header.cells[position]}`"
            remedy = "Format the column as Text, and type the value again."
            if cell.is_date or not isinstance(cell.value, int | float):
                cause = "Excel holds this as a date or time, as it does with `1-2`, so what was typed is lost"
                raise InputError(place, cause, remedy, found=row.cells[position])
            if cell.number_format.casefold() in ("general", "@"):
                continue
            if not (style := _PLAIN_NUMBER.fullmatch(cell.number_format)):
                cause = "this number is shown in a format that vigil cannot reproduce"
                raise InputError(place, cause, remedy, found=f"{row.cells[position]} as {cell.number_format}")
            row.cells[position] = _formatted(cell.value, style)
        yield row


def _formatted(value: float, style: re.Match[str]) -> str:
    # Excel keeps 15 digits, and rounds halves up.
    number = Decimal(f"{value:.15g}") * (100 if style["percent"] else 1)
    with localcontext(rounding=ROUND_HALF_UP):
        digits = f"{abs(number):{',' if style['grouped'] else ''}.{len(style['places'] or '')}f}"
    whole, point, places = digits.partition(".")
    return f"{'-' if number < 0 else ''}{whole.zfill(len(style['whole']))}{point}{places}{style['percent'] or ''}"


def _check_formulas(name: str, results: Any, formulas: Any) -> None:
    """A script writes formulas without results, which would read as missing values."""
    for row, formula_row in zip(results.iter_rows(), formulas.iter_rows(), strict=True):
        for cell, formula in zip(row, formula_row, strict=True):
            if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                place = f"{name}, row {formula.row}, column {formula.column_letter}"
                raise InputError(place, "this formula has no saved result", "Open the file in Excel and save it.")


def _check_merged(table: Table, markup: bytes) -> None:
    """Only the first of merged cells holds the value, so the rest would read as missing."""
    origin = next(iter(table.columns.values())).origin
    for extent in map(bytes.decode, _MERGED.findall(markup)):
        _, top, _, bottom = range_boundaries(extent)
        if top <= origin.lines[-1] and bottom >= origin.lines[0]:
            place = f"{table.name}, row {top}"
            raise InputError(place, f"the cells {extent} are merged", "Unmerge them, and give each its value.")
