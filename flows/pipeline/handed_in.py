"""Versions that were handed in through the portal or the API. The ledger lists them, and the workspace has their files.

They are in no registry, so none gets a tag or an alias there. In all else the watcher treats them as it does others.
"""

from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection

from compliance.records.events import Event
from evidence.records.versions import Version
from evidence.stores import ledger
from flows.pipeline.runs import HANDED_IN
from registry.sources.base import Listing, Submission


class HandIn(Event):
    KIND = "hand-in"

    audit: str
    at: datetime
    by: str
    username: str
    """Of the person who chose the version, or of the token's owner."""
    version: Version
    source: str
    """The name of its file, its column or its address."""
    again: bool = False
    """Whether `by` only asked for another audit of what `username` had handed in."""

    def describe(self) -> str:
        if self.again:
            return f"{self.by} asked for version {self.version.version} to be audited again."
        return f"{self.by} handed in version {self.version.version}: {self.source}."

    @property
    def submission(self) -> Submission:
        return Submission(self.version, HANDED_IN + self.source)


@dataclass(frozen=True)
class HandedListing(Listing):
    submission: Submission = field(kw_only=True)


def hand_ins(connection: Connection, **equal: str) -> list[HandIn]:
    """Oldest first, narrowed by `model`."""
    return [HandIn.model_validate_json(entry.body) for entry in ledger.entries(connection, kind=HandIn.KIND, **equal)]


def with_handed_in(connection: Connection, registered: list[Listing]) -> list[Listing]:
    """The registry's versions, and then these. A number that the registry has come to use is the registry's."""
    taken = {(each.model, each.version) for each in registered}
    latest = {(each.version.model, each.version.version): each for each in hand_ins(connection)}
    return registered + [
        HandedListing(*name, stamp=each.audit, submission=each.submission)
        for name, each in latest.items()
        if name not in taken
    ]
