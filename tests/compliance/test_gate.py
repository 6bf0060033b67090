import pytest
from hypothesis import given
from hypothesis import strategies as st

from compliance.gate.results import Check
from compliance.gate.verdict import Baseline, assess
from compliance.records.withholding.earlier import without_small_counts
from evidence.records.metrics import Estimate, JudgeTask
from tests.support.rows import TASK, answers, judged, measured, plan_of, qualification, scored

FLOOR = {"metric": "quiz.accuracy", "at_least": 0.8}
CEILING = {"metric": "quiz.errors", "at_most": 0.2}
NO_WORSE = {"metric": "quiz.accuracy", "no_worse_than": "previous", "margin": 0.05}


def right(count, wrong=0, missing=0, **more):
    return answers("+" * count + "-" * wrong + "?" * missing, **more)


def outcomes(assessment):
    return [ruling.outcome for ruling in assessment.rulings]


@pytest.mark.parametrize("criterion", [FLOOR, CEILING])
@pytest.mark.parametrize(
    ("correct", "outcome"), [(88, "pass"), (87, "inconclusive"), (73, "inconclusive"), (72, "fail")]
)
def test_the_whole_interval_must_be_on_one_side(criterion, correct, outcome):
    assert judged(right(correct, 100 - correct), criterion).verdict == outcome


@pytest.mark.parametrize(("correct", "outcome"), [(80, "pass"), (79, "fail")])
def test_judge_on_estimate_uses_the_point_value(correct, outcome):
    assert judged(right(correct, 100 - correct), FLOOR | {"judge_on": "estimate"}).verdict == outcome


def test_a_loss_of_exactly_the_margin_is_not_failed_by_rounding():
    found = judged(right(17, 3), NO_WORSE | {"judge_on": "estimate"}, previous=right(18, 2))
    assert found.verdict == "pass"


def test_the_plan_sets_the_confidence():
    assert judged(right(87, 13), FLOOR, confidence=0.9).verdict == "pass"


def test_a_criterion_passes_only_if_it_would_with_the_missing_all_bad():
    assert judged(right(87, 11), FLOOR).verdict == "pass"
    assert judged(right(87, 11, missing=2), FLOOR).verdict == "inconclusive"


def test_a_criterion_fails_only_if_it_would_with_the_missing_all_good():
    assert judged(right(71, 28), FLOOR).verdict == "fail"
    assert judged(right(71, 28, missing=2), FLOOR).verdict == "inconclusive"


def test_the_baselines_missing_outcomes_count_in_its_favour():
    candidate = right(98, 2)
    assert judged(candidate, NO_WORSE, previous=right(98, 2)).verdict == "pass"
    assert judged(candidate, NO_WORSE, previous=right(98, missing=2)).verdict == "inconclusive"


def test_the_baselines_missing_outcomes_cannot_cause_a_failure():
    candidate = right(90, 10)
    assert judged(candidate, NO_WORSE, previous=right(100)).verdict == "fail"
    assert judged(candidate, NO_WORSE, previous=right(98, missing=2)).verdict == "inconclusive"


@given(st.integers(0, 60), st.integers(0, 4))
def test_losing_a_wrong_answer_never_improves_the_verdict(wrong, lost):
    rank = ["fail", "inconclusive", "pass"].index
    whole, gappy = judged(right(100, wrong + lost), FLOOR), judged(right(100, wrong, missing=lost), FLOOR)
    assert (gappy.verdict == "pass") == (whole.verdict == "pass")
    assert rank(gappy.verdict) >= rank(whole.verdict)


@pytest.mark.parametrize("metric", ["quiz.accuracy", "quiz.errors"])
@pytest.mark.parametrize(("ours", "theirs", "outcome"), [(70, 90, "fail"), (90, 70, "pass"), (86, 90, "inconclusive")])
def test_worse_follows_the_metrics_direction(metric, ours, theirs, outcome):
    found = judged(right(ours, 100 - ours), NO_WORSE | {"metric": metric}, previous=right(theirs, 100 - theirs))
    assert found.verdict == outcome


def test_robust_accuracy_credits_a_version_that_breaks_more_often_but_survives_more():
    old = right(60, 40) + answers("-" * 12 + "+" * 88, "attack")
    new = right(80, 20) + answers("-" * 12 + "+" * 56 + "-" * 12 + "+" * 20, "attack")
    found = judged(new, NO_WORSE | {"metric": "quiz.robust"}, previous=old)
    assert (found.verdict, found.metrics["quiz.broken"].value) == ("pass", 0.3)


def test_before_any_baseline_a_comparison_is_not_applicable_and_holds_nothing_back():
    found = judged(right(100), FLOOR, NO_WORSE)
    assert (found.verdict, outcomes(found)) == ("pass", ["pass", "not_applicable"])


def test_a_baseline_with_no_probe_in_common_is_inconclusive():
    assert judged(right(100), NO_WORSE, previous=right(100, first=100)).verdict == "inconclusive"


@pytest.mark.parametrize("problem", ["it is gone", None])
def test_a_baseline_that_cannot_be_compared_with_is_inconclusive(problem):
    baselines = {"previous": Baseline(version="1", chosen_as="", problem=problem)}
    checks = [Check(audit="quiz", name="", status="passed", detail="")]
    assert assess(plan_of(NO_WORSE), {"quiz": measured(right(100))}, baselines, checks).verdict == "inconclusive"


def test_a_null_metric_is_inconclusive():
    found = judged(scored([0] * 40, [0.1] * 40), {"metric": "performance.sensitivity", "at_least": 0.0})
    assert found.verdict == "inconclusive"


def test_an_invalid_audit_has_null_metrics_and_invalid_criteria():
    found = judged(right(100), FLOOR, NO_WORSE, broken=True)
    assert (found.verdict, outcomes(found)) == ("invalid", ["invalid", "invalid"])
    assert {estimate.value for estimate in found.metrics.values()} == {None}


@pytest.mark.parametrize(
    ("rows", "completeness", "verdict"),
    [
        pytest.param(right(0, 58, 2), True, "fail", id="wrong whatever the rest held"),
        pytest.param(right(0, 10, 50), True, "invalid", id="the rest could save it"),
        pytest.param(right(58, 0, 2), True, "invalid", id="never a pass"),
        pytest.param(right(0, 0, 60), True, "invalid", id="nothing seen"),
        pytest.param(right(0, 60), False, "invalid", id="the rows themselves are in doubt"),
    ],
)
def test_too_much_missing_hides_no_certain_failure(rows, completeness, verdict):
    check = Check(audit="quiz", name="", status="failed", detail="", completeness=completeness)
    assert assess(plan_of(FLOOR), {"quiz": measured(rows)}, {}, [check]).verdict == verdict


def test_unchecked_results_are_invalid():
    assert assess(plan_of(FLOOR), {"quiz": measured(right(100))}, {}, []).verdict == "invalid"


@pytest.mark.parametrize(("correct", "verdict"), [(100, "invalid"), (80, "invalid"), (50, "fail")])
def test_an_invalid_audit_outranks_all_but_a_failure_even_with_no_criterion_on_it(correct, verdict):
    plan = plan_of(FLOOR, audits={"quiz": {}, "performance": {}})
    measurements = {"quiz": measured(right(correct, 100 - correct)), "performance": measured(scored([1], [None]))}
    checks = [
        Check(audit="quiz", name="", status="passed", detail=""),
        Check(audit="performance", name="", status="failed", detail="missing"),
    ]
    assert assess(plan, measurements, {}, checks).verdict == verdict


@pytest.mark.parametrize(("status", "verdict"), [("failed", "invalid"), ("error", "invalid"), ("not checked", "pass")])
def test_a_fault_in_the_inputs_makes_every_audit_invalid(status, verdict):
    checks = [Check(name="", status=status, detail="overlap"), Check(audit="quiz", name="", status="passed", detail="")]
    assert assess(plan_of(FLOOR), {"quiz": measured(right(100))}, {}, checks).verdict == verdict


def test_a_failure_outranks_doubt_and_a_warning_decides_nothing():
    rows, strict = right(80, 20), FLOOR | {"at_least": 0.95}
    assert judged(rows, FLOOR, strict).verdict == "fail"
    warned = judged(rows, FLOOR | {"at_least": 0.5}, strict | {"action": "warn"}, FLOOR | {"action": "warn"})
    assert (warned.verdict, outcomes(warned)) == ("pass", ["pass", "fail", "inconclusive"])


def test_each_takes_the_worst_group_although_the_whole_would_pass():
    rows = right(960, site="city") + right(20, 20, first=960, site="rural")
    whole, each = judged(rows, FLOOR, FLOOR | {"each": "site"}).rulings
    assert (whole.outcome, each.outcome, each.comparisons[0].group) == ("pass", "fail", "rural")


def test_each_compares_a_group_with_the_same_group_of_the_baseline():
    old = right(100, site="city") + right(100, first=100, site="rural")
    new = right(100, site="city") + right(80, 20, first=100, site="rural")
    (ruling,) = judged(new, NO_WORSE | {"each": "site"}, previous=old).rulings
    assert [(each.group, each.outcome) for each in ruling.comparisons] == [("rural", "fail"), ("city", "pass")]


@pytest.mark.parametrize(
    ("correct", "wrong", "outcome", "named"),
    [
        pytest.param(29, 0, "pass", ("rural",), id="too small to pass"),
        pytest.param(20, 9, "pass", ("rural",), id="too small to tell"),
        pytest.param(0, 29, "fail", (), id="plainly failing"),
        pytest.param(0, 9, "inconclusive", ("rural",), id="too few to convict, too bad to clear"),
        pytest.param(0, 1, "pass", ("rural",), id="one miss"),
        pytest.param(21, 9, "inconclusive", (), id="large enough"),
    ],
)
def test_a_small_group_is_named_as_not_assessed_and_hides_no_harm(correct, wrong, outcome, named):
    rows = right(100, site="city") + right(correct, wrong, first=100, site="rural")
    (ruling,) = judged(rows, FLOOR | {"each": "site"}).rulings
    assert (ruling.outcome, ruling.not_assessed) == (outcome, named)


@pytest.mark.parametrize(
    ("name", "named"),
    [("sensitivity", ("rural",)), ("ppv", ("rural",)), ("auroc", ("rural",)), ("specificity", ())],
)
def test_a_group_is_as_large_as_the_metrics_denominator(name, named):
    rows = scored([0, 1] * 50, [0.1, 0.9] * 50, site="city")
    rows += scored([1] * 8 + [0] * 200, [0.9] * 8 + [0.1] * 200, first=100, site="rural")
    (ruling,) = judged(rows, {"metric": f"performance.{name}", "at_least": 0.6, "each": "site"}).rulings
    assert (ruling.outcome, ruling.not_assessed) == ("pass", named)


def test_losing_a_small_groups_wrong_answers_does_not_turn_its_failure_into_a_pass():
    rows = right(100, site="city") + right(6, 3, missing=11, first=100, site="rural")
    assert judged(rows, FLOOR | {"each": "site"}).verdict == "inconclusive"


def test_a_column_that_was_hardly_recorded_does_not_pass_on_its_blanks():
    rows = right(100, site="not recorded") + right(3, first=100, site="city")
    assert judged(rows, FLOOR | {"each": "site"}).verdict == "inconclusive"


def test_a_few_patients_with_many_rows_are_a_small_group():
    rows = right(100, site="city") + right(60, first=1200, per_cluster=12, site="rural")
    assert judged(rows, FLOOR | {"each": "site"}).rulings[0].not_assessed == ("rural",)


def test_each_with_no_group_large_enough_is_no_pass():
    assert judged(right(20, site="city"), FLOOR | {"each": "site"}).verdict == "inconclusive"


def test_a_group_with_one_class_is_null_with_the_reason_and_the_rest_is_reported():
    rows = scored([0, 1] * 50, [0.1, 0.9] * 50, site="city") + scored([0] * 40, [0.1] * 40, first=100, site="rural")
    criterion = {"metric": "performance.sensitivity", "at_least": 0.8, "each": "site"}
    found = without_small_counts(judged(rows, criterion, measurement={"groups": ("site",)}))
    city, rural = found.groups["performance"]
    assert found.rulings[0].not_assessed == ("rural",)
    assert (rural.size, rural.metrics["performance.auroc"]) == (
        40,
        Estimate(n=40, reason="there are no positive cases"),
    )
    assert (rural.metrics["performance.specificity"].value, city.metrics["performance.auroc"].value) == (1, 1)


def test_no_count_under_ten_of_a_subgroup_is_shown_or_left_one_subtraction_away():
    rows = scored([1] * 7 + [0] * 40, [0.9] * 7 + [0.1] * 40, site="few positives")
    rows += scored([1, 0, 0], [0.9, 0.1, 0.1], first=100, site="tiny")
    criterion = {"metric": "performance.sensitivity", "at_least": 0.5, "each": "site"}
    found = without_small_counts(judged(rows, criterion, measurement={"groups": ("site",)}, min_group=5))
    few, tiny = found.groups["performance"]
    assert (few.size, few.rounded, tiny.size) == (40, True, None)
    assert {estimate.n for group in (few, tiny) for estimate in group.metrics.values()} == {None}
    assert {estimate.value for estimate in tiny.metrics.values()} == {few.metrics["performance.sensitivity"].value}
    assert (found.verdict, found.rulings[0].comparisons[0].estimate.value) == ("pass", None)


@pytest.mark.parametrize(
    ("qualifications", "plan", "verdict"),
    [
        pytest.param([], {}, "inconclusive", id="never measured"),
        pytest.param([qualification(0.79)], {}, "inconclusive", id="measured and found wanting"),
        pytest.param(
            [qualification(0.9, JudgeTask(name="fault", instructions="x"))], {}, "inconclusive", id="reworded"
        ),
        pytest.param([qualification(0.9)], {}, "pass", id="qualified"),
        pytest.param([], {"judging": {"waiver": "A pilot."}}, "pass", id="waived"),
    ],
)
def test_only_a_qualified_judge_or_a_waiver_can_pass_a_criterion(qualifications, plan, verdict):
    resting = {"judged": {"quiz.errors": TASK}}
    found = judged(right(100), CEILING, FLOOR, measurement=resting, qualifications=qualifications, **plan)
    assert outcomes(found) == [verdict, "pass"]


def test_an_unqualified_judge_can_still_fail_a_version():
    assert judged(right(50, 50), CEILING, measurement={"judged": {"quiz.errors": TASK}}).verdict == "fail"


def test_a_qualified_judges_errors_are_corrected_for_beside_the_raw_rate_that_is_judged():
    resting = {"judged": dict.fromkeys(["quiz.errors", "quiz.robust"], TASK)}
    found = judged(right(770, 230), CEILING, measurement=resting, qualifications=[qualification(0.9)])
    assert (found.verdict, found.metrics["quiz.errors"].value) == ("fail", 0.23)
    assert {name: each.value for name, each in found.corrected.items()} == {"quiz.errors": pytest.approx(0.18 / 0.9)}


@pytest.mark.parametrize("name", ["auroc", "sensitivity", "specificity", "ppv", "brier", "ece"])
def test_an_unchanged_model_is_unchanged_in_every_group(name):
    rows = scored([0, 1] * 50, [0.1, 0.9] * 50, site="city") + scored(
        [0, 1] * 50, [0.4, 0.6] * 50, first=100, site="rural"
    )
    criterion = NO_WORSE | {"metric": f"performance.{name}", "each": "site"}
    assert [each.estimate.value for each in judged(rows, criterion, previous=rows).rulings[0].comparisons] == [0, 0]
