"""A document as PDF/A, with its data attached."""

from functools import cache
from unicodedata import normalize

from jinja2 import Template

from compliance.fonts import FALLBACK, legible, needs_fallback
from compliance.reports.attached import Attached
from compliance.reports.documents.content import ATTACHMENT, Document
from compliance.reports.drawing.pdf import draw, templates


def to_pdf(document: Document, *attached: Attached) -> bytes:
    data = Attached(ATTACHMENT, "The document as data", document.model_dump_json(indent=1).encode())
    return draw(to_html(document), document.issued_at, data, *attached)


def to_html(document: Document) -> str:
    fallback = FALLBACK if any(map(needs_fallback, set(normalize("NFC", document.model_dump_json())))) else None
    return _template().render(d=document, c=document.content, fallback=fallback)


@cache
def _template() -> Template:
    in_any_script = templates().overlay(finalize=lambda value: legible(value) if type(value) is str else value)
    return in_any_script.get_template("documents/document.html")
