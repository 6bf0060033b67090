"""Where on a sealed dossier each signature goes, and its lines.

No page can be added after sealing, as validators would call that tampering. Signatures fill the space that the
last page keeps for them. What does not fit there, or a dossier that has no such page, uses the side margins.
The places follow from the sealed file and the signatures alone, so that a verifier can work them out again.

A signature that does not fit is refused, never cut. A name may be in any script, though Indic conjuncts are not formed;
`vigil verify` prints the exact text.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from pyhanko.pdf_utils.reader import PdfFileReader

from compliance.seal.signature_page.attestation import SIGNATURE_LIMIT, Attestation
from compliance.seal.signature_page.text import EM, wrap
from evidence.errors import InputError

INSET = 8  # between a panel's ends and its text; all lengths are in points
_GAP = 6
_PARAGRAPHS = 12  # a statement with more has its line breaks shown as ¶

# The blank side margins of an A4 page are 51 wide, and a printer cannot reach the outer 12.
_LEFT_MARGIN_ENDS, _RIGHT_MARGIN_STARTS = 47, 548
_STRIP_BOTTOM, _STRIP_LENGTH, _STRIP_LINES = 52, 736, 4


@dataclass(frozen=True)
class Line:
    text: str
    size: int
    leading: int
    bold: bool = False
    muted: bool = False


@dataclass(frozen=True)
class Panel:
    """A box of text. In a margin it is turned, and reads upwards."""

    field: str
    page: int
    left: int
    bottom: int
    length: int  # along the lines
    depth: int  # across them
    lines: tuple[Line, ...]
    turned: bool = False

    @property
    def rectangle(self) -> tuple[int, int, int, int]:
        width, height = (self.depth, self.length) if self.turned else (self.length, self.depth)
        return self.left, self.bottom, self.left + width, self.bottom + height


def lay_out(sealed: PdfFileReader, attestations: Sequence[Attestation]) -> list[Panel]:
    """The panels of the last of these signatures. Readers allow a field one box, so each is signed in turn."""
    if len(attestations) > SIGNATURE_LIMIT:
        raise InputError("the dossier", f"it has {SIGNATURE_LIMIT} signatures", "No more can be added to it.")
    page, left, top, length, floor = _reserved_space(sealed) or (0, 0, 0, 0, 0)
    margins = product(range(sealed.root["/Pages"]["/Count"]), ("left", "right"))
    panels: list[Panel] = []
    for number, attestation in enumerate(attestations, 1):
        lines = tuple(_block(number, attestation, length)) if length else ()
        depth = sum(line.leading for line in lines) + INSET
        if lines and top - depth >= floor:
            panels = [Panel(field_name(number), page, left, top - depth, length, depth, lines)]
            top -= depth + _GAP
            continue
        parts = _strips(number, attestation)
        panels = [
            _in_margin(field_name(number, part), *margin, strip)
            for (part, strip), margin in zip(enumerate(parts, 1), margins, strict=False)
        ]
        # A page that is left blank says that nobody has signed.
        if len(panels) < len(parts) or (lines and number == 1):
            raise InputError("the dossier", "it has no room left to show this signature", "Try a shorter statement.")
    return panels


def field_name(number: int, part: int = 1) -> str:
    return f"Signature {number}" + (f", part {part}" if part > 1 else "")


def _in_margin(field: str, page: int, side: str, lines: tuple[Line, ...]) -> Panel:
    depth = sum(line.leading for line in lines) + 3
    left = _LEFT_MARGIN_ENDS - depth if side == "left" else _RIGHT_MARGIN_STARTS
    return Panel(field, page, left, _STRIP_BOTTOM, _STRIP_LENGTH, depth, lines, turned=True)


def _block(number: int, signed: Attestation, length: int) -> Iterator[Line]:
    yield from _set(signed.name, length, 11, 15, bold=True)
    yield from _set(f"{signed.act} on {signed.time}", length, 9, 12)
    yield from _set(f"Electronic signature {number}, by the account {signed.username}", length, 7, 10, muted=True)
    yield from _set(f"SHA-256 of the sealed dossier: {signed.dossier}", length, 7, 12, muted=True)
    paragraphs = _paragraphs(signed)
    for paragraph in paragraphs if len(paragraphs) <= _PARAGRAPHS else [" ¶ ".join(paragraphs)]:
        yield from _set(paragraph, length, 8, 11)


def _strips(number: int, signed: Attestation) -> list[tuple[Line, ...]]:
    def small(text: str, **style: bool) -> list[Line]:
        return _set(text, _STRIP_LENGTH, 7, 8, **style)

    lines = [
        *small(f"{signed.act} on {signed.time}: {signed.name}", bold=True),
        *small(
            f"Electronic signature {number}, added after sealing · SHA-256 of the sealed dossier: {signed.dossier}"
            f" · Account: {signed.username}",
            muted=True,
        ),
        *(small(" ¶ ".join(paragraphs)) if (paragraphs := _paragraphs(signed)) else ()),
    ]
    parts = [tuple(lines[:_STRIP_LINES])]
    for start in range(_STRIP_LINES, len(lines), _STRIP_LINES - 1):
        heading = small(f"Electronic signature {number}, continued", muted=True)
        parts.append((*heading, *lines[start : start + _STRIP_LINES - 1]))
    return parts


def _paragraphs(signed: Attestation) -> list[str]:
    """In quotation marks, so that a statement cannot pass for the lines above it."""
    paragraphs = [each for line in re.split("[\r\n]", signed.statement or "") if (each := line.strip(" \t"))]
    return ("Statement: “" + "\n".join(paragraphs) + "”").split("\n") if paragraphs else []


def _set(text: str, length: int, size: int, leading: int, *, bold: bool = False, muted: bool = False) -> list[Line]:
    width = (length - 2 * INSET) * EM // size
    return [Line(line, size, leading, bold, muted) for line in wrap(text, width, bold=bold)]


def _reserved_space(sealed: Any) -> tuple[int, int, int, int, int] | None:
    """Page, left, top, length and floor, from the two anchors in `signatures.html`."""
    try:
        listed = sealed.root["/Names"]["/Dests"]["/Names"]
        anchors = {str(listed[place]): listed[place + 1] for place in range(0, len(listed), 2)}
        start, end = anchors["signature-space"], anchors["signature-space-end"]
    except KeyError:
        return None
    pages = sealed.root["/Pages"]["/Kids"]
    page = [pages.raw_get(number).idnum for number in range(len(pages))].index(start.raw_get(0).idnum)
    if end.raw_get(0).idnum != start.raw_get(0).idnum:
        return None
    left = int(start[2])
    return page, left, int(start[3]), int(pages[page]["/MediaBox"][2]) - 2 * left, int(end[3])
