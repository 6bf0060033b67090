"""A model's sealed documents."""

from datetime import datetime
from typing import Self

from pydantic import Field

from compliance.records.events import ReportSeal
from compliance.records.history import History
from evidence.records import Record


class DocumentRow(Record):
    document: str
    kind: str
    title: str
    subject: str
    headline: str
    issued_at: datetime
    by: str | None = Field(description="Null if the plan's schedule asked for it.")
    sha256: str
    editable: bool = Field(description="Whether it has a Word copy. A report of an earlier release has none.")
    superseded_by: str | None = Field(description="The latest document of its kind and subject, if that is another.")

    @classmethod
    def of(cls, filed: ReportSeal, latest: ReportSeal) -> Self:
        return cls(
            **filed.model_dump(include={"kind", "title", "by", "headline"}),
            document=filed.report,
            subject=filed.about,
            issued_at=filed.at,
            sha256=filed.file.sha256,
            editable=filed.says is not None,
            superseded_by=None if latest.report == filed.report else latest.report,
        )


def documents(history: History) -> list[DocumentRow]:
    """Newest first."""
    latest = {(each.kind, each.about): each for each in history.documents}
    return [DocumentRow.of(each, latest[each.kind, each.about]) for each in reversed(history.documents)]
