"""The dossier's own fonts. A character that no font has would break PDF/A, so text is fitted to them."""

import base64
import io
import unicodedata
from functools import cache
from importlib.resources import files

from fontTools.ttLib import TTFont

_FACES = (
    ("Dossier", 400, "Inter-Regular.otf"),
    ("Dossier", 600, "Inter-SemiBold.otf"),
    ("Dossier Mono", 400, "DejaVuSansMono.ttf"),
)


def _read(name: str) -> bytes:
    return (files("compliance") / "templates" / "fonts" / name).read_bytes()


@cache
def font_faces() -> str:
    return "".join(
        f'@font-face {{ font-family: "{family}"; font-weight: {weight}; '
        f'src: url("data:font/sfnt;base64,{base64.b64encode(_read(name)).decode()}"); }}'
        for family, weight, name in _FACES
    )


@cache
def _covered() -> frozenset[str]:
    glyphs = TTFont(io.BytesIO(_read(_FACES[0][2]))).getBestCmap()
    return frozenset(character for character in map(chr, glyphs) if character.isprintable()) | {"\n", "\u00a0"}


def printable(text: str) -> str:
    """Spell out what the fonts lack, as [U+4E2D]. `dossier.json` keeps the original."""
    covered = _covered()
    return "".join(
        character if character in covered else " " if character.isspace() else f"[U+{ord(character):04X}]"
        for character in unicodedata.normalize("NFC", text)
    )
