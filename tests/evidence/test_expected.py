"""How far vigil's outputs may lie from the makers', however their file was written."""

import io

import numpy as np
import pandas as pd
import pytest

from compliance.gate.sameness import conclude
from evidence.data.expected import read_expected
from evidence.errors import InputError
from evidence.records import Source
from evidence.records.sameness import Sameness
from evidence.records.versions import Predictions
from evidence.tasks.binary import BinarySpec

SPEC = BinarySpec(test="test.csv", label="died", id="case")
CASES = pd.DataFrame({"case": range(200), "age": 50, "died": [0, 1] * 100})
TEST = Source("test.csv", CASES.to_csv(index=False).encode())


def as_csv(spelling=None):
    return lambda table: table.to_csv(index=False, float_format=spelling).encode()


def as_float32(digits):
    def write(table):
        table.round(digits).astype({"risk": np.float32}).to_parquet(buffer := io.BytesIO())
        return buffer.getvalue()

    return write


def compared(theirs, ours, write=None):
    table = pd.DataFrame({"case": range(len(theirs)), "risk": theirs})
    expected = read_expected(Source("own", (write or as_csv())(table)), Predictions(sha256=""), TEST, SPEC)
    return conclude(Sameness().adding(expected.compare({"score": ours[expected.rows]})))


def risks(seed, most=1.0):
    return np.random.default_rng(seed).random(200) * most


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("write", "most"),
    [
        *[(as_csv(spelling), 1) for spelling in (None, "%.3f", "%.6f", "%.3g", "%.2e")],
        *[(as_float32(digits), 1) for digits in (3, 12)],
        *[(as_csv(spelling), 0.002) for spelling in (None, "%.6f", "%.4g")],
    ],
)
def test_rounding_and_float32_are_allowed_for_and_one_case_that_is_off_is_not(seed, write, most):
    theirs = risks(seed, most)
    ours = theirs.astype(np.float32) * (1 + 1e-5)
    assert compared(theirs, ours, write).outcome == "shown"
    ours[7] += most / 500
    found = compared(theirs, ours, write)
    assert (found.outcome, found.differing) == ("differs", None)


@pytest.mark.parametrize(("digits", "most"), [(1, 1), (2, 1), (4, 0.002)])
def test_coarse_rounding_buys_no_tolerance(digits, most):
    ours = risks(0, most)
    with pytest.raises(InputError, match="rounded too coarsely"):
        compared(ours.round(digits), ours)
    assert compared(ours.round(digits), ours[::-1]).outcome == "differs"


def test_a_forests_round_risks_are_not_taken_for_rounded_ones():
    votes = risks(0).round(1)
    assert compared(votes, votes).outcome == "shown"


@pytest.mark.parametrize(
    ("theirs", "message"),
    [
        (risks(0)[:1], "cover 1 of the test cases.*\nGive outputs for at least 20"),
        (np.where(np.arange(200) < 19, risks(0), np.nan), "cover 19 of"),
        (np.full(200, 0.3), "all alike"),
        (risks(0).round(), "labels, not probabilities"),
    ],
)
def test_a_file_that_could_show_too_little_is_refused(theirs, message):
    with pytest.raises(InputError, match=message):
        compared(theirs, risks(0))


def test_a_case_that_only_the_makers_could_score_is_a_difference():
    found = compared(risks(0), np.where(np.arange(200) < 15, np.nan, risks(0)))
    assert "on 15 of 200 cases (some got no output" in found.statement
