"""Figures made of counts: shares of all the items or of those that the model picks, and sums of two shares."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.random import Generator

from compliance.estimators.score import end
from compliance.gate import wording
from compliance.gate.results import SMALLEST_COUNT
from compliance.power import shares
from compliance.power.forecasts.base import Forecast, Sample, Simulated, Summed
from compliance.power.forecasts.draws import OURS, THEIRS, crossed, draw, mean, paired, tango, trials_in, wilson
from compliance.power.shares import Items
from compliance.statistics import Flags, Floats
from evidence.records.fragilities import TEXT_ONLY
from evidence.records.metrics import EstimatorName
from evidence.records.observations import Slot


class Share(Summed):
    def in_window(self, rows: int) -> Sample:
        monitoring = self.beliefs.plan.monitoring
        assert monitoring, "only a plan that monitors has a window"
        read = max(1, round(rows * min(1, monitoring.sample / self.window.rows)))
        return (Items(read, read),)

    @property
    def unit(self) -> str:
        return self.metric.unit

    def believed(self) -> tuple[Self, str]:
        forecast, origin = super().believed()
        return forecast, "" if self.relative else origin

    @property
    def tooth(self) -> int:
        """It takes about so many for the gate to allow one more error. Flips smooth a margin's teeth away."""
        if self.relative and self._flips >= -self.limit:
            return 0
        return round(2 / max(min(abs(self.limit), 1 - abs(self.limit)), 0.02 if self.relative else 0.002))

    def is_exact(self, sample: Sample) -> bool:
        return sample[0].independent

    def chance(self, sample: Sample, value: float, error: float = 0) -> float:
        if self.criterion.margin is None:
            return shares.above(sample[0], self.upright(value), self.upright(self.limit), self.z())
        loss = 0.0 if value == self.usual else self.criterion.margin
        gains = min(self._flips, (1 - loss) / 2)
        return shares.within_margin(sample[0], gains, gains + loss, self.criterion.margin, self.z())

    @property
    def worse(self) -> float:
        """Between versions only the flips count, so it need not be a value that a share could have."""
        return self.usual + self.limit if self.relative else self.limit

    def assuming(self) -> list[str]:
        why = ", the most that the given value allows" if self._flips < self.assumed.flips else ""
        return [f"{100 * self._flips:.3g}% of answers flip each way{why}"] if self.relative else []

    @property
    def _flips(self) -> float:
        room = min(self.usual, 1 - self.usual) if self.metric.name in self.assumed.expected else 1.0
        return min(self.assumed.flips, room)


class _OfThosePicked(Simulated):
    """A share whose denominator is the model's own doing, and so differs between test sets and versions."""

    def _clear(
        self, sample: Sample, counts: Floats, ours: tuple[Floats, Floats], theirs: tuple[Floats, Floats]
    ) -> Flags:
        """For each version: in which cells it has the event, and which cells count."""
        z, share, n = -self.sign * self.z(), mean(counts, *ours), counts @ ours[1]
        each = trials_in(sample) / max(sum(items.worth for items in sample), 1)
        if not self.relative:
            return self.clears(end(share.value, share.variance, float(z > 0), n * each, z))
        change = share - mean(counts, *theirs)
        return self.clears(change.end(-self.sign, np.minimum(n, counts @ theirs[1]) * each, z))


class NarrowedShare(_OfThosePicked):
    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        flips, picked = self.assumed.flips, self._picked
        counts = draw(random, sample, crossed(paired(picked, picked, flips), paired(value, self.usual, flips)))
        return self._clear(sample, counts, (np.tile(OURS, 4), OURS.repeat(4)), (np.tile(THEIRS, 4), THEIRS.repeat(4)))

    def assuming(self) -> list[str]:
        return [f"the model's answers make {self._picked:.0%} of the items count", *self.flipping()]

    @property
    def _picked(self) -> float:
        assert self.metric.given
        return self.beliefs.share(self.metric, truth=self.metric.truth, conditions=(self.metric.given.condition,))


class PredictiveValue(_OfThosePicked):
    """A worse model flags the same positives, and more negatives."""

    @property
    def unit(self) -> str:
        return "cases"

    def sample(self, slots: Sequence[Slot]) -> Sample:
        return self.classes(slots)

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        odds = sample[0].worth / max(sample[1].worth, 1)

        def flagged(figure: float) -> tuple[float, float]:
            right = min(max(figure if self.metric.better == "higher" else 1 - figure, 1e-9), 1)
            wrongly = self._sensitivity * odds * (1 - right) / right
            return self._sensitivity / max(wrongly, 1), min(wrongly, 1)

        rates = zip(flagged(value), flagged(self.usual), strict=True)
        counts = draw(random, sample, *(paired(*each, self.assumed.flips) for each in rates))
        event = np.repeat([1.0, 0.0] if self.metric.better == "higher" else [0.0, 1.0], 4)
        return self._clear(sample, counts, (event, np.tile(OURS, 2)), (event, np.tile(THEIRS, 2)))

    def assuming(self) -> list[str]:
        return [f"a sensitivity of {wording.number(self._sensitivity)}", *self.flipping()]

    @property
    def _sensitivity(self) -> float:
        return self.beliefs.share(self.metric, truth=True)


class Balanced(Simulated):
    def sample(self, slots: Sequence[Slot]) -> Sample:
        return self.classes(slots)

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        z, found, reach = -self.sign * self.z(), [], []
        if not all(each.independent for each in sample):
            cells, right = paired(value, self.usual, self.assumed.flips), OURS - THEIRS if self.relative else OURS
            first, second = (mean(draw(random, (items,), cells), right) for items in sample)
            both, variance = (first.value + second.value) / 2, (first.sample_variance + second.sample_variance) / 4
            trials = 2 / sum(1 / each.trials for each in sample)
            return self.clears(end(both, variance, -self.sign if self.relative else float(z > 0), trials, z))
        for items in sample:
            counts, n = draw(random, (items,), paired(value, self.usual, self.assumed.flips)), items.worth
            found.append(counts @ (OURS - THEIRS if self.relative else OURS) / np.float64(n))
            bound = tango(counts[:, 1], counts[:, 2], n, z) if self.relative else wilson(found[-1], np.float64(n), z)
            reach.append(bound - found[-1])
        return self.clears((found[0] + found[1] - self.sign * np.hypot(*reach)) / 2)

    def assuming(self) -> list[str]:
        return ["the same share in both classes", *self.flipping()]


class NetBenefit(Simulated):
    def sample(self, slots: Sequence[Slot]) -> Sample:
        return self.classes(slots)

    def ideal(self, limit: float) -> float:
        positives, negatives = self.sample(self.exam.slots)
        return positives.count / max(positives.count + negatives.count, 1)

    @property
    def typical(self) -> float:
        return self.ideal(0) / 2

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        if min(each.count for each in sample) < SMALLEST_COUNT:
            return np.zeros(1, dtype=bool)
        odds = self.metric.parameters["threshold"] / (1 - self.metric.parameters["threshold"])
        n, z, flips = sample[0].worth + sample[1].worth, self.z(), self.assumed.flips
        best, worst = sample[0].worth / n, -odds * sample[1].worth / n
        ours, theirs = ((each - worst) / (best - worst) for each in (value, self.usual))
        counts = draw(random, sample, paired(ours, theirs, flips), paired(1 - ours, 1 - theirs, flips))
        flagged = OURS - THEIRS if self.relative else OURS
        if not all(each.independent for each in sample):
            benefit = mean(counts, np.kron([1, -odds], flagged))
            return self.clears(benefit.end(-max(1, odds) if self.relative else -odds, trials_in(sample), -z))
        gain, harm = (mean(counts, np.kron(side, flagged)) for side in ([1, 0], [0, 1]))
        if self.relative:
            low, high = tango(counts[:, 1], counts[:, 2], n, -z), tango(counts[:, 5], counts[:, 6], n, z)
        else:
            low, high = wilson(gain.value, n, -z), wilson(harm.value, n, z)
        down, up = gain.value - low, odds * (high - harm.value)
        together = np.nan_to_num(-gain.value * harm.value / n / np.sqrt(gain.variance * harm.variance))
        return self.clears(gain.value - odds * harm.value - np.sqrt(down**2 + up**2 - 2 * together * down * up))

    def assuming(self) -> list[str]:
        return ["a model as often right on positives as on negatives", *self.flipping()]


class ImageGain(Simulated):
    def sample(self, slots: Sequence[Slot]) -> Sample:
        return (self.items(slots, None, TEXT_ONLY),)

    @property
    def typical(self) -> float:
        return 0.2

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        n, z, flips = sample[0].worth, self.z(), self.assumed.flips
        if not self.relative:
            counts = draw(random, sample, paired((1 + value) / 2, (1 - value) / 2, flips))
            if not sample[0].independent:
                return self.clears(mean(counts, OURS - THEIRS).end(-1, sample[0].trials, -z))
            return self.clears(tango(counts[:, 1], counts[:, 2], n, -z))
        loss = self.usual - value
        seen, blind = paired((1 - loss) / 2, (1 + loss) / 2, flips), paired(0.5, 0.5, flips)
        change = mean(
            draw(random, sample, crossed(seen, blind)), np.subtract.outer(OURS - THEIRS, OURS - THEIRS).ravel()
        )
        return self.clears(change.end(-2, sample[0].trials, -z))

    def assuming(self) -> list[str]:
        alone = f"up to {100 * self.assumed.flips:.3g}% of items are right only without the image"
        return [f"{each}, with the image and without" for each in self.flipping()] or [alone]


FORECASTS: dict[EstimatorName, type[Forecast]] = {
    "proportion": Share,
    "balanced": Balanced,
    "net_benefit": NetBenefit,
    "stress.image_gain": ImageGain,
}
