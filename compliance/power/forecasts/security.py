"""How well an attacker tells who was in the training data, and how far cases lie from the boundary."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri
from scipy.stats import binom

from compliance.estimators.score import end
from compliance.power.forecasts.base import RUNS, Forecast, Sample, Simulated
from compliance.power.forecasts.draws import area_end, areas, spread, versions, wilson
from compliance.statistics import Flags, Floats
from evidence.records.metrics import EstimatorName
from evidence.records.observations import Slot

_SPREAD = 0.8
"""The standard deviation of the logarithm of a distance."""
_MOST_DRAWN, _RESAMPLES = 1000, 200


class _Membership(Simulated):
    """The sample holds each class's members and then its outsiders, the smallest class first."""

    flattered = True

    def sample(self, slots: Sequence[Slot]) -> Sample:
        classes = sorted((self.classes(slots, each) for each in self.metric.conditions), key=self.size)
        return tuple(items for each in classes for items in each)

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        if min(each.count for each in sample) < 2:
            return np.zeros(1, dtype=bool)
        classes = list(zip(sample[::2], sample[1::2], strict=True))
        return self.clears(*self._highs(random, classes, [value, *[self.usual] * (len(classes) - 1)]))

    @abstractmethod
    def _highs(self, random: Generator, classes: Sequence[Sample], values: Sequence[float]) -> Iterator[Floats]: ...

    def assuming(self) -> list[str]:
        return ["both classes leak alike, and a worse model leaks more of the smaller one"]


class MembershipAuc(_Membership):
    def ideal(self, limit: float) -> float:
        return min(limit, 0.5)

    @property
    def typical(self) -> float:
        return 0.55

    def _highs(self, random: Generator, classes: Sequence[Sample], values: Sequence[float]) -> Iterator[Floats]:
        correlation, z = self.assumed.correlation, self.z(len(classes))
        found = {
            n: areas(random, each, (value, self.usual), versions(correlation))
            for n, (each, value) in enumerate(zip(classes, values, strict=True))
        }

        def excess(mine: int, other: int) -> Floats:
            ours, theirs = found[mine][0], found[other][1]
            variance = spread(classes[mine], ours, ours) + spread(classes[other], theirs, theirs)
            if mine == other:
                variance -= 2 * spread(classes[mine], ours, theirs, correlation)
            trials = min(each.trials for each in (*classes[mine], *classes[other]))
            return end(ours - theirs, variance.clip(0), 1, trials, z)

        for n, each in enumerate(classes):
            yield (
                np.min([excess(n, m) for m in found], axis=0)
                if self.relative
                else area_end(each, found[n][0], self.z())
            )

    def assuming(self) -> list[str]:
        return [*super().assuming(), *self.correlating("attack scores")]


class MembershipTpr(_Membership):
    def ideal(self, limit: float) -> float:
        return min(limit, self.metric.parameters["fpr"])

    @property
    def typical(self) -> float:
        return 2 * self.metric.parameters["fpr"]

    def _highs(self, random: Generator, classes: Sequence[Sample], values: Sequence[float]) -> Iterator[Floats]:
        z = self.z(len(classes) if self.relative else 1)
        ours = [self._exposed(random, each, value, z) for each, value in zip(classes, values, strict=True)]
        theirs = [self._exposed(random, each, self.usual, z) for each in classes] if self.relative else []
        for _, found, high in ours:
            excess = [found - other + np.hypot(high - found, other - low) for low, other, _ in theirs]
            yield np.min(excess, axis=0) if self.relative else high

    def _exposed(self, random: Generator, both: Sample, value: float, z: float) -> tuple[Floats, Floats, Floats]:
        """The share named, between its interval's ends. Each of the three has one outsider's score for a cut-off."""
        rate, (members, outsiders) = self.metric.parameters["fpr"], (each.worth for each in both)
        inside, outside = (max(1, int(each.count / each.together)) for each in both)
        fewest, most = binom.ppf(ndtr([-z, z]), outside, rate)
        shares = np.array([min((fewest - 1) / outside, rate), rate, max(most / outside, rate)] if z else [rate] * 3)
        ranks = (shares * outsiders + 1 + 1e-9).astype(int).clip(0, outsiders + 1) * (shares >= 0)
        gaps = random.gamma(np.diff([0, *ranks, outsiders + 1]), size=(RUNS, 4)).cumsum(axis=1)
        beyond = ndtr(ndtri(gaps / gaps[:, -1:]) + ndtri(min(max(value, 1e-9), 1 - 1e-9)) - ndtri(rate))
        named = random.multinomial(members, np.diff(beyond, prepend=0).clip(0)).cumsum(axis=1) / members
        return wilson(named[:, 0], inside, -z), named[:, 1], wilson(named[:, 2], inside, z)

    def assuming(self) -> list[str]:
        return [*super().assuming(), *(["two versions expose unrelated patients"] if self.relative else [])]


class BoundaryDistance(Simulated):
    def ideal(self, limit: float) -> float:
        return min(2 * limit or 1.0, self.metric.bounds[1])

    @property
    def typical(self) -> float:
        return 1 + (self.criterion.margin or 0)

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        n, z = sample[0].worth, self.z()
        if not self.relative:
            rank = binom.ppf(ndtr(-z), n, 0.5) if z else (n + 1) / 2
            return self.clears(
                value * np.exp(_SPREAD * ndtri(random.beta(rank, n + 1 - rank, RUNS) if rank else [0.0]))
            )
        # Of more cases than are drawn, the errors shrink with the root of their number.
        drawn, correlation = max(1, min(n, _MOST_DRAWN)), self.assumed.correlation
        ours, own = random.standard_normal((2, RUNS, drawn), dtype=np.float32)
        scores = np.array([ours, correlation * ours + math.sqrt(1 - correlation**2) * own])
        shrink = _SPREAD * math.sqrt(drawn / max(n, 1))

        def change(medians: Floats) -> Floats:
            return np.asarray(value * np.exp(shrink * medians[0]) - self.usual * np.exp(shrink * medians[1]))

        found = change(np.median(scores, axis=2))
        if not z:
            return self.clears(found)
        low = np.quantile(change(_medians(random, scores, _RESAMPLES)), ndtr(-z), axis=1, method="median_unbiased")
        outside = max(int(binom.ppf(ndtr(-z), drawn, 0.5)) - 1, 0)
        below, above = value * np.exp(shrink * np.sort(ours, axis=1)[:, [outside, -1 - outside]].T)
        room = (above - below) * math.sqrt(n * drawn) / max(drawn - 1 - 2 * outside, 1)
        return self.clears(low, end(found, ((found - low) / z) ** 2, found - room, sample[0].trials, -z))

    def assuming(self) -> list[str]:
        spread = "every search finds a boundary, and two distances in three lie within about twice or half the median"
        return [spread, *self.correlating("distances")]


def _medians(random: Generator, scores: Floats, resamples: int) -> Floats:
    """For two versions and many test sets, the medians of paired resamples.

    Only the cases near the middle can be a resample's median, so those below them are counted all at once.
    """
    n, order = scores.shape[2], np.argsort(scores, axis=2)
    taken = random.multinomial(n, np.full(n, 1 / n), resamples).T
    reach, weights = int(1.7 * math.sqrt(n)) + 2, np.ascontiguousarray(taken, dtype=np.int16)
    near = range(max(0, n // 2 - reach), min(n - 1, n // 2 + reach))
    ordered = np.take_along_axis(scores, order, axis=2)
    so_far = ((scores < ordered[:, :, [near.start]]) @ weights.astype(np.float32)).astype(np.int16)
    lower, upper = np.full((2, *so_far.shape), near.start, dtype=np.int16)
    for place in near:
        so_far += weights[order[:, :, place]]
        lower += so_far <= (n - 1) // 2
        upper += so_far <= n // 2
    return np.asarray(sum(np.take_along_axis(ordered, each, axis=2) for each in (lower, upper)) / 2, dtype=float)


FORECASTS: dict[EstimatorName, type[Forecast]] = {
    "security.membership_auc": MembershipAuc,
    "security.membership_tpr": MembershipTpr,
    "security.boundary": BoundaryDistance,
}
