import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import confint_proportions_2indep

from compliance.estimators.catalogue import Estimators
from compliance.gate import wording
from compliance.gate.verdict import judge
from flows.audits import performance
from tests.support.rows import plan_of, scored

METRICS = {m.name: m for m in performance.metrics(performance.Settings(gaps=["site"]))}
GAP, AUROC_GAP = METRICS["performance.sensitivity_gap.site"], METRICS["performance.auroc_gap.site"]
estimate, compare = Estimators().estimate, Estimators().compare


def sites(*risks):
    """Positive cases, a list of risks for each site."""
    return [r for n, each in enumerate(risks) for r in scored([1] * len(each), each, first=1000 * n, site=f"s{n}")]


def flagged(caught, cases):
    return [1.0] * caught + [0.0] * (cases - caught)


def test_two_groups_have_newcombes_upper_end():
    found = estimate(GAP, sites(flagged(56, 70), flagged(48, 80)))
    _, high = confint_proportions_2indep(56, 70, 48, 80, method="newcomb")
    low, _ = confint_proportions_2indep(56, 70, 48, 80, method="newcomb", alpha=0.025)
    assert (found.value, found.low, found.high) == pytest.approx((0.2, low, high), abs=0.0015)  # ours divides by n - 1


def test_the_auroc_gap_is_that_of_scikit_learn():
    random, truth = np.random.default_rng(0), np.arange(200) % 2
    risks = [(truth * lift + random.random(200)) / 2 for lift in (0.1, 0.3, 0.6)]
    rows = [row for n, each in enumerate(risks) for row in scored(truth, each, first=1000 * n, site=f"s{n}")]
    found = estimate(AUROC_GAP, rows)
    assert found.value == pytest.approx(np.ptp([roc_auc_score(truth, each) for each in risks]))
    assert 0 < found.low < found.value < found.high


def test_chance_among_many_equal_groups_is_not_a_finding():
    random = np.random.default_rng(1)
    found = [estimate(GAP, sites(*(random.random((8, 40)) < 0.7) * 1.0)) for _ in range(100)]
    assert np.mean([each.value for each in found]) > 0.15
    assert sum(each.low > 0 for each in found) <= 5


def test_a_small_group_is_named_and_nothing_gives_its_size_away():
    plan = plan_of({"metric": GAP.name, "at_most": 0.4}, audit="performance")
    rulings = [
        judge(plan, plan.criteria[0], GAP, sites(flagged(56, 70), flagged(60, 80), few))
        for few in (flagged(0, 3), flagged(7, 7))
    ]
    assert rulings[0] == rulings[1]
    assert wording.not_assessed(rulings[0], GAP, 30).endswith("under 30 positive patients: s2.")


def test_one_patients_many_visits_do_not_make_a_group():
    rows = sites(flagged(56, 70)) + scored([1] * 90, flagged(9, 90), ["one"] * 90, first=500, site="other")
    assert estimate(GAP, rows).value is None


def test_missing_cases_widen_or_narrow_the_gap_as_far_as_they_could():
    rows = sites([*flagged(38, 48), None, None], [*flagged(25, 49), None])
    assert estimate(GAP, rows, "bad").value == pytest.approx(40 / 50 - 25 / 50)
    assert estimate(GAP, rows, "good").value == pytest.approx(38 / 50 - 26 / 50)


def test_an_unchanged_gap_passes_and_a_wider_one_fails_whichever_group_loses():
    before = sites(flagged(240, 300), flagged(240, 300), flagged(225, 300))
    assert compare(GAP, before, before).high < 0.02
    after = sites(flagged(150, 300), flagged(240, 300), flagged(225, 300))
    assert compare(GAP, after, before).value == pytest.approx(0.25)
    assert compare(GAP, after, before).low > 0.05
    assert compare(GAP, before, after).high < -0.05
