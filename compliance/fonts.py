"""The dossier's own fonts. A character that no font has would break PDF/A, so text is fitted to them."""

import io
import lzma
import re
import unicodedata
from functools import cache
from importlib.resources import files

from fontTools.ttLib import TTFont

FONTS = ("Inter-Regular.otf", "Inter-SemiBold.otf", "DejaVuSansMono.ttf")
FALLBACK = "unifont.otf.xz"
"""It has every script, and is slow to load."""
# Letters and marks that are invisible, or are taken for emoji.
_UNFIT = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u20e3\u2139\u3030\u303d\u3164\ufe00-\ufe0f\uffa0]")


def read_font(name: str) -> bytes:
    return (files("compliance") / "templates" / "fonts" / name).read_bytes()


@cache
def unpacked_font(name: str) -> bytes:
    return lzma.decompress(read_font(name)) if name.endswith(".xz") else read_font(name)


@cache
def _covered() -> frozenset[str]:
    glyphs = TTFont(io.BytesIO(read_font(FONTS[0]))).getBestCmap()
    return frozenset(character for character in map(chr, glyphs) if character.isprintable()) | {"\n", "\u00a0"}


def printable(text: str) -> str:
    """Spell out what the fonts lack, as [U+4E2D]. `dossier.json` keeps the original."""
    covered = _covered()
    return "".join(
        character if character in covered else " " if character.isspace() else f"[U+{ord(character):04X}]"
        for character in unicodedata.normalize("NFC", text)
    )


def legible(text: str) -> str:
    """Like `printable`, but keeping the letters, digits and punctuation of other scripts, which need `FALLBACK`."""
    return "".join(each if needs_fallback(each) else printable(each) for each in unicodedata.normalize("NFC", text))


def needs_fallback(character: str) -> bool:
    """Symbols stay spelled out, since Pango draws an emoji in whatever font the machine has."""
    if character in _covered() or character > "\uffff" or _UNFIT.match(character):
        return False
    return unicodedata.category(character)[0] in "LMNP" and ord(character) in _other_scripts()


@cache
def _other_scripts() -> frozenset[int]:
    return frozenset(TTFont(io.BytesIO(unpacked_font(FALLBACK)))["cmap"].getBestCmap())
