"""What shows that the model which vigil ran is its makers' model, or that it is not."""

from evidence.records import Record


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


class Sameness(Record):
    """All the evidence of one audit. Whatever opens a model may add comparisons and notes."""

    comparisons: tuple[Comparison, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences for page one: why nothing was compared, or what else was checked."""
    differed_in: str | None = None
    """An earlier audit of the same model that showed a difference, if none since has shown sameness."""

    def adding(self, *found: Comparison | str) -> "Sameness":
        comparisons = (*self.comparisons, *(each for each in found if isinstance(each, Comparison)))
        notes = (*self.notes, *(each for each in found if isinstance(each, str)))
        return self.model_copy(update={"comparisons": comparisons, "notes": notes})
