"""Score intervals against independent sums, and against versions whose loss comes from a few large errors."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import norm
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import proportion_confint

from compliance.estimators.catalogue import BY_NAME, Estimators
from compliance.estimators.score import end, overshoot
from tests.support import rare_losses as loss
from tests.support.intervals import span
from tests.support.known_models import METRICS
from tests.support.rows import PERFORMANCE, QUIZ, answers, as_first_released, judged, scored

Z = norm.ppf(0.975)
estimate, compare = Estimators().estimate, Estimators().compare


@settings(max_examples=50, derandomize=True)
@given(st.integers(0, 400), st.integers(0, 400).map(lambda n: n + 1))
def test_for_a_share_of_independent_cases_it_is_wilsons(events, others):
    n = events + others
    share = events / n
    ends = (end(share, share * (1 - share) / n, extreme, n, z) for extreme, z in ((0, -Z), (1, Z)))
    assert tuple(ends) == pytest.approx(proportion_confint(events, n, method="wilson"), abs=1e-9)


@pytest.mark.parametrize("extreme", [0.0, 1.0])
def test_an_end_is_z_standard_errors_away_under_the_mixture_that_has_it_for_a_mean(extreme):
    values = np.random.default_rng(0).beta(1, 6, 50)

    def mixture(share):
        weights, every = np.append(np.full(50, (1 - share) / 50), share), np.append(values, extreme)
        return weights @ every, np.cov(every, aweights=weights, ddof=0) / 50

    share = brentq(lambda share: (mixture(share)[0] - values.mean()) ** 2 - Z**2 * mixture(share)[1], 1e-9, 0.999)
    assert end(values.mean(), values.var() / 50, extreme, 50, Z if extreme else -Z) == pytest.approx(mixture(share)[0])


@pytest.mark.parametrize(("value", "nearest"), [(0.0, 0.0), (-3.0, 0.0), (2 * Z + 1, 1.0), (-2 * Z - 1, -1.0)])
def test_the_bias_of_a_positive_part_is_that_of_the_nearest_plausible_value(value, nearest):
    assert overshoot(value, 2.0, Z) == pytest.approx(norm(nearest, 2).expect(lb=0) - max(nearest, 0))


def test_an_auroc_has_the_jackknifes_variance_and_may_lose_positives_outright():
    truth = np.arange(90) < 30
    risk = norm.cdf(np.random.default_rng(1).normal(1.5 * truth)).round(1)
    without = np.array([roc_auc_score(np.delete(truth, n), np.delete(risk, n)) for n in range(90)])
    area, variance = roc_auc_score(truth, risk), sum(without[side].var() * (side.sum() - 1) for side in (truth, ~truth))
    expected = area, float(end(area, variance, 0, 30, -Z)), float(end(area, variance, 1, 30, Z))
    assert span(estimate(PERFORMANCE["auroc"], scored(truth, risk))) == pytest.approx(expected)


@pytest.mark.parametrize(("positives", "outcome"), [(85, "inconclusive"), (380, "inconclusive"), (381, "pass")])
def test_the_same_scores_clear_a_margin_on_an_auroc_only_with_enough_of_the_rarer_class(positives, outcome):
    truth = np.arange(positives + 400) < positives
    rows = scored(truth, norm.cdf(np.random.default_rng(2).normal(1.5 * truth)))
    margin = {"metric": "performance.auroc", "no_worse_than": "previous", "margin": 0.01}
    assert judged(rows, margin, previous=rows).verdict == outcome


def test_a_few_large_patients_count_as_few():
    sizes = [20] * 10 + [1] * 200
    rows = scored([1] * 400, [0.9] * 400, np.repeat(range(210), sizes))
    trials = 400**2 / (10 * 20**2 + 200)
    assert estimate(PERFORMANCE["sensitivity"], rows).low == pytest.approx(trials / (trials + Z**2))


def test_copying_each_row_within_its_cluster_buys_no_certainty():
    once = estimate(QUIZ["accuracy"], answers("+" * 45 + "-" * 5))
    tenfold = estimate(QUIZ["accuracy"], answers("+" * 450 + "-" * 50, per_cluster=10))
    assert tenfold.low <= once.low < tenfold.low + 0.002


def test_a_baseline_that_was_measured_before_patients_were_named_is_paired_by_them_too():
    truth, patient = np.arange(120) < 60, np.arange(120) // 3
    ours, theirs = norm.cdf(np.random.default_rng(3).normal(truth, size=(2, 120)))
    named, unnamed = (
        compare(PERFORMANCE["auroc"], scored(truth, ours, patient), scored(truth, theirs, clusters))
        for clusters in (patient, None)
    )
    assert span(unnamed) == pytest.approx(span(named))


BROKEN = {
    "misses among 40 positives": lambda: loss.ranked(0.85, 0.02, 40, 60),
    "misses among 40 negatives": lambda: loss.ranked(0.85, 0.02, 60, 40, among="negatives"),
    "an AUROC near 1, alone": lambda: loss.ranked(0.998, 0.015, 60, 60, paired=False),
    "an AUROC in clusters": lambda: loss.ranked(0.95, 0.04, 60, 60, per=3),
    "uneven clusters": lambda: loss.shares("performance.sensitivity", [10] * 6 + [1] * 60, 0.99, 0.08),
    "Brier": lambda: loss.risks("brier", 100, 0.02, spread=12),
    "slope": lambda: loss.risks("calibration_slope", 120, 0.02),
    "a gap in AUROC": lambda: loss.gaps("auroc", (60, 60), 0.99, 0.03, lag=0.05),
    "false alerts": lambda: loss.false_alerts(50, 0.02),
    "ECE, alone": lambda: loss.risks("ece", 200, 0, shift=1, paired=False),
    "ECE": lambda: loss.risks("ece", 200, 0, shift=0.5),
    "sps.fgsm, alone": lambda: loss.posture("fgsm", 0.03, level=0.8, tested=20, paired=False),
    "sps.score": lambda: loss.posture("score", 0.03, level=0.8, tested=60),
    "stress.score, alone": lambda: loss.stress_score(30, 0.1, paired=False),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_version_at_its_limit_seldom_passes_however_its_loss_comes_about(name):
    version = BROKEN[name]()
    assert version.passing(100) <= 0.04
    assert version.passing(30, released=True) > 0.1  # so this loss does put an interval to the test


@pytest.mark.parametrize("name", BROKEN)
def test_a_successor_changes_the_interval_and_never_the_value(name):
    version = BROKEN[name]()
    metric, (rows, _) = METRICS[version.metric], version.world(np.random.default_rng(0))
    found = estimate(metric, rows)
    assert found.low <= found.value == pytest.approx(estimate(as_first_released(metric), rows).value)
    assert found.value < found.high


def test_an_equal_version_mostly_passes_a_margin_on_an_auroc():
    assert loss.ranked(0.85, 0, 370, 630, among=None, correlation=0.9).passing(200, margin=0.02) >= 0.6


@pytest.mark.parametrize(("shift", "verdicts"), [(0.0, {"pass"}), (0.9, {"fail"})])
def test_with_enough_cases_the_calibration_error_decides(shift, verdicts):
    world, random = loss.risks("ece", 3000, 0, shift=shift, paired=False).world, np.random.default_rng(0)
    found = [estimate(PERFORMANCE["ece"], world(random)[0]) for _ in range(10)]
    assert {"pass" if each.high <= 0.06 else "fail" if each.low > 0.06 else "open" for each in found} == verdicts


def test_the_noise_in_a_calibrated_models_error_is_not_a_finding():
    world, random = loss.risks("ece", 150, 0, paired=False).world, np.random.default_rng(0)
    found = [estimate(PERFORMANCE["ece"], world(random)[0]) for _ in range(100)]
    assert np.mean([each.value for each in found]) > 0.05
    assert sum(each.low > 0 for each in found) <= 3


def test_no_audit_names_an_estimator_that_has_a_successor():
    assert [name for name, metric in METRICS.items() if f"{metric.estimator}.v2" in BY_NAME] == []
    assert all(as_first_released(metric).estimator in BY_NAME for metric in METRICS.values())
