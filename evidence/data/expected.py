"""The outputs that a model's makers got for some test cases, to which vigil's own are held."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from evidence.data.case_files import Files
from evidence.data.cohorts import Cohort
from evidence.data.predicted_masks import named_masks, score_masks
from evidence.data.predictions import match_predictions
from evidence.errors import InputError
from evidence.records import Source
from evidence.records.data_spec import DataSpec
from evidence.records.sameness import Comparison
from evidence.records.versions import Predictions
from evidence.tasks import task_of
from evidence.tasks.base import Floats, Indexes, Outputs, Task
from evidence.tasks.detection import MARKS, Detection
from evidence.tasks.multiclass import Multiclass
from evidence.tasks.places import Marks
from evidence.tasks.segmentation import Segmentation

NAME = "its expected outputs"
FEWEST_CASES = 20
"""Fewer are easily given alike by another model, or by this one fed wrongly."""
ARITHMETIC = 1e-4
"""What float32 and another order of summing may change, as a share of the largest output."""
COARSEST = 1 / 500
"""The most that is allowed for a file's rounding, as a share of the range of its outputs."""
PLACES = 0.002
"""For masks and marks, where arithmetic can move a voxel across a threshold: of Dice, a score or 1,000 pixels."""

_FLOAT32_DIGITS = 7


@dataclass(frozen=True)
class Expected:
    """The makers' outputs, by the task's names for them."""

    rows: Indexes
    """The position of each case in the test table."""
    outputs: Outputs
    tolerance: float | None = None
    """Where it does not follow from the outputs' size and rounding."""

    def scores(self, test_rows: int) -> Floats:
        """The makers' score for each row of the test table, or NaN."""
        scores = np.full(test_rows, np.nan)
        scores[self.rows] = self.outputs["score"]
        return scores

    def compare(self, ours: Outputs) -> Comparison:
        """With vigil's outputs for the same rows. Raises `InputError` if the file is too coarse to tell."""
        if not self.outputs.keys() <= ours.keys():
            raise InputError(NAME, "they are scores, and the model gives only a class", "Give that, as `prediction`.")
        comparison = compare("the version's expected outputs", self.outputs, ours)
        if self.tolerance:
            return comparison.model_copy(update={"tolerance": self.tolerance, "proves": True})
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
        places = dict(zip(row_hashes(now[shared]), range(len(now)), strict=True))
        rows = np.array([places.get(each, -1) for each in row_hashes(then[shared].iloc[self.rows])], np.intp)
        kept = replace(
            self, rows=rows[rows >= 0], outputs={name: each[rows >= 0] for name, each in self.outputs.items()}
        )
        return None if kept.shortfall(len(now)) else kept

    def shortfall(self, test_rows: int) -> tuple[str, str] | None:
        """Why agreeing with these would show too little, and the remedy."""
        if len(self.rows) < (needed := min(FEWEST_CASES, test_rows)):
            cause = f"they cover {len(self.rows)} of the test cases, too few to show that this is the same model"
            return cause, f"Give outputs for at least {needed}, and best for all."
        if not any(np.ptp(values) for values in self.outputs.values()):
            return "they are all alike, as another model's might be", "Give cases with low and high outputs, unrounded."
        return None


def read_expected(
    source: Source, stated: Predictions, test_file: Source, spec: DataSpec, masks: tuple[Files, Cohort] | None = None
) -> Expected:
    """A segmentation needs `masks`: the files that the table names, and the test cases."""
    task, matched = task_of(spec), match_predictions(source, stated, test_file, spec, "expected")
    outputs = matched.outputs
    if isinstance(task, Segmentation) and masks:
        outputs = score_masks(named_masks(matched, *masks), masks[1], task)
    tolerance = PLACES if isinstance(task, Segmentation | Detection) else None
    outputs = comparable(task, outputs) if tolerance else outputs
    given = np.isfinite(list(outputs.values())).all(axis=0)
    expected = Expected(np.flatnonzero(given), {name: values[given] for name, values in outputs.items()}, tolerance)
    if shortfall := expected.shortfall(given.size):
        raise InputError(source.name, *shortfall)
    return expected


def comparable(task: Task[Any], outputs: Outputs) -> Outputs:
    """A few numbers for each case. Masks are compared by their Dice, and marks by the one with the highest score."""
    if isinstance(task, Segmentation):
        return {name: values for name, values in outputs.items() if name.startswith(("dice.", "outlined."))}
    if isinstance(task, Detection):
        described = np.array([_best_mark(marks, task.threshold) for marks in outputs[MARKS].tolist()]).T
        return dict(zip(("score", "x", "y", "shown"), described, strict=True))
    if isinstance(task, Multiclass) and "prediction" not in outputs:
        scores = np.array(list(outputs.values()))
        return {**outputs, "prediction": np.where(np.isnan(scores).any(axis=0), np.nan, scores.argmax(axis=0))}
    return outputs


def _best_mark(marks: Marks | None, threshold: float) -> list[float]:
    """And how many are shown at the threshold."""
    if marks is None or not marks.scores.any():
        return [math.nan if marks is None else 0.0] * 4
    best = marks.scores.argmax()
    return [marks.scores[best], *marks.places.centres[best, :2] / 1000, (marks.scores >= threshold).sum()]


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


def row_hashes(rows: pd.DataFrame) -> list[int]:
    """One gap elsewhere in a column turns its whole numbers into floats, which must not change a row."""
    numbers = dict.fromkeys(rows.select_dtypes(["number", "bool"]), float)
    return list(pd.util.hash_pandas_object(rows.astype(numbers), index=False))
