"""The chance that the gate passes an AUROC, if scores are normal with one variance in both classes.

DeLong's standard error is itself noisy in a small sample, so there the test is simulated, with a fixed seed.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.special import betainc, ndtr, ndtri, owens_t

from compliance.estimators.score import end
from compliance.power.shares import Items, solve
from compliance.statistics import Floats

_DRAWS, _MOST_CASES = 4000, 600
_SIMULATED_BELOW = 120
"""In the size that governs the variance: half the harmonic mean of the two classes' counts."""


def above(classes: tuple[Items, Items], area: float, limit: float, z: float, *, roughly: bool = False) -> float:
    """That the interval lies above `limit` when the true AUROC is `area`."""
    (positives, negatives), trials = (each.count for each in classes), min(each.trials for each in classes)
    if area >= 1:
        return float(trials / (trials + z * z) >= limit)
    if area <= 0 or limit <= 0:
        return float(limit <= 0)
    if not roughly and (sizes := _to_simulate(classes)):
        found, error = _simulate(*sizes, (area,), 0.0)
        return float((end(found, error**2, 0, trials, -z) >= limit).mean())
    inflation, found = _inflation(classes), np.linspace(limit, 1, 4002)[:-1]
    clear = end(found, covariance(positives, negatives, found, found, 1.0) * inflation, 0, trials, -z) >= limit
    if not clear.any():
        return 0.0
    true = np.array(area)
    spread = covariance(positives, negatives, true, true, 1.0) * inflation
    return float(1 - betainc(*_beta(true, spread), found[clear.argmax()]))


def within_margin(
    classes: tuple[Items, Items],
    areas: tuple[float, float],
    correlation: float,
    margin: float,
    z: float,
    *,
    roughly: bool = False,
) -> float:
    """That the difference's interval lies above `-margin`. `areas` are the candidate's and the baseline's."""
    ours, theirs = (min(max(area, 1e-6), 1 - 1e-6) for area in areas)
    trials, at_stake = min(each.trials for each in classes), _joint(np.array(theirs), np.array(theirs), 0.5) / theirs

    def lower(found: Floats | float, variance: Floats | float) -> Floats:
        return np.minimum(end(found, variance, -at_stake, trials, -z), end(found, 0.0, -1, trials, -z))

    if not roughly and (sizes := _to_simulate(classes)):
        found, error = _simulate(*sizes, (ours, theirs), correlation)
        return float((lower(found, error**2) >= -margin).mean())
    counts, first, second = (classes[0].count, classes[1].count), np.array(ours), np.array(theirs)
    variance = covariance(*counts, first, first, 1.0) + covariance(*counts, second, second, 1.0)
    variance = variance - 2 * covariance(*counts, first, second, correlation)
    spread = math.sqrt(max(float(variance), 1e-18) * _inflation(classes))
    least = solve(lambda found: float(lower(found, spread**2)), -margin, -margin, 1)
    return float(ndtr((ours - theirs - least) / spread))


def _to_simulate(classes: tuple[Items, Items]) -> tuple[int, int] | None:
    """Counts with the same variance. Few positives among very many negatives need not all be drawn."""
    fewer, more = sorted(each.count for each in classes)
    size = fewer * more / (fewer + more)
    if size >= _SIMULATED_BELOW or not all(each.independent for each in classes):
        return None
    ratio = max(4, _MOST_CASES / size - 2)
    return (fewer, more) if more <= ratio * fewer else (round(size * (1 + 1 / ratio)), round(size * (1 + ratio)))


@lru_cache(maxsize=64)
def _simulate(fewer: int, more: int, areas: tuple[float, ...], correlation: float) -> tuple[Floats, Floats]:
    """The AUROC, or the first less the second, and DeLong's standard error, in each of many test sets."""
    random = np.random.default_rng(0)
    noise = random.standard_normal((_DRAWS, fewer + more), dtype=np.float32)
    placed = _placements(noise, fewer, areas[0])
    for area in areas[1:]:
        own = random.standard_normal(noise.shape, dtype=np.float32)
        placed -= _placements(correlation * noise + math.sqrt(1 - correlation**2) * own, fewer, area)
    first, second = placed[:, :fewer], placed[:, fewer:]
    error = np.sqrt(first.var(axis=1, ddof=1) / fewer + second.var(axis=1, ddof=1) / more)
    return first.mean(axis=1), error


def _placements(noise: np.ndarray, positives: int, area: float) -> Floats:
    """For each case, the share of the other class that it is rightly ranked against. Positives come first."""
    negatives = noise.shape[1] - positives
    shift = np.repeat(np.array([math.sqrt(2) * ndtri(area), 0], dtype=np.float32), (positives, negatives))
    order = np.argsort(noise + shift, axis=1)
    positive = order < positives
    positives_below = np.cumsum(positive, axis=1, dtype=np.int32)
    negatives_below = np.arange(1, noise.shape[1] + 1, dtype=np.int32) - positives_below
    placed = np.empty(noise.shape)
    ranked = np.where(positive, negatives_below / negatives, 1 - positives_below / positives)
    np.put_along_axis(placed, order, ranked, axis=1)
    return placed


def covariance(positives: float, negatives: float, first: Floats, second: Floats, correlation: float) -> Floats:
    """Of two AUROCs on the same cases: pairs that share both cases, and pairs that share one."""
    both, one = (_joint(first, second, share * correlation) - first * second for share in (1, 0.5))
    return np.asarray((both + (positives + negatives - 2) * one) / (positives * negatives))


def _joint(first: Floats, second: Floats, correlation: float) -> Floats:
    """The bivariate normal's distribution function at two quantiles, by Owen's T."""
    if correlation >= 1:
        return np.minimum(first, second)
    h, k = (ndtri(each) + 1e-9 for each in (first, second))
    root = math.sqrt(1 - correlation**2)
    tails = owens_t(h, (k - correlation * h) / (h * root)) + owens_t(k, (h - correlation * k) / (k * root))
    return np.asarray((first + second) / 2 - tails - 0.5 * (h * k < 0))


def _beta(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    weight = np.maximum(mean * (1 - mean) / np.maximum(variance, 1e-18) - 1, 1e-3)
    return mean * weight, (1 - mean) * weight


def _inflation(classes: tuple[Items, Items]) -> float:
    return sum(each.inflation / each.count for each in classes) / sum(1 / each.count for each in classes)
