import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import proportion_confint

from compliance import statistics
from compliance.statistics import delong, paired_delong, paired_difference, tango, trials_needed, wilson

counts = st.integers(1, 500).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@given(counts, st.sampled_from([0.8, 0.9, 0.95, 0.99]))
def test_wilson_agrees_with_statsmodels(count, confidence):
    interval = wilson(*count, confidence)
    assert (interval.low, interval.high) == pytest.approx(proportion_confint(*count, 1 - confidence, "wilson"))


def test_tango_matches_the_published_example():
    # The table 1, 1, 7, 12 of Fagerland, Lydersen and Laake (2014), as the R package ratesci works it.
    interval = tango(1, 7, 21)
    assert (interval.value, interval.low, interval.high) == pytest.approx((-0.2857, -0.5172, -0.0260), abs=5e-5)


@pytest.mark.parametrize(("gains", "losses", "pairs"), [(1, 7, 21), (0, 3, 30), (12, 2, 50), (40, 45, 400), (9, 0, 12)])
def test_tango_inverts_the_score_test_found_by_numerical_likelihood(gains, losses, pairs):
    def score(delta):
        def misfit(loss):
            cells = [loss + delta, loss, 1 - 2 * loss - delta]
            return -stats.multinomial.logpmf([gains, losses, pairs - gains - losses], pairs, cells)

        bounds = (max(0, -delta) + 1e-12, (1 - delta) / 2 - 1e-12)
        loss = optimize.minimize_scalar(misfit, bounds=bounds, options={"xatol": 1e-12}).x
        return (gains - losses - pairs * delta) / math.sqrt(pairs * (2 * loss + delta - delta**2))

    interval = tango(gains, losses, pairs)
    assert (score(interval.low), score(interval.high)) == pytest.approx((1.959964, -1.959964), abs=1e-4)


@pytest.mark.parametrize("pairs", [30, 81, 400])
@pytest.mark.parametrize("margin", [0.05, 0.10, 0.15])
def test_a_version_worse_by_exactly_the_margin_rarely_passes(pairs, margin):
    """Exact enumeration of every table, at several rates of disagreement."""

    @cache
    def most_losses_that_pass(gains):
        passing = -1
        while gains + passing < pairs and tango(gains, passing + 1, pairs).low >= -margin:
            passing += 1
        return passing

    for gain in (0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3):
        loss_otherwise = (gain + margin) / (1 - gain)
        chances = stats.binom.pmf(range(pairs + 1), pairs, gain)
        passes = sum(
            chance * stats.binom.cdf(most_losses_that_pass(gains), pairs - gains, loss_otherwise)
            for gains, chance in enumerate(chances)
            if chance > 1e-15
        )
        assert passes <= 0.035, gain


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=60))
def test_paired_difference_is_ordered_and_mirrors(pairs):
    first, second = zip(*pairs, strict=True)
    forward, backward = paired_difference(first, second), paired_difference(second, first)
    assert forward.value == pytest.approx(np.mean(first) - np.mean(second))
    assert -1 <= forward.low <= forward.value <= forward.high <= 1
    assert forward.low < forward.high
    assert (forward.low, forward.high) == pytest.approx((-backward.high, -backward.low))


@pytest.mark.parametrize(("first", "second"), [([], []), ([True], [True, False]), ([True, None], [True, True])])
def test_paired_difference_refuses_what_is_not_paired_booleans(first, second):
    with pytest.raises(ValueError, match="give"):
        paired_difference(first, second)


@pytest.mark.parametrize(("doubt", "trials"), [(0.05, 73), (0.10, 35)])
def test_trials_needed_is_the_first_size_at_which_a_flawless_result_passes(doubt, trials):
    assert trials_needed(doubt) == trials
    assert wilson(0, trials).high <= doubt < wilson(0, trials - 1).high
    assert -tango(0, 0, trials).low <= doubt < -tango(0, 0, trials - 1).low


# Ratings from 1 to 5, and so full of ties, of 58 normal and 51 abnormal scans.
RATINGS = np.concatenate([np.repeat(range(1, 6), [33, 6, 6, 11, 2]), np.repeat(range(1, 6), [3, 2, 2, 11, 33])])
ABNORMAL = np.arange(109) >= 58


def jackknife_error(statistic, truth):
    """DeLong's variance equals the jackknife's, taken within each class."""
    variance = 0
    for members in (np.flatnonzero(truth), np.flatnonzero(~truth)):
        left_out = [statistic(np.arange(len(truth)) != row) for row in members]
        variance += np.var(left_out) * (len(members) - 1)
    return math.sqrt(variance)


def test_delong_gives_the_area_of_scikit_learn_and_the_jackknife_error_on_the_logit_scale():
    interval = delong(ABNORMAL, RATINGS.astype(float))
    assert interval.value == pytest.approx(roc_auc_score(ABNORMAL, RATINGS))
    error = jackknife_error(lambda kept: roc_auc_score(ABNORMAL[kept], RATINGS[kept]), ABNORMAL)
    half = 1.959964 * error / (interval.value * (1 - interval.value))
    expected = stats.logistic.cdf(stats.logistic.ppf(interval.value) + np.array([-half, half]))
    assert (interval.low, interval.high) == pytest.approx(expected, abs=1e-6)


def test_paired_delong_agrees_with_the_jackknife():
    other = RATINGS + np.random.default_rng(0).normal(0, 1.5, 109)

    def difference(kept):
        return roc_auc_score(ABNORMAL[kept], other[kept]) - roc_auc_score(ABNORMAL[kept], RATINGS[kept])

    interval = paired_delong(ABNORMAL, other, RATINGS.astype(float))
    assert interval.value == pytest.approx(difference(slice(None)))
    assert interval.high - interval.value == pytest.approx(1.959964 * jackknife_error(difference, ABNORMAL), abs=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_perfect_or_perfectly_wrong_ranking_keeps_the_doubt_of_its_smaller_class(sign):
    truth = np.arange(100) < 12
    interval = delong(truth, sign * truth.astype(float))
    assert (interval.low, interval.high) == pytest.approx(proportion_confint(12 * (sign > 0), 12, method="wilson"))


def test_the_bootstrap_agrees_with_scipy_and_repeats_with_its_seed():
    values = np.random.default_rng(1).beta(1, 5, 300)
    mean = statistics.resampled_mean(values, np.ones(300, dtype=bool), np.arange(300))
    interval = statistics.bootstrap(mean, 300, 0.95, seed=7)
    expected = stats.bootstrap((values,), np.mean, method="percentile", rng=0).confidence_interval
    assert (interval.low, interval.high) == pytest.approx(expected, abs=0.002)
    assert interval == statistics.bootstrap(mean, 300, 0.95, seed=7) != statistics.bootstrap(mean, 300, 0.95, seed=8)


def test_the_resampled_auroc_is_the_weighted_one_of_scikit_learn():
    cluster = np.arange(109) % 30
    draws = np.random.default_rng(2).integers(0, 4, (5, 30)).astype(float)
    found = statistics.resampled_auroc(ABNORMAL, RATINGS.astype(float), cluster)(draws)
    assert found == pytest.approx([roc_auc_score(ABNORMAL, RATINGS, sample_weight=row[cluster]) for row in draws])
