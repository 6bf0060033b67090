from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

from compliance.estimators.catalogue import BY_NAME, Estimators
from compliance.estimators.concordance import concordant
from compliance.estimators.survival import FollowUp
from tests.support.survival import HORIZON, METRICS, TASK, cohort, risk_of, rows_of, sample, slots_of

# From lifelines 0.30.3 and scikit-survival 0.28.0, in the order of METRICS. tests/acceptance/test_oracles.py asks them.
OTHERS = {
    False: (0.7521371268247775, 0.7593081619270036, 0.8013937858645324, 0.17226860599764418, 0.9946625023246438),
    True: (0.7573576799140709, 0.7631431545999553, 0.7989860792234968, 0.17159113379357568, 0.9780872527545851),
}
estimate, compare = Estimators().estimate, Estimators().compare


@pytest.mark.parametrize("tied", OTHERS)
def test_each_metric_agrees_with_lifelines_and_scikit_survival(tied):
    event, time, risk = sample(0, tied)
    rows = rows_of(slots_of(event, time), risk)
    assert [estimate(metric, rows).value for metric in METRICS.values()] == pytest.approx(OTHERS[tied], abs=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_pairs_are_counted_as_one_by_one(seed):
    random = np.random.default_rng(seed)
    rank, risk, weight = random.integers(0, 1 + seed**2, 60), random.integers(0, 1 + 9 * seed, 60), random.random(60)
    each = weight[:, None] * (rank[:, None] < rank) * (1 + np.sign(risk[:, None] - risk)) / 2
    found = concordant(rank, weight, risk)
    assert [*found.first, *found.second] == pytest.approx([*each.sum(axis=1), *each.sum(axis=0)])


def test_the_observed_risk_has_greenwoods_variance():
    event, time, _ = sample(1, tied=True)
    follow_up, curve = FollowUp.of(slots_of(event, time)), SurvfuncRight(time, event)
    observed, influence = follow_up.mean(follow_up.by_horizon)
    at = curve.surv_times.tolist().index(HORIZON)
    assert (1 - observed, np.linalg.norm(influence)) == pytest.approx((curve.surv_prob[at], curve.surv_prob_se[at]))


@pytest.mark.parametrize("name", METRICS)
def test_influence_is_what_one_more_such_case_does(name):
    event, time, risk = (each[:40] for each in sample(2, tied=True))
    one, metric = FollowUp.of(slots_of(event, time)), METRICS[name]

    def linear(cases):
        follow_up = replace(one, **{key: getattr(one, key)[cases] for key in ("rank", "event", "by_horizon", "lost")})
        return BY_NAME[metric.estimator].linear(metric, follow_up, risk[cases], "ignored")

    whole, many = linear(np.arange(40)), np.tile(np.arange(40), 100)
    changes = [100 * (linear(np.append(many, case)).value - whole.value) for case in range(12)]
    assert changes == pytest.approx(whole.influence[:12], rel=0.01, abs=1e-5)


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("seed", range(3))
def test_the_worst_and_best_cases_hold_whatever_was_missing_and_no_more(name, seed):
    event, time, risk = (each[:30] for each in sample(seed, tied=True))
    slots, metric = slots_of(event, time), METRICS[name].facing(0.5)
    absent = [np.flatnonzero(event & (time <= HORIZON))[0], np.flatnonzero(time > HORIZON)[0]]
    values, risk = [], 0.05 + 0.9 * (3 * risk).round() / 3
    for guess in product([0, 0.01, 0.2, 0.21, 0.5, 0.51, 0.8, 0.81, 0.99, 1], repeat=2):
        risk[absent] = guess
        values.append(estimate(metric, rows_of(slots, risk)).value)
    risk[absent] = np.nan
    ends = [estimate(metric, rows_of(slots, risk), each).value for each in ("bad", "good")]
    assert sorted(ends) == pytest.approx([min(values), max(values)])
    assert (ends[0] < ends[1]) == (metric.better == "higher")


def test_calibration_is_compared_by_its_distance_from_1_on_either_side():
    event, time, hazard, _ = cohort(np.random.default_rng(0), 4000)
    slots, risk, metric = slots_of(event, time), risk_of(hazard), METRICS["observed_over_expected"]
    baseline = rows_of(slots, risk)
    assert [compare(metric, rows_of(slots, each), baseline).low > 0.1 for each in (risk / 2, risk**0.4)] == [True] * 2
    gappy = rows_of(slots, np.where(np.arange(4000) < 400, np.nan, risk))
    best, worst = (compare(metric, gappy, baseline, each).value for each in ("good", "bad"))
    assert (best, worst > 0.1) == (pytest.approx(-abs(estimate(metric, baseline).value - 1)), True)


def test_a_group_without_events_or_without_follow_up_has_no_figure():
    event, time, risk = sample(0, tied=False)
    rows = np.array(rows_of(slots_of(event, time), risk), object)
    censored, brief = rows[~event].tolist(), rows[time <= time[~event & (time < 200)].max()].tolist()
    assert [estimate(each, censored).value is None for each in METRICS.values()] == [True] * 3 + [False] * 2
    assert [estimate(each, brief).value is None for each in METRICS.values()] == [False] + [True] * 4
    assert {BY_NAME[each.estimator].size(each, censored) for each in METRICS.values()} == {0}


@pytest.mark.parametrize("name", METRICS)
def test_a_patients_repeated_rows_narrow_no_interval(name):
    event, time, risk = sample(0, tied=False)
    once = estimate(METRICS[name], rows_of(slots_of(event, time), risk))
    thrice = estimate(METRICS[name], rows_of(slots_of(event.repeat(3), time.repeat(3), per=3), risk.repeat(3)))
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high), abs=1e-3)


@pytest.mark.parametrize("size", [30, 60, 150, 600])
def test_no_step_of_the_curves_is_of_fewer_than_ten_patients(size):
    _, _, hazard, due = cohort(np.random.default_rng(size), size)
    targets, risks = TASK.ranked(np.ones(size, bool), due), risk_of(hazard)
    plots = list(TASK.plots(targets, {"score": risks}, np.arange(size)))
    assert bool(plots) == ((due <= HORIZON).sum() >= 10)
    in_order, start = due[np.argsort(risks)], 0
    for series in plots[0].series if plots else ():
        times, free = np.array(series.points).T
        # With no censoring each curve gives its group's counts, and a group is one or more quarters.
        groups = (
            in_order[start : round(quarters * size / 4 + more)] for quarters in (1, 2, 3, 4) for more in (-0.4, 0.4)
        )
        group = next(
            each for each in groups if len(each) and np.allclose((each > times[:, None]).mean(1), free, atol=6e-4)
        )
        assert min(-np.diff([*free, 0]) * len(group)) > 9.5
        assert set(times) <= {n * HORIZON / 10 for n in range(11)}
        start += len(group)
