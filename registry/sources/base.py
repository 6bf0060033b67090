"""What every registry offers."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from evidence.records.versions import Version


@dataclass(frozen=True)
class Listing:
    """A version as a registry lists it, before anything is fetched."""

    model: str
    version: str
    stamp: str
    """Cheap to get, and changes when the version probably has."""
    tags: Mapping[str, str] = field(default_factory=dict)
    aliases: frozenset[str] = frozenset()
    approved: bool = False
    """Whether the registry's own status allows it to be deployed, be it now or in a rollback."""

    @property
    def origin(self) -> str:
        """The version's address, for errors and for a `Submission` that has no version file."""
        return f"models:/{self.model}/{self.version}"


@dataclass(frozen=True)
class Submission:
    """A version with its files at hand."""

    version: Version
    origin: str
    """The version file's absolute path, or `models:/<model>/<version>`."""
    files: Mapping[str, Path | bytes] = field(default_factory=dict)
    """The model file or its predictions, and the training table, by SHA-256."""


class Registry(Protocol):
    """A source of model versions. An adapter that subclasses this needs only `versions` and `fetch`.

    Methods raise `ServiceError` when the registry is out of reach, and `InputError` for a bad version.
    """

    def versions(self, model: str | None = None) -> list[Listing]:
        """Every version, or one model's, oldest first. A bad version is listed too: `fetch` says what is wrong."""

    def fetch(self, listing: Listing) -> AbstractContextManager[Submission]:
        """The version with its files, which last as long as the context."""

    def annotate(self, listing: Listing, tags: Mapping[str, str]) -> None:
        """Write results back, where the registry has a place for them. The last matters most."""
        return

    def set_alias(self, listing: Listing, alias: str) -> None:
        """Point an alias at this version, where the registry has aliases."""
        return

    def remove_alias(self, listing: Listing, alias: str) -> None:
        """Take an alias away, if it points at this version."""
        return
