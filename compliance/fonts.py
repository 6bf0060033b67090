"""The dossier's own fonts. A character that no font has would break PDF/A, so text is fitted to them."""

import io
import unicodedata
from functools import cache
from importlib.resources import files

from fontTools.ttLib import TTFont

FONTS = ("Inter-Regular.otf", "Inter-SemiBold.otf", "DejaVuSansMono.ttf")


def read_font(name: str) -> bytes:
    return (files("compliance") / "templates" / "fonts" / name).read_bytes()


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
