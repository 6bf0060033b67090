"""A document as data. Both its forms are drawn from this alone, and the sealed one carries it as `document.json`."""

import io
import json
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator
from pypdf import PdfReader

from compliance.plan.monitoring import Period
from compliance.reports.attached import Attached, not_on_page_one
from evidence.errors import IntegrityError
from evidence.records import Record, sha256
from evidence.records.exhibits import Lines

FORMAT = 1
ATTACHMENT = "document.json"

Style = Literal["plain", "strong", "absent", "code", "to write", "pass", "fail", "inconclusive", "invalid"]


class Text(Record):
    """A cell that is more than plain words."""

    text: str
    note: str = ""
    """In small print beneath it."""
    style: Style = "plain"


Cell = str | Text

UNWRITTEN = Text(text="To be written", style="to write")
"""A cell that vigil cannot fill."""


class Heading(Record):
    kind: Literal["heading"] = "heading"
    text: str
    minor: bool = False


class Paragraph(Record):
    kind: Literal["paragraph"] = "paragraph"
    text: str
    note: bool = False
    """Whether it is small print."""


class Bullets(Record):
    kind: Literal["bullets"] = "bullets"
    items: tuple[str, ...]


class Facts(Record):
    kind: Literal["facts"] = "facts"
    rows: tuple[tuple[str, Cell], ...]


class Table(Record):
    kind: Literal["table"] = "table"
    columns: dict[str, int]
    """Each one's header, and its share of the width."""
    rows: tuple[tuple[Cell, ...], ...]

    @model_validator(mode="after")
    def _is_rectangular(self) -> Self:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError("each row needs one cell for each column")
        return self

    @property
    def shares(self) -> list[float]:
        return [width / sum(self.columns.values()) for width in self.columns.values()]


class Charts(Record):
    kind: Literal["charts"] = "charts"
    charts: tuple[Lines, ...]


class ToWrite(Record):
    """A place for what only the document's `author` can say."""

    kind: Literal["to write"] = "to write"
    what: str


Block = Annotated[Heading | Paragraph | Bullets | Facts | Table | Charts | ToWrite, Field(discriminator="kind")]


class Section(Record):
    title: str
    blocks: tuple[Block, ...] = Field(min_length=1)


class Content(Record):
    """What a document says. It holds nothing of when it was asked for, so that the same record gives the same one."""

    kind: str
    """As commands and file names spell it, such as `change-plan`."""
    title: str
    model: str
    subject: str
    """What of the model it is about, such as "Version 3"."""
    period: Period | None = None
    author: str = "the manufacturer"
    """Whose the places that are left to write are."""
    headline: str
    """Its finding in one line, which `verify` looks for on page one. So it quotes no user."""
    tone: Literal["neutral", "warning", "alarm"] = "neutral"
    lead: str = ""
    facts: tuple[tuple[str, Cell], ...] = ()
    caveats: tuple[str, ...] = ()
    sections: tuple[Section, ...]

    @property
    def unwritten(self) -> int:
        """How many places are left to write."""
        blocks = [Facts(rows=self.facts), *(block for section in self.sections for block in section.blocks)]
        cells = [cell for block in blocks if isinstance(block, Facts | Table) for row in block.rows for cell in row]
        marked = sum(isinstance(cell, Text) and cell.style == "to write" for cell in cells)
        return marked + sum(isinstance(block, ToWrite) for block in blocks)


class Draft(NamedTuple):
    """A document that is ready to be sealed, with the files that its PDF is to carry."""

    content: Content
    attached: tuple[Attached, ...] = ()


class Document(Record):
    """Content, as it was issued."""

    format: int = FORMAT
    id: str
    issued_at: datetime
    by: str | None
    """Absent when the plan's schedule asked for it."""
    content: Content
    attachments: dict[str, str]
    """The SHA-256 of each other file that the PDF carries, by name."""
    previous: str | None
    """The SHA-256 of the model's last document of this kind."""
    ledger_position: int
    ledger_hash: str
    sealed_by: str
    certificate: str
    development: bool

    @property
    def caveats(self) -> Iterator[str]:
        yield from self.content.caveats
        if count := self.content.unwritten:
            places = "1 marked place is" if count == 1 else f"{count:,} marked places are"
            yield f"It is not complete: {places} for {self.content.author} to write."
        if self.development:
            yield "The seal was made with a development certificate, which identifies no organisation."

    @property
    def sections(self) -> tuple[Section, ...]:
        """The content's, and a last one about the sealed file."""
        about = Paragraph(
            text="The seal shows which installation issued the PDF and that no byte has changed since. It is not a "
            f"person's signature. The PDF carries all that it says as data, in {ATTACHMENT}. To check it, with no "
            "server: vigil verify FILE.pdf --trust CA.pem"
        )
        hashes = facts(
            ("Asked for by", self.by or "The plan's schedule"),
            ("Sealed by", self.sealed_by),
            ("Seal certificate", code(self.certificate)),
            (f"Ledger entry {self.ledger_position}", code(self.ledger_hash)),
            ("The last of its kind", code(self.previous) if self.previous else "None: this is the model's first"),
            *((f"Attached: {name}", code(hashed)) for name, hashed in self.attachments.items()),
            ("Format", f"Document {self.format}. All hashes are SHA-256."),
        )
        return *self.content.sections, section("The sealed file", about, hashes)


def section(title: str, *blocks: Block | str | None) -> Section:
    """A string is a paragraph. `None`, and a list or table with nothing in it, are left out."""
    given = (Paragraph(text=each) if isinstance(each, str) else each for each in blocks if each)
    filled = (each for each in given if all(getattr(each, part, True) for part in ("rows", "items", "charts")))
    return Section(title=title, blocks=tuple(filled))


def facts(*rows: tuple[str, Cell | None]) -> Facts:
    """A value of `None` is left to write."""
    return Facts(rows=tuple((name, UNWRITTEN if value is None else value) for name, value in rows))


def table(columns: dict[str, int], rows: Iterable[Iterable[Cell]]) -> Table:
    return Table(columns=columns, rows=tuple(map(tuple, rows)))


def note(text: str) -> Paragraph:
    return Paragraph(text=text, note=True)


def code(text: str) -> Text:
    return Text(text=text, style="code")


def day(at: date) -> str:
    return f"{at.day} {at:%B %Y}"


def moment(at: datetime) -> str:
    return f"{day(at)}, {at:%H:%M} UTC"


def read_document(pdf: bytes) -> tuple[Document, list[str]] | None:
    """A sealed document's data, and where the file differs from them. `None` for any other file."""
    try:
        reader = PdfReader(io.BytesIO(pdf))
        if ATTACHMENT not in reader.attachments:
            return None
        (attached,) = reader.attachments[ATTACHMENT]
        if json.loads(attached)["format"] > FORMAT:
            raise IntegrityError("A newer vigil wrote this document. Upgrade vigil to read it.")
        document = Document.model_validate_json(attached)
    except (KeyError, TypeError, ValueError):
        raise IntegrityError(f"The file is sealed, but its {ATTACHMENT} cannot be read.") from None
    return document, list(_contradictions(document, reader))


def _contradictions(document: Document, reader: PdfReader) -> Iterator[str]:
    yield from not_on_page_one(reader, id=document.id, title=document.content.title, finding=document.content.headline)
    for name, hashed in document.attachments.items():
        if [sha256(each) for each in reader.attachments.get(name, [])] != [hashed]:
            yield f"The attached {name} is not the one that the document names."
