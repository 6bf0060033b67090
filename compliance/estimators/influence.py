"""Intervals without resampling, from each cluster's influence on a figure (the sandwich variance)."""

import math
from dataclasses import dataclass

import numpy as np

from compliance.estimators.base import count
from compliance.statistics import Flags, Floats, Indexes, Interval, components, wilson, z_score


@dataclass(frozen=True)
class InfluenceEstimate:
    """A figure that, near its value, is a sum of independent parts."""

    value: float
    influence: Floats
    """One part for each cluster."""
    floor: float = 0.0
    """The least variance to assume: that of independent rows."""

    @property
    def variance(self) -> float:
        return max(float(self.influence @ self.influence), self.floor)

    def interval(self, confidence: float) -> Interval:
        return around(self.value, self.variance, confidence)


@dataclass(frozen=True, kw_only=True)
class ProportionEstimate(InfluenceEstimate):
    """A proportion of rows that may be clustered."""

    clusters: float

    def interval(self, confidence: float) -> Interval:
        """Wilson's, on as many independent rows as would vary as much."""
        trials = self.clusters if self.value in (0, 1) else self.value * (1 - self.value) / self.variance
        return wilson(self.value * trials, trials, confidence)


@dataclass(frozen=True, kw_only=True)
class AurocEstimate(ProportionEstimate):
    """An AUROC, whose interval is taken on the logit scale."""

    def interval(self, confidence: float) -> Interval:
        if self.value in (0, 1):
            return super().interval(confidence)
        slope = self.value * (1 - self.value)
        logit = around(math.log(self.value / (1 - self.value)), self.variance / slope**2, confidence)
        return Interval(self.value, *((1 + math.tanh(end / 2)) / 2 for end in (logit.low, logit.high)))


def around(value: float, variance: float, confidence: float) -> Interval:
    half = z_score(confidence) * math.sqrt(max(variance, 0))
    return Interval(value, value - half, value + half)


def summed(parts: Floats, among: Flags, cluster: Indexes) -> Floats:
    """The rows' parts by cluster, enlarged as a sample's variance is, by n / (n - 1)."""
    clusters = distinct(cluster[among])
    return np.asarray(np.bincount(cluster[among], parts, count(cluster)) * math.sqrt(clusters / max(clusters - 1, 1)))


def distinct(cluster: Indexes) -> int:
    return int(np.count_nonzero(np.bincount(cluster)))


def proportion_of(event: Flags, among: Flags, cluster: Indexes) -> ProportionEstimate:
    value, n = float(event[among].mean()), int(among.sum())
    influence = summed((event[among] - value) / n, among, cluster)
    return ProportionEstimate(value, influence, value * (1 - value) / n, clusters=distinct(cluster[among]))


def auroc_of(truth: Flags, risk: Floats, among: Flags, cluster: Indexes) -> AurocEstimate:
    """The AUROC with DeLong's variance, summed by cluster as Obuchowski (1997) does."""
    placements, sides = components(truth[among], risk[among]), (among & truth, among & ~truth)
    value = float(placements[0].mean())
    first, second = (
        summed((each - value) / len(each), side, cluster) for each, side in zip(placements, sides, strict=True)
    )
    floor = sum(float(each.var(ddof=1)) / len(each) for each in placements)
    return AurocEstimate(value, first + second, floor, clusters=min(distinct(cluster[side]) for side in sides))


def correlation(first: InfluenceEstimate, second: InfluenceEstimate) -> float:
    scale = math.sqrt(first.variance * second.variance)
    return float(first.influence @ second.influence) / scale if scale else 0.0


def difference(first: Interval, second: Interval, correlation: float = 0.0) -> Interval:
    """An interval for first minus second that keeps the skew of each (Zou and Donner, 2008)."""

    def reach(one: float, other: float) -> float:
        return math.sqrt(max(0.0, one * one + other * other - 2 * correlation * one * other))

    value = first.value - second.value
    down = reach(first.value - first.low, second.high - second.value)
    return Interval(value, value - down, value + reach(first.high - first.value, second.value - second.low))


def shared(confidence: float, ways: int) -> float:
    """The confidence that each of several intervals needs for all to hold together (Bonferroni)."""
    return 1 - (1 - confidence) / ways
