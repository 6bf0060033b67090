"""A document as PDF/A, with its data attached."""

from compliance.reports.attached import Attached
from compliance.reports.documents.content import ATTACHMENT, Document
from compliance.reports.drawing.pdf import draw, templates


def to_pdf(document: Document, *attached: Attached) -> bytes:
    data = Attached(ATTACHMENT, "The document as data", document.model_dump_json(indent=1).encode())
    return draw(to_html(document), document.issued_at, data, *attached)


def to_html(document: Document) -> str:
    return templates().get_template("documents/document.html").render(d=document, c=document.content)
