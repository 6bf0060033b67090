"""The outputs that a model's makers got for some test cases, to which vigil's own are held."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evidence.data.predictions import match_predictions
from evidence.errors import InputError
from evidence.records import Source
from evidence.records.data_spec import DataSpec
from evidence.records.versions import Predictions
from evidence.tasks.base import Outputs

FEWEST_CASES = 20
"""Fewer are easily given alike by another model, or by this one fed wrongly."""


@dataclass(frozen=True)
class Expected:
    """The makers' outputs, by the task's names for them."""

    rows: NDArray[np.intp]
    """The position of each case in the test table."""
    outputs: Outputs


def read_expected(source: Source, stated: Predictions, test_file: Source, spec: DataSpec) -> Expected:
    outputs = match_predictions(source, stated, test_file, spec, "expected").outputs
    given = np.isfinite(list(outputs.values())).all(axis=0)
    if (count := given.sum()) < (needed := min(FEWEST_CASES, len(given))):
        cause = f"it covers {count} of the test cases, too few to show that this is the same model"
        raise InputError(source.name, cause, f"Give outputs for at least {needed}, and best for all.")
    return Expected(np.flatnonzero(given), {name: values[given] for name, values in outputs.items()})
