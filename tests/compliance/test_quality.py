import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compliance.gate import quality
from evidence.data.cohorts import read_cohort
from evidence.records import Source
from evidence.records.calls import Usage
from evidence.records.field_reasons import UNSEEN_GROUP
from evidence.tasks.binary import BinarySpec
from flows.audits.field.scope import cell
from flows.pipeline.data_checks import check_inputs
from flows.pipeline.expectations import run_rules
from tests.support.rows import answers, measured, scored

TRUTH, RISKS = [0, 1] * 50, [0.2, 0.7] * 50
SOUND = scored(TRUTH, RISKS)


def failures(rows, **facts):
    measurement = measured(rows, **{"planned": 100, **facts})
    checks = quality.check_observations(measurement, 0.02, run_rules)
    assert checks == quality.check_observations(measurement, 0.02), "`verify` finds the same without the library"
    return {check.name: check.detail for check in checks if check.status != "passed"}


def test_sound_observations_pass_with_as_many_missing_as_the_plan_allows():
    assert failures(scored(TRUTH, [None, None, *RISKS[2:]]), usage={"target": Usage(calls=1)}) == {}


@pytest.mark.parametrize(
    ("rows", "facts", "name", "detail"),
    [
        (SOUND[:80], {}, "Every planned observation is accounted for", "80 observations found of 100 planned"),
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
    absent = quality.Rule("absent", "expect_column_values_to_be_unique", {"column": "nowhere"}, "")
    check = absent.check("quiz", *run_rules({"a": [1]}, [absent]))
    assert (check.status, check.invalidates) == ("error", True)


@pytest.mark.parametrize(
    ("daily", "silence", "failed"),
    [
        ([5, 0, 0], 2, set()),
        ([5, 0, 0], 1, {"The feed has not stopped"}),
        ([0, 0, 0], 3, {"Data arrived"}),
        ([0, 0, 0], 2, {"Data arrived", "The feed has not stopped"}),
    ],
)
def test_a_feed_may_be_silent_for_as_long_as_the_plan_allows(daily, silence, failed):
    rows = [cell("volume", {"daily": daily, "silence": [silence]})]
    assert failures(rows, planned=1).keys() == failed
    hiding = [*rows, cell(UNSEEN_GROUP, "a group has gone")]
    assert failures(hiding, planned=2).keys() == {*failed, "Every subgroup can be seen"}


@settings(max_examples=15)
@given(st.integers(1, 1500), st.sampled_from([0, 0.01, 0.02, 0.07, 0.29]), st.integers(0, 1))
def test_the_library_and_verify_both_draw_the_line_at_the_plans_allowance(planned, rate, beyond):
    missing = planned * round(100 * rate) // 100 + beyond
    measurement = measured(answers("?" * missing + "+" * (planned - missing)))
    for engine in (run_rules, quality.recompute):
        assert any(check.invalidates for check in quality.check_observations(measurement, rate, engine)) == bool(beyond)


def input_checks(train_ids, train_values, patient="id"):
    spec = BinarySpec(test="", label="y", patient=patient)

    def source(ids, values):
        table = pd.DataFrame({"x": values, "y": np.arange(len(values)) % 2} | ({"id": ids} if patient else {}))
        return Source("table", table.to_csv(index=False).encode())

    test = read_cohort(source(range(1000, 1050), np.arange(50) + 0.5), spec)
    checks = check_inputs(test, read_cohort(source(train_ids, train_values), spec, like=test))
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
