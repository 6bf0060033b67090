"""What a person's signature says (21 CFR 11.50), and of which dossier (11.70)."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, field_validator

from evidence.records import Record

FORMAT = 1
NAME_LIMIT = 200
STATEMENT_LIMIT = 2000
SIGNATURE_LIMIT = 12  # for one dossier

Meaning = Literal["authored", "reviewed", "approved", "rejected"]
Subject = Literal["dossier", "root cause", "disposition"]
_Name = Annotated[str, Field(max_length=NAME_LIMIT, pattern=r"\S")]


class Attestation(Record):
    """The service's word that a person, whose identity it had just checked, signed."""

    format: Literal[1] = 1
    """Also fixes how the signature is drawn, since verifying draws it again."""
    name: _Name
    username: _Name
    at: AwareDatetime
    meaning: Meaning
    subject: Subject = "dossier"
    statement: str | None = Field(default=None, max_length=STATEMENT_LIMIT)
    dossier: str = Field(pattern=r"^[0-9a-f]{64}$")
    """The SHA-256 of the file as it was sealed."""

    @field_validator("at")
    @classmethod
    def _in_utc(cls, at: datetime) -> datetime:
        return at.astimezone(UTC)

    @property
    def act(self) -> str:
        """Such as "Approved the dossier"."""
        return f"{self.meaning.capitalize()} the {self.subject}"

    @property
    def time(self) -> str:
        return f"{self.at:%Y-%m-%d %H:%M:%S} UTC"
