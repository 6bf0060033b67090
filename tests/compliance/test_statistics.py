import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import proportion_confint

from compliance import resampling, statistics
from compliance.statistics import delong, paired_delong, paired_difference, tango, trials_needed, wilson
from tests.support.intervals import drawn, span

counts = st.integers(1, 500).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@given(counts, st.sampled_from([0.8, 0.9, 0.95, 0.99]))
def test_wilson_agrees_with_statsmodels(count, confidence):
    interval = wilson(*count, confidence)
    assert (interval.low, interval.high) == pytest.approx(proportion_confint(*count, 1 - confidence, "wilson"))


def test_tango_matches_the_published_example():
    # The table 1, 1, 7, 12 of Fagerland, Lydersen and Laake (2014), as the R package ratesci works it.
    interval = tango(1, 7, 21)
    assert (interval.value, interval.low, interval.high) == pytest.approx((-0.2857, -0.5172, -0.0260), abs=5e-5)


@pytest.mark.parametrize(
    ("gains", "losses", "pairs"), [(1, 7, 21), (0, 3, 30), (12, 2, 50), (40, 45, 400), (9, 0, 12), (10, 0, 50)]
)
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


def test_paired_difference_takes_ones_and_zeros_for_booleans():
    assert paired_difference([1.0, 1.0, 0.0], [0.0, 0.0, 1.0]) == tango(2, 1, 3)


@pytest.mark.parametrize(("first", "second"), [([], []), ([True], [True, False]), ([True, None], [True, True])])
def test_paired_difference_refuses_what_is_not_paired_booleans(first, second):
    with pytest.raises(ValueError, match="give"):
        paired_difference(first, second)


@pytest.mark.parametrize(("doubt", "trials"), [(0.05, 73), (0.10, 35)])
def test_trials_needed_is_the_first_size_at_which_a_perfect_result_passes(doubt, trials):
    assert trials_needed(doubt) == trials
    assert wilson(0, trials).high <= doubt < wilson(0, trials - 1).high
    assert -tango(0, 0, trials).low <= doubt < -tango(0, 0, trials - 1).low


# Ratings from 1 to 5, and so full of ties, of 58 normal and 51 abnormal scans.
RATINGS = np.concatenate([np.repeat(range(1, 6), [33, 6, 6, 11, 2]), np.repeat(range(1, 6), [3, 2, 2, 11, 33])])
ABNORMAL = np.arange(109) >= 58


def pairs_won(scores, kept):
    """The area by its definition."""
    truth, scores = ABNORMAL[kept], scores[kept]
    return (np.sign(scores[truth][:, None] - scores[~truth]).mean() + 1) / 2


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
    error = jackknife_error(lambda kept: pairs_won(RATINGS, kept), ABNORMAL)
    half = 1.959964 * error / (interval.value * (1 - interval.value))
    expected = stats.logistic.cdf(stats.logistic.ppf(interval.value) + np.array([-half, half]))
    assert (interval.low, interval.high) == pytest.approx(expected, abs=1e-6)


def test_the_placements_of_either_class_average_to_the_area():
    areas = [statistics.auroc(ABNORMAL, RATINGS), *map(np.mean, statistics.components(ABNORMAL, RATINGS))]
    assert areas == pytest.approx([pairs_won(RATINGS, slice(None))] * 3)


def test_paired_delong_agrees_with_the_jackknife():
    other = RATINGS + np.random.default_rng(0).normal(0, 1.5, 109)

    def difference(kept):
        return pairs_won(other, kept) - pairs_won(RATINGS, kept)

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


def test_with_no_disagreement_tango_is_wilson_on_no_events_at_any_confidence():
    _, doubt = proportion_confint(0, 40, 0.2, "wilson")
    assert span(paired_difference([True] * 40, [True] * 40, 0.8)) == pytest.approx((0, -doubt, doubt), abs=1e-12)


@pytest.mark.parametrize(("doubt", "confidence", "trials"), [(0.05, 0.99, 127), (0.9, 0.95, 1), (1, 0.95, 1)])
def test_trials_needed_follows_the_confidence_and_is_never_none(doubt, confidence, trials):
    assert trials_needed(doubt, confidence) == trials  # 2.5758² × 19 = 126.06


@pytest.mark.parametrize("confidence", [0, 1, 95])
def test_a_confidence_that_is_no_fraction_is_refused(confidence):
    with pytest.raises(ValueError, match="confidence"):
        wilson(1, 2, confidence)


def test_wilsons_ends_are_exactly_0_and_1_only_when_the_count_is():
    assert {(wilson(0, n).low, wilson(n, n).high) for n in range(1, 200)} == {(0, 1)}
    assert span(wilson(1, 2)) == pytest.approx((0.5, *proportion_confint(1, 2, method="wilson")))


def test_a_perfect_ranking_follows_the_confidence():
    truth = np.arange(100) < 88
    assert span(delong(truth, truth * 1.0, 0.8))[1:] == pytest.approx(proportion_confint(12, 12, 0.2, "wilson"))


def test_a_difference_of_areas_stays_between_minus_one_and_one():
    truth, right, backward = np.arange(4) < 2, np.array([4.0, 3, 2, 1]), np.array([1.0, 3, 2, 4])
    low = 0.75 - 1.959964 * math.sqrt(0.125 / 2 + 0.125 / 2)  # in each class the placements differ by 1 and 0.5
    assert span(paired_delong(truth, right, backward)) == pytest.approx((0.75, low, 1), abs=1e-6)
    assert span(paired_delong(truth, backward, right)) == pytest.approx((-0.75, -1, -low), abs=1e-6)


@pytest.mark.parametrize(("clusters", "count"), [(7, 40), (90_000, 5), (250_001, 2)])
def test_the_draws_are_numpys_legacy_stream_however_they_are_batched(monkeypatch, clusters, count):
    monkeypatch.setattr(resampling, "_kept", {})
    for seed in (3, 4, 3):
        assert np.array_equal(
            np.concatenate([*resampling.resamples(clusters, seed, count)]), drawn(clusters, seed, count)
        )


def test_the_bootstrap_takes_the_percentiles_of_its_2000_resamples():
    values = np.random.default_rng(1).random(30)
    interval = statistics.bootstrap(lambda draws: draws @ values / 30, 30, 0.9, seed=7)
    assert span(interval) == pytest.approx((values.mean(), *np.percentile(drawn(30, 7, 2000) @ values / 30, [5, 95])))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("within", "ends"), [({}, (0, 1)), ({"floor": -3, "ceiling": 4}, (-3, 4))])
def test_a_resample_without_a_value_widens_both_ends(within, ends):
    # One cluster in ten is counted, and 0.9¹⁰ = 35% of resamples lack it.
    mean = statistics.resampled_mean(np.full(10, 0.5), np.arange(10) == 0, np.arange(10))
    assert span(statistics.bootstrap(mean, 10, 0.95, seed=0, **within)) == (0.5, *ends)


def test_the_resampled_mean_is_the_weighted_mean_of_what_is_counted():
    mean = statistics.resampled_mean(np.array([1.0, 2, 4, 8]), np.array([True, True, False, True]), np.arange(4) // 2)
    assert mean(np.array([[1.0, 1], [2, 0], [1, 3]])) == pytest.approx([11 / 3, 6 / 4, 27 / 5])
