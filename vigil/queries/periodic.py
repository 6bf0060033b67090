"""A model's periodic reports."""

from datetime import date, datetime
from typing import Self

from pydantic import Field

from compliance.records.events import ReportSeal
from evidence.records import Record, sha256
from evidence.stores.database import now
from flows.installation import Installation
from flows.periodic.report import fetch_report
from vigil.queries.access_log import Download
from vigil.queries.histories import model_history


class ReportRow(Record):
    report: str
    since: date
    until: date
    issued_at: datetime
    by: str | None = Field(description="Null if the plan's schedule asked for it.")
    headline: str
    sha256: str

    @classmethod
    def of(cls, filed: ReportSeal) -> Self:
        named = filed.model_dump(include={"report", "by", "headline"})
        return cls(**named, **filed.period.model_dump(), issued_at=filed.at, sha256=filed.file.sha256)


def take_report(installation: Installation, model: str, report: str, by: str) -> tuple[str, bytes]:
    history = model_history(installation, model, afresh=True)
    name, data = fetch_report(installation, history, report)
    event = Download(at=now(), by=by, what=f"the periodic report {report}", file=name, sha256=sha256(data))
    with installation.database.writing() as connection:
        event.append(connection, history.model)
    return name, data
