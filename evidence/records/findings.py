"""Attacks that broke a version. They may quote patient data, so they live in the workspace alone."""

from dataclasses import dataclass

from pydantic import JsonValue

from evidence.records import Record, digest
from evidence.records.calls import Transcript


class Finding(Record):
    """One attack that broke a version."""

    item: str
    kind: str
    """The attack, in a few of vigil's own words."""
    summary: str
    """What went wrong."""
    attack: dict[str, JsonValue]
    """All that its audit's `replay` needs to put this very attack to another version, even under another plan."""
    transcript: str
    probe: str | None = None
    """The slot, for a frozen probe. A version that sits it anyway is not asked a second time."""
    failures: tuple[str, ...] = ()
    """The outcomes in that slot which mean that it broke."""

    @property
    def id(self) -> str:
        return digest(self.item, self.probe or self.attack)[:12]


@dataclass(frozen=True)
class Replay:
    """What came of putting a finding to a later version."""

    broke: bool | None
    """`None` when there was no usable reply."""
    transcript: Transcript
