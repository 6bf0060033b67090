"""Figures of risks, for a model whose scores are normal with one variance in both classes.

The true log odds are then a straight line in the score, and a model is miscalibrated by tilting or lifting that line.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtri

from compliance.estimators.calibration import LOGITS
from compliance.estimators.score import end, overshoot
from compliance.gate import wording
from compliance.gate.results import SMALLEST_COUNT
from compliance.power import auroc
from compliance.power.forecasts.base import Forecast, Sample, Simulated, Summed
from compliance.power.forecasts.clusters import draw_together, kinds_of_cluster, variance_added
from compliance.power.forecasts.draws import Figure, draw, latent, mean, trials_in
from compliance.power.shares import Items, solve
from compliance.statistics import Flags, Floats
from evidence.records.metrics import EstimatorName
from evidence.records.observations import Slot

FEWEST_OF_A_CLASS = 30
"""Below it the AUROC's formula would promise a power that a variance from so few cases cannot be trusted to give."""


class Auroc(Summed):
    def sample(self, slots: Sequence[Slot]) -> Sample:
        return self.classes(slots)

    def in_window(self, rows: int) -> Sample:
        positives = round(rows * self.window.prevalence)
        return Items(positives, positives), Items(rows - positives, rows - positives)

    def resized(self, sample: Sample, size: int) -> Sample:
        return self.in_window(size) if self.metric.kind == "field.auroc" else super().resized(sample, size)

    def chance(self, sample: Sample, value: float, error: float = 0, *, roughly: bool = False) -> float:
        if min(each.count for each in sample) < (FEWEST_OF_A_CLASS if roughly else 2):
            return 0.0
        classes, area, margin = (sample[0], sample[1]), self.upright(value), self.criterion.margin
        if margin is None:
            return auroc.above(classes, area, self.upright(self.limit), self.z(), roughly=roughly)
        both = area, self.upright(self.usual)
        return auroc.within_margin(classes, both, self.assumed.correlation, margin, self.z(), roughly=roughly)

    def roughly(self, sample: Sample) -> float:
        return self.chance(sample, self.usual, roughly=True)

    def assuming(self) -> list[str]:
        return self.correlating("scores")


@dataclass(frozen=True)
class Line:
    """One version's risks."""

    prevalence: float
    separation: float
    """Between the classes' mean scores."""
    slope: float = 1.0
    intercept: float = 0.0

    def logits(self, scores: Floats) -> Floats:
        """In the positives' cells, and then in the negatives'."""
        evidence = self.separation * np.append(scores + self.separation / 2, scores - self.separation / 2)
        return np.asarray(math.log(self.prevalence / (1 - self.prevalence)) + evidence / self.slope - self.intercept)

    def expected(self, figure: Callable[[Floats, Floats], Floats]) -> float:
        """The population's mean of a function of the risk and the outcome."""
        chances, scores, _ = latent(None, 0.1)
        values = figure(expit(self.logits(scores)), np.repeat([1.0, 0.0], len(scores)))
        return float(np.kron([self.prevalence, 1 - self.prevalence], chances) @ values)


@dataclass(frozen=True)
class Drawn:
    counts: Floats
    truth: Floats
    ours: Floats
    theirs: Floats
    """The two versions' log odds in each cell."""
    clusters: tuple[Sample, Floats, Floats] | None = None
    """The classes, and the chances and kinds of their clusters."""

    def by_cluster(self, figure: Figure) -> Figure:
        """With the variance that the gate finds, as if of fewer cases that each weigh more."""
        if self.clusters is None:
            return figure
        classes, chances, kinds = self.clusters
        halves = zip(classes, np.hsplit(figure.influence, 2), strict=True)
        added = sum(variance_added(items, chances, kinds, influence) for items, influence in halves)
        effect = (1 + added / figure.variance.clip(1e-30))[:, None]
        return Figure(figure.value, figure.influence * effect, figure.counts / effect)


def separation(area: float) -> float:
    return float(math.sqrt(2) * ndtri(area))


@lru_cache(maxsize=256)
def with_error(prevalence: float, area: float, error: float) -> Line:
    """Risks that overstate the rarer outcome by this much on average."""
    side = 1 if prevalence <= 0.5 else -1

    def lifted(by: float) -> Line:
        return Line(prevalence, separation(area), intercept=-side * by)

    return lifted(solve(lambda by: side * lifted(by).expected(np.subtract), error, 0, 30))


@lru_cache(maxsize=256)
def with_brier(prevalence: float, brier: float) -> Line:
    """Calibrated risks that rank as well as it takes. Where none could be so poor, they are lifted too."""

    def worsened(by: float) -> Line:
        return Line(prevalence, max(0.2, -by), intercept=max(0, by + 0.2) * (-1 if prevalence <= 0.5 else 1))

    return worsened(solve(lambda by: worsened(by).expected(lambda risk, truth: (risk - truth) ** 2), brier, -8, 30))


def prevalence_of(classes: Sample) -> float:
    """Half a case stands in for a class that a group lacks."""
    positives, negatives = (max(each.count, 0.5) for each in classes)
    return positives / (positives + negatives)


def draw_risks(
    random: Generator, classes: Sample, ours: Line, theirs: Line, correlation: float | None, *, binned: bool
) -> Drawn:
    """With one kind of item, the classes are drawn as well. Risks that are to be `binned` need finer cells."""
    step = (0.12 if correlation is None else 0.3) if binned else (0.25 if correlation is None else 0.6)
    # A whole number of steps parts the classes, so that they share their levels of risk and no bin is miscalibrated.
    dividing = ours.separation if binned else 1.0
    chances, first, second = latent(correlation, step, dividing=dividing)
    of_cells = np.repeat([1.0, 0.0], len(chances)), ours.logits(first), theirs.logits(second)
    if all(each.independent for each in classes):
        cells = [chances] * 2 if len(classes) == 2 else [np.kron([ours.prevalence, 1 - ours.prevalence], chances)]
        return Drawn(draw(random, classes, *cells), *of_cells)
    kinds = kinds_of_cluster(correlation, step, dividing, classes[0].alike)
    counts = np.hstack([draw_together(random, each, chances, kinds) for each in classes])
    return Drawn(counts, *of_cells, (classes, chances, kinds))


def in_tenths(counts: Floats, risk: Floats, values: Floats) -> Floats:
    """The sum of these values in each bin of risk."""
    return np.asarray(counts @ (np.eye(10)[np.digitize(risk, np.arange(1, 10) / 10, right=True)] * values[:, None]))


def calibration_error(drawn: Drawn, logit: Floats, z: float, *, as_published: bool = False) -> tuple[Figure, Floats]:
    """With the bias that its interval allows for."""
    counts, risk = drawn.counts, expit(logit)
    errors, bins = drawn.truth - risk, np.digitize(risk, np.arange(1, 10) / 10, right=True)
    weights = sizes = in_tenths(counts, risk, np.ones_like(risk))
    if as_published:  # the filled bins' gaps are weighted by the first bins' sizes
        weights = np.take_along_axis(sizes, ((sizes > 0).cumsum(axis=1) - 1).clip(0), axis=1) * (sizes > 0)
    each = weights / weights.sum(axis=1, keepdims=True).clip(1) / sizes.clip(1)
    gaps = each * in_tenths(counts, risk, errors)
    noise = each * np.sqrt(np.maximum(in_tenths(counts, risk, errors**2), in_tenths(counts, risk, risk * (1 - risk))))
    value = np.abs(gaps).sum(axis=1)
    influence = each[:, bins] * (np.where(gaps < 0, -1, 1)[:, bins] * errors - value[:, None])
    return Figure(value, influence, counts), 2 * overshoot(gaps, noise, z).sum(axis=1) * bool(z)


class OfRisks(Simulated):
    @abstractmethod
    def line(self, prevalence: float, value: float) -> Line: ...

    def sample(self, slots: Sequence[Slot]) -> Sample:
        return self.classes(slots)

    def drawn(self, random: Generator, sample: Sample, value: float, *, binned: bool = False) -> Drawn:
        prevalence = prevalence_of(sample) if len(sample) == 2 else self.window.prevalence
        lines = self.line(prevalence, value), self.line(prevalence, self.usual)
        return draw_risks(random, sample, *lines, self.assumed.correlation if self.relative else None, binned=binned)

    @property
    def area(self) -> float:
        return self.beliefs.auroc(self.metric)


class Brier(OfRisks):
    @property
    def typical(self) -> float:
        prevalence = prevalence_of(self.sample(self.exam.slots))
        return 0.75 * prevalence * (1 - prevalence)

    def line(self, prevalence: float, value: float) -> Line:
        return with_brier(prevalence, value)

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        drawn = self.drawn(random, sample, value)
        ours, theirs = ((expit(each) - drawn.truth) ** 2 for each in (drawn.ours, drawn.theirs))
        errors = mean(drawn.counts, ours - theirs if self.relative else ours)
        return self.clears(drawn.by_cluster(errors).end(1, trials_in(sample), self.z()))

    def assuming(self) -> list[str]:
        return ["calibrated risks, which in a worse model rank less well", *self.correlating("scores")]


class Ece(OfRisks):
    flattered = True

    @property
    def typical(self) -> float:
        return 0.03

    def line(self, prevalence: float, value: float) -> Line:
        return with_error(prevalence, self.area, value)

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        drawn = self.drawn(random, sample, value, binned=True)
        error, _ = calibration_error(drawn, drawn.ours, self.z())
        if not self.relative:
            return self.clears(drawn.by_cluster(error).end(1, trials_in(sample), self.z()))
        theirs, bias = calibration_error(drawn, drawn.theirs, self.z())
        return self.clears(drawn.by_cluster(error - theirs).end(1, trials_in(sample), self.z()) + bias)

    def assuming(self) -> list[str]:
        return [
            f"an AUROC of {wording.number(self.area)} and risks that all err one way, to which chance adds",
            *self.correlating("scores"),
        ]


class Recalibration(OfRisks):
    @property
    def worse(self) -> float:
        """Further from the ideal on the side where it lies, or else below it."""
        if self.criterion.margin is None:
            return self.limit
        return self.usual + self.criterion.margin * (1 if self.usual > self._target else -1)

    def line(self, prevalence: float, value: float) -> Line:
        if self._free_slope:
            return Line(prevalence, separation(self.area), slope=value if abs(value) > 0.01 else 0.01)
        return Line(prevalence, separation(self.area), intercept=value)

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        if min(each.count for each in sample) < SMALLEST_COUNT:
            return np.zeros(1, dtype=bool)
        drawn = self.drawn(random, sample, value)
        ours, floor, rooms = self._fit(drawn, drawn.ours, self.line(prevalence_of(sample), value))
        if not self.relative:
            variance = np.maximum(drawn.by_cluster(ours).sample_variance, floor)
            extreme = ours.value - self.sign * rooms[int(self.sign < 0)]
            return self.clears(end(ours.value, variance, extreme, trials_in(sample), -self.sign * self.z()))
        theirs, _, their_rooms = self._fit(drawn, drawn.theirs, self.line(prevalence_of(sample), self.usual))
        room = np.maximum(rooms, their_rooms).max(axis=0)

        def away(figure: Figure, side: int) -> Figure:
            return Figure(side * (figure.value - self._target), side * figure.influence, figure.counts)

        def high(one: int, two: int) -> Floats:
            change = drawn.by_cluster(away(ours, one) - away(theirs, two))
            return change.end(change.value + room, trials_in(sample), self.z(2))

        return self.clears(*(np.minimum(high(one, 1), high(one, -1)) for one in (1, -1)))

    def assuming(self) -> list[str]:
        return [f"an AUROC of {wording.number(self.area)}", *self.correlating("scores")]

    @property
    def _free_slope(self) -> bool:
        return self.metric.kind == "calibration.slope"

    @property
    def _target(self) -> float:
        return self.metric.target or 0.0

    def _fit(self, drawn: Drawn, logit: Floats, line: Line) -> tuple[Figure, Floats, Floats]:
        """Newton's method from the truth, with the variance that the model implies, and its room to fall and rise."""
        counts, start = drawn.counts, math.log(line.prevalence / (1 - line.prevalence))
        level, slope = np.full(len(counts), line.intercept), np.full(len(counts), line.slope)
        centred = logit - start
        for _ in range(6):
            expected = expit((start + level[:, None] + slope[:, None] * centred).astype(np.float32))
            errors, weights = drawn.truth - expected, counts * expected * (1 - expected)
            information = weights.sum(axis=1)
            shift = np.einsum("ij,ij->i", counts, errors) / information
            if self._free_slope:
                middle = weights @ centred / information
                information = weights @ centred**2 - middle**2 * information
                influence = errors * (centred - middle[:, None]) / information[:, None]
            else:
                middle, influence = 0 * shift, errors / information[:, None]
            step = np.einsum("ij,ij->i", counts, influence)
            level, slope = level + shift - middle * step, slope + step * self._free_slope
            if not (step**2 * information > 0.01).any():
                break
        expected = expit(start + level[:, None] + slope[:, None] * (LOGITS - start))
        lever = LOGITS - start - middle[:, None] if self._free_slope else 1.0
        pulls = np.hstack([(truth - expected) * lever for truth in (0, 1)])
        rooms = np.array([-pulls.min(axis=1), pulls.max(axis=1)]) * counts.sum(axis=1) / information
        return Figure(slope if self._free_slope else level, influence, counts), 1 / information, rooms


FORECASTS: dict[EstimatorName, type[Forecast]] = {
    "auroc": Auroc,
    "field.auroc": Auroc,
    "brier": Brier,
    "ece": Ece,
    "calibration.slope": Recalibration,
    "calibration.intercept": Recalibration,
}
