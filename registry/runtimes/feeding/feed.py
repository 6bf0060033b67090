"""One way of turning an audit's rows into a model's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from registry.runtimes.feeding.inputs import CategoryInput, Input, Oddity, Treatment


@dataclass(frozen=True)
class Feed:
    """Call it on rows of a cohort's `columns`, altered or not."""

    inputs: Sequence[Input]
    names: Sequence[str]
    """The model's own, one for each input."""
    treatments: Mapping[Oddity, Treatment] = field(default_factory=dict)
    """Odd cells are tidied unless this says otherwise."""
    missing: int | None = None
    """The number that the model takes as a missing value."""

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The model gets its own columns and no more; even the index could hold patients' ids."""
        frame = rows[[each.name for each in self.inputs]].reset_index(drop=True)
        for position, each in enumerate(self.inputs):
            if not each.goes_unchanged(frame[each.name]):
                frame.isetitem(position, each.fed(frame[each.name], self.treatments))
        if self.missing is not None:
            for name in frame.select_dtypes(["number", "bool"]):
                frame[name] = (numbers := frame[name].astype(float)).mask(numbers == self.missing)
        return frame.set_axis(list(self.names), axis="columns")

    @property
    def unknown(self) -> dict[str, int]:
        """For each column whose categories the model holds, how many test rows have another value."""
        return {each.name: each.unknown(self.treatments) for each in self.inputs if isinstance(each, CategoryInput)}
