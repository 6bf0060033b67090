"""Many test sets at once. Each is a row of counts: how many of its items fell into each of a few cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import betaincinv, ndtr, ndtri

from compliance.estimators.score import end
from compliance.power.auroc import covariance
from compliance.power.forecasts.base import RUNS, Sample
from compliance.power.shares import room
from compliance.statistics import Floats

OURS, THEIRS = np.array([1.0, 1, 0, 0]), np.array([1.0, 0, 1, 0])
"""In the four cells of `paired`, whether each version has the event."""


def paired(ours: float, theirs: float, flips: float) -> Floats:
    """The chances that both versions, only ours, only theirs and neither have an event."""
    ours, theirs = (min(max(each, 0.0), 1.0) for each in (ours, theirs))
    both = min(ours, theirs) - min(flips, ours, theirs, 1 - ours, 1 - theirs)
    return np.array([both, ours - both, theirs - both, 1 - ours - theirs + both]).clip(0)


def crossed(first: Floats, second: Floats) -> Floats:
    """For two independent things, the product of each entry of the first with each of the second."""
    return np.asarray(np.kron(first, second), dtype=float)


def latent(correlation: float | None, step: float, *, dividing: float = 1.0) -> tuple[Floats, Floats, Floats]:
    """Cells of a standard normal score: their chances, and our version's score and a baseline's in each.

    Both lie on one grid, no coarser than `step`, on which `dividing` is a whole number of steps.
    """
    apart = 0.0 if correlation is None else 2 * (1 - min(correlation, 0.999))  # the variance of their difference
    step = dividing / math.ceil(dividing / min(step, 1.5 * math.sqrt(apart) or step))
    grid = step * np.arange(-int(4.6 / step), int(4.6 / step) + 1, dtype=float)
    if apart:
        ours, theirs = grid.repeat(len(grid)), np.tile(grid, len(grid))
        distance = (ours + theirs) ** 2 / (4 - apart) + (ours - theirs) ** 2 / apart
    else:
        ours, theirs, distance = grid, grid, grid**2
    near = distance < 4.6**2
    chances = np.exp(-distance[near] / 2)
    return chances / chances.sum(), ours[near], theirs[near]


def fractions(chances: Floats, scores: Floats, mean: float) -> Floats:
    """Values from 0 to 1 with this mean, in the order of the scores. At a mean of one half they are spread evenly."""
    within = min(max(mean, 1e-3), 1 - 1e-3)
    values = betaincinv(2 * within, 2 * (1 - within), ndtr(scores))
    return np.asarray(values + mean - chances @ values)


def draw(random: Generator, sample: Sample, *chances: Floats) -> Floats:
    """The cells of each kind of item in turn. Items that belong together count as fewer independent ones."""
    parts = [random.multinomial(each.worth, p / p.sum(), RUNS) for each, p in zip(sample, chances, strict=True)]
    return np.hstack(parts).astype(float)


@dataclass(frozen=True)
class Figure:
    """A value in each test set, and how far one item of each cell moves it."""

    value: Floats
    influence: Floats
    counts: Floats

    def __sub__(self, other: "Figure") -> "Figure":
        return Figure(self.value - other.value, self.influence - other.influence, self.counts)

    @property
    def variance(self) -> Floats:
        return np.asarray(np.einsum("ij,ij,ij->i", self.counts, self.influence, self.influence))

    @property
    def sample_variance(self) -> Floats:
        n = self.counts.sum(axis=1)
        return np.asarray(self.variance * n / np.maximum(n - 1, 1))

    def end(self, extreme: Floats | float, trials: Floats | float, z: float) -> Floats:
        """Of the score interval: the lower for a negative `z`."""
        return end(self.value, self.sample_variance, extreme, trials, z)


def trials_in(sample: Sample) -> float:
    """Of all the kinds of item together."""
    return sum(each.count for each in sample) ** 2 / max(sum(each.count * each.together for each in sample), 1)


def mean(counts: Floats, values: Floats, counted: Floats | None = None) -> Figure:
    counted = np.ones_like(values) if counted is None else counted
    n = counts @ counted
    value = counts @ (values * counted) / n
    return Figure(value, (values - value[:, None]) * counted / n[:, None], counts)


def wilson(share: Floats, n: Floats | float, z: float) -> Floats:
    """One end of the interval: the lower for a negative `z`."""
    return np.asarray(
        (share + z * z / (2 * n) + z * np.sqrt((share * (1 - share) + z * z / (4 * n)) / n)) / (1 + z * z / n)
    )


def tango(gains: Floats, losses: Floats, n: int, z: float) -> Floats:
    """One end of the interval: the lower for a negative `z`."""
    if z > 0:
        return -tango(losses, gains, n, -z)
    inside, outside = (gains - losses) / n, np.full(len(gains), -1.0)
    for _ in range(24 if z else 0):
        middle = (inside + outside) / 2
        rejected = room(gains, losses, n, -middle, -z) > 0
        inside, outside = np.where(rejected, inside, middle), np.where(rejected, middle, outside)
    return np.asarray(inside)


def areas(random: Generator, classes: Sample, true: Sequence[float], together: Floats) -> Floats:
    """The AUROCs found for several scores of the same cases, one to a row. `together` correlates the scores."""
    area = np.clip(true, 1e-4, 1 - 1e-4)
    pairs, sizes = zip(area, together, strict=True), (max(classes[0].worth, 1), max(classes[1].worth, 1))
    shared = np.array([[covariance(*sizes, a, b, r) for b, r in zip(area, row, strict=True)] for a, row in pairs])
    variance, centre = shared.diagonal(), ndtri(area)
    noise = random.multivariate_normal(
        np.zeros(len(area)), shared / np.sqrt(np.outer(variance, variance)), RUNS, check_valid="ignore"
    )
    # Normal on the probit scale, which gives the skew near 1. `wobble` is set to give the variance, to second order.
    relative = variance * 2 * math.pi * np.exp(centre**2)
    wobble = (2 * relative / (1 + np.sqrt(1 + 2 * relative * centre**2))).clip(0, 0.9)
    return np.asarray(ndtr((centre + np.sqrt(wobble) * noise) / np.sqrt(1 - wobble)).T.clip(1e-9, 1 - 1e-9))


def versions(correlation: float) -> Floats:
    return np.array([[1, correlation], [correlation, 1]])


def spread(classes: Sample, first: Floats, second: Floats, correlation: float = 1.0) -> Floats:
    """DeLong's covariance of two AUROCs, on average. It counts each pair of cases twice, so it exceeds the true one."""
    return covariance(max(classes[0].worth, 2) / 2, max(classes[1].worth, 2) / 2, first, second, correlation) / 2


def area_end(classes: Sample, area: Floats, z: float) -> Floats:
    """One end of an AUROC's interval: the lower for a negative `z`."""
    return end(area, spread(classes, area, area).clip(0), float(z > 0), min(each.trials for each in classes), z)
