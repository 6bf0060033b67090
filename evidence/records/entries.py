"""One entry of the ledger, which can be read and checked without the database."""

from dataclasses import dataclass
from datetime import datetime

from evidence.records import digest


@dataclass(frozen=True)
class Entry:
    position: int
    format: int
    time: str
    kind: str
    model: str
    subject: str | None
    """What the entry is about, where there may be only one of its kind: an audit has one decision and one seal."""
    body: str
    previous: str
    hash: str = ""

    @property
    def at(self) -> datetime:
        return datetime.fromisoformat(self.time)

    def expected_hash(self) -> str:
        return digest(
            self.format, self.position, self.time, self.kind, self.model, self.subject, self.body, self.previous
        )
