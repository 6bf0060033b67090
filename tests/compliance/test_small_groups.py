"""A group under `min_group` cannot clear a version, but being small must not hide harm."""

from unittest.mock import patch

import pytest

from compliance.estimators.catalogue import BY_NAME
from compliance.estimators.means import ScoreProportion
from compliance.gate.results import Check
from compliance.gate.verdict import LASTING, Baseline, as_independent, assess, judge
from evidence.records.field_reasons import COUNTED, LONG_RUN
from evidence.records.labels import NOT_RECORDED
from evidence.records.metrics import Estimate
from evidence.records.observations import Observation
from evidence.tasks.regression import Regression, RegressionSpec
from tests.compliance.test_gate import FLOOR, NO_WORSE, right
from tests.support.rows import QUIZ, measured, plan_of

BY_SITE = FLOOR | {"each": "site"}
CITY = right(100, first=1000, site="city")
SHARE = QUIZ["accuracy"].model_copy(update={"estimator": "field.share"})


def ruled(*rows, criterion=BY_SITE, metric=QUIZ["accuracy"], large=CITY, **plan):
    plan = plan_of(criterion, **plan)
    return judge(plan, plan.criteria[0], metric, [*large, *rows])


@pytest.mark.parametrize(("wrong", "outcome"), [(4, "pass"), (5, "inconclusive"), (9, "inconclusive"), (10, "fail")])
def test_five_patients_can_raise_a_doubt_and_ten_can_fail_a_version(wrong, outcome):
    ruling = ruled(*right(0, wrong, site="isle"))
    assert (ruling.outcome, ruling.comparisons[0].group) == (outcome, "isle" if outcome == "fail" else "city")


@pytest.mark.parametrize(
    ("correct", "confidence", "outcome"), [(11, 0.95, "pass"), (10, 0.95, "fail"), (10, 0.9999, "pass")]
)
def test_only_a_plain_failure_counts(correct, confidence, outcome):
    assert ruled(*right(correct, 20 - correct, site="isle"), confidence=confidence).outcome == outcome


@pytest.mark.parametrize(
    ("lost", "harmed", "outcome"), [(1, 0, "pass"), (1, 6, "inconclusive"), (12, 0, "inconclusive")]
)
def test_a_group_that_is_too_small_to_have_a_figure_raises_no_doubt_unless_all_of_it_is_missing(lost, harmed, outcome):
    class NoFigureForB(ScoreProportion):
        def estimate(self, metric, rows, missing, sampling):
            few = rows[0].tags["site"] == "b"
            return Estimate(reason="too few") if few else super().estimate(metric, rows, missing, sampling)

    with patch.dict(BY_NAME, {QUIZ["accuracy"].estimator: NoFigureForB()}):
        assert ruled(*right(0, harmed, site="a"), *right(12 - lost, 0, lost, first=50, site="b")).outcome == outcome


def test_a_sound_group_does_not_undo_the_doubt_about_another():
    assert ruled(*right(0, 6, site="a"), *right(6, first=10, site="b")).outcome == "inconclusive"


def errors(site, seen, missing=0, first=0):
    rows = (row.model_copy(update={"condition": "test"}) for row in right(seen, 0, missing, first=first, site=site))
    return [row.model_copy(update={"outcome": None, "value": 0.1}) if row.outcome else row for row in rows]


@pytest.mark.parametrize(
    ("seen", "missing", "outcome"), [(6, 0, "pass"), (5, 1, "inconclusive"), (0, 6, "inconclusive")]
)
def test_an_error_that_is_missing_could_be_of_any_size(seen, missing, outcome):
    task = Regression(RegressionSpec(task="regression", test="test.csv", label="y", largest_error=1))
    (mae,) = (each for each in task.metrics() if each.name == "performance.mae")
    criterion = {"metric": mae.name, "at_most": 0.5, "each": "site"}
    rows = (*errors("a", seen, missing), *errors("b", 6, first=10))
    assert ruled(*rows, criterion=criterion, metric=mae, large=errors("city", 40, first=100)).outcome == outcome


@pytest.mark.parametrize(
    ("rows", "confidence", "outcome"),
    [
        pytest.param((0, 49), 0.95, "pass", id="few rows"),
        pytest.param((0, 50), 0.95, "inconclusive", id="many"),
        pytest.param((33, 17), 0.95, "pass", id="no plain failure"),
        pytest.param((30, 20), 0.95, "inconclusive", id="a plain one"),
        pytest.param((30, 20), 0.9999, "pass", id="not at the plan's confidence"),
    ],
)
def test_many_rows_under_one_id_may_be_many_patients(rows, confidence, outcome):
    assert ruled(*right(*rows, per_cluster=100, site="isle"), confidence=confidence).outcome == outcome


def test_screening_by_row_does_not_undo_a_doubt_by_patient():
    assert ruled(*right(0, 0, 60, per_cluster=10, site="isle")).outcome == "inconclusive"


def cell(site, correct, rows, patients, *, condition="plain", people=True, **more):
    """A window's sums for one group, as monitoring keeps them."""
    sums = {"share": (correct, rows), "repeats": (rows / patients,), "overdue": (0, 0), "size": (patients,)} | more
    names = dict.fromkeys(("item", "cluster", "probe"), f"{site} {condition}")
    facts = {"tags": {"site": site}, "sums": sums, "people": patients if people else None}
    return Observation(**names, **facts, condition=condition, status="ok", outcome=COUNTED)


def in_production(*cells, city=100, **plan):
    return ruled(*cells, metric=SHARE, large=[cell("city", city, 100, 100)], **plan)


@pytest.mark.parametrize(
    ("rows", "more", "outcome"),
    [
        pytest.param(50, {}, "pass", id="hourly scores of a known patient"),
        pytest.param(50, {"placeholder": (1,)}, "inconclusive", id="an id that may be a placeholder"),
        pytest.param(49, {"placeholder": (1,)}, "pass", id="few rows"),
        pytest.param(50, {"people": False}, "inconclusive", id="no ids"),
    ],
)
def test_in_production_only_rows_without_a_sound_id_are_screened_one_by_one(rows, more, outcome):
    assert in_production(cell("isle", 0, rows, 1, **more)).outcome == outcome


def test_rows_that_are_taken_as_independent_keep_their_counts():
    (apart,) = as_independent([cell("isle", 3, 50, 2)])
    assert apart.sums == cell("isle", 3, 50, 2).sums | {"repeats": (1.0,)}


def over_weeks(site, correct, patients):
    return cell(site, 1, 1, 1), cell(site, correct, patients, patients, condition=f"{LONG_RUN} plain")


@pytest.mark.parametrize(
    ("correct", "patients", "confidence", "outcome"),
    [
        (0, 9, 0.95, "pass"),
        (0, 10, 0.95, "inconclusive"),
        (11, 20, 0.95, "pass"),
        (10, 20, 0.95, "inconclusive"),
        (10, 20, 0.9999, "pass"),
    ],
)
def test_a_group_too_small_for_any_window_is_judged_over_many_weeks(correct, patients, confidence, outcome):
    assert in_production(*over_weeks("isle", correct, patients), confidence=confidence).outcome == outcome


def test_such_groups_are_named_and_soften_no_failure():
    cells = [each for site in "abcd" for each in over_weeks(site, 0, 10)] + [*over_weeks("e", 10, 10)]
    assert in_production(*cells).reason == f"{LASTING} “a”, “b” and 2 more"
    assert in_production(*cells, city=50).outcome == "fail"


def by_earlier_rules(rows, criterion=BY_SITE, *, previous=(), check=None):
    """The outcome now, and as `verify` recomputes a bundle whose `estimators` is 2."""
    baselines = {"previous": Baseline(version="1", chosen_as="", measurements={"quiz": measured(list(previous))})}
    checks = [check or Check(audit="quiz", name="", status="passed", detail="")]
    found = (assess(plan_of(criterion), {"quiz": measured(rows)}, baselines, checks, rules=n) for n in (3, 2))
    return [each.rulings[0].outcome for each in found]


def test_bundles_of_earlier_rules_keep_their_outcomes():
    harmed, unharmed = (CITY + right(n, 20 - n, site="isle") for n in (0, 20))
    assert by_earlier_rules(harmed) == ["fail", "pass"]
    assert by_earlier_rules(harmed, NO_WORSE | {"each": "site"}, previous=unharmed) == ["fail", "pass"]
    assert by_earlier_rules(right(100, site=NOT_RECORDED)) == ["inconclusive", "pass"]
    assert by_earlier_rules(CITY + right(29, 1, per_cluster=30, site="isle")) == ["pass", "inconclusive"]
    assert by_earlier_rules(CITY + right(0, 60, per_cluster=60, site="isle"))[0] == "inconclusive"

    lacking = Check(audit="quiz", name="", status="failed", detail="", completeness=True)
    assert by_earlier_rules(right(0, 58, 2), NO_WORSE, previous=right(60), check=lacking) == ["fail", "invalid"]


def test_earlier_rules_screen_no_group_by_its_rows():
    plan, rows = plan_of(BY_SITE, min_group=61), CITY + right(0, 60, site="isle")
    assert judge(plan, plan.criteria[0], QUIZ["accuracy"], rows, rules=2).outcome == "pass"
