"""A plan's `data` section: which tables, and what their columns are."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from evidence.records import Record

Fraction = Annotated[float, Field(ge=0, le=1)]
Label = Annotated[str, BeforeValidator(lambda label: str(label) if isinstance(label, int | float) else label)]


class DataSpec(Record):
    test: str
    train: str | None = None
    label: str
    positive: Label = "1"
    negative: tuple[Label, ...] | None = None
    """The other labels. Needed only where a stray one could not be told from a real one."""
    threshold: Fraction = 0.5
    threshold_range: tuple[Fraction, Fraction] | None = None
    """Where a version may retune its threshold."""
    subgroups: tuple[str, ...] = ()
    patient: str | None = None
    features: tuple[str, ...] | None = None
    categorical: tuple[str, ...] = ()
    """Columns of numeric codes, which an attack must not treat as quantities."""
    text: tuple[str, ...] = ()
    """Columns that reach the model as text, even where every value looks like a number."""
    missing_values: tuple[str, ...] | None = None
    """The spellings of a missing value, in place of the usual ones. An empty cell is always missing."""
    source: str | None = None
    period: str | None = None
    inclusion: str | None = None
    reference_standard: str | None = None
    sequestration: str | None = None

    @model_validator(mode="after")
    def _roles_are_apart(self) -> Self:
        if self.threshold_range and not self.threshold_range[0] <= self.threshold <= self.threshold_range[1]:
            raise ValueError("`threshold` lies outside `threshold_range`. Write the range as [lowest, highest].")
        others = {name.strip().casefold() for name in (*self.subgroups, *(self.features or ()))}
        for key, column in (("label", self.label), ("patient", self.patient)):
            if column and column.strip().casefold() in others:
                raise ValueError(f"the `{key}` column is also a subgroup or feature. Give it one role.")
        return self
