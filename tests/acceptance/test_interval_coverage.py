"""Seeded simulations with a known truth, in which one patient's rows are alike."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import norm

from compliance.estimators.catalogue import Estimators
from flows.audits import performance

pytestmark = pytest.mark.acceptance

RUNS = 400
REPEATED = {"unit": "a", "time": "b", "event_time": "c", "window": 12}
SETTINGS = performance.Settings(gaps=["site"], net_benefit_at=0.2, repeated=REPEATED)
METRICS = {metric.name.partition(".")[2]: metric for metric in performance.metrics(SETTINGS)}


def row(n, patient, value, condition="test", truth=None, site=0):
    """An observation's fields without its checks, which would take most of the time."""
    outcome = "flagged" if value is not None and value >= 0.5 else "cleared"
    named = {"item": n, "cluster": patient, "probe": (n, condition), "condition": condition, "status": "ok"}
    return SimpleNamespace(**named, value=value, outcome=outcome, truth=truth, tags={"site": str(site)}, sums={})


def scored(truth, risks, site=None):
    """Two visits to a patient."""
    site = np.zeros(len(truth)) if site is None else site
    return [row(n, n // 2, r, truth=t, site=s) for n, (t, r, s) in enumerate(zip(truth, risks, site, strict=True))]


def alike(random, size):
    return (random.normal(size=size // 2).repeat(2) + random.normal(size=size)) / 2**0.5


def sensitivity_gap(random):
    site, luck = np.arange(400) // 100, alike(random, 400)
    rates = np.array([0.8, 0.8, 0.75, 0.7]), np.array([0.8, 0.78, 0.75, 0.75])
    return [scored([True] * 400, (luck < norm.ppf(each)[site]) * 1.0, site) for each in rates], (0.1, 0.05)


def auroc_gap(random):
    site, truth, luck = np.arange(480) // 160, np.arange(480) // 2 % 2 == 1, alike(random, 480)
    areas = np.array([0.85, 0.8, 0.7]), np.array([0.8, 0.8, 0.8])
    return [scored(truth, expit(luck + truth * 2**0.5 * norm.ppf(a)[site]), site) for a in areas], (0.15, 0.0)


def calibrated(random):
    risk = expit(1.3 * alike(random, 400) - 1)
    return norm.cdf(alike(random, 400)) < risk, logit(risk)


def calibration_slope(random):
    truth, odds = calibrated(random)
    return [scored(truth, expit(odds / slope)) for slope in (0.7, 1.1)], (0.7, 1.1)


def calibration_intercept(random):
    truth, odds = calibrated(random)
    return [scored(truth, expit(odds - intercept)) for intercept in (-0.3, 0.0)], (-0.3, 0.0)


def net_benefit(random):
    truth, luck = (random.random(200) < 0.2).repeat(2), norm.cdf(alike(random, 400))
    rates = (0.7, 0.2), (0.8, 0.25)
    versions = [scored(truth, (luck < np.where(truth, *each)) * 1.0) for each in rates]
    return versions, [0.2 * caught - 0.25 * 0.8 * false for caught, false in rates]


def lead_time(random):
    hours, caught = 12 * norm.cdf(alike(random, 80)) ** 2, random.random(80) < 0.75
    leads = [np.where(caught, hours * share, None) for share in (0.8, 1)]
    return [[row(n, n // 2, lead, "event") for n, lead in enumerate(each)] for each in leads], (3.2, 4)


def false_alerts(random):
    days, noise = random.uniform(1, 5, 200), random.gamma(0.3, 1 / 0.3, 100).repeat(2)
    conditions, versions = METRICS["false_alerts"].conditions, []
    for rate in (1.0, 0.8):
        alerts = random.poisson(rate * days * noise)
        columns = zip(conditions, (alerts, alerts, days), strict=True)
        versions.append([row(n, n // 2, value, name) for name, each in columns for n, value in enumerate(each)])
    return versions, (100, 80)


@pytest.mark.parametrize(
    "world",
    [sensitivity_gap, auroc_gap, calibration_slope, calibration_intercept, net_benefit, lead_time, false_alerts],
)
def test_intervals_cover_the_truth_alone_and_against_a_baseline(world):
    metric = METRICS.get(world.__name__) or METRICS[f"{world.__name__}.site"]
    random, covered = np.random.default_rng(0), []
    for _ in range(RUNS):
        (ours, theirs), truths = world(random)
        first, second = truths if metric.target is None else np.abs(np.subtract(truths, metric.target))
        alone, change = Estimators().estimate(metric, ours), Estimators().compare(metric, ours, theirs)
        if alone.value is not None:
            covered.append((alone.low <= truths[0] <= alone.high, change.low <= first - second <= change.high))
    print(world.__name__, len(covered), np.mean(covered, axis=0))
    assert len(covered) > 0.9 * RUNS
    assert np.mean(covered, axis=0).min() >= 0.92
