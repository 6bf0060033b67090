"""A model's arrays as a task's outputs."""

from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy.special import expit, softmax

from evidence.data.scans import Scan
from evidence.errors import InputError, ModelError
from evidence.records.preprocess import Preprocess
from evidence.tasks import TaskSpec, task_of
from registry.runtimes.answers.values import ValueReader
from registry.runtimes.scans.marks import MarkReader
from registry.runtimes.scans.masks import MaskReader
from registry.runtimes.scans.preparing import Preparer

BINARY, WORDS = {"label": "y"}, {"label": "y", "positive": "ill"}
GRADES = {"task": "ordinal", "label": "y", "classes": ["none", "mild", "bad"]}
DIGITS = GRADES | {"classes": [1, 2, 3]}
FINDINGS = {"task": "multilabel", "labels": ["a", "b"]}
MEASURE, SURVIVAL = {"task": "regression", "label": "y"}, {"task": "survival", "label": "y", "time": "t", "horizon": 9}
SHARES = [0.5, 0.3, 0.2]


def spec_of(data):
    return TypeAdapter(TaskSpec).validate_python({"test": "t.csv", **data})


def reader(data, output=(), activation=None, classes=()):
    positive = data.get("positive", "1")
    cohort = SimpleNamespace(
        name="t.csv", positive=(positive,), labels={"ill", "well"} if data is WORDS else {"0", "1"}
    )
    return ValueReader(task_of(spec_of(data)), cohort, output, activation, classes)


def values(data, answer, **version):
    arrays = {name: np.array([each]) for name, each in (answer if isinstance(answer, dict) else {"": answer}).items()}
    outputs = (read := reader(data, **version)).read(arrays, 1)
    read.check()
    return [float(each[0]) for each in outputs.values()]


@pytest.mark.parametrize(
    ("data", "answer", "version", "wanted"),
    [
        (BINARY, 0.2, {}, [0.2]),
        (BINARY, {"label": 0, "p": [0.8, 0.2]}, {}, [0.2]),
        (BINARY, [-2.0], {"activation": "sigmoid"}, [expit(-2)]),
        (BINARY, [1.0, -1.0], {"activation": "softmax"}, [expit(-2)]),
        (BINARY, 1.5, {"activation": "none"}, [np.nan]),
        (BINARY, {"age": 70.0, "risk": 0.2}, {"output": ["risk"]}, [0.2]),
        (BINARY, SHARES, {"output": ["1", "2"]}, [0.5]),
        (BINARY | {"positive": "0"}, 0.2, {"output": ["0"]}, [0.8]),
        (BINARY | {"scores": "any", "threshold": 3}, -7.0, {}, [-7]),
        (BINARY | {"scores": "flag"}, True, {}, [1]),
        (WORDS, [0.8, 0.2], {"classes": ["ill", "well"]}, [0.8]),
        (GRADES, SHARES, {"output": ["bad", "mild", "none"]}, SHARES[::-1]),
        (GRADES, SHARES, {"classes": ["bad", "mild", "none"]}, SHARES[::-1]),
        (GRADES, {"bad": 0.5, "mild": 0.3, "none": 0.2}, {"output": ["none", "mild", "bad"]}, SHARES[::-1]),
        (GRADES, "Mild", {}, [1]),
        (GRADES, 0, {"output": ["bad", "mild", "none"]}, [2]),
        (DIGITS, [3.0, 1.0, -1.0], {"activation": "softmax"}, softmax([3, 1, -1])),
        (DIGITS, SHARES, {"classes": [0, 1, 2], "output": ["3", "2", "1"]}, SHARES[::-1]),
        (FINDINGS, [0.9, 0.8, 0.7], {"output": ["b", "other", "a"]}, [0.7, 0.9]),
        (FINDINGS, {"score_b": 0.9, "score_a": 0.8}, {}, [0.8, 0.9]),
        (MEASURE, [61.5], {}, [61.5]),
        (MEASURE, {"volume": 61.5, "error": 2.0}, {"output": ["volume"]}, [61.5]),
        (SURVIVAL, [0.1, 0.2, 0.4], {"output": ["2"]}, [0.4]),
    ],
)
def test_numbers_are_read_as_the_version_says(data, answer, version, wanted):
    np.testing.assert_allclose(values(data, answer, **version), wanted)


@pytest.mark.parametrize(
    ("data", "answer", "version", "asked"),
    [
        (BINARY, -2.0, {}, "outside 0 to 1.*\n.*`activation: sigmoid`"),
        (BINARY, [0.7, 0.9], {}, "do not add up"),
        (BINARY, 1, {}, "gives labels"),
        (BINARY, {"label": 0, "confidence": 0.9}, {}, "several outputs"),
        (BINARY, 2.0, {"activation": "softmax"}, "always 1"),
        (BINARY, [[0.1, 0.2], [0.3, 0.4]], {}, "not a list of numbers"),
        (BINARY | {"positive": "0"}, 0.2, {}, "positive label is 0"),
        (BINARY | {"scores": "flag"}, 0.2, {}, "`scores: flag`"),
        (WORDS, [0.8, 0.2], {}, "which of the model's 2 numbers"),
        (GRADES, SHARES, {}, r"own order.*`output: \[none, mild, bad\]`"),
        (GRADES, [0.5, 0.5], {}, "2 numbers for a case, and the plan has 3"),
        (GRADES, "awful", {}, "class that the plan does not list"),
        (DIGITS, 1, {}, "whole numbers stands for"),
        (FINDINGS, [0.9, 0.8], {}, "own order"),
        (SURVIVAL, [0.1, 0.2, 0.4], {}, "the one to be read"),
    ],
)
def test_numbers_that_could_be_read_in_two_ways_are_not(data, answer, version, asked):
    with pytest.raises(InputError, match=asked):
        values(data, answer, **version)


def test_a_risk_that_a_server_writes_as_a_whole_number_is_no_label():
    read = reader(BINARY)
    assert [read.read({"": np.array([each])}, 1)["score"][0] for each in (1, 0.25)] == [1, 0.25]
    read.check()


def test_probabilities_are_not_activated_again():
    read = reader(BINARY, activation="sigmoid")
    read.read({"": np.linspace(0, 1, 20)}, 20)
    with pytest.raises(InputError, match="probabilities already"):
        read.check()


LABELS = np.random.default_rng(0).integers(0, 3, (4, 5))
ONE_HOT, IMAGE = np.eye(3)[LABELS], Scan("image", np.arange(80.0).reshape(8, 10))
HALVED = Preparer(Preprocess(size=(4, 5)), (None, 1, 4, 5))(IMAGE)
PARTS = {"left": 1, "right": 2}


def mask(answer, classes=PARTS, output=(), activation=None):
    spec = spec_of({"task": "segmentation", "id": "id", "label": "m", "classes": classes})
    return MaskReader(spec, output, activation).read({"y": np.asarray(answer)[None]}, IMAGE, HALVED)


@pytest.mark.parametrize(
    ("answer", "version"),
    [
        (LABELS, {}),
        (LABELS[None] * 1.0, {}),
        (2 - LABELS, {"output": ["right", "left", "background"]}),
        (ONE_HOT * 9 - 3, {}),
        (np.moveaxis(ONE_HOT[..., ::-1], -1, 0), {"output": ["right", "left", "background"]}),
        (ONE_HOT[..., 1:] * 0.6, {"output": ["left", "right"]}),
        (ONE_HOT[..., 1:] * 0.4 - 0.2, {"output": ["left", "right"], "activation": "sigmoid"}),
    ],
)
def test_a_mask_comes_back_on_the_scans_grid(answer, version):
    found = mask(answer, **version)
    assert all((found.of(value) == (np.kron(LABELS, np.ones((2, 2))) == value)).all() for value in (1, 2))


def test_one_structure_takes_the_plans_value_and_overlaps_are_kept():
    for answer in (LABELS == 1, ONE_HOT[..., 1] * 0.7, np.stack([LABELS != 1, LABELS == 1]) * 1.0):
        assert mask(answer, {"lung": 255}).of(255).sum() == 4 * (LABELS == 1).sum()
    both = mask(np.ones((2, 4, 5)), output=["left", "right"])
    assert (both.of(1) & both.of(2)).all()


@pytest.mark.parametrize(
    ("answer", "classes", "asked"),
    [
        (ONE_HOT[..., 1:], PARTS, "which of the model's 2 classes"),
        (ONE_HOT, {"left": 7, "right": 4}, r"\[background, left, right\]"),
        (ONE_HOT[..., 1] * 4 - 2, {"lung": 1}, "outside 0 to 1"),
        (ONE_HOT[..., 1] * 0.7, PARTS, "one fraction for each voxel"),
        (LABELS.T, PARTS, "does not lie on the grid"),
    ],
)
def test_a_mask_that_could_be_read_in_two_ways_is_not(answer, classes, asked):
    with pytest.raises(InputError, match=asked):
        mask(answer, classes)


def test_a_mask_with_nan_is_no_empty_mask():
    with pytest.raises(ModelError, match="not a number for every voxel"):
        mask(ONE_HOT * np.nan)


BOXES, CORNERS = np.array([[1.0, 0.5, 3.0, 2.0], [0, 0, 0, 0]]), ["x_min", "y_min", "x_max", "y_max"]


def marks(output, **arrays):
    read = MarkReader(spec_of({"task": "detection", "id": "id", "findings": "f.csv"}), output, None)
    found = read.read({name: np.asarray(each) for name, each in arrays.items()}, None, HALVED)
    read.check()
    return np.column_stack([found.places.low, found.places.high, found.scores]).tolist()


def test_marks_come_back_in_the_images_pixels():
    wanted, scores = [[2, 1, 6, 4, 0.75]], [0.75, 0]
    assert marks([*CORNERS, "score"], scores=scores, labels=[1, 1], boxes=BOXES) == wanted
    assert marks(["s", "b", "score", *CORNERS], s=[scores], b=[BOXES], other=[0.5]) == wanted
    assert marks(["y_min", "x_min", "y_max", "x_max", "score", "class"], y=[[0.5, 1, 2, 3, 0.75, 7]]) == wanted
    assert marks(["x", "y", "score"], y=[[3, 1, 0.5]]) == [[6, 2, 6, 2, 0.5]]
    assert marks([*CORNERS, "score"], boxes=np.empty((0, 4)), scores=np.empty(0)) == []


@pytest.mark.parametrize(
    ("output", "row", "asked"),
    [
        ([], [1, 1, 3, 3, 0.5], "what each number of a mark is"),
        ([*CORNERS, "score"], [1, 1, 3, 3, 0.5, 7], "not rows of the 5 numbers"),
        ([*CORNERS, "score"], [3, 3, 1, 1, 0.5], "ends before it begins"),
        ([*CORNERS, "score"], [0.1, 0.1, 0.9, 0.9, 0.5], "shares of its sides"),
    ],
)
def test_marks_that_could_be_read_in_two_ways_are_not(output, row, asked):
    with pytest.raises(InputError, match=asked):
        marks(output, y=[row] * 5)
