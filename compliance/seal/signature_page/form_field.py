"""A signature as PDF objects: a form field whose appearance shows it, and whose value holds it as data.

The glyphs are embedded as Type 3 fonts, which PDF/A allows, and which unlike a subsetted font file come out the same
with any version of any library.
"""

from collections.abc import Sequence
from typing import Any

from pyhanko.pdf_utils import generic
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter

from compliance.seal.signature_page.attestation import Attestation
from compliance.seal.signature_page.layout import INSET, Panel
from compliance.seal.signature_page.text import EM, Glyph, glyph

ATTESTATION_KEY = "/VIGL_Attestation"
_PRINTED_AND_LOCKED = 4 | 128
_FONT_SIZE = 224  # a simple font has 256 codes, of which readers treat the first 32 variously


def entries_of(attestation: Attestation) -> dict[str, generic.PdfObject]:
    """For the signature dictionary. A reader's signature panel shows the first three."""
    return {
        "/Name": generic.TextStringObject(attestation.name),
        "/Reason": generic.TextStringObject(attestation.act),
        "/M": generic.TextStringObject(f"D:{attestation.at:%Y%m%d%H%M%S}Z"),
        ATTESTATION_KEY: generic.TextStringObject(attestation.model_dump_json()),
    }


def add_field(writer: IncrementalPdfFileWriter, panel: Panel) -> generic.IndirectObject:
    """Add an unsigned field that shows the panel."""
    page, _ = writer.find_page_for_modification(panel.page)  # type: ignore[no-untyped-call]
    field = {
        "/FT": "/Sig",
        "/T": generic.TextStringObject(panel.field),
        "/Type": "/Annot",
        "/Subtype": "/Widget",
        "/F": _PRINTED_AND_LOCKED,
        "/P": page,
        "/Rect": panel.rectangle,
        "/AP": {"/N": _appearance(writer, panel)},
    }
    reference = writer.add_object(_object(field))
    writer.register_annotation(page, reference)  # type: ignore[no-untyped-call]
    fields = writer.root["/AcroForm"]["/Fields"]
    fields.append(reference)
    writer.update_container(fields)
    return reference


def _appearance(writer: IncrementalPdfFileWriter, panel: Panel) -> generic.IndirectObject:
    """A frame and text. It paints no background, so it could hide nothing even if something lay beneath."""
    lines = [[glyph(character, line.bold) for character in line.text] for line in panel.lines]
    glyphs = list(dict.fromkeys(each for line in lines for each in line))
    codes = {each: divmod(number, _FONT_SIZE) for number, each in enumerate(glyphs)}
    steps = [f"0 1 -1 0 {panel.depth} 0 cm"] if panel.turned else []
    steps.append(f"0.4 G 0.6 w 0.3 0.3 {panel.length - 1}.4 {panel.depth - 1}.4 re S")
    top = panel.depth - (1 if panel.turned else INSET // 2)
    for line, shown in zip(panel.lines, lines, strict=True):
        steps.append(f"BT {0.35 if line.muted else 0.1} g {INSET} {top - line.size} Td")
        runs: list[tuple[int, bytearray]] = []
        for font, code in (codes[each] for each in shown):
            if not runs or runs[-1][0] != font:
                runs.append((font, bytearray()))
            runs[-1][1].append(32 + code)
        steps += [*(f"/F{font} {line.size} Tf <{run.hex()}> Tj" for font, run in runs), "ET"]
        top -= line.leading
    fonts = {
        f"/F{start // _FONT_SIZE}": _font(writer, glyphs[start : start + _FONT_SIZE])
        for start in range(0, len(glyphs), _FONT_SIZE)
    }
    left, bottom, right, top = panel.rectangle
    form = {"/Type": "/XObject", "/Subtype": "/Form", "/BBox": (0, 0, right - left, top - bottom)}
    return _stream(writer, "\n".join(steps), form | {"/Resources": {"/Font": fonts}})


def _font(writer: IncrementalPdfFileWriter, glyphs: Sequence[Glyph]) -> generic.IndirectObject:
    coded = dict(enumerate(glyphs, 32))
    bounds = (-2 * EM, -EM // 2, 2 * EM, 3 * EM // 2)
    shapes = {
        f"/g{code}": _stream(
            writer, f"{each.width} 0 {' '.join(map(str, bounds))} d1 {each.outline} {'f' if each.outline else ''}"
        )
        for code, each in coded.items()
    }
    meanings = "\n".join(
        f"1 beginbfchar <{code:02x}> <{each.character.encode('utf-16-be').hex()}> endbfchar"
        for code, each in coded.items()
    )
    to_unicode = (
        "/CIDInit /ProcSet findresource begin 12 dict begin begincmap\n"
        "/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def\n"
        "/CMapName /Adobe-Identity-UCS def /CMapType 2 def\n"
        f"1 begincodespacerange <00> <ff> endcodespacerange\n{meanings}\n"
        "endcmap CMapName currentdict /CMap defineresource pop end end"
    )
    scale = generic.FloatObject("0.001")  # type: ignore[no-untyped-call]
    font = {
        "/Type": "/Font",
        "/Subtype": "/Type3",
        "/FontBBox": bounds,
        "/FontMatrix": (scale, 0, 0, scale, 0, 0),
        "/FirstChar": min(coded),
        "/LastChar": max(coded),
        "/Widths": [each.width for each in glyphs],
        "/Encoding": {"/Type": "/Encoding", "/Differences": [min(coded), *shapes]},
        "/CharProcs": shapes,
        "/Resources": {},
        "/ToUnicode": _stream(writer, to_unicode),
    }
    return writer.add_object(_object(font))


def _stream(writer: IncrementalPdfFileWriter, text: str, entries: object = None) -> generic.IndirectObject:
    stream = generic.StreamObject(_object(entries or {}), stream_data=text.encode("ascii"))
    stream.compress()  # type: ignore[no-untyped-call]
    return writer.add_object(stream)


def _object(value: object) -> Any:
    """Python values as PDF objects. A plain string is a name."""
    match value:
        case generic.PdfObject():
            return value
        case dict():
            entries = {generic.NameObject(key): _object(each) for key, each in value.items()}
            return generic.DictionaryObject(entries)  # type: ignore[no-untyped-call]
        case list() | tuple():
            return generic.ArrayObject(map(_object, value))
        case str():
            return generic.NameObject(value)
    return generic.NumberObject(value)  # type: ignore[no-untyped-call]
