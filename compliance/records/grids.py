"""Several versions' observations on several test sets, as an evidence bundle keeps them. They decide nothing."""

from collections.abc import Iterable

from pydantic import Field

from evidence.records import Record
from evidence.records.observations import Observation


class CaseSet(Record):
    """One test set."""

    key: str
    """A digest of its files."""
    plan: int
    """The first plan under which it was used."""
    patients: dict[str, str] = Field(default_factory=dict)
    """For each cluster, a keyed hash of its cases that is the same in any set. Empty if the set could not be read."""


class Cell(Record):
    """One version on one set: its observations, or why there are none."""

    lines: str = ""
    """As JSON lines, which most readers of a bundle never parse."""
    reason: str | None = None
    audited: bool = False
    """Whether the version had an audit of its own on this set."""

    @classmethod
    def of(cls, rows: Iterable[Observation], *, audited: bool) -> "Cell":
        return cls(lines="\n".join(row.model_dump_json(exclude_defaults=True) for row in rows), audited=audited)

    def rows(self) -> list[Observation]:
        return [Observation.model_validate_json(line) for line in self.lines.split("\n") if line]


class VersionCells(Record):
    version: str
    key: str
    """A digest of its bytes and of how it makes decisions."""
    cells: tuple[Cell, ...]
    """One for each set."""


class Grid(Record):
    """Sets and versions are oldest first. The last cell is this audit's, and its rows are the measurement's."""

    audit: str
    metrics: tuple[str, ...]
    sets: tuple[CaseSet, ...]
    versions: tuple[VersionCells, ...]
    previous: int | None = None
    """Which of `versions` the last is compared with."""
