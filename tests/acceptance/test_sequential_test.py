"""The sequential test's false alarms and delays, in simulated years of daily looks.

Delays are given beside those of a CUSUM that is tuned to a doubling of the odds, and held against the worst reference
that the sample allows. That is what `field.cusum` means in dossiers with `estimators` 1 or 2.
"""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import betaincinv
from scipy.stats import binomtest

from compliance.estimators.sequential import shares, threshold
from tests.support.sequential import BEFORE, DAYS, WEEKS, Chart

pytestmark = pytest.mark.acceptance

DAY = np.arange(BEFORE + DAYS)
VOLUMES = {
    "steady": np.ones(len(DAY)),
    "new": 1.0 * (DAY >= BEFORE),
    "growing": 2 ** ((DAY - BEFORE) / 120 - 1),
    "seasonal": 1 + 0.8 * np.sin(DAY / 58),
    "weekdays": 1.4 * (DAY % 7 < 5),
}


def is_within(alarms, years, chance):
    return binomtest(int(alarms), years, chance, alternative="greater").pvalue > 0.001


def test_the_threshold_holds_in_the_limit_of_many_cases():
    random, years = np.random.default_rng(1), 100_000
    ratios, chances = (0, 0.003, 0.03, 0.1, 0.3, 1, 3, 10, 100), np.array([0.25, 0.05, 0.01, 0.001])
    lengths = np.arange(WEEKS - 1, 0, -1) + np.arange(1, 8)[:, None] / 7  # by weekday and start
    alarms = np.zeros((len(ratios), len(chances)))
    for _ in range(years // 500):
        walk = np.pad(random.normal(0, 7**-0.5, (500, BEFORE + DAYS)).cumsum(axis=1), ((0, 0), (1, 0)))
        starts = sliding_window_view(walk[:, ::7], WEEKS - 1, axis=1)[:, :52, None]
        rises = (walk[:, BEFORE + 1 :].reshape(500, 52, 7, 1) - starts).max(axis=1)
        flattery = random.normal(size=(500, 1, 1))
        for n, ratio in enumerate(ratios):
            z = ((rises + lengths * flattery * ratio**0.5) / np.sqrt(lengths + lengths**2 * ratio)).max(axis=(1, 2))
            alarms[n] += [(z >= np.sqrt(2 * threshold(chance, np.array(ratio)))).sum() for chance in chances]
    spent = alarms / years / chances
    print(f"\nThe share of the allowed chance that is spent: {spent.min():.2f} to {spent.max():.2f}")
    assert all(is_within(*each) for row in alarms for each in zip(row, [years] * 4, chances, strict=True))
    assert spent.min() > 0.5


@pytest.mark.parametrize("seed", range(100, 140))
def test_false_alarms_stay_within_the_bound_in_settings_drawn_at_random(seed):
    random, years = np.random.default_rng(seed), 2000

    def between(low, high):
        return math.exp(random.uniform(math.log(low), math.log(high)))

    volume, chance = list(VOLUMES)[seed % 5], random.choice([0.0125, 0.025, 0.05, 0.1])
    facts = between(0.01, 0.7), round(between(30, 20_000)), between(1, 2000), (1, 1, 1.5, 6)[seed % 4]
    chart = Chart(*facts, VOLUMES[volume])
    alarms = np.isfinite(chart.first_alarm(random, years, chance)).sum()
    print(f"\n{chart}, {volume}: {alarms / years:.4f} of {chance} ({alarms / years / chance:.2f})")
    assert is_within(alarms, years, chance)


def against_the_worst_reference(wrong, size, errors, trials, chance, repeats):
    """The `field.cusum` estimator for many years at once. `chance` is the chart's share."""
    usual = betaincinv(wrong + 1, size - wrong, 1 - chance / 2)[:, None]
    sums = (errors * math.log(2) - trials * np.log1p(usual)).cumsum(axis=1)
    return (sums[:, -1] - sums.min(axis=1).clip(max=0)) / math.log(80 / (chance / 2))


@pytest.mark.parametrize(
    ("before", "after", "reference", "weekly", "charts", "most_missed"),
    [
        (0.93, 0.74, 85, 10, 6, 0.15),
        (0.93, 0.50, 85, 10, 6, 0.01),
        (0.93, 0.74, 1000, 10, 6, 0.01),
        (0.80, 0.60, 200, 25, 10, 0.05),
        (0.90, 0.80, 500, 100, 22, 0.05),
        (0.85, 0.50, 30, 3, 2, 0.25),
    ],
)
def test_a_fall_in_sensitivity_is_caught_sooner(before, after, reference, weekly, charts, most_missed):
    chart, found = Chart(1 - before, reference, weekly), []
    ours = {"chance": shares(0.05, 2, charts - 2)[0]}
    for how in ({"chance": 0.05 / charts, "test": against_the_worst_reference}, ours):
        days = chart.first_alarm(np.random.default_rng(0), 2000, rate_then=1 - after, **how)
        found.append((np.quantile(days, 0.5, method="higher"), np.isinf(days).mean()))
    print(f"\n{before} to {after}, {chart}, {charts} charts: median days and share missed", np.round(found, 3).tolist())
    assert found[1][0] < found[0][0]
    assert found[1][1] <= min(most_missed, found[0][1])
