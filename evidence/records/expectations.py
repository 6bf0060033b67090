"""The Great Expectations checks that a task or a plan asks of test and production data.

The types and their arguments are a closed list. The library also has row conditions, suite parameters and SQL
expectations, which would run text from the plan as code.
"""

import math
import re
from textwrap import shorten
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, field_validator, model_serializer, model_validator

from evidence.errors import suggest
from evidence.records import Record

_RANGE = "min_value? max_value? strict_min? strict_max?"
ROW_BY_ROW = {
    "expect_column_values_to_not_be_null": "column mostly?",
    "expect_column_values_to_be_null": "column mostly?",
    "expect_column_values_to_be_between": f"column {_RANGE} mostly?",
    "expect_column_values_to_be_in_set": "column value_set mostly?",
    "expect_column_values_to_not_be_in_set": "column value_set mostly?",
    "expect_column_values_to_match_regex": "column regex mostly?",
    "expect_column_values_to_not_match_regex": "column regex mostly?",
    "expect_column_value_lengths_to_be_between": "column min_value? max_value? mostly?",
    "expect_column_pair_values_a_to_be_greater_than_b": "column_A column_B or_equal? mostly?",
    "expect_column_pair_values_to_be_equal": "column_A column_B mostly?",
}
"""Each type with its arguments, the optional ones marked."""
OF_TOTALS = {
    "expect_table_row_count_to_be_between": "min_value? max_value?",
    **{f"expect_column_{figure}_to_be_between": f"column {_RANGE}" for figure in ("mean", "min", "max")},
}
"""Their figure can be put together from those of batches."""
OF_WHOLE_TABLES = {
    "expect_column_values_to_be_unique": "column mostly?",
    "expect_column_distinct_values_to_contain_set": "column value_set",
    "expect_column_unique_value_count_to_be_between": "column min_value? max_value?",
    **{f"expect_column_{figure}_to_be_between": f"column {_RANGE}" for figure in ("median", "stdev")},
}
"""They need a whole column in memory, and so are not for production data."""
_TYPES = ROW_BY_ROW | OF_TOTALS | OF_WHOLE_TABLES
_WORDS = {
    "column_values_to_not_be_null": "Column {} is filled in",
    "column_values_to_be_null": "Column {} is blank",
    "column_values_to_be_between": "Column {} is {range}",
    "column_values_to_be_in_set": "Column {} is one of: {values}",
    "column_values_to_not_be_in_set": "Column {} is none of: {values}",
    "column_values_to_match_regex": "Column {} matches the pattern {regex}",
    "column_values_to_not_match_regex": "Column {} does not match the pattern {regex}",
    "column_value_lengths_to_be_between": "Column {} has {range} characters",
    "column_pair_values_a_to_be_greater_than_b": "Column {} is {above} {}",
    "column_pair_values_to_be_equal": "Column {} equals {}",
    "table_row_count_to_be_between": "There are {range} rows",
    "column_mean_to_be_between": "The mean of {} is {range}",
    "column_min_to_be_between": "The lowest value of {} is {range}",
    "column_max_to_be_between": "The highest value of {} is {range}",
    "column_median_to_be_between": "The median of {} is {range}",
    "column_stdev_to_be_between": "The standard deviation of {} is {range}",
    "column_values_to_be_unique": "Column {} has a value that no other row has",
    "column_distinct_values_to_contain_set": "Column {} has each of these values somewhere: {values}",
    "column_unique_value_count_to_be_between": "Column {} has {range} different values",
}


class Expectation(Record):
    """One expectation. Its arguments stand beside its type or, as the library saves them, under `kwargs`."""

    type: str
    column: str | None = None
    column_A: str | None = None
    column_B: str | None = None
    min_value: float | None = None
    max_value: float | None = None
    strict_min: bool = False
    strict_max: bool = False
    or_equal: bool = False
    value_set: tuple[str, ...] | None = Field(default=None, min_length=1, max_length=1000)
    """As written. They are read as numbers where the column holds numbers."""
    regex: str | None = Field(default=None, max_length=500)
    mostly: float = Field(default=1, gt=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _takes_the_saved_form(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        own = {key: value for key, value in given.items() if key not in {"id", "meta", "notes"}}
        if own.pop("severity", "critical") != "critical":
            raise ValueError("every failed expectation makes its audit invalid, so it has no `severity`. Remove that.")
        arguments = own.pop("kwargs") if isinstance(own.get("kwargs"), dict) else {}
        if twice := sorted(own.keys() & arguments.keys()):
            raise ValueError(f"`{twice[0]}` is given both beside `type` and under `kwargs`. Keep one.")
        return own | arguments

    @field_validator("type")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in _TYPES:
            raise ValueError(f"vigil runs no expectation of this type. {suggest(name, _TYPES)}")
        return name

    @field_validator("regex")
    @classmethod
    def _is_a_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except (re.error, OverflowError, RecursionError):
            raise ValueError("this is not a regular expression. Mend it, and put it in single quotes.") from None
        return pattern

    @model_validator(mode="after")
    def _has_its_arguments(self) -> Self:
        given, known = self.arguments, _TYPES[self.type].split()
        names = [name.removesuffix("?") for name in known]
        if foreign := [name for name in given if name not in names]:
            raise ValueError(f"`{foreign[0]}` does not apply to this type. Its arguments are {', '.join(names)}.")
        if lacking := [name for name in known if not name.endswith("?") and name not in given]:
            raise ValueError(f"this type needs `{lacking[0]}`. Add it.")
        bounds = [given[name] for name in ("min_value", "max_value") if name in given]
        if "min_value" in names and not bounds:
            raise ValueError("with no bound, any data would meet it. Give `min_value`, `max_value` or both.")
        if bounds != sorted(bounds):
            raise ValueError("`min_value` is above `max_value`. Swap them.")
        if re.search("_(count|lengths)_", self.type) and any(bound % 1 for bound in bounds):
            raise ValueError("a count or a length is a whole number. Round the bound.")
        return self

    @model_serializer
    def _as_written(self) -> dict[str, Any]:
        return {"type": self.type, **self.arguments}

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that are not at their defaults."""
        fields = Expectation.model_fields
        return {name: value for name, value in self if name != "type" and value != fields[name].default}

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.column, self.column_A, self.column_B) if name is not None]

    @property
    def words(self) -> str:
        """What it asks, in plain words."""
        words = _WORDS[self.type.removeprefix("expect_")].format(
            *(f"‘{name}’" for name in self.columns),
            range=self._range,
            values=_shown(self.value_set or ()),
            regex=self.regex,
            above="at least" if self.or_equal else "above",
        )
        return words + (f", in at least {self.mostly * 100:.10g}% of rows" if self.mostly < 1 else "")

    @property
    def _range(self) -> str:
        ends = (
            ("above" if self.strict_min else "at least", self.min_value),
            ("below" if self.strict_max else "at most", self.max_value),
        )
        return " and ".join(f"{side} {end:.15g}" for side, end in ends if end is not None)

    def implies(self, other: "Expectation") -> bool:
        """Whether all data that meet it also meet `other`."""
        if (self.type, self.columns, self.regex) != (other.type, other.columns, other.regex):
            return False
        ours, theirs = set(self.value_set or ()), set(other.value_set or ())
        narrower = ours <= theirs if self.type.endswith("to_be_in_set") else ours >= theirs
        return narrower and all(a >= b for a, b in zip(self._strictness(), other._strictness(), strict=True))

    def _strictness(self) -> list[tuple[float, ...]]:
        floor = -math.inf if self.min_value is None else self.min_value
        ceiling = math.inf if self.max_value is None else self.max_value
        return [(floor, self.strict_min), (-ceiling, self.strict_max), (self.mostly,), (not self.or_equal,)]


def _shown(values: tuple[str, ...]) -> str:
    return shorten(", ".join(values), 200, placeholder=f"… ({len(values)} values)")


def _runs_on_batches(expectation: Expectation) -> Expectation:
    if expectation.type in OF_WHOLE_TABLES:
        raise ValueError(
            "this type needs a whole column in memory, and production data are read in batches. "
            "Use a type that looks at each row, or one for the mean, the minimum, the maximum or the row count."
        )
    return expectation


_LIST = Field(max_length=100, exclude_if=lambda expectations: not expectations)
OfTestData = Annotated[tuple[Expectation, ...], _LIST]
OfProductionData = Annotated[tuple[Annotated[Expectation, AfterValidator(_runs_on_batches)], ...], _LIST]
