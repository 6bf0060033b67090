"""A document as a Word file: an editable copy of the sealed PDF, which says so on every page."""

import io
import re
import zipfile
from collections.abc import Sequence
from importlib.resources import files
from itertools import zip_longest
from typing import Any, assert_never

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_TAB_ALIGNMENT
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Emu, Mm, Pt, RGBColor
from docx.text.paragraph import Paragraph as Line
from resvg_py import svg_to_bytes

from compliance.fonts import FONTS
from compliance.reports.documents.content import (
    Block,
    Bullets,
    Cell,
    Charts,
    Document,
    Facts,
    Heading,
    Paragraph,
    Table,
    Text,
    ToWrite,
    moment,
)
from compliance.reports.drawing.charts import plot

_WIDTH = Mm(174)
_INK, _GREY, _RED, _AMBER, _MARKER = "16202B", "56616E", "A3201C", "7A5200", "FFF3C4"

_PARAGRAPHS = {
    "Normal": (10, False, _INK, 0, 6),
    "Title": (20, True, _INK, 6, 4),
    "Subtitle": (13, False, _GREY, 0, 8),
    "Heading 1": (14, True, _INK, 18, 6),
    "Heading 2": (11.5, True, _INK, 12, 4),
    "Heading 3": (10, True, _INK, 10, 3),
    "Caption": (9, True, _INK, 6, 2),
    "Header": (8, False, _GREY, 0, 0),
    "Footer": (8, False, _GREY, 0, 0),
    "TOC Heading": (11.5, True, _INK, 12, 4),
    "toc 1": (10, False, _INK, 0, 1),
    "Finding": (15, True, _INK, 6, 3),
    "Note": (8.5, False, _GREY, 4, 6),
    "To Write": (10, False, _INK, 4, 6),
    "Table Text": (8.5, False, _INK, 2, 2),
    "Table Note": (7.5, False, _GREY, 0, 2),
    "Table Header": (8, True, _GREY, 2, 2),
}
"""Each style's size, weight, colour, and space before and after."""
_RUNS = {
    "strong": (True, _INK),
    "absent": (False, _GREY),
    "code": (False, _INK),
    "to write": (False, _INK),
    "pass": (True, "17603A"),
    "fail": (True, _RED),
    "inconclusive": (True, _AMBER),
    "invalid": (True, _GREY),
}

_BREAKS = re.compile("\r\n|[\r\x0b\x0c\x85\u2028\u2029]")
# What XML cannot hold, and what could hide or reorder text, is spelled out as in the PDF.
_HIDDEN = re.compile(
    "[\0-\x08\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u206f\ufdd0-\ufdef\ufeff\ufff9-\ufffb\ufffe\uffff"
    "\U000e0000-\U000e007f]"
)


def to_word(document: Document, sealed: str) -> bytes:
    """`sealed` is the SHA-256 of the PDF. The same document always gives the same bytes."""
    word, content = docx.Document(), document.content
    _set_up(word, document)
    notice = word.add_paragraph(style="Note")
    notice.add_run(
        f"This is an editable copy of sealed document {document.id}, and is not itself the record. ", "Strong"
    )
    notice.add_run(f"The record is the PDF of {moment(document.issued_at)}, whose SHA-256 is {sealed}.")
    word.add_paragraph(content.title, "Title")
    word.add_paragraph(_fit(f"{content.model}\n{content.subject}"), "Subtitle")
    colour = {"neutral": _INK, "warning": _AMBER, "alarm": _RED}[content.tone]
    word.add_paragraph(style="Finding").add_run(content.headline).font.color.rgb = RGBColor.from_string(colour)
    word.add_paragraph(_fit(content.lead))
    if content.facts:
        _add(word, Facts(rows=content.facts), content.author)
    if caveats := tuple(document.caveats):
        word.add_paragraph("Read with these caveats", "TOC Heading")
        _add(word, Bullets(items=caveats), content.author)
    titles = [_fit(f"{number} {each.title}") for number, each in enumerate(document.sections, 1)]
    _add_contents(word, titles)
    for title, section in zip(titles, document.sections, strict=True):
        word.add_heading(title, 1)
        for block in section.blocks:
            _add(word, block, content.author)
    for line in word.element.xpath("(//w:p[w:pPr/w:pStyle/@w:val='Heading1'])[last()]/following::w:p")[:-1]:
        line.get_or_add_pPr().keepNext_val = True  # so that no last page has only a row or two
    word.save(saved := io.BytesIO())
    return _undated(saved)


def _add(word: Any, block: Block, author: str) -> None:
    match block:
        case Heading():
            word.add_heading(_fit(block.text), 3 if block.minor else 2)
        case Paragraph():
            _spaced(word.add_paragraph(_fit(block.text), "Note" if block.note else None))
        case Bullets():
            for item in block.items:
                _spaced(word.add_paragraph(_fit(item), "List Bullet"))
        case ToWrite():
            line = _spaced(word.add_paragraph(style="To Write"))
            line.add_run(f"For {author} to write: ", "Strong")
            line.add_run(_fit(block.what))
        case Facts():
            _add_table(word, (0.24, 0.76), (), [(Text(text=name, style="absent"), cell) for name, cell in block.rows])
        case Table():
            _add_table(word, block.shares, list(block.columns), block.rows)
        case Charts():
            _add_charts(word, block)
        case _:
            assert_never(block)


def _add_table(word: Any, shares: Sequence[float], headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    table = _new_table(word, shares, "Record Table")
    if headers:
        head = table.add_row()
        head._tr.get_or_add_trPr().extend([_element("cantSplit"), _element("tblHeader")])
        for cell, header in zip(head.cells, headers, strict=True):
            _styled(cell.paragraphs[0], "TableHeader").add_run(_fit(header))
    for values in rows:
        row, texts = table.add_row(), [Text(text=each) if isinstance(each, str) else each for each in values]
        words = [_fit(each.text + each.note) for each in texts]
        if all(len(each) < 600 and each.count("\n") < 15 for each in words):  # Word cuts off one that overfills a page
            row._tr.get_or_add_trPr().append(_element("cantSplit"))
        for cell, text in zip(row.cells, texts, strict=True):
            run = _styled(cell.paragraphs[0], "TableText").add_run(_fit(text.text))
            if text.style != "plain":
                run._r.style = f"Cell{text.style.title().replace(' ', '')}"
            if text.note:
                _styled(cell.add_paragraph(_fit(text.note)), "TableNote")


def _add_charts(word: Any, block: Charts) -> None:
    font = str(files("compliance") / "templates" / "fonts" / FONTS[0])
    table = _new_table(word, (0.5, 0.5), None)
    for pair in zip_longest(block.charts[::2], block.charts[1::2]):
        row = table.add_row()
        row._tr.get_or_add_trPr().append(_element("cantSplit"))
        for cell, chart in zip(row.cells, filter(None, pair), strict=False):
            _styled(cell.paragraphs[0], "Caption").add_run(_fit(chart.title))
            image = svg_to_bytes(
                str(plot(chart)), background="white", dpi=288, skip_system_fonts=True, font_files=[font]
            )
            picture = cell.add_paragraph().add_run().add_picture(io.BytesIO(image), width=Mm(82))
            picture._inline.docPr.set("descr", _fit(f"{chart.title}: {chart.y.label} against {chart.x.label}"))


def _new_table(word: Any, shares: Sequence[float], style: str | None) -> Any:
    if word.element.body[-2].tag == qn("w:tbl"):  # Word joins tables that touch
        word.add_paragraph(style="Table Note")
    table = word.add_table(0, len(shares), style)
    table.autofit = False
    for column, share in zip(table.columns, shares, strict=True):
        column.width = Emu(round(_WIDTH * share))
    return table


def _add_contents(word: Any, titles: Sequence[str]) -> None:
    """A table of contents that Word can update. It gives no page numbers, which only Word could work out."""
    word.add_paragraph("Contents", "TOC Heading")
    lines = [word.add_paragraph(style="toc 1") for _ in titles]
    _begin_field(lines[0], r'TOC \o "1-1" \n \h')
    for line, title in zip(lines, titles, strict=True):
        line.add_run(title)
    _mark(lines[-1], "end")


def _set_up(word: Any, document: Document) -> None:
    content, page, about = document.content, word.sections[0], word.core_properties
    about.title = _fit(f"{content.title}: {content.model}, {content.subject}")[:255]
    about.author = about.last_modified_by = "vigil"
    about.comments, about.identifier = "An editable copy, and not the record.", document.id
    about.created = about.modified = document.issued_at
    for setting in word.settings.element.xpath("//w:compatSetting[@w:name='compatibilityMode']"):
        setting.set(qn("w:val"), "15")
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = Mm(18)
    page.top_margin = page.bottom_margin = Mm(22)
    _define_styles(word)
    page.header.paragraphs[0].text = _fit(f"{content.title}: {content.model[:60]}")
    footer = page.footer.paragraphs[0]
    footer.add_run(f"Editable copy of sealed document {document.id}. Not the record.")
    for words, field in (("\tPage ", "PAGE"), (" of ", "NUMPAGES")):
        footer.add_run(words)
        _begin_field(footer, field)
        footer.add_run("1")
        _mark(footer, "end")


def _define_styles(word: Any) -> None:
    styles = word.styles
    for name, (size, bold, colour, before, after) in _PARAGRAPHS.items():
        style = styles[name] if name in styles else styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH, name == "toc 1")
        style.element._remove_rPr()  # the template's own fonts and colours
        if name != "Normal" and style.base_style is None:
            style.base_style = styles["Normal"]
        font, layout = style.font, style.paragraph_format
        font.name, font.size, font.bold, font.color.rgb = "Calibri", Pt(size), bold, RGBColor.from_string(colour)
        layout.space_before, layout.space_after, layout.line_spacing = Pt(before), Pt(after), 1.0
    styles["Table Header"].paragraph_format.keep_with_next = True
    styles["To Write"].element.pPr.insert(0, _element("shd", val="clear", color="auto", fill=_MARKER))
    stops = styles["Footer"].paragraph_format.tab_stops
    stops.clear_all()
    stops.add_tab_stop(_WIDTH, WD_TAB_ALIGNMENT.RIGHT)
    for name, (bold, colour) in _RUNS.items():
        font = styles.add_style(f"Cell {name.title()}", WD_STYLE_TYPE.CHARACTER).font
        font.bold, font.color.rgb = bold, RGBColor.from_string(colour)
    styles["Cell Code"].font.name, styles["Cell Code"].font.size = "Courier New", Pt(8)
    styles["Cell To Write"].element.rPr.append(_element("shd", val="clear", color="auto", fill=_MARKER))
    ruled = styles.add_style("Record Table", WD_STYLE_TYPE.TABLE)
    ruled.base_style = styles["Normal Table"]
    ruled.element.append(properties := _element("tblPr"))
    properties.append(borders := _element("tblBorders"))
    borders.extend(_element(side, val="single", sz="4", color="C9CED4") for side in ("bottom", "insideH"))


def _styled(line: Line, style_id: str) -> Line:
    """Setting a style by its name searches them all, which takes seconds for a long table."""
    line._p.style = style_id
    return line


def _spaced(line: Line) -> Line:
    """A table has no space below it, so what follows one brings its own."""
    if any(each.tag == qn("w:tbl") for each in line._p.xpath("preceding-sibling::*[1]")):
        line.paragraph_format.space_before = Pt(8)
    return line


def _begin_field(line: Line, instruction: str) -> None:
    _mark(line, "begin")
    line.add_run()._r.append(element := _element("instrText"))
    element.text = instruction
    _mark(line, "separate")


def _mark(line: Line, kind: str) -> None:
    line.add_run()._r.append(_element("fldChar", fldCharType=kind))


def _element(name: str, **attributes: str) -> Any:
    return OxmlElement(f"w:{name}", {qn(f"w:{key}"): value for key, value in attributes.items()})


def _fit(text: str) -> str:
    return _HIDDEN.sub(lambda found: f"[U+{ord(found[0]):04X}]", _BREAKS.sub("\n", text))


def _undated(saved: io.BytesIO) -> bytes:
    with zipfile.ZipFile(saved) as dated, zipfile.ZipFile(undated := io.BytesIO(), "w") as archive:
        for name in dated.namelist():
            archive.writestr(zipfile.ZipInfo(name), dated.read(name), zipfile.ZIP_DEFLATED)
    return undated.getvalue()
