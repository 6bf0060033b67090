"""The outputs that a model's makers got for some test cases, to which vigil's own are held."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evidence.data.predictions import match_predictions
from evidence.errors import InputError
from evidence.records import Source
from evidence.records.data_spec import DataSpec
from evidence.records.sameness import Comparison
from evidence.records.versions import Predictions
from evidence.tasks.base import Floats, Indexes, Outputs

NAME = "its expected outputs"
FEWEST_CASES = 20
"""Fewer are easily given alike by another model, or by this one fed wrongly."""
ARITHMETIC = 1e-4
"""What float32 and another order of summing may change, as a share of the largest output."""
COARSEST = 1 / 500
"""The most that is allowed for a file's rounding, as a share of the range of its outputs."""

_FLOAT32_DIGITS = 7


@dataclass(frozen=True)
class Expected:
    """The makers' outputs, by the task's names for them."""

    rows: Indexes
    """The position of each case in the test table."""
    outputs: Outputs

    def scores(self, test_rows: int) -> Floats:
        """The makers' score for each row of the test table, or NaN."""
        scores = np.full(test_rows, np.nan)
        scores[self.rows] = self.outputs["score"]
        return scores

    def compare(self, ours: Outputs) -> Comparison:
        """With vigil's outputs for the same rows. Raises `InputError` if the file is too coarse to tell."""
        comparison = compare("the version's expected outputs", self.outputs, ours)
        theirs = np.array(list(self.outputs.values()))
        largest = max((size for size, _ in comparison.differences), default=0)
        if not comparison.unanswered and comparison.tolerance < largest <= _tolerance(theirs, _rounding(theirs)):
            cause = "they are rounded too coarsely to show that this is the same model"
            raise InputError(NAME, cause, "Write them with six digits or more.")
        return comparison.model_copy(update={"proves": True})

    def carried_over(self, then: pd.DataFrame, now: pd.DataFrame) -> "Expected | None":
        """For an amended test table: the cases that it still has, cell for cell, if those are enough."""
        shared = [name for name in now if name in then]
        if not shared:
            return None
        places = dict(zip(_row_hashes(now[shared]), range(len(now)), strict=True))
        rows = np.array([places.get(each, -1) for each in _row_hashes(then[shared].iloc[self.rows])], np.intp)
        kept = Expected(rows[rows >= 0], {name: values[rows >= 0] for name, values in self.outputs.items()})
        return None if kept.shortfall(len(now)) else kept

    def shortfall(self, test_rows: int) -> tuple[str, str] | None:
        """Why agreeing with these would show too little, and the remedy."""
        if len(self.rows) < (needed := min(FEWEST_CASES, test_rows)):
            cause = f"they cover {len(self.rows)} of the test cases, too few to show that this is the same model"
            return cause, f"Give outputs for at least {needed}, and best for all."
        if not any(np.ptp(values) for values in self.outputs.values()):
            return "they are all alike, as another model's might be", "Give cases with low and high outputs, unrounded."
        return None


def read_expected(source: Source, stated: Predictions, test_file: Source, spec: DataSpec) -> Expected:
    outputs = match_predictions(source, stated, test_file, spec, "expected").outputs
    given = np.isfinite(list(outputs.values())).all(axis=0)
    expected = Expected(np.flatnonzero(given), {name: values[given] for name, values in outputs.items()})
    if shortfall := expected.shortfall(given.size):
        raise InputError(source.name, *shortfall)
    return expected


def compare(source: str, theirs: Outputs, ours: Outputs) -> Comparison:
    """Two sets of outputs for the same cases, of which `theirs` has no gaps. A case counts by its worst output."""
    given = np.array(list(theirs.values()))
    sizes = np.abs(given - [ours[name] for name in theirs]).max(axis=0)
    answered = np.isfinite(sizes)
    return Comparison(
        source=source,
        tolerance=_tolerance(given, min(_rounding(given), COARSEST * float(np.ptp(given)))),
        differences=tuple(sorted(Counter(map(_two_digits, sizes[answered])).items())),
        unanswered=int((~answered).sum()),
    )


def _tolerance(values: Floats, rounding: float) -> float:
    return _two_digits(ARITHMETIC * np.abs(values).max() + rounding)


def _rounding(values: Floats) -> float:
    """Half a unit in the last place of the largest value, by the fewest significant digits that spell them all."""
    sizes = np.abs(values[values != 0])
    if not sizes.size:
        return 0
    leading = sizes / 10 ** np.floor(np.log10(sizes))
    # A rounded number that was then stored as float32 is no longer quite round.
    spelt = (n for n in range(1, _FLOAT32_DIGITS) if np.allclose(leading.round(n - 1), leading, rtol=2e-7, atol=0))
    return 0.5 * 10.0 ** (math.ceil(math.log10(sizes.max())) - next(spelt, _FLOAT32_DIGITS))


def _two_digits(number: float) -> float:
    return float(f"{number:.2g}")


def _row_hashes(rows: pd.DataFrame) -> list[int]:
    """One gap elsewhere in a column turns its whole numbers into floats, which must not change a row."""
    numbers = dict.fromkeys(rows.select_dtypes(["number", "bool"]), float)
    return list(pd.util.hash_pandas_object(rows.astype(numbers), index=False))
