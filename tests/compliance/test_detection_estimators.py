from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import roc_curve

from compliance.estimators.catalogue import BY_NAME, Estimators
from compliance.estimators.samples import select
from compliance.estimators.score import Cases
from evidence.curves import CPM_RATES, UNMARKED, froc
from evidence.tasks.places import Places, assign
from tests.support.marks import METRICS, rows_of, scores

CPM, estimate = METRICS["cpm"], Estimators().estimate


@pytest.mark.parametrize("digits", [1, 2, 9])
def test_the_cpm_is_read_from_the_curve_as_in_luna16(digits):
    found, false = ([each.round(digits) for each in kind] for kind in scores(np.random.default_rng(0), 200))
    hits, others = np.concatenate(found), np.concatenate(false)
    marked = hits[hits != UNMARKED]
    x, y, _ = roc_curve([1] * len(marked) + [0] * len(others), [*marked, *others])
    curve = np.interp([1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8], x * len(others) / 200, y * len(marked) / len(hits))
    assert estimate(CPM, rows_of(found, false)).value == pytest.approx(curve.mean())


@pytest.mark.parametrize("seed", range(30))
def test_marks_are_assigned_to_hit_the_most_findings_at_every_threshold(seed):
    random = np.random.default_rng(seed)
    hits, given = random.random((3, 5)) < 0.35, random.integers(0, 4, 5) / 4
    found, false = assign(hits, given)
    for threshold in given:
        most = max((hits & (given >= threshold))[range(3), marks].sum() for marks in permutations(range(5), 3))
        assert (found >= threshold).sum() == most
    assert false.tolist() == given[~hits.any(axis=0)].tolist()


def test_a_huge_box_and_a_mark_on_the_rim_hit_nothing():
    def places(*rows, **how):
        return Places(*np.hsplit(np.array(rows, float), 2), **how)

    marks = places([0, 0, 100, 100], [10, 10, 20, 15], [20, 15, 20, 15], [11, 11, 11, 11])
    box, ball = places([10, 10, 20, 20]), places([10, 10, 20, 20], round=True)
    assert box.overlaps(marks).tolist() == [[0.01, 0.5, 0, 0]]
    assert [each.hold_centres(marks).tolist() for each in (box, ball)] == [[[0, 1, 1, 1]], [[0, 1, 0, 0]]]


def test_a_missing_case_passes_no_limit_on_false_marks_and_is_perfect_at_best():
    found, false = scores(np.random.default_rng(0), 100)
    gappy = rows_of(found, [None] * 10 + false[10:])
    best = rows_of([np.full(len(each), 1.0) for each in found[:10]] + found[10:], [np.empty(0)] * 10 + false[10:])
    assert [estimate(each, gappy, "bad").value is None for each in METRICS.values()] == [False, True, True]
    for metric in METRICS.values():
        assert estimate(metric, gappy, "good").value == pytest.approx(estimate(metric, best).value)


@pytest.mark.parametrize("name", METRICS)
def test_a_patients_repeated_cases_narrow_no_interval(name):
    found, false = scores(np.random.default_rng(0), 300)
    once = estimate(METRICS[name], rows_of(found, false))
    twice = estimate(METRICS[name], rows_of(*([x for x in each for _ in "12"] for each in (found, false)), per=2))
    assert (twice.low, twice.high) == pytest.approx((once.low, once.high), abs=2e-3)


def test_a_group_is_as_large_as_its_patients_with_findings():
    rows = rows_of([np.ones(3), np.ones(1), np.ones(0), np.ones(0)], [np.ones(1)] * 4)
    assert [BY_NAME[each.estimator].size(each, rows) for each in METRICS.values()] == [2, 4, 2]
    assert estimate(CPM, rows[-4:]).reason == "there are no findings"


def test_the_cpms_standard_error_is_the_bootstraps():
    random = np.random.default_rng(0)
    found, false = scores(random, 600)
    rows = select(CPM, rows_of(found, false))
    figure, _ = BY_NAME[CPM.estimator].figure(CPM, rows, Cases.of(rows)[0], "ignored", 0.95)
    resampled = []
    for drawn in random.integers(0, 600, (300, 600)):
        _, rates, sensitivities = froc(*(np.concatenate([kind[n] for n in drawn]) for kind in (found, false)), 600)
        resampled.append(np.interp(CPM_RATES, rates, sensitivities).mean())
    assert figure.variance**0.5 == pytest.approx(np.std(resampled), rel=0.12)
