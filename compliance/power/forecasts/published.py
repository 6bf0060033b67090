"""Published scores, each a weighted sum of parts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np
from numpy.random import Generator

from compliance.estimators.composites import POSTURE_SPANS
from compliance.estimators.score import end, overshoot
from compliance.power.forecasts.base import Forecast, Sample, Simulated
from compliance.power.forecasts.beliefs import USUAL
from compliance.power.forecasts.draws import (
    OURS,
    THEIRS,
    areas,
    crossed,
    draw,
    fractions,
    latent,
    mean,
    paired,
    spread,
    trials_in,
    versions,
)
from compliance.power.forecasts.risks import calibration_error, draw_risks, prevalence_of, with_error
from compliance.power.shares import Items
from compliance.statistics import Flags, Floats
from evidence.records import fragilities
from evidence.records.fragilities import (
    CONDITIONS,
    NEEDS_IMAGE,
    PLAIN,
    REPLACED,
    SUBSTITUTED,
    TEXT_ONLY,
    TEXT_REORDERED,
    TEXT_REPLACED,
    TEXT_UNKNOWN,
)
from evidence.records.metrics import EstimatorName
from evidence.records.observations import Slot

_PARTS: dict[EstimatorName, tuple[int, str, int | None]] = {
    "sps.fgsm": (35, "clean", 100),
    "sps.membership": (25, "membership", 400),
    "sps.calibration": (20, "calibration", None),
    "sps.boundary": (20, "boundary", 50),
}
"""Each part's weight, its condition, and the most rows that the published method gives it."""

_WEIGHTS: dict[tuple[str, ...], tuple[str, float]] = {
    (NEEDS_IMAGE,): ("shortcut", 1),
    (PLAIN, TEXT_ONLY): ("removal", 1),
    (TEXT_ONLY, TEXT_REORDERED): ("order", 1),
    (PLAIN, SUBSTITUTED): ("substitution", 1),
    (TEXT_ONLY, TEXT_REPLACED): ("distractors", 0.5),
    (REPLACED, PLAIN): ("distractors", 0.3),
    (TEXT_UNKNOWN, TEXT_ONLY): ("distractors", 0.2),
}
"""The conditions that the stress score sets against each other, with the fragility and the weight of each pair."""
_Cell = tuple[frozenset[str], str]
"""A kind of item under one condition."""


@dataclass(frozen=True)
class _Part:
    """In each test set: our version's score or, for a margin, that less the baseline's."""

    value: Floats
    variance: Floats
    bias: Floats | float
    """How far chance may have overstated it."""
    trials: float
    extremes: tuple[float, float]
    """Of one version's score."""


class Posture(Simulated):
    """The score or one part of it. The sample holds each part's positives and negatives."""

    flattered = True

    @property
    def typical(self) -> float:
        return USUAL * self.metric.bounds[1]

    def sample(self, slots: Sequence[Slot]) -> Sample:
        return tuple(items for part in self._parts for items in self.classes(slots, _PARTS[part][1]))

    def size(self, sample: Sample) -> int:
        return super().size(self._by_part(sample).get("sps.calibration", sample))

    def resized(self, sample: Sample, size: int) -> Sample:
        resized: Sample = ()
        for part, classes in self._by_part(sample).items():
            # Membership has a training row for each test row.
            rows = 2 * size if part == "sps.membership" and len(self._parts) > 1 else size
            factor = min(rows, _PARTS[part][2] or rows) / max(1, sum(each.count for each in classes))
            resized += tuple(each.resized(max(1, round(each.count * factor))) for each in classes)
        return sample if size == self.size(sample) else resized

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        top = self.metric.bounds[1]
        parts = [self._part(random, *each, value / top, self.usual / top) for each in self._by_part(sample).items()]
        weights = np.array([_PARTS[part][0] if len(parts) > 1 else 1 for part in self._parts])
        found, variance, bias = (
            sum(weight**power * getattr(part, name) for weight, part in zip(weights, parts, strict=True))
            for name, power in (("value", 1), ("variance", 2), ("bias", 1))
        )
        lowest, highest = np.array([part.extremes for part in parts]).T * weights
        trials = (highest - lowest).sum() / ((highest - lowest) / [part.trials for part in parts]).sum()
        extreme = -POSTURE_SPANS[self.metric.kind] if self.relative else lowest.sum()
        low = end(found, variance, extreme, trials, -self.z()) - bias * bool(self.z())
        return self.clears(low if self.relative else low.clip(0))

    def assuming(self) -> list[str]:
        most = _PARTS[self._parts[0]][2]
        if len(self._parts) > 1:
            about = ["four equally good parts, of which only calibration gains from more than 200 rows"]
        else:
            about = [f"the published method's {most} rows at most"] if most else []
        flips = self.flipping() if "sps.membership" in self._parts else []
        if "sps.calibration" in self._parts:
            about.append("chance adds to the calibration error")
        return [*about, *flips, *(self.correlating("scores") if self._parts != ["sps.membership"] else [])]

    @property
    def _parts(self) -> list[EstimatorName]:
        return [self.metric.kind] if self.metric.kind in _PARTS else list(_PARTS)

    def _by_part(self, sample: Sample) -> dict[EstimatorName, Sample]:
        return {part: sample[2 * n : 2 * n + 2] for n, part in enumerate(self._parts)}

    def _part(self, random: Generator, part: EstimatorName, classes: Sample, *values: float) -> _Part:
        """`values` are the true scores of our version and of the baseline."""
        correlation, every, z = self.assumed.correlation, sum(each.worth for each in classes), self.z()
        rows, trials, less = (Items(every, every),), trials_in(classes), float(self.relative)
        if part == "sps.fgsm":
            return self._shift(random, classes, values)
        if part == "sps.membership":
            counts = draw(random, rows, paired(values[0] / 2, values[1] / 2, self.assumed.flips))
            ours, theirs = (mean(counts, 2 * wrong) for wrong in (OURS, THEIRS))
            found = ours.value.clip(0, 1) - less * theirs.value.clip(0, 1)
            bias = less * overshoot(1 - theirs.value, np.sqrt(theirs.variance), z)
            return _Part(found, (ours - theirs if less else ours).sample_variance, bias, trials, (0, 2))
        if part == "sps.boundary":
            chances, *scores = latent(correlation, 0.6)
            mine, other = (fractions(chances, *each) for each in zip(scores, values, strict=True))
            walked = mean(draw(random, rows, chances), mine - less * other)
            return _Part(walked.value, walked.sample_variance, 0.0, trials, (0, 1))
        lines = [with_error(prevalence_of(classes), USUAL, (1 - each) / 12) for each in values]
        drawn = draw_risks(random, classes, lines[0], lines[1], correlation if less else None, binned=True)
        (ours, _), (theirs, bias) = (
            calibration_error(drawn, logit, z, as_published=True) for logit in (drawn.ours, drawn.theirs)
        )
        found = (1 - 12 * ours.value).clip(0) - less * (1 - 12 * theirs.value).clip(0)
        bias = overshoot(1 - 12 * ours.value, 12 * np.sqrt(drawn.by_cluster(ours).variance), z) + less * 12 * bias
        return _Part(found, 144 * drawn.by_cluster(ours - theirs if less else ours).variance, bias, trials, (-11, 13))

    def _shift(self, random: Generator, classes: Sample, values: Sequence[float]) -> _Part:
        area, correlation = max(USUAL, *(1.01 - each for each in values)), self.assumed.correlation
        together, less = crossed(versions(correlation), versions(correlation)), float(self.relative)
        found = areas(random, classes, [each for value in values for each in (area, area - 1 + value)], together)
        covariance = np.array(
            [[spread(classes, found[a], found[b], together[a, b]) for b in range(4)] for a in range(4)]
        )
        variance, of_theirs = (
            np.einsum("a,abr,b->r", signs, covariance, signs).clip(0)
            for signs in np.array([(1, -1, -less, less), (0, 0, 1, -1)])
        )
        lost = found[::2] - found[1::2]
        ours, theirs = 1 - lost.clip(0)
        bias = less * overshoot(lost[1], np.sqrt(of_theirs), self.z())
        return _Part(ours - less * theirs, variance, bias, min(each.trials for each in classes), (0, 2))


@dataclass(frozen=True)
class _Linear:
    """The stress score near its value, in each test set."""

    slopes: dict[_Cell, Floats]
    """How far one more right answer moves it."""
    bias: Floats
    lowest: Floats
    trials: Floats


class StressScore(Simulated):
    """The sample holds the items of each kind, where a kind is the set of conditions that an item is asked under."""

    flattered = True

    def sample(self, slots: Sequence[Slot]) -> Sample:
        found = Counter(_kinds(slots).values())
        return tuple(Items(found[kind], found[kind]) for kind in self._kinds)

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        ours, theirs = self._model(value), self._model(self.usual)
        counts = {
            (kind, each): draw(random, (items,), paired(ours[each], theirs[each], self.assumed.flips))
            for kind, items in zip(self._kinds, sample, strict=True)
            for each in sorted(kind)
        }
        sides = (OURS, THEIRS) if self.relative else (OURS,)
        found = [self._scores(sample, {key: each @ side for key, each in counts.items()}) for side in sides]
        value_found = found[0] - found[1] if self.relative else found[0]
        mine, *others = (self._linear(sample, {key: each @ side for key, each in counts.items()}) for side in sides)
        variance = np.zeros(len(value_found))
        for key, cells in counts.items():
            parts = mine.slopes[key][:, None] * OURS - sum(other.slopes[key][:, None] * THEIRS for other in others)
            variance += (cells * parts**2).sum(axis=1) - (cells * parts).sum(axis=1) ** 2 / cells.sum(axis=1).clip(1)
        low = end(value_found, variance.clip(0), -1 if self.relative else mine.lowest, mine.trials, -self.z())
        return self.clears(low - sum(other.bias for other in others) * bool(self.z()))

    def assuming(self) -> list[str]:
        alike = "a model about equally fragile in each way, whose answers to an item's variants are unrelated"
        return [alike, *self.flipping()]

    @cached_property
    def _kinds(self) -> list[frozenset[str]]:
        return sorted(set(_kinds(self.exam.slots).values()), key=sorted)

    @cached_property
    def _guessing(self) -> float:
        return fmean(
            [1 / int(slot.tags["options"]) for slot in self.exam.slots if slot.condition == NEEDS_IMAGE] or [0]
        )

    def _accuracies(self, fragility: float) -> dict[str, float]:
        plain = USUAL + (1 - USUAL) * fragility
        blind, shortcut = plain * (1 - fragility), self._guessing + (1 - self._guessing) * fragility
        lost = dict.fromkeys((TEXT_REORDERED, TEXT_REPLACED), blind * (1 - fragility))
        return dict.fromkeys(CONDITIONS, blind) | lost | {PLAIN: plain, REPLACED: plain, NEEDS_IMAGE: shortcut}

    def _model(self, value: float) -> dict[str, float]:
        """The accuracies that come nearest to this score."""
        fragility, one_each = np.linspace(0, 0.99, 34), tuple(Items(1, 1) for _ in self._kinds)
        models = [self._accuracies(each) for each in fragility]
        right = {(kind, each): np.array([model[each] for model in models]) for kind in self._kinds for each in kind}
        return self._accuracies(float(np.interp(-value, -self._scores(one_each, right), fragility)))

    def _linear(self, sample: Sample, right: dict[_Cell, Floats]) -> _Linear:
        slopes = {key: np.zeros(len(each)) for key, each in right.items()}
        zero = np.zeros(len(next(iter(right.values()))))
        bias, highest, span, step, fragile = zero, zero, zero, zero, set()
        for conditions, (fragility, weight) in _WEIGHTS.items():
            kinds = {k: each.count for k, each in zip(self._kinds, sample, strict=True) if k >= {*conditions}}
            if not (n := sum(kinds.values())):
                continue
            first, *others = (np.sum([right[kind, each] for kind in kinds], axis=0) / n for each in conditions)
            second, scale = (others[0], 1.0) if others else (self._guessing, 1 - self._guessing)
            scale = first.clip(1 / n) if fragility == "order" else scale
            pulls = (second / scale if fragility == "order" else 1) / scale, -1 / scale
            error = np.sqrt(sum(c**2 * p * (1 - p) for c, p in zip(pulls, (first, *others), strict=False)) / n)
            excess = (first - second) / scale
            for condition, pull in zip(conditions, pulls, strict=False):
                for kind in kinds:
                    slopes[kind, condition] -= weight * pull / n * (excess >= -self.z() * error)
            width = weight * len(conditions) / scale
            bias, highest = (
                bias + weight * overshoot(excess, error, self.z()),
                highest + weight / (scale if others else 1),
            )
            span, step = span + width, step + width / n
            fragile.add(fragility)
        parts = max(len(fragile), 1)
        return _Linear(
            {key: each / parts for key, each in slopes.items()}, bias / parts, 1 - highest / parts, span / step
        )

    def _scores(self, sample: Sample, right: dict[_Cell, Floats]) -> Floats:
        """From the right answers of each kind of item under each condition, by the audit's own formula."""
        runs = len(next(iter(right.values())))

        def accuracies(*conditions: str) -> list[fragilities.Accuracies]:
            kinds = {kind: each.count for kind, each in zip(self._kinds, sample, strict=True) if kind >= {*conditions}}
            if not (n := sum(kinds.values())):
                return [None] * runs
            shares = [np.sum([right[kind, each] for kind in kinds], axis=0) / n for each in conditions]
            return list(
                zip(shares[0].tolist(), shares[1].tolist() if shares[1:] else [self._guessing] * runs, strict=True)
            )

        every = zip(*(accuracies(*conditions) for conditions in _WEIGHTS), strict=True)
        parts = (
            fragilities.from_accuracies(
                removal=removal, shortcut=shortcut, order=order, distractors=(one, two, three), substitution=swap
            )
            for shortcut, removal, order, swap, one, two, three in every
        )
        return np.array(list(map(fragilities.score, parts)), dtype=float)


def _kinds(slots: Sequence[Slot]) -> dict[str, frozenset[str]]:
    """For each item that has an image."""
    asked: dict[str, set[str]] = {}
    for slot in slots:
        if slot.condition in CONDITIONS:
            asked.setdefault(slot.item, set()).add(slot.condition)
    return {item: frozenset(conditions) for item, conditions in asked.items() if TEXT_ONLY in conditions}


FORECASTS: dict[EstimatorName, type[Forecast]] = {
    **dict.fromkeys(_PARTS, Posture),
    "sps.score": Posture,
    "stress.score": StressScore,
}
