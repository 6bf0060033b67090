"""Figures by stay: how early an event is caught, and how many alerts are false."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from scipy.special import log_ndtr

from compliance.power.forecasts.base import Forecast, Sample, Simulated
from compliance.power.forecasts.draws import OURS, THEIRS, crossed, draw, fractions, latent, mean, paired
from compliance.statistics import Flags, Floats
from evidence.records.metrics import POSSIBLE_ALERTS, EstimatorName
from evidence.records.observations import Slot

_USUAL_STAY = 4.0
"""In days, for an exam that does not tell."""


class LeadTime(Simulated):
    @property
    def unit(self) -> str:
        return "events"

    @property
    def typical(self) -> float:
        return self.metric.bounds[1] / 2

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        longest, z = self.metric.bounds[1], -self.z()
        chances, *scores = latent(self.assumed.correlation, 0.6) if self.relative else latent(None, 0.2)
        counts = draw(random, sample, crossed(paired(self._caught, self._caught, self.assumed.flips), chances))
        caught = [side.repeat(len(chances)) for side in (OURS, THEIRS)]
        ours, theirs = (
            mean(counts, np.tile(longest * fractions(chances, score, hours / longest), 4), counted)
            for score, hours, counted in zip(scores, (value, self.usual), caught, strict=True)
        )
        each = sample[0].trials / max(sample[0].worth, 1)
        if not self.relative:
            return self.clears(ours.end(0, each * counts @ caught[0], z))
        fewest = np.minimum(counts @ caught[0], counts @ caught[1])
        return self.clears((ours - theirs).end(-longest, each * fewest, z))

    def assuming(self) -> list[str]:
        spread = f"{self._caught:.0%} of events are caught, at times spread over the whole window"
        return [spread, *self.flipping(), *self.correlating("times")]

    @property
    def _caught(self) -> float:
        return self.beliefs.share(self.metric, truth=None)


class AlertRate(Simulated):
    def sample(self, slots: Sequence[Slot]) -> Sample:
        return (self.items(slots, None, self.metric.conditions[0]),)

    @property
    def typical(self) -> float:
        return 10.0

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        """In alerts for each stay, until the last line."""
        correlation, days = self.assumed.correlation if self.relative else None, self._days
        chances, ours, theirs = _alerts(value * days / 100, self.usual * days / 100, correlation)
        counts, n, z = draw(random, sample, chances), sample[0].worth, self.z()
        noisiest = ((counts > 0) * (np.maximum(ours, theirs) if self.relative else ours)).max(axis=1).clip(1) / n
        rate = mean(counts, ours - theirs if self.relative else ours)
        if self.relative or not z:
            high = rate.value + z * np.sqrt(rate.variance + noisiest**2)
        else:
            centre = rate.value + noisiest
            spread = (np.maximum(rate.variance, rate.value / n) + noisiest**2) / centre**2 / 9
            high = centre * (1 - spread + z * np.sqrt(spread)) ** 3
        if possible := self.exam.means.get(POSSIBLE_ALERTS):
            high = np.maximum(high, rate.end(possible, sample[0].trials, z))
        return self.clears(100 * high / days)

    def assuming(self) -> list[str]:
        bunched = f"stays of {self._days:.3g} days, some much noisier than others (a geometric count of alerts)"
        return [bunched, *self.correlating("counts")]

    @property
    def _days(self) -> float:
        return self.exam.means.get(self.metric.conditions[2]) or _USUAL_STAY


@lru_cache(maxsize=64)
def _alerts(ours: float, theirs: float, correlation: float | None) -> tuple[Floats, Floats, Floats]:
    """Cells of stays, with their chances and each version's alerts. Large counts that lie close share a cell."""
    chances, first, _ = latent(None, 0.005)
    second = first
    if correlation is not None:
        weights, noise, _ = latent(None, 0.1)
        second = np.add.outer(correlation * first, np.sqrt(1 - correlation**2) * noise).ravel()
        chances, first = np.outer(chances, weights).ravel(), first.repeat(len(noise))
    alerts = [
        np.floor(-log_ndtr(-score) / np.log1p(1 / max(usual, 1e-9)))
        for score, usual in ((first, ours), (second, theirs))
    ]
    levels = [np.round(6 * np.arcsinh(each / 3)) for each in alerts]
    cell = np.unique(1000 * levels[0] + levels[1], return_inverse=True)[1]
    merged = np.bincount(cell, chances).astype(float)
    return merged, np.bincount(cell, chances * alerts[0]) / merged, np.bincount(cell, chances * alerts[1]) / merged


FORECASTS: dict[EstimatorName, type[Forecast]] = {"lead_time": LeadTime, "alert_rate": AlertRate}
