import numpy as np
import pandas as pd
import pytest
from great_expectations import expectations as expect

from compliance.gate import quality
from evidence.data.cohorts import read_cohort
from evidence.records import Source
from evidence.records.calls import Usage
from evidence.tasks.binary import BinarySpec
from tests.support.rows import measured, scored

TRUTH, RISKS = [0, 1] * 50, [0.2, 0.7] * 50
SOUND = scored(TRUTH, RISKS)


def failures(rows, **facts):
    checks = quality.check_observations(measured(rows, **{"planned": 100, **facts}), max_error_rate=0.02)
    return {check.name: check.detail for check in checks if check.status != "passed"}


def test_sound_observations_pass_with_as_many_missing_as_the_plan_allows():
    assert failures(scored(TRUTH, [None, None, *RISKS[2:]]), usage={"target": Usage(calls=1)}) == {}


@pytest.mark.parametrize(
    ("rows", "facts", "name", "detail"),
    [
        (SOUND[:80], {}, "Every planned observation is accounted for", "80 found of 100 planned"),
        ([*SOUND[:99], SOUND[0]], {}, "No observation appears twice", "1 repeated"),
        (
            scored(TRUTH, [None] * 3 + RISKS[3:]),
            {},
            "Few enough observations are missing",
            "3 of 100 observations are missing, and the plan allows 2 (no)",
        ),
        (scored(TRUTH, [1.5, *RISKS[1:]]), {}, "Scores lie between 0 and 1", "1 out of range"),
        (scored([0] * 100, RISKS), {}, "Both classes are present", "0 positive and 100 negative cases scored"),
        (SOUND, {"faults": ("it changed",)}, "The same model answered throughout, within the budget", "it changed"),
    ],
)
def test_each_expectation_fails_alone(rows, facts, name, detail):
    assert failures(rows, **facts) == {name: detail}


def test_no_rows_is_not_a_clean_result_even_if_none_were_planned():
    assert "Every planned observation is accounted for" in failures([], planned=0)


def test_a_check_that_cannot_run_is_reported_apart_and_invalidates():
    absent = quality._Expectation("absent", expect.ExpectColumnValuesToBeUnique(column="nowhere"), "")
    (check,) = quality._validate("quiz", pd.DataFrame({"a": [1]}), [absent])
    assert (check.status, check.invalidates) == ("error", True)


def input_checks(train_ids, train_values, patient="id"):
    spec = BinarySpec(test="", label="y", patient=patient)

    def source(ids, values):
        table = pd.DataFrame({"x": values, "y": np.arange(len(values)) % 2} | ({"id": ids} if patient else {}))
        return Source("table", table.to_csv(index=False).encode())

    test = read_cohort(source(range(1000, 1050), np.arange(50) + 0.5), spec)
    checks = quality.check_inputs(test, read_cohort(source(train_ids, train_values), spec, like=test))
    return [check.status for check in checks]


@pytest.mark.parametrize(
    ("ids", "values", "patient", "statuses"),
    [
        pytest.param(range(60), np.arange(60) + 0.25, "id", ["passed", "passed"], id="apart"),
        pytest.param(range(941, 1001), np.arange(60) + 0.25, "id", ["failed", "passed"], id="one patient in both"),
        pytest.param(range(60), np.arange(60) + 0.5, "id", ["passed", "failed"], id="copied under new ids"),
        pytest.param(range(200), np.arange(200) % 100 + 0.5, "id", ["passed", "not checked"], id="too few to tell"),
        pytest.param(range(70), np.arange(70) % 60 + 0.5, None, ["not checked", "failed"], id="copied and oversampled"),
    ],
)
def test_the_test_set_must_be_apart_from_the_training_set(ids, values, patient, statuses):
    assert input_checks(ids, values, patient) == statuses
