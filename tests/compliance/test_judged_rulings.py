"""What a judge's word is worth at the gate, alone and beside people's labels."""

import pytest

from compliance.gate.judging.labels import LabelledRate
from compliance.gate.results import UNLABELLED, UNQUALIFIED, Check
from compliance.gate.verdict import Baseline, assess
from evidence.records.metrics import Estimate
from tests.compliance.test_gate import CEILING, right
from tests.support.rows import QUIZ, TASK, measured, plan_of

ERRORS = QUIZ["errors"].model_copy(update={"partly_judged": True})
BY_LABELS = CEILING | {"labels": 50}
RATES = {
    "pass": Estimate(value=0.05, low=0.01, high=0.1),
    "inconclusive": Estimate(value=0.2, low=0.1, high=0.3),
    "fail": Estimate(value=0.4, low=0.3, high=0.5),
}
JUDGED = {"pass": right(100, site="a"), "inconclusive": right(80, 20), "fail": right(50, 50)}


def assessed(rows, criterion, rate=None, **facts):
    sat = measured(rows, **facts).model_copy(update={"metrics": (ERRORS,)})
    baselines = {"previous": Baseline(version="1", chosen_as="", measurements={"quiz": measured(JUDGED["pass"])})}
    checks = [Check(audit="quiz", name="", status="passed", detail="")]
    return assess(plan_of(criterion), {"quiz": sat}, baselines, checks, labelled={ERRORS.name: rate} if rate else {})


@pytest.mark.parametrize(
    "criterion",
    [CEILING, CEILING | {"each": "site"}, {"metric": ERRORS.name, "no_worse_than": "previous", "margin": 0.2}],
)
@pytest.mark.parametrize(("by_the_judge", "outcome", "reason"), [(5, "pass", None), (30, "inconclusive", UNQUALIFIED)])
def test_an_unqualified_judge_is_no_bar_if_it_would_pass_with_all_that_it_cleared_in_doubt(
    criterion, by_the_judge, outcome, reason
):
    rows = [row.model_copy(update={"outcome": "sound"}) for row in JUDGED["pass"][:by_the_judge]]
    (ruling,) = assessed(rows + JUDGED["pass"][by_the_judge:], criterion, judged={ERRORS.name: TASK}).rulings
    assert (ruling.outcome, ruling.reason) == (outcome, reason)


@pytest.mark.parametrize("judge", JUDGED)
def test_a_criterion_that_asks_for_labels_waits_for_them_unless_it_fails(judge):
    (ruling,) = assessed(JUDGED[judge], BY_LABELS).rulings
    assert (ruling.outcome, ruling.reason) == (("fail", None) if judge == "fail" else ("inconclusive", UNLABELLED))


@pytest.mark.parametrize("judge", JUDGED)
@pytest.mark.parametrize("labels", RATES)
def test_labels_decide_it_but_only_a_pass_undoes_the_judges_alarm(judge, labels):
    rows = [row.model_copy(update={"outcome": "sound"}) if row.outcome == "right" else row for row in JUDGED[judge]]
    found = assessed(rows, BY_LABELS, LabelledRate(RATES[labels]), judged={ERRORS.name: TASK})
    (ruling,), alarm_stands = found.rulings, (judge, labels) == ("fail", "inconclusive")
    assert (ruling.outcome, ruling.reason) == ("fail" if alarm_stands else labels, None)
    assert (ruling.comparisons[0].estimate == RATES[labels]) != alarm_stands
    assert found.labelled == {ERRORS.name: RATES[labels]}


@pytest.mark.parametrize("judge", JUDGED)
@pytest.mark.parametrize("labels", RATES)
def test_labels_can_fail_any_other_criterion_and_cannot_pass_it(judge, labels):
    (ruling,) = assessed(JUDGED[judge], CEILING, LabelledRate(RATES[labels])).rulings
    assert ruling.outcome == ("fail" if labels == "fail" else judge)


@pytest.mark.parametrize("more", [{"each": "site"}, {"at_most": None, "no_worse_than": "previous", "margin": 0.2}])
def test_one_versions_overall_rate_says_nothing_of_a_group_or_a_comparison(more):
    assert assessed(JUDGED["pass"], CEILING | more, LabelledRate(RATES["fail"])).verdict == "pass"


@pytest.mark.parametrize(
    ("worst", "seen", "best", "outcome"),
    [
        ("pass", "pass", "pass", "pass"),
        ("inconclusive", "pass", "pass", "inconclusive"),
        ("fail", "pass", "pass", "inconclusive"),
        ("fail", "fail", "inconclusive", "inconclusive"),
        ("fail", "fail", "fail", "fail"),
    ],
)
def test_labels_that_are_lacking_could_be_anything(worst, seen, best, outcome):
    rate = LabelledRate(RATES[seen], RATES[worst], RATES[best])
    (found,) = assessed(JUDGED["pass"], BY_LABELS, rate).rulings[0].comparisons
    assert (found.outcome, found.worst, found.estimate, found.best) == (outcome, rate.worst, rate.estimate, rate.best)
