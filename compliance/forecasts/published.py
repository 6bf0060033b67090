"""Published scores. They have no interval, so a model that is truly at the limit passes about half the time."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from compliance.forecasts.base import Forecast, Sample, Simulated
from compliance.forecasts.beliefs import USUAL
from compliance.forecasts.draws import OURS, THEIRS, areas, crossed, draw, fractions, latent, mean, paired, versions
from compliance.forecasts.risks import draw_risks, in_tenths, prevalence_of, with_error
from compliance.power.shares import Items
from compliance.statistics import Flags, Floats
from evidence import fragilities
from evidence.fragilities import (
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
from evidence.metrics import Estimator
from evidence.observations import Slot

_PARTS: dict[Estimator, tuple[int, str, int | None]] = {
    "sps.fgsm": (35, "clean", 100),
    "sps.membership": (25, "membership", 400),
    "sps.calibration": (20, "calibration", None),
    "sps.boundary": (20, "boundary", 50),
}
"""Each part's weight, its condition, and the most rows that the published method gives it."""

_PAIRS = (
    *((PLAIN, TEXT_ONLY), (TEXT_ONLY, TEXT_REORDERED), (PLAIN, SUBSTITUTED)),
    *((TEXT_ONLY, TEXT_REPLACED), (REPLACED, PLAIN), (TEXT_UNKNOWN, TEXT_ONLY)),
)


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
        found = np.array(
            [self._part(random, *each, value / top, self.usual / top) for each in self._by_part(sample).items()]
        )
        ours, theirs = top * np.average(found, axis=0, weights=[_PARTS[part][0] for part in self._parts])
        return self.clears(ours - theirs if self.relative else ours)

    def assuming(self) -> list[str]:
        most = _PARTS[self._parts[0]][2]
        if len(self._parts) > 1:
            about = ["four equally good parts, of which only calibration gains from more than 200 rows"]
        else:
            about = [f"the published method's {most} rows at most"] if most else []
        flips = self.flipping() if "sps.membership" in self._parts else []
        if "sps.calibration" in self._parts:
            about.append("chance adds to the calibration error; a model worse in another way may pass half the time")
        return [*about, *flips, *(self.correlating("scores") if self._parts != ["sps.membership"] else [])]

    @property
    def _parts(self) -> list[Estimator]:
        return [self.metric.estimator] if self.metric.estimator in _PARTS else list(_PARTS)

    def _by_part(self, sample: Sample) -> dict[Estimator, Sample]:
        return {part: sample[2 * n : 2 * n + 2] for n, part in enumerate(self._parts)}

    def _part(self, random: Generator, part: Estimator, classes: Sample, *values: float) -> list[Floats]:
        """What our version and the baseline score on it."""
        correlation, every = self.assumed.correlation, sum(each.worth for each in classes)
        rows, area = (Items(every, every),), max(USUAL, *(1.01 - each for each in values))
        if part == "sps.fgsm":
            true = [each for value in values for each in (area, area - 1 + value)]
            found = areas(random, classes, true, crossed(versions(correlation), versions(correlation)))
            return list(1 - (found[::2] - found[1::2]).clip(0))
        if part == "sps.membership":
            counts = draw(random, rows, paired(values[0] / 2, values[1] / 2, self.assumed.flips))
            return [(2 * mean(counts, wrong).value).clip(0, 1) for wrong in (OURS, THEIRS)]
        if part == "sps.boundary":
            chances, *scores = latent(correlation, 0.6)
            counts = draw(random, rows, chances)
            return [mean(counts, fractions(chances, *each)).value for each in zip(scores, values, strict=True)]
        ours, theirs = (with_error(prevalence_of(classes), USUAL, (1 - each) / 12) for each in values)
        drawn = draw_risks(random, classes, ours, theirs, correlation if self.relative else None, binned=True)
        return [_calibration(drawn.counts, drawn.truth, expit(logit)) for logit in (drawn.ours, drawn.theirs)]


def _calibration(counts: Floats, truth: Floats, risk: Floats) -> Floats:
    """With the published quirk: the filled bins' gaps are weighted by the first bins' sizes."""
    sizes, errors = in_tenths(counts, risk, np.ones_like(risk)), in_tenths(counts, risk, truth - risk)
    filled_first = np.argsort(sizes == 0, axis=1, kind="stable")
    gaps = np.take_along_axis(np.abs(errors) / sizes.clip(1), filled_first, axis=1)
    weights = sizes * np.take_along_axis(sizes > 0, filled_first, axis=1)
    return np.asarray((1 - 12 * (gaps * weights).sum(axis=1) / weights.sum(axis=1).clip(1)).clip(0))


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
        return self.clears(found[0] - found[1] if self.relative else found[0])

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

    def _scores(self, sample: Sample, right: dict[tuple[frozenset[str], str], Floats]) -> Floats:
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

        every = zip(accuracies(NEEDS_IMAGE), *(accuracies(*pair) for pair in _PAIRS), strict=True)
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


FORECASTS: dict[Estimator, type[Forecast]] = {
    **dict.fromkeys(_PARTS, Posture),
    "sps.score": Posture,
    "stress.score": StressScore,
}
