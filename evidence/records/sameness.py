"""What shows that the model which vigil ran is its makers' model, or that it is not."""

from collections.abc import Mapping
from typing import Self

from pydantic import Field

from evidence.records import Record
from evidence.records.rare_labels import SMALLEST_COUNT


class Comparison(Record):
    """How far vigil's outputs lie from a set of the makers' own. It does not say for which cases."""

    source: str
    """Whose outputs they are, as in "the version's expected outputs"."""
    tolerance: float
    differences: tuple[tuple[float, int], ...]
    """Each size of difference, to two digits, with its number of cases."""
    unanswered: int = 0
    """Cases for which the makers got an output and vigil none."""
    proves: bool = False
    """Whether agreement is proof. A few example rows can show a difference, but not that there is none."""


class UnknownValues(Record):
    """How many test rows hold a value that is not among the model's own categories. It does not say which values."""

    rows: int
    allowed: float
    """The plan's limit on their share, in any one column."""
    columns: dict[str, int]
    """A count that is within `SMALLEST_COUNT` of none, or of all, stands as that."""

    @classmethod
    def of(cls, counts: Mapping[str, int], rows: int, allowed: float) -> Self:
        def shown(count: int) -> int:
            return 0 if count < SMALLEST_COUNT else rows if rows - count < SMALLEST_COUNT else count

        return cls(rows=rows, allowed=allowed, columns={name: shown(count) for name, count in counts.items()})


class Sameness(Record):
    """All the evidence of one audit. Whatever opens a model may add comparisons and notes."""

    comparisons: tuple[Comparison, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences for page one: why nothing was compared, or what else was checked."""
    differed_in: str | None = None
    """An earlier audit of the same model that showed a difference, if none since has shown sameness."""
    unknown: UnknownValues | None = Field(default=None, exclude_if=lambda unknown: unknown is None)
    """Only of a model whose categories can be read."""

    def adding(self, *found: Comparison | str) -> "Sameness":
        comparisons = (*self.comparisons, *(each for each in found if isinstance(each, Comparison)))
        notes = (*self.notes, *(each for each in found if isinstance(each, str)))
        return self.model_copy(update={"comparisons": comparisons, "notes": notes})
