"""The threat model, as a plan writes it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from evidence.records import Record
from evidence.records.data_spec import Labels, Names


class FeatureThreat(Record):
    """What may be done to one feature. Whatever is left out is read from the data."""

    budget: float | None = Field(default=None, ge=0, le=100)
    """The largest change, in training standard deviations."""
    change: float | None = Field(default=None, ge=0)
    """The largest change, in the feature's own unit."""
    min: float | None = None
    max: float | None = None
    kind: Literal["continuous", "integer", "categorical"] | None = None
    values: Labels | None = None
    """The categories that it may be changed to."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.budget is not None and self.change is not None:
            raise ValueError("both `budget` (in standard deviations) and `change` (in units) are given. Keep one.")
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("`min` is not below `max`. To hold a feature still, list it under `fixed`.")
        if self.is_category and self.is_quantity:
            raise ValueError("a category has no `budget`, `change` or bounds, and a quantity has no `values`.")
        if self.values == ():
            raise ValueError("`values` is empty. To hold a feature still, list it under `fixed`.")
        return self

    @property
    def is_category(self) -> bool:
        return self.kind == "categorical" or self.values is not None

    @property
    def is_quantity(self) -> bool:
        limits = (self.budget, self.change, self.min, self.max)
        return self.kind in {"continuous", "integer"} or any(limit is not None for limit in limits)


class Settings(Record):
    budget: float = Field(default=0.25, gt=0, le=100)
    """How far each quantity may be moved, all at once, in training standard deviations."""
    features: dict[str, FeatureThreat] = Field(default_factory=dict)
    fixed: Names = ()
    """Features that cannot be changed. So are the plan's subgroups, unless they stand under `features`."""
    category_changes: int = Field(default=0, ge=0, le=5)
    """How many of a patient's categories may be changed."""
    within_observed_range: bool = True
    """Whether a quantity without `min` or `max` stays inside the range of the plan's data."""
    evasion_rows: int = Field(default=1000, ge=10, le=50_000)
    """The most test rows of each class to attack."""
    boundary_rows: int = Field(default=1000, ge=10, le=50_000)
    membership_rows: int = Field(default=2500, ge=10, le=50_000)
    """The most rows of each class, from each of the two tables."""
    shadows: int = Field(default=8, ge=4, le=64, multiple_of=2)
