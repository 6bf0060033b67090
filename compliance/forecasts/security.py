"""How well an attacker tells who was in the training data, and how far cases lie from the boundary."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri
from scipy.stats import binom

from compliance.forecasts.base import RUNS, Forecast, Sample, Simulated
from compliance.forecasts.draws import areas, delong, spread, versions, wilson
from compliance.statistics import Flags, Floats
from evidence.metrics import Estimator
from evidence.observations import Slot

_SPREAD = 0.8
"""The standard deviation of the logarithm of a distance."""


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
            return np.asarray(ours - theirs + z * np.sqrt(variance.clip(0)))

        for n, each in enumerate(classes):
            yield (
                np.min([excess(n, m) for m in found], axis=0) if self.relative else delong(each, found[n][0], self.z())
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
        # In variances of one median. Two medians correlate as their signs do, but for Bahadur's term in 1/sqrt(n).
        # The bootstrap has no formula here, so the constants are fitted to runs of it on 50 to 900 cases.
        signs, error = 2 / math.pi * math.asin(self.assumed.correlation), _SPREAD * math.sqrt(math.pi / 2 / n)
        smooth = value**2 + self.usual**2 - 2 * signs * value * self.usual
        rough = value * self.usual * max(0.0, 2.6 / math.sqrt(n) - 12 / n) * min(1.0, 2 * math.sqrt(1 - signs))
        of_the_end = smooth * (1 - 0.3 * signs) if z else smooth + rough / 2
        low = value - self.usual - z * error * math.sqrt(smooth + rough)
        return self.clears(random.normal(low, error * math.sqrt(of_the_end), RUNS))

    def assuming(self) -> list[str]:
        spread = "every search finds a boundary, and two distances in three lie within about twice or half the median"
        return [spread, *self.correlating("distances")]


FORECASTS: dict[Estimator, type[Forecast]] = {
    "security.membership_auc": MembershipAuc,
    "security.membership_tpr": MembershipTpr,
    "security.boundary": BoundaryDistance,
}
