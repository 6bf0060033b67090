"""The first estimators for clusters. Each is the widest of several intervals, of which any may decide."""

import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

from compliance.estimators.catalogue import Estimators
from compliance.statistics import delong, paired_delong, resampled_mean, tango
from tests.support.intervals import drawn, span
from tests.support.rows import PERFORMANCE, QUIZ, answers, as_first_released, scored

PLAN = Estimators(confidence=0.9, seed=3)
ACCURACY, AUROC, BRIER, PPV = map(
    as_first_released, (QUIZ["accuracy"], *map(PERFORMANCE.get, ("auroc", "brier", "ppv")))
)


def wilson(events, trials):
    return proportion_confint(events, trials, 0.1, "wilson")


def percentiles(statistic, clusters):
    """The plan's bootstrap, of a statistic that takes each cluster's weight in each resample."""
    return np.percentile(statistic(drawn(clusters, 3, 2000)), [5, 95])


def means(values):
    return percentiles(lambda weights: weights @ values / len(values), len(values))


def with_unseen(value, clusters, least):
    """If as many clusters as could have gone unseen were all at one extreme."""
    _, unseen = wilson(0, clusters)
    return [(1 - unseen) * value + unseen * extreme for extreme in (least, 1)]


def clustered(*marks):
    return answers("".join(marks), per_cluster=len(marks[0]))


def described(found):
    assert found.method, "a dossier names the method beside each interval"
    return found.n, *span(found)


@pytest.mark.parametrize(
    ("marks", "value", "ends"),
    [
        pytest.param(["+"] * 7 + ["-"] * 3, 0.7, wilson(7, 10), id="no clusters"),
        pytest.param(["+++"] * 18 + ["---"] * 12, 0.6, means([1] * 18 + [0] * 12), id="alike within: the bootstrap"),
        pytest.param(["+-"] * 49 + ["++"], 0.51, wilson(51, 100), id="unlike within: Wilson on the rows"),
        pytest.param(["+" * 30 + "-" * 20, "+" * 40 + "-" * 10], 0.7, with_unseen(0.7, 2, 0), id="few: the unseen"),
        pytest.param(["+++-"] * 12, 0.75, wilson(9, 12), id="all the same: Wilson on the clusters"),
        pytest.param(["--"] * 12, 0, wilson(0, 12), id="all wrong"),
    ],
)
def test_a_share(marks, value, ends):
    rows = clustered(*marks)
    assert described(PLAN.estimate(ACCURACY, rows)) == pytest.approx((len(rows), value, *ends))


@pytest.mark.parametrize(("truth", "events"), [(1, 2), (0, 0)])
def test_a_perfect_share_counts_only_the_clusters_that_it_applies_to(truth, events):
    rows = scored([truth] * 12, [0.9] * 4 + [0.1] * 8, clusters=np.arange(12) // 2)
    assert described(PLAN.estimate(PPV, rows)) == pytest.approx((4, truth, *wilson(events, 2)))


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        pytest.param(["+"] * 7 + ["-"] * 3, ["+"] * 10, span(tango(0, 3, 10, 0.9)), id="no clusters"),
        pytest.param(
            ["+++"] * 18 + ["---"] * 12,
            ["---"] * 18 + ["+++"] * 12,
            (0.2, *means([1] * 18 + [-1] * 12)),
            id="alike within: the bootstrap",
        ),
        pytest.param(["+-"] * 49 + ["++"], ["-+"] * 50, span(tango(50, 49, 100, 0.9)), id="unlike within: Tango"),
        pytest.param(["+" * 10] * 2, ["-" + "+" * 9, "---" + "+" * 7], (0.2, *with_unseen(0.2, 2, -1)), id="few"),
        pytest.param(["++++"] * 12, ["+++-"] * 12, span(tango(3, 0, 12, 0.9)), id="the same gain in all"),
        pytest.param(["+++-"] * 12, ["++++"] * 12, span(tango(0, 3, 12, 0.9)), id="the same loss in all"),
    ],
)
def test_a_difference_of_shares(ours, theirs, expected):
    ours, theirs = clustered(*ours), clustered(*theirs)
    assert described(PLAN.compare(ACCURACY, ours, theirs)) == pytest.approx((len(ours), *expected))


def test_a_difference_that_many_resamples_lack_could_be_anything():
    truth = [1, 0] * 5
    found = PLAN.compare(PPV, scored(truth, [0.9] + [0.1] * 9), scored(truth, [0.9] * 10))
    assert described(found) == (1, 0.5, -1, 1)


def test_a_resample_without_a_value_counts_as_both_ends_of_the_statistics_own_range():
    mean = resampled_mean(np.full(10, 50.0), np.arange(10) == 0, np.arange(10))
    assert span(PLAN.resample(mean, np.arange(10), (-100, 100))) == (50, -100, 100)


TRUTH = np.arange(24) % 2 == 0
RISKS, OTHER = (0.3 * TRUTH + 0.7 * np.random.default_rng(seed).random(24) for seed in (0, 1))


def areas(risks, cluster):
    wins = risks[TRUTH][:, None] > risks[~TRUTH]

    def area(weights):
        positives, negatives = weights[:, cluster[TRUTH]], weights[:, cluster[~TRUTH]]
        return (positives @ wins * negatives).sum(axis=1) / positives.sum(axis=1) / negatives.sum(axis=1)

    return area


def repeated(risks, times=3):
    return scored(np.tile(TRUTH, times), np.tile(risks, times), clusters=np.tile(np.arange(24) // 2, times))


def test_an_area_without_clusters_has_delongs_interval_at_the_plans_confidence():
    ours, theirs = scored(TRUTH, RISKS), scored(TRUTH, OTHER)
    for found, at_95 in (
        (PLAN.estimate(AUROC, ours), delong(TRUTH, RISKS)),
        (PLAN.compare(AUROC, ours, theirs), paired_delong(TRUTH, RISKS, OTHER)),
    ):
        scale = np.array if "paired" in found.method else lambda ends: np.log(np.divide(ends, np.subtract(1, ends)))
        assert (found.n, found.value) == (24, at_95.value)
        assert np.diff(scale(span(found))) == pytest.approx(np.diff(scale(span(at_95))) * 1.644854 / 1.959964)


@pytest.mark.parametrize("times", [1, 3], ids=["DeLong decides", "the bootstrap decides"])
def test_an_area_over_clusters_is_no_surer_than_delong_or_the_bootstrap(times):
    first, second = (areas(risks, np.arange(24) // 2) for risks in (RISKS, OTHER))
    truth, ours, theirs = (np.tile(each, times) for each in (TRUTH, RISKS, OTHER))
    for found, plain, statistic in (
        (PLAN.estimate(AUROC, repeated(RISKS, times)), delong(truth, ours, 0.9), first),
        (
            PLAN.compare(AUROC, repeated(RISKS, times), repeated(OTHER, times)),
            paired_delong(truth, ours, theirs, 0.9),
            lambda weights: first(weights) - second(weights),
        ),
    ):
        low, high = percentiles(statistic, 12)
        assert described(found) == pytest.approx((len(truth), plain.value, min(low, plain.low), max(high, plain.high)))


@pytest.mark.parametrize("area", [0, 1])
@pytest.mark.parametrize(("cluster", "smaller"), [(range(9), 4), ([0, 1, 2, 3, 4, 4, 4, 5, 5], 2)])
def test_a_perfect_area_keeps_the_doubt_of_the_class_with_fewer_patients(area, cluster, smaller):
    found = PLAN.estimate(AUROC, scored([1] * 4 + [0] * 5, [area] * 4 + [0.5] * 5, clusters=cluster))
    assert described(found) == pytest.approx((9, area, *wilson(area * smaller, smaller)))
    assert found.method.startswith("Wilson")


def test_the_brier_score_resamples_patients():
    ours, theirs = (((risks - TRUTH) ** 2).reshape(12, 2).mean(axis=1) for risks in (RISKS, OTHER))
    assert described(PLAN.estimate(BRIER, repeated(RISKS))) == pytest.approx((72, ours.mean(), *means(ours)))
    found = PLAN.compare(BRIER, repeated(RISKS), repeated(OTHER))
    assert described(found) == pytest.approx((72, (ours - theirs).mean(), *means(ours - theirs)))
