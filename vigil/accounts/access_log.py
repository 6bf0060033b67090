"""Who took a file away, and who read a transcript. The entry is written before anything is handed over."""

from datetime import datetime

from compliance.records.events import Event
from flows.installation import Installation


class Download(Event):
    KIND = "download"

    at: datetime
    by: str
    what: str
    file: str
    sha256: str | None = None
    """Absent for what is sent as it is read."""
    audit: str | None = None

    def describe(self) -> str:
        return f"{self.by} downloaded {self.what}."


class TranscriptRead(Event):
    KIND = "transcript"

    at: datetime
    by: str
    audit: str
    case: str
    transcript: str

    def describe(self) -> str:
        return f"{self.by} read the transcript of case {self.case} in audit {self.audit}."


class CasesRead(Event):
    KIND = "worst cases"

    at: datetime
    by: str
    audit: str

    def describe(self) -> str:
        return f"{self.by} read the worst cases of audit {self.audit}."


class TableRead(Event):
    KIND = "table preview"

    at: datetime
    by: str
    draft: str
    sha256: str

    def describe(self) -> str:
        return f"{self.by} read the first rows of the table in a draft plan."


def log_access(
    installation: Installation, model: str, event: Download | TranscriptRead | CasesRead | TableRead
) -> None:
    with installation.database.writing() as connection:
        event.append(connection, model)


KINDS = (Download.KIND, TranscriptRead.KIND, CasesRead.KIND, TableRead.KIND)
"""They change nothing about a model."""
