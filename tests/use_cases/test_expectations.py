"""A plan's own expectations, of its test data and of production data."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest

from compliance.records.change_control.amendments import differences
from evidence.errors import InputError
from evidence.records.expectations import OF_TOTALS, OF_WHOLE_TABLES, ROW_BY_ROW, Expectation
from flows.pipeline.expectations import check_rows, whole_frame
from flows.pipeline.monitoring.run import monitor
from tests.support import field, wdbc
from tests.support.field import day, look, take
from tests.support.world import BIOPSY_PLAN, TEST
from vigil.integrity.verifying import verify_here
from vigil.plans.approve import check_plan

BETWEEN, NOT_NULL = "expect_column_values_to_be_between", "expect_column_values_to_not_be_null"
IN_SET, NOT_IN_SET = "expect_column_values_to_be_in_set", "expect_column_values_to_not_be_in_set"
MATCH = "expect_column_values_to_match_regex"
SIZE = TEST.columns[0]

ROWS = pd.DataFrame(
    {
        "age": [*range(20, 38), np.nan, 200],
        "onset": [*range(19, 37), 5, np.nan],
        "ward": pd.Series(["A1"] * 10 + ["B2"] * 8 + [None, "oops"], dtype=object),
        "blank": np.nan,
    }
)
AGE, WARD, PAIR = {"column": "age"}, {"column": "ward"}, {"column_A": "age", "column_B": "onset"}
MET_AND_NOT = {
    NOT_NULL: (AGE | {"mostly": 0.95}, AGE | {"mostly": 0.96}),
    "expect_column_values_to_be_null": ({"column": "blank"}, AGE),
    BETWEEN: (AGE | {"min_value": 20, "max_value": 120, "mostly": 0.94}, AGE | {"max_value": 120, "mostly": 0.95}),
    IN_SET: (WARD | {"value_set": ["A1", "B2", "oops"]}, WARD | {"value_set": ["A1", "B2"]}),
    NOT_IN_SET: (AGE | {"value_set": ["999"]}, AGE | {"value_set": ["200"]}),
    MATCH: (WARD | {"regex": r"^([AB]\d|oops)$"}, WARD | {"regex": r"^[AB]\d$"}),
    "expect_column_values_to_not_match_regex": (WARD | {"regex": "nan|None"}, WARD | {"regex": "oo"}),
    "expect_column_value_lengths_to_be_between": (WARD | {"max_value": 4}, WARD | {"max_value": 3}),
    "expect_column_pair_values_a_to_be_greater_than_b": (PAIR, {"column_A": "onset", "column_B": "age"}),
    "expect_column_pair_values_to_be_equal": ({"column_A": "age", "column_B": "age"}, PAIR),
    "expect_table_row_count_to_be_between": ({"min_value": 20, "max_value": 20}, {"max_value": 19}),
    # The mean is 713 / 19 = 37.53, and the mean of the batches' means is not.
    "expect_column_mean_to_be_between": (AGE | {"min_value": 37.5, "max_value": 37.6}, AGE | {"min_value": 37.6}),
    "expect_column_min_to_be_between": (AGE | {"max_value": 20}, AGE | {"min_value": 20, "strict_min": True}),
    "expect_column_max_to_be_between": (AGE | {"min_value": 200}, AGE | {"max_value": 200, "strict_max": True}),
    "expect_column_values_to_be_unique": (AGE, WARD),
    "expect_column_distinct_values_to_contain_set": (WARD | {"value_set": ["A1"]}, WARD | {"value_set": ["C3"]}),
    "expect_column_unique_value_count_to_be_between": (WARD | {"max_value": 3}, WARD | {"min_value": 4}),
    "expect_column_median_to_be_between": (AGE | {"min_value": 29, "max_value": 29}, AGE | {"max_value": 28}),
    "expect_column_stdev_to_be_between": (AGE | {"max_value": 40}, AGE | {"max_value": 39}),
}


def expect(kind, **arguments):
    return {"type": kind, **arguments}


def checked(batches, *expectations):
    return check_rows([Expectation(**each) for each in expectations], batches)


def biopsy_plan(*expectations):
    return BIOPSY_PLAN | {"data": BIOPSY_PLAN["data"] | {"expectations": list(expectations)}}


def vendor_rows():
    frame = field.stream(3600).rename(columns=lambda name: name.rpartition(":")[2])
    return frame.rename(columns={"outcome": "sepsis"}).astype({"sepsis": int}).assign(id=frame.index)


def test_every_type_can_be_met_and_failed_however_the_rows_are_batched():
    assert MET_AND_NOT.keys() == (ROW_BY_ROW | OF_TOTALS | OF_WHOLE_TABLES).keys()
    for batches, kinds in (([ROWS], MET_AND_NOT), ([ROWS[:18], ROWS[18:19], ROWS[19:]], ROW_BY_ROW | OF_TOTALS)):
        found = checked(batches, *(expect(kind, **each) for kind in kinds for each in MET_AND_NOT[kind]))
        statuses = dict(zip(kinds, zip(found[::2], found[1::2], strict=True), strict=True))
        assert {kind: (a.status, b.status) for kind, (a, b) in statuses.items()} == dict.fromkeys(
            kinds, ("passed", "failed")
        )


def test_nothing_to_check_is_no_pass_and_nor_is_a_column_of_another_kind():
    cases = [
        expect(BETWEEN, column="blank", min_value=0),
        expect(NOT_IN_SET, column="age", value_set=["unknown"]),
        expect("expect_column_values_to_not_match_regex", column="age", regex="^200$"),
    ]
    assert [each.status for each in checked([ROWS], *cases)] == ["failed", "error", "error"]
    assert [each.status for each in checked([], expect(NOT_NULL, **AGE))] == ["failed"]


def test_an_expectation_that_is_listed_twice_is_run_twice():
    assert [each.status for each in checked([ROWS], *[expect(NOT_NULL, **AGE)] * 2)] == ["failed"] * 2


@pytest.mark.parametrize(
    ("bad", "said"), [(1, "fewer than 10"), (9, "fewer than 10"), (10, "at least 10"), (999, "at least 100")]
)
def test_a_failure_gives_no_value_and_no_exact_count(bad, said):
    rows = pd.DataFrame({"age": [777.0] * bad + [50.0] * 20})
    by_row, of_all = checked(
        [rows], *(expect(k, **AGE, max_value=120) for k in (BETWEEN, "expect_column_max_to_be_between"))
    )
    assert by_row.detail == f"the data fail “Column ‘age’ is at most 120” in {said} rows"
    assert of_all.detail == "the data fail “The highest value of ‘age’ is at most 120”"


def test_batches_are_not_held():
    whole_frame()
    seen = []

    def batches():
        for _ in range(6):
            seen.append(weakref.ref(batch := ROWS.copy()))
            yield batch

    checked(batches(), expect(NOT_NULL, **AGE))
    gc.collect()
    assert sum(each() is not None for each in seen) <= 1


def test_no_cell_can_make_a_pattern_run_for_ever():
    rows = pd.DataFrame({"note": pd.Series(["a" * 200 + "!"], dtype=object)})
    assert checked([rows], expect(MATCH, column="note", regex="^(a+)+$"))[0].status == "failed"


def test_a_failed_expectation_of_the_test_data_makes_the_audit_invalid_and_is_named(world):
    limit = float(TEST[SIZE].nlargest(3).iloc[-1])
    saved_by_the_library = {
        "type": IN_SET,
        "kwargs": {"column": wdbc.LABEL, "value_set": [0, 1]},
        "meta": {},
        "severity": "critical",
    }
    plan = biopsy_plan(saved_by_the_library, expect(BETWEEN, column=SIZE.upper(), max_value=limit))
    assert any("will be invalid" in each for each in check_plan(world.write("plan.yaml", plan)).warnings)
    world.approve(plan)
    decision = world.audit(world.biopsy("1"))
    own = [check for check in world.bundle(decision).checks if check.expectation is not None]
    assert (decision.verdict, [check.status for check in own]) == ("invalid", ["passed", "failed"])
    first_page = world.pages(decision)[0]
    assert ("the data fail “Column ‘" in first_page, "fewer than 10 rows" in first_page) == (True, True)
    assert verify_here(world.installation, world.pdf(decision), world.evidence(decision)).problems == ()


def test_a_failed_expectation_of_production_data_alerts_once_and_hides_no_failure(world):
    sensitive = {"metric": "field.sensitivity", "at_least": 0.3}
    expectations = [
        expect(BETWEEN, column="Age", max_value=130),
        expect(IN_SET, column="site", value_set=["north", "south", "rural"]),
        expect(BETWEEN, column="score", min_value=0, max_value=1),
    ]
    world.approve(field.plan(sensitive, expectations=expectations, window=10, reference=None))
    rows = vendor_rows()
    rows.loc[60 * 25, "age"] = 7654.25
    rows.loc[60 * 32, "site"] = "Canaryville"
    rows.loc[60 * 45 :, ["score", "age"]] = [0.01, 7654.25]
    take(world, "sepsis", rows)
    verdicts = []
    for until in (20, 26, 27, 33, 59):
        decision = (
            monitor(world.installation, "sepsis", "1", day(33)) if until == 33 else look(world, "sepsis", day(until))
        )
        verdicts.append((decision.verdict, decision.look.alerted))
    assert verdicts == [("pass", False), ("invalid", True), ("invalid", False), ("invalid", True), ("fail", True)]
    sealed = world.installation.history("sepsis").field_decisions[3]
    pages = " ".join(world.pages(sealed))
    assert all(name in world.pages(sealed)[0] for name in ("Column ‘Age’", "Column ‘site’"))
    assert "Column ‘site’" in world.alerts()[1].body
    assert not any(
        value in f"{pages} {world.alerts()} {world.bundle(sealed).checks}" for value in ("7654", "Canaryville")
    )
    assert verify_here(world.installation, world.pdf(sealed), world.evidence(sealed)).problems == ()


@pytest.mark.parametrize(
    ("expectation", "message"),
    [
        (expect("expect_column_values_to_be_betwen", column=SIZE), f"Did you mean `{BETWEEN}`"),
        (expect(BETWEEN, column=SIZE, max_valeu=1), "max_value"),
        (expect(BETWEEN, kwargs={"column": SIZE, "max_valeu": 1}), "max_value"),
        (expect(BETWEEN, column=SIZE + "x", max_value=1), f"Did you mean `{SIZE}`"),
        (expect(BETWEEN, column=SIZE), "no bound"),
        (expect(BETWEEN, column=SIZE, min_value=2, max_value=1), "Swap"),
        (expect(BETWEEN, max_value=1), "needs `column`"),
        (expect(NOT_NULL, column=SIZE, regex="a"), "does not apply"),
        (expect(NOT_NULL, column=SIZE, mostly=95), "mostly"),
        (expect(NOT_NULL, column=SIZE, severity="warning"), "severity"),
        (expect(MATCH, column=SIZE, regex="a"), "holds numbers"),
        (expect(MATCH, column=SIZE, regex="("), "not a regular expression"),
        (expect(IN_SET, column=wdbc.LABEL, value_set=["yes"]), "holds something else"),
        (expect(NOT_NULL, column=SIZE, row_condition="1 == 1", condition_parser="pandas"), "row_condition"),
        (expect(BETWEEN, column=SIZE, max_value={"$PARAMETER": "1 + 1"}), "max_value"),
        (expect("unexpected_rows_expectation"), "no expectation of this type"),
    ],
)
def test_a_mistyped_expectation_or_one_with_code_is_refused_with_its_place(world, expectation, message):
    with pytest.raises(InputError, match=message) as refusal:
        check_plan(world.write("plan.yaml", biopsy_plan(expect(NOT_NULL, column=SIZE), expectation)))
    assert ("line" in refusal.value.place, "data.expectations[" in refusal.value.place) == (True, True)
    assert refusal.value.remedy


@pytest.mark.parametrize(
    ("expectation", "message"),
    [
        (expect("expect_column_median_to_be_between", column="age", max_value=1), "read in batches"),
        (expect(NOT_NULL, column="lactat"), "Did you mean `lactate`"),
        (expect(BETWEEN, column="site", max_value=1), "holds text"),
        (expect(MATCH, column="site", regex="(?=a)"), "RE2"),
    ],
)
def test_what_production_data_could_not_be_checked_for_is_refused(world, expectation, message):
    with pytest.raises(InputError, match=message) as refusal:
        check_plan(world.write("plan.yaml", field.plan(expectations=[expectation])))
    assert "monitoring.expectations[" in refusal.value.place


def test_removing_or_loosening_one_is_marked_and_adding_or_tightening_is_not(world):
    age, sites = expect(BETWEEN, column="age", max_value=120), {"column": "site", "value_set": ["a", "b"]}
    old = [age, expect(IN_SET, **sites), expect(NOT_IN_SET, **sites)]
    before = world.approve(field.plan(expectations=old))

    def marks(index, **changes):
        new = [each | changes if n == index else each for n, each in enumerate(old) if changes or n != index]
        return {row.effect for row in differences(before, world.approve(field.plan(expectations=new[::-1])))}

    looser = [
        *(marks(0), marks(0, max_value=121), marks(0, mostly=0.99), marks(0, column="lactate")),
        *(marks(1, value_set=["a", "b", "c"]), marks(2, value_set=["a"])),
    ]
    assert ["loosened" in each for each in looser] == [True] * 6
    tighter = [
        *(marks(0, max_value=119), marks(0, strict_max=True), marks(0, min_value=0)),
        *(marks(1, value_set=["a"]), marks(2, value_set=["a", "b", "c"])),
    ]
    assert (tighter, marks(None)) == ([{None}] * 5, set())
    assert [row.effect for row in differences(before, world.approve(field.plan()))] == ["loosened"] * 3
