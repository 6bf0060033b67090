"""Intervals. All are two-sided, and all can be recomputed from the same rows years later."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from compliance.resampling import resamples
from evidence.intervals import Interval as Interval
from evidence.intervals import wilson as wilson
from evidence.intervals import z_score as z_score

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indexes = NDArray[np.intp]

RESAMPLES = 2000


def trials_needed(bound: float, confidence: float = 0.95) -> int:
    """How many trials without an event bring the upper bound down to `bound`, in Wilson's interval or in Tango's."""
    return max(1, math.ceil(z_score(confidence) ** 2 * (1 - bound) / bound))


def tango(gains: float, losses: float, pairs: float, confidence: float = 0.95) -> Interval:
    """Tango's (1998) score interval for the difference of two paired proportions."""
    z = z_score(confidence)
    value = (gains - losses) / pairs

    def rejected(delta: float) -> bool:
        b = -gains - losses + (2 * pairs - gains + losses) * delta
        likeliest_loss = (math.sqrt(max(0.0, b * b + 8 * pairs * losses * delta * (1 - delta))) - b) / (4 * pairs)
        return (gains - losses - pairs * delta) ** 2 > z * z * pairs * (2 * likeliest_loss + delta * (1 - delta))

    def bound(outside: float) -> float:
        inside = value
        for _ in range(50):
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if rejected(middle) else (middle, outside)
        return outside

    return Interval(value, bound(-1.0), bound(1.0))


def paired_difference(candidate: Sequence[bool], baseline: Sequence[bool], confidence: float = 0.95) -> Interval:
    """The candidate's share of `True` minus the baseline's, on the same items, with Tango's interval."""
    if len(candidate) != len(baseline) or not len(candidate):
        raise ValueError("give two equally long sequences with at least one item")
    if not {*candidate, *baseline} <= {True, False}:
        raise ValueError("give only booleans; a missing outcome is neither")
    ours, theirs = np.asarray(candidate, dtype=bool), np.asarray(baseline, dtype=bool)
    return tango(int((ours & ~theirs).sum()), int((theirs & ~ours).sum()), len(ours), confidence)


def _placements(scores: Floats, among: Floats) -> Floats:
    """The share of `among` below each score, ties counting half."""
    ordered = np.sort(among)
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / (2 * len(among))


def components(truth: Flags, scores: Floats) -> tuple[Floats, Floats]:
    return _placements(scores[truth], scores[~truth]), 1 - _placements(scores[~truth], scores[truth])


def _standard_error(positives: Floats, negatives: Floats) -> float:
    return math.sqrt(positives.var(ddof=1) / len(positives) + negatives.var(ddof=1) / len(negatives))


def auroc(truth: Flags, scores: Floats) -> float:
    return float(_placements(scores[truth], scores[~truth]).mean())


def delong(truth: Flags, scores: Floats, confidence: float = 0.95) -> Interval:
    """The AUROC with DeLong's interval on the logit scale; at 0 or 1, Wilson's on the smaller class."""
    positives, negatives = components(truth, scores)
    area = float(positives.mean())
    if area in (0, 1):
        smaller = min(len(positives), len(negatives))
        return wilson(area * smaller, smaller, confidence)
    logit = math.log(area / (1 - area))
    half = z_score(confidence) * _standard_error(positives, negatives) / (area * (1 - area))
    return Interval(area, 1 / (1 + math.exp(half - logit)), 1 / (1 + math.exp(-half - logit)))


def paired_delong(truth: Flags, candidate: Floats, baseline: Floats, confidence: float = 0.95) -> Interval:
    ours, theirs = components(truth, candidate), components(truth, baseline)
    positives, negatives = ours[0] - theirs[0], ours[1] - theirs[1]
    value = float(positives.mean())
    half = z_score(confidence) * _standard_error(positives, negatives)
    return Interval(value, max(-1.0, value - half), min(1.0, value + half))


Statistic = Callable[[Floats], Floats]
"""From how often each cluster was drawn (one row to a resample) to the value in each resample."""


def bootstrap(
    statistic: Statistic,
    clusters: int,
    confidence: float,
    seed: int,
    *,
    floor: float = 0.0,
    ceiling: float = 1.0,
    count: int = RESAMPLES,
) -> Interval:
    """A percentile interval over resampled clusters, for a statistic that lies between `floor` and `ceiling`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        drawn = np.concatenate([statistic(batch.astype(float)) for batch in resamples(clusters, seed, count)])
    tail = (1 - confidence) / 2
    # A resample without a value, such as one with a single class, widens both ends instead of dropping out.
    low = float(np.quantile(np.nan_to_num(drawn, nan=floor), tail))
    high = float(np.quantile(np.nan_to_num(drawn, nan=ceiling), 1 - tail))
    value = float(statistic(np.ones((1, clusters)))[0])
    return Interval(value, min(low, value), max(high, value))


def resampled_mean(values: Floats | Flags, counted: Flags, cluster: Indexes) -> Statistic:
    totals = np.bincount(cluster, weights=values * counted)
    sizes = np.bincount(cluster, weights=counted)
    return lambda draws: np.einsum("ij,j->i", draws, totals) / np.einsum("ij,j->i", draws, sizes)


def resampled_auroc(truth: Flags, scores: Floats, cluster: Indexes) -> Statistic:
    order = np.argsort(scores[~truth], kind="stable")
    negatives, negative_cluster = scores[~truth][order], cluster[~truth][order]
    # Every sum is of whole numbers and so exact, which leaves the order free: ascending is the quickest.
    order = np.argsort(scores[truth], kind="stable")
    positives, positive_cluster = scores[truth][order], cluster[truth][order]
    below, up_to = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))

    def statistic(draws: Floats) -> Floats:
        running = np.zeros((len(draws), len(negatives) + 1))
        np.cumsum(draws.take(negative_cluster, axis=1), axis=1, out=running[:, 1:])
        weights = draws.take(positive_cluster, axis=1)
        wins = np.einsum("ij,ij->i", weights, running.take(below, axis=1) + running.take(up_to, axis=1)) / 2
        return np.asarray(wins / (weights.sum(axis=1) * running[:, -1]))

    return statistic
