"""The security estimators, against scikit-learn and SciPy, and their intervals against planted truths."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score, roc_curve

from compliance.estimators.catalogue import BY_NAME, Estimators
from evidence.records.observations import Observation, Slot
from tests.support.attacks import METRICS

BALANCED, AUC, TPR, DISTANCE = (
    METRICS[name] for name in ("robust_accuracy", "membership_auc", "membership_tpr", "boundary_distance")
)
estimate, compare = Estimators().estimate, Estimators().compare
TRIALS = 150


def row(name, condition, *, cluster=None, tags=None, **result):
    planned = {"item": name, "cluster": cluster or name, "probe": name, "condition": condition, "tags": tags or {}}
    return Observation(**planned, status="ok", **result)


def lose(rows, count):
    return [Slot(**each._planned()).missing("no answer") for each in rows[:count]] + rows[count:]


def decisions(truth, right, size=1):
    return [
        row(f"r{n}", "attacked", cluster=f"p{n // size}", truth=bool(t), outcome="correct" if r else "wrong")
        for n, (t, r) in enumerate(zip(truth, right, strict=True))
    ]


def guesses(draw, size, leaks, *, table="train", **more):
    """Members' scores lie `leaks` standard deviations above the others', in each class."""
    return [
        row(f"{table if member else 'test'} {condition} {n}", condition, truth=member, value=score, **more)
        for condition, leak in zip(AUC.conditions, leaks, strict=True)
        for member in (True, False)
        for n, score in enumerate(stats.norm.cdf(draw.normal(leak * member, 1, size)).tolist())
    ]


def distances(values, size=1):
    return [
        row(f"r{n}", "boundary", cluster=f"p{n // size}", value=value, outcome="found" if value else "nothing found")
        for n, value in enumerate(values)
    ]


def covers(found, truth):
    return np.mean([each.low <= truth <= each.high for each in found])


def test_values_match_scikit_learn():
    draw = np.random.RandomState(0)
    truth, right = draw.rand(200) < 0.2, draw.rand(200) < 0.7
    assert estimate(BALANCED, decisions(truth, right)).value == pytest.approx(
        balanced_accuracy_score(truth, truth == right)
    )
    rows = guesses(draw, 450, (0.2, 1.5))
    member, score = zip(*((each.truth, each.value) for each in rows[900:]), strict=True)
    false, true, _ = roc_curve(member, score, drop_intermediate=False)
    assert estimate(AUC, rows).value == pytest.approx(roc_auc_score(member, score))
    assert estimate(TPR, rows).value == pytest.approx(true[false <= 0.01].max())


def test_the_medians_interval_is_scipys():
    values = np.random.RandomState(0).lognormal(size=101)
    found, expected = estimate(DISTANCE, distances(values.tolist())), stats.quantile_test(values).confidence_interval()
    assert (found.value, found.low, found.high) == pytest.approx((np.median(values), expected.low, expected.high))


@pytest.mark.parametrize(("sensitivity", "specificity"), [(0.5, 0.5), (0.9, 0.97)])
def test_balanced_intervals_cover(sensitivity, specificity):
    draw, truth = np.random.RandomState(1), np.arange(80) < 25
    chance = np.where(truth, sensitivity, specificity)
    lots = draw.rand(TRIALS, 80)
    pairs = [(decisions(truth, lot < chance - 0.1 * truth), decisions(truth, lot < chance)) for lot in lots]
    assert covers([estimate(BALANCED, before) for _, before in pairs], (sensitivity + specificity) / 2) > 0.92
    assert covers([compare(BALANCED, *pair) for pair in pairs], -0.05) > 0.92


def test_repeated_visits_do_not_narrow_an_interval():
    draw = np.random.RandomState(0)
    truth, right, far = draw.rand(60) < 0.4, draw.rand(60) < 0.7, draw.lognormal(size=60)
    scored = guesses(draw, 60, (1, 0))
    repeated = [each.model_copy(update={"item": f"{each.item} {n}"}) for each in scored for n in range(8)]
    for metric, once, often in (
        (AUC, scored, repeated),
        (TPR, scored, repeated),
        (BALANCED, decisions(truth, right), decisions(truth.repeat(8), right.repeat(8), 8)),
        (DISTANCE, distances(far.tolist()), distances(far.repeat(8).tolist(), 8)),
    ):
        alone, together = estimate(metric, once), estimate(metric, often)
        assert together.high - together.low > 0.75 * (alone.high - alone.low)


@pytest.mark.parametrize("leaks", [(0, 0), (1.5, 0.3)])
def test_membership_intervals_cover(leaks):
    draw = np.random.RandomState(2)
    samples, unleaking = [guesses(draw, 80, leaks) for _ in range(TRIALS)], guesses(draw, 80, (0, 0), table="old")
    area, exposed = stats.norm.cdf(max(leaks) / 2**0.5), stats.norm.sf(stats.norm.isf(0.01) - max(leaks))
    assert covers([estimate(AUC, rows) for rows in samples], area) > 0.92
    assert covers([estimate(TPR, rows) for rows in samples], exposed) > 0.92
    # The same outsiders, and other members.
    earlier = [
        [each for each in rows if not each.truth]
        + [each for each in guesses(draw, 80, (0, 0), table="old") if each.truth]
        for rows in samples
    ]
    assert covers([compare(AUC, *pair) for pair in zip(samples, earlier, strict=True)], area - 0.5) > 0.92
    assert compare(AUC, unleaking, unleaking).value == 0


def test_a_leak_in_one_class_is_a_regression_even_if_the_other_is_unchanged():
    draw = np.random.RandomState(0)
    ours, theirs = guesses(draw, 1000, (3, 0)), guesses(draw, 1000, (0, 0), table="old")
    assert compare(AUC, ours, theirs).low > 0.4
    assert compare(TPR, ours, theirs).low > 0.5


def test_a_subgroup_is_compared_with_the_same_subgroup():
    draw = np.random.RandomState(0)
    women = guesses(draw, 200, (0, 0), table="old", tags={"sex": "F"})
    men = [
        each.model_copy(update={"probe": f"m{each.probe}"}) for each in guesses(draw, 200, (3, 3), tags={"sex": "M"})
    ]
    assert compare(AUC, women, women + men).value == 0


@pytest.mark.parametrize("metric", [BALANCED, AUC, TPR, DISTANCE], ids=lambda metric: metric.name)
def test_whatever_the_missing_rows_held_lies_between_the_worst_and_best_case(metric):
    sign = 1 if metric.better == "higher" else -1
    for seed in range(5):
        draw = np.random.RandomState(seed)
        ours, theirs = (
            decisions(np.arange(60) % 2, draw.rand(60) < 0.7)
            + guesses(draw, 60, (1, 0))
            + [each.model_copy(update={"probe": f"b{n}"}) for n, each in enumerate(distances(1 + draw.rand(60)))]
            for _ in range(2)
        )
        order = draw.permutation(len(ours))
        ours, theirs = [ours[n] for n in order], [theirs[n] for n in order]
        worst, best = (sign * estimate(metric, lose(ours, 40), case).value for case in ("bad", "good"))
        assert worst <= sign * estimate(metric, ours).value <= best
        assert worst < best
        worst, best = (sign * compare(metric, lose(ours, 40), lose(theirs, 20), case).value for case in ("bad", "good"))
        assert worst <= sign * compare(metric, ours, theirs).value <= best


def test_a_search_that_found_nothing_earns_nothing():
    values = np.linspace(1, 2, 60).tolist()
    found, partly = estimate(DISTANCE, distances(values)), estimate(DISTANCE, distances(values + [None] * 30))
    assert (partly.value, partly.low, partly.n) == (found.value, found.low, 60)
    assert partly.high > found.high
    assert estimate(DISTANCE, distances(values + [None] * 60)).reason == "most searches found no boundary"
    hidden = compare(DISTANCE, distances([None] * 25 + values[25:]), distances(values))
    unchanged = compare(DISTANCE, distances(values), distances(values))
    assert hidden.low == unchanged.low < hidden.value == 0 < unchanged.high < hidden.high


def test_a_perfect_model_keeps_the_doubt_of_its_sample():
    slots = [Slot(**each._planned()) for each in guesses(np.random.RandomState(0), 85, (0, 0))]
    rows = BY_NAME[AUC.estimator].perfect_rows(AUC, slots)
    assert estimate(AUC, rows).value == pytest.approx(0.5)
    assert estimate(AUC, rows).high == pytest.approx(0.586, abs=0.005)
    assert estimate(TPR, rows).high > 0.08
