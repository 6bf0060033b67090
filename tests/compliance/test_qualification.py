from datetime import UTC, datetime

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

from compliance.gate.judging.agreement import Comparison, agreement
from compliance.gate.judging.correction import corrected
from compliance.gate.judging.qualification import Qualification
from compliance.statistics import wilson
from evidence.records.metrics import Estimate, JudgeTask


def share(events, trials):
    found = wilson(int(events), trials)
    return Estimate(value=found.value, low=found.low, high=found.high, n=trials)


def judge(sensitivity, specificity):
    return Qualification(
        judge="j",
        task=JudgeTask(name="fault", instructions="i"),
        at=datetime(2026, 1, 1, tzinfo=UTC),
        labels="l",
        sensitivity=sensitivity,
        specificity=specificity,
        kappa=Estimate(),
    )


def compared(truth, flagged, weights=None):
    weights = np.ones(len(truth)) if weights is None else weights
    cases = zip(truth, flagged, weights, strict=True)
    return [Comparison(bool(t), bool(f), str(n), float(w)) for n, (t, f, w) in enumerate(cases)]


def test_a_true_5_percent_that_reads_as_21_is_brought_back():
    found = corrected(share(212, 1000), judge(share(820, 1000), share(820, 1000)), 0.95)
    assert found.value == pytest.approx(0.05)
    assert found.low < 0.05 < found.high


def test_doubt_about_the_judge_widens_the_interval():
    few, many = (corrected(share(300, 1000), judge(*[share(0.9 * n, n)] * 2), 0.95) for n in (50, 50_000))
    assert few.high - few.low > 2 * (many.high - many.low)


@pytest.mark.parametrize(
    ("true", "skill", "labels", "replies"), [(0.02, 0.9, 100, 170), (0.3, 0.85, 60, 400), (0.6, 0.97, 40, 100)]
)
def test_the_corrected_interval_covers_the_true_rate(true, skill, labels, replies):
    draw, covered = np.random.RandomState(1).binomial, []
    for _ in range(600):
        rate = share(draw(replies, true * skill + (1 - true) * (1 - skill)), replies)
        found = corrected(rate, judge(share(draw(labels, skill), labels), share(draw(labels, skill), labels)), 0.95)
        covered.append(found.value is not None and found.low <= true <= found.high)
    assert 0.93 <= np.mean(covered) <= 0.995


@pytest.mark.parametrize(
    ("rate", "skill", "reason"),
    [
        (Estimate(reason="nothing was observed"), 90, "nothing was observed"),
        (share(50, 100), 53, "no better than chance"),
        (share(0, 1000), 85, "does not err here"),
    ],
)
def test_what_cannot_be_corrected_says_why(rate, skill, reason):
    found = corrected(rate, judge(share(skill, 100), share(skill, 100)), 0.95)
    assert found.value is None
    assert reason in found.reason


@pytest.mark.parametrize("weighted", [False, True])
def test_kappa_is_scikit_learns(weighted):
    random = np.random.RandomState(2)
    truth = random.rand(200) < 0.3
    flagged = truth ^ (random.rand(200) < 0.15)
    weights = np.where(flagged, 1.0, 4.0) if weighted else None
    kappa = agreement(compared(truth, flagged, weights), 0.95).kappa
    assert kappa.value == pytest.approx(cohen_kappa_score(truth, flagged, sample_weight=weights))
    assert kappa.value - 0.2 < kappa.low < kappa.value < kappa.high < kappa.value + 0.2


def test_perfect_agreement_keeps_its_doubt_and_an_unreadable_judgement_is_wrong():
    cases = compared([True] * 12 + [False] * 12, [True] * 12 + [False] * 12)
    found = agreement(cases, 0.95)
    assert found.sensitivity.low == pytest.approx(binomtest(12, 12).proportion_ci(method="wilson").low)
    assert found.kappa.low < 0.8
    found = agreement([*cases, Comparison(True, None, "a"), Comparison(False, None, "b")], 0.95)
    assert (found.sensitivity.value, found.specificity.value) == pytest.approx((12 / 13, 12 / 13))


def test_copies_of_one_answer_add_no_certainty():
    once = compared([True] * 20 + [False] * 20, [True] * 18 + [False] * 20 + [True] * 2)
    assert agreement(once * 10, 0.95).sensitivity.low <= agreement(once, 0.95).sensitivity.low + 0.06


def test_a_sample_rich_in_flagged_replies_gives_the_whole_audits_sensitivity():
    random, values, covered = np.random.RandomState(3), [], []
    for _ in range(150):
        truth = random.rand(1000) < 0.15
        flagged = np.where(truth, random.rand(1000) < 0.7, random.rand(1000) < 0.05)
        drawn = np.concatenate([np.flatnonzero(flagged == side)[:80] for side in (True, False)])
        weights = np.where(flagged[drawn], flagged.sum(), (~flagged).sum()) / 80
        found = agreement(compared(truth[drawn], flagged[drawn], weights), 0.95).sensitivity
        values.append(found.value)
        covered.append(found.low <= 0.7 <= found.high)
    assert np.mean(values) == pytest.approx(0.7, abs=0.04)  # unweighted, it would be 0.93
    assert np.mean(covered) >= 0.95
