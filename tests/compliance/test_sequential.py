"""The sequential test. Its acceptance tests have the long simulations."""

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from compliance.estimators import sequential
from compliance.estimators.catalogue import Estimators
from flows.audits.field.metrics import tabular_metrics
from flows.audits.field.scope import cell
from tests.support.sequential import Chart

METRIC = tabular_metrics("flag", 0.05)[-1]


def value(wrong, size, errors, trials, metric=METRIC, quiet=5):
    """Of a chart for everyone, beside others in which nothing happens."""
    sums = {"reference": (wrong, size), "errors": errors, "trials": trials, "repeats": (1, 1)}
    others = [sums | {"errors": [0] * len(trials)}] * quiet
    charts = [
        cell("cusum", each, item=str(n), cluster="everyone" if n < 2 else "a ward")
        for n, each in enumerate([sums, *others])
    ]
    return Estimators().estimate(metric, charts).value


def test_a_fall_from_93_to_70_in_100_is_seen_in_twelve_weeks_on_a_reference_of_85():
    assert value(6, 85, [1, 0, 1] * 5 + [3] * 12, [10] * 27) >= 1
    assert value(6, 85, [1, 0, 1] * 9, [10] * 27) < 0.1


def test_the_released_estimator_keeps_its_value():
    released = METRIC.model_copy(
        update={"estimator": "field.cusum", "parameters": {"false_alarms": 0.05, "starts": 80}}
    )
    assert value(6, 85, [1, 0, 1] * 5 + [3] * 12, [10] * 27, released) == pytest.approx(0.549235266)


def test_the_evidence_is_the_likelihood_ratio_of_the_worst_run():
    errors, trials = np.array([100, 90, 200, 230]), np.full(4, 1000)
    g = chi2_contingency([[430, 1570], [10**5, 9 * 10**5]], correction=False, lambda_="log-likelihood").statistic
    height = sequential.threshold(1e-40, np.array(1e-3))
    assert sequential.evidence(10**5, 10**6, errors, trials, 1e-40) == pytest.approx(g / 2 / height, rel=2e-3)


def test_a_small_rise_never_sounds_however_many_rows_show_it():
    assert [value(10**5, 10**6, [errors] * 27, [10**5] * 27) >= 1 for errors in (13_000, 14_000)] == [False, True]


@pytest.mark.parametrize(
    ("wrong", "size", "errors", "trials"),
    [(0, 30, [0, 0], [0, 5]), (30, 30, [9, 9], [9, 9]), (0, 30, [4], [4]), (3, 30, [0, 1, 0], [0, 1, 0])],
)
def test_empty_and_full_cells_give_a_number(wrong, size, errors, trials):
    assert 0 <= value(wrong, size, errors, trials) < 10


def test_the_charts_share_the_chance_of_a_false_alarm():
    for overall, others in ((1, 0), (2, 0), (2, 1), (2, 4), (1, 200)):
        assert np.dot(sequential.shares(0.05, overall, others), (overall, others)) == pytest.approx(0.05)


@pytest.mark.parametrize("chart", [Chart(0.2, 40, 20), Chart(0.2, 10**7, 20), Chart(0.1, 300, 20, visits=6)])
def test_a_year_of_daily_looks_stays_within_the_stated_false_alarms(chart):
    assert np.isfinite(chart.first_alarm(np.random.default_rng(0), 300, 0.1)).mean() <= 0.1


def test_a_fall_from_93_to_74_in_100_is_seldom_missed_for_a_year():
    chance, _ = sequential.shares(0.05, 2, 4)
    days = Chart(0.07, 85, 10).first_alarm(np.random.default_rng(0), 300, chance, rate_then=0.26)
    assert (np.isinf(days).mean() < 0.15, np.median(days) < 90) == (True, True)
