"""Turning a signer's words, in any script, into lines of glyphs.

Verifying a signature draws it again, perhaps decades later, and expects the same result. So this uses no system
font and no layout engine, only the bundled fonts and the one edition of Unicode that Python never updates.
A change to what it gives needs a new `Attestation.format`.
"""

import io
import lzma
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any
from unicodedata import ucd_3_2_0 as unicode

from fontTools.pens.recordingPen import RecordingPen
from fontTools.ttLib import TTFont

from compliance.fonts import read_font

EM = 1000
_REGULAR, _BOLD, _FALLBACKS = "Inter-Regular.otf", "Inter-SemiBold.otf", ("unifont.otf.xz", "unifont_upper.otf.xz")
_UNITS = {_REGULAR: 2816, _BOLD: 2816} | dict.fromkeys(_FALLBACKS, 60)  # Unifont has 64, but is small beside Inter
_OPERATORS = {"moveTo": "m", "lineTo": "l", "curveTo": "c", "closePath": "h"}
_FONT_LOCK = threading.Lock()  # fontTools reads lazily

# Controls, and whatever else could hide or reorder text, are spelled out as [U+202E].
_HIDDEN = re.compile(
    "[\0-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ud800-\uf8ff\ufeff\ufff0-\uffff"
    "\U000e0000-\U0010ffff]"
)
_HINTS = re.compile("[\u200c\u200d\ufe00-\ufe0f]")  # on how to join or style their neighbours
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670"
_MARK_FLOOD = re.compile(f"(?<=[{_MARKS}]{{4}})[{_MARKS}]")
_MIRRORED = str.maketrans("()[]{}<>«»", ")(][}{><»«")


@dataclass(frozen=True)
class Glyph:
    character: str
    width: int  # in thousandths of the type size
    outline: str  # a PDF path


def glyph(character: str, bold: bool = False) -> Glyph:
    found = _find(character, bold)
    assert found, "`wrap` spells out what no font has"
    return found


def wrap(text: str, width: int, *, bold: bool = False) -> list[str]:
    """One paragraph as lines no wider than `width`, each in the order in which it is drawn, from the left."""
    lines, line, used = [], "", 0
    for word in re.findall("[^ ]+ ?", _drawable(text)):
        widths = [glyph(character, bold).width for character in word]
        # A long run without spaces, as in Chinese, breaks wherever the line ends.
        if line and used + sum(widths) > width and sum(widths) <= width // 3:
            lines.append(line)
            line, used = "", 0
        for character, advance in zip(word, widths, strict=True):
            if used + advance > width and advance and character != " ":
                lines.append(line)
                line, used = "", 0
            line, used = line + character, used + advance
    return [_left_to_right(each.rstrip(" ")) for each in (*lines, line)]


def _drawable(text: str) -> str:
    def spelled(character: str) -> str:
        return f"[U+{ord(character):04X}]"

    text = re.sub("[ \t\xa0]+", " ", unicode.normalize("NFC", text))
    text = _HINTS.sub("", "".join(_joined(text)))
    for pattern in (_HIDDEN, _MARK_FLOOD):
        text = pattern.sub(lambda found: spelled(found[0]), text)
    return "".join(character if _find(character, False) else spelled(character) for character in text)


def _joined(text: str) -> Iterator[str]:
    """An Arabic letter takes its form from its neighbours."""
    forms = _arabic_forms()
    letters = [place for place, character in enumerate(text) if unicode.category(character) != "Mn"]
    links = [
        (left, right)
        for left, right in pairwise(letters)
        if (text[left], "<initial>") in forms and (text[right], "<final>") in forms
    ]
    joins_next, joins_previous = {left for left, _ in links}, {right for _, right in links}
    for place, character in enumerate(text):
        form = ("", "<initial>", "<final>", "<medial>")[(place in joins_next) + 2 * (place in joins_previous)]
        yield forms.get((character, form), character)


@cache
def _arabic_forms() -> dict[tuple[str, str], str]:
    shapes = map(chr, (*range(0xFB50, 0xFC00), *range(0xFE80, 0xFEF5)))
    described = ((shape, unicode.decomposition(shape).split()) for shape in shapes)
    return {(chr(int(parts[1], 16)), parts[0]): shape for shape, parts in described if len(parts) == 2}


def _left_to_right(line: str) -> str:
    """Turn each run of Hebrew or Arabic around, but not the numbers within it."""
    classes = {"R": "R", "AL": "R", "L": "L", "EN": "9", "AN": "9", "NSM": "m", "CS": ",", "ES": ","}
    kinds = "".join(classes.get(unicode.bidirectional(character), " ") for character in line)
    drawn = list(line)
    for run in re.finditer("R(?:[^L]*[R9])?m*", kinds):
        start, end = run.span()
        if line[end : end + 1] == ")" and line.count("(", start, end) > line.count(")", start, end):
            end += 1
        pieces = [line[start + p.start() : start + p.end()] for p in re.finditer("9+(?:,9+)*|.", kinds[start:end])]
        drawn[start:end] = "".join(reversed(pieces)).translate(_MIRRORED)
    return "".join(drawn)


@lru_cache(maxsize=8192)
def _find(character: str, bold: bool) -> Glyph | None:
    with _FONT_LOCK:
        for font in (_BOLD if bold else _REGULAR, *_FALLBACKS):
            names, shapes = _font(font)
            if ord(character) in names:
                shape, pen, scale = shapes[names[ord(character)]], RecordingPen(), EM / _UNITS[font]
                shape.draw(pen)
                steps = (
                    " ".join([*(str(round(value * scale)) for point in points for value in point), _OPERATORS[step]])
                    for step, points in pen.value
                )
                return Glyph(character, round(shape.width * scale), " ".join(steps))
    return None


@cache
def _font(name: str) -> tuple[dict[int, str], Any]:
    data = read_font(name)
    font = TTFont(io.BytesIO(lzma.decompress(data) if name.endswith(".xz") else data))
    return font.getBestCmap(), font.getGlyphSet()
