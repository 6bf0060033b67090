"""The files that a PDF carries, and whether its first page agrees with them."""

from collections.abc import Iterator
from typing import NamedTuple

from pypdf import PdfReader


class Attached(NamedTuple):
    name: str
    description: str
    data: bytes


def not_on_page_one(reader: PdfReader, **shown: str) -> Iterator[str]:
    first_page = "".join(reader.pages[0].extract_text().split())
    for what, words in shown.items():
        if "".join(words.split()) not in first_page:
            yield f"Page one does not show the {what} of the attached data."
