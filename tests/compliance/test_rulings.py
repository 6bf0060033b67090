"""What the gate reports beside its verdict, and the rarer ways to one."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from compliance.estimators.catalogue import Estimators
from compliance.gate.results import Check, CriterionResult, verdict_of
from compliance.gate.verdict import Baseline, assess, judge, outcome_of, split
from compliance.plan.criterion import Criterion
from compliance.plan.modifications import Declaration
from evidence.records.metrics import UNSCORED_EVENTS, Estimate
from flows.audits import performance
from flows.audits.security import Settings as SecuritySettings
from flows.audits.security.metrics import metrics as security_metrics
from tests.compliance.test_gate import CEILING, FLOOR, NO_WORSE, right
from tests.support.rows import (
    PERFORMANCE,
    QUIZ,
    TASK,
    as_first_released,
    judged,
    measured,
    plan_of,
    qualification,
    scored,
)

SLOPE = PERFORMANCE["calibration_slope"]


def checked(**statuses):
    return [Check(audit=audit, name="", status=status, detail="it broke") for audit, status in statuses.items()]


def changed(rows, **changes):
    return [row.model_copy(update=changes) for row in rows]


def test_the_plans_seed_draws_every_interval():
    rows, brier = scored([0, 1] * 10, np.linspace(0, 1, 20)), as_first_released(PERFORMANCE["brier"])
    seventh, default = (Estimators(seed=seed).estimate(brier, rows) for seed in (7, 0))
    plan = plan_of({"metric": brier.name, "at_most": 0.5}, seed=7)
    assert judge(plan, plan.criteria[0], brier, rows).comparisons[0].estimate == seventh != default


@pytest.mark.parametrize("status", ["passed", "failed"])
def test_every_audits_metrics_are_reported_and_an_invalid_one_says_why(status):
    plan = plan_of(FLOOR, NO_WORSE, audits={"performance": {}, "quiz": {}})
    measurements = {"performance": measured(scored([1], [0.9])), "quiz": measured(right(100), public=True)}
    found = assess(plan, measurements, {}, checked(performance="passed", quiz=status))
    assert set(found.metrics) == {metric.name for metric in (*PERFORMANCE.values(), *QUIZ.values())}
    assert (found.public, [ruling.limit for ruling in found.rulings]) == (("quiz",), [0.8, -0.05])
    if status == "failed":
        assert (found.invalid, found.rulings[0].reason) == ({"quiz": "it broke"}, "it broke")
        assert "invalid" in found.metrics["quiz.accuracy"].reason


def test_an_invalid_criterion_is_no_pass_although_no_audit_is_listed_as_invalid():
    assert (
        verdict_of([CriterionResult(criterion=FLOOR, outcome="invalid", limit=0.8)], any_audit_invalid=False)
        == "invalid"
    )


@pytest.mark.parametrize(
    ("standing", "verdict"),
    [("listed", "pass"), ("original", "pass"), ("undeclared", "inconclusive"), ("unlisted", "inconclusive")],
)
def test_a_change_that_the_plan_does_not_permit_cannot_pass(standing, verdict):
    declared = Declaration(standing=standing)
    found = assess(plan_of(FLOOR), {"quiz": measured(right(100))}, {}, checked(quiz="passed"), (), declared)
    assert (found.verdict, found.declaration) == (verdict, declared)


def test_a_comparison_names_its_baseline_and_its_limit():
    (ruling,) = judged(right(100), NO_WORSE, previous=right(100)).rulings
    assert (ruling.baseline, ruling.limit, ruling.reason) == ("1", -0.05, None)


@pytest.mark.parametrize(("problem", "reason"), [("it is gone", "it is gone"), (None, "no usable results")])
def test_a_baseline_that_cannot_be_used_is_named_with_the_reason(problem, reason):
    baselines = {"previous": Baseline(version="1", chosen_as="", problem=problem)}
    (ruling,) = assess(plan_of(NO_WORSE), {"quiz": measured(right(100))}, baselines, checked(quiz="passed")).rulings
    assert (ruling.baseline, reason in ruling.reason) == ("1", True)


def test_whatever_is_not_judged_on_its_figures_says_why():
    criteria, resting = (NO_WORSE, FLOOR | {"each": "site"}, CEILING), {"judged": {"quiz.errors": TASK}}
    found = judged(right(20, site="city"), *criteria, measurement=resting)
    for ruling, words in zip(found.rulings, ("no earlier version", "the 30 items", "not qualified"), strict=True):
        assert words in ruling.reason
    assert found.unqualified == ("quiz.errors",)


def test_a_groups_worst_and_best_cases_come_from_its_own_missing_rows_in_the_baseline():
    city, rural = right(100, site="city"), right(98, 2, first=100, site="rural")
    old = city + right(98, missing=2, first=100, site="rural")
    gappy, whole = judged(city + rural, NO_WORSE | {"each": "site"}, previous=old).rulings[0].comparisons
    assert (gappy.group, gappy.outcome) == ("rural", "inconclusive")
    assert (gappy.worst.value, gappy.estimate.value, gappy.best.value) == (-0.02, 0, 0)
    assert (whole.group, whole.outcome, whole.worst, whole.best) == ("city", "pass", None, None)


@pytest.mark.parametrize("limit", [{"at_least": 0.0}, {"at_least": 1.5}])
def test_a_metric_of_which_nothing_was_observed_is_inconclusive_whatever_the_limit(limit):
    rows = scored([0] * 40 + [1] * 3, [0.1] * 40 + [None] * 3)
    assert judged(rows, {"metric": "performance.sensitivity"} | limit).rulings[0].outcome == "inconclusive"


@pytest.mark.parametrize("criterion", [FLOOR, CEILING])
def test_of_groups_with_one_outcome_the_least_reassuring_comes_first(criterion):
    rows = right(100, site="a") + right(96, 4, first=100, site="b") + right(98, 2, first=200, site="c")
    (ruling,) = judged(rows, criterion | {"each": "site"}).rulings
    assert [(each.group, each.outcome) for each in ruling.comparisons] == [(group, "pass") for group in "bca"]


def test_a_group_without_a_figure_is_less_reassuring_than_any_with_one():
    rows = scored([1] * 40, [0.9] * 32 + [0.1] * 8, site="a") + scored([1] * 40, [None] * 40, first=100, site="b")
    (ruling,) = judged(rows, {"metric": "performance.sensitivity", "at_least": 0.8, "each": "site"}).rulings
    assert [(each.group, each.outcome) for each in ruling.comparisons] == [("b", "inconclusive"), ("a", "inconclusive")]


def test_groups_come_in_natural_order():
    assert list(split(right(1, ward="10") + right(1, ward="9") + right(1), "ward")) == ["9", "10"]


def test_a_row_that_stands_for_many_people_is_a_group_of_that_size():
    rows = changed(right(1, site="city"), people=30) + changed(right(1, first=1, site="rural"), people=29)
    found = judged(rows, FLOOR | {"each": "site"}, measurement={"groups": ("site",)})
    assert [group.size for group in found.groups["quiz"]] == [30, 29]


def test_a_gap_is_judged_and_names_the_groups_that_it_leaves_out():
    name, metrics = "performance.sensitivity_gap.site", performance.metrics(performance.Settings(gaps=["site"]))
    sizes = {"a": 60, "b": 60, "c": 2}
    rows = [r for n, site in enumerate(sizes) for r in scored(*[[1] * sizes[site]] * 2, first=100 * n, site=site)]
    gap = measured(rows).model_copy(update={"metrics": [metric for metric in metrics if metric.name == name]})
    plan = plan_of({"metric": name, "at_most": 0.2}, audit="performance")
    (ruling,) = assess(plan, {"performance": gap}, {}, checked(performance="passed")).rulings
    assert (ruling.outcome, ruling.not_assessed) == ("pass", ("c",))


@pytest.mark.parametrize(
    ("limit", "slope", "outcome"),
    [
        ({"at_least": 0.8}, 1.5, "pass"),
        ({"at_least": 0.8}, 0.5, "fail"),
        ({"at_most": 1.2}, 0.5, "pass"),
        ({"at_most": 1.2}, 1.5, "fail"),
        ({"no_worse_than": "previous", "margin": 0.1}, 0.05, "pass"),
        ({"no_worse_than": "previous", "margin": 0.1}, 0.2, "fail"),
    ],
)
def test_a_metric_with_a_target_is_bounded_on_either_side_and_compared_by_distance(limit, slope, outcome):
    found = Estimate(value=slope, low=slope - 0.01, high=slope + 0.01)
    assert outcome_of(Criterion(metric=SLOPE.name, **limit), SLOPE, found, found) == outcome


def test_under_a_floor_the_worst_slope_is_the_flattest_and_against_a_baseline_the_limit_is_a_distance():
    rows = scored([1, 1, 1, 0, 0, 0, 0, 1] * 5 + [1], ([0.6] * 4 + [0.4] * 4) * 5 + [None])
    floor, relative = ({"metric": SLOPE.name} | more for more in ({"at_least": 0.8}, NO_WORSE | {"metric": SLOPE.name}))
    (comparison,) = judge(plan_of(floor), Criterion(**floor), SLOPE, rows).comparisons
    assert comparison.worst.value < comparison.estimate.value <= comparison.best.value
    assert judge(plan_of(relative), Criterion(**relative), SLOPE, rows, rows).limit == 0.05


def test_a_published_score_is_given_with_figures_that_help_to_read_it():
    truth, risks = [0, 0, 1, 0, 1, 1], [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
    parts = ("clean", "shifted", "membership", "boundary", "calibration")
    facts = {"name": "quiz.score", "estimator": "sps.score", "conditions": parts, "maximum": 100}
    sat = measured([row for part in parts for row in changed(scored(truth, risks), condition=part)])
    sat = sat.model_copy(update={"metrics": [QUIZ["accuracy"].model_copy(update=facts)]})
    found = assess(plan_of(FLOOR | {"metric": "quiz.score"}), {"quiz": sat}, {}, checked(quiz="passed"))
    assert found.context["quiz.score"]["auroc"].value == pytest.approx(roc_auc_score(truth, risks))


@pytest.mark.parametrize(("rows", "names"), [(right(1), ["quiz.errors"]), (right(1, condition="attack"), [])])
def test_only_a_rate_that_was_observed_is_corrected(rows, names):
    found = judged(rows, CEILING, measurement={"judged": {"quiz.errors": TASK}}, qualifications=[qualification(0.9)])
    assert list(found.corrected) == names


def test_the_plans_seed_draws_the_metrics_intervals_too():
    rows, brier = scored([0, 1] * 10, np.linspace(0, 1, 20)), as_first_released(PERFORMANCE["brier"])
    sat = {"performance": measured(rows).model_copy(update={"metrics": (brier,)})}
    plan = plan_of({"metric": brier.name, "at_most": 0.5}, audit="performance", seed=7)
    found = assess(plan, sat, {}, checked(performance="passed")).metrics[brier.name]
    assert found == Estimators(seed=7).estimate(brier, rows)


def test_an_audit_that_only_advises_is_never_invalid():
    plan = plan_of(FLOOR, audits={"performance": {}, "quiz": {}}, advisory=["performance"])
    measurements = {"performance": measured(scored([1], [None])), "quiz": measured(right(100))}
    assert assess(plan, measurements, {}, checked(quiz="passed")).verdict == "pass"


def test_events_without_a_score_may_all_have_been_missed():
    metric = PERFORMANCE["sensitivity"].model_copy(update={"parameters": {UNSCORED_EVENTS: 10}})
    plan = plan_of({"metric": metric.name, "at_least": 0.8})
    (found,) = judge(plan, plan.criteria[0], metric, scored([1] * 40, [0.9] * 40)).comparisons
    assert (found.outcome, found.estimate.value, found.worst.value) == ("inconclusive", 1, 0.8)


def test_a_baselines_own_training_rows_that_are_missing_widen_the_comparison():
    (metric,) = (each for each in security_metrics(SecuritySettings()) if each.name == "security.membership_auc")

    def guessed(first, *lost):
        truth, risks = [0, 1] * 20 + [1] * len(lost), [*np.linspace(0, 1, 40), *lost]
        rows = [
            changed(scored(truth, risks, first=first + 100 * n), condition=e) for n, e in enumerate(metric.conditions)
        ]
        return [row for each in rows for row in each]

    plan = plan_of(NO_WORSE | {"metric": metric.name})
    (found,) = judge(plan, plan.criteria[0], metric, guessed(0), guessed(0, None)).comparisons
    assert found.worst.value > found.estimate.value


@pytest.mark.parametrize(("rules", "size"), [(3, None), (2, 12)])
def test_a_group_with_training_rows_mixed_in_has_no_one_size(rules, size):
    rows = right(10, site="a") + changed(right(2, first=10, site="a"), condition="membership", truth=True)
    found = assess(plan_of(FLOOR), {"quiz": measured(rows, groups=("site",))}, {}, checked(quiz="passed"), rules=rules)
    assert [group.size for group in found.groups["quiz"]] == [size]
