"""What a forecast is, and the simulation that most of them share.

A forecast says which items its estimator reads, and draws many test sets at once for a model of a given true value.
It draws their counts and never their rows, so a million items take no longer than a hundred.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator

from compliance.estimators.linear import shared
from compliance.gate import wording
from compliance.plan.criterion import Criterion
from compliance.power.forecasts.beliefs import USUAL, Beliefs, Exam, Window
from compliance.power.records import Assumptions
from compliance.power.shares import Items
from compliance.statistics import Flags, Floats, z_score
from evidence.records.metrics import Metric
from evidence.records.observations import Slot

Sample = tuple[Items, ...]
"""The items of each kind that a figure rests on, such as the positives and the negatives."""

RUNS = 500
"""Test sets drawn at a time."""
MOST_ITEMS = 10_000_000
ERROR = 0.005
"""The standard error sought of a chance that is printed."""
_MOST_RUNS = 10_000
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Forecast(ABC):
    criterion: Criterion
    metric: Metric
    beliefs: Beliefs
    source: Exam | Window
    usual: float = math.nan
    """The true value of an unchanged model, and of a baseline."""
    seed: int = 0

    flattered: ClassVar[bool] = False
    """Whether chance alone moves the estimate one way, so that a measured value is not the true one."""
    steady: ClassVar[bool] = False
    """Whether it measures change, so that an unchanged model's value is the ideal."""
    remedy: ClassVar[str] = ""
    """For when no number of items would do."""

    # What each estimator says for itself.

    def sample(self, slots: Sequence[Slot]) -> Sample:
        return (self.items(slots, self.metric.truth),)

    def in_window(self, rows: int) -> Sample:
        return (Items(rows, rows),)

    @abstractmethod
    def chance(self, sample: Sample, value: float, error: float = ERROR) -> float:
        """That the gate passes a model with this true value. A simulation may be off by about `error`."""

    @abstractmethod
    def needs(self, like: Sample, wanted: float) -> int | None:
        """The size at which an unchanged model has this chance, if there is one."""

    def assuming(self) -> list[str]:
        """What it takes for granted, besides the true value."""
        return []

    def ideal(self, limit: float) -> float:
        """With nothing better to go on, a model is taken to lie halfway between its limit and this."""
        return self.metric.bounds[self.metric.better == "higher"]

    @property
    def typical(self) -> float:
        """The guess where there is not even a limit."""
        return USUAL if self.metric.better == "higher" else 1 - USUAL

    @property
    def unit(self) -> str:
        return "rows" if isinstance(self.source, Window) else self.metric.unit

    def size(self, sample: Sample) -> int:
        return sum(each.count for each in sample)

    def resized(self, sample: Sample, size: int) -> Sample:
        """With the same mix of classes, groups and clusters."""
        factor = size / self.size(sample)
        return tuple(each.resized(max(1, round(each.count * factor))) if each.count else each for each in sample)

    def is_exact(self, sample: Sample) -> bool:
        return False

    # The criterion, as the gate reads it.

    @property
    def assumed(self) -> Assumptions:
        return self.beliefs.assumed

    @property
    def relative(self) -> bool:
        return self.criterion.margin is not None

    @property
    def limit(self) -> float:
        return self.criterion.limit(self.metric.better)

    @property
    def sign(self) -> int:
        """1 where higher is better."""
        return 1 if (self.metric if self.relative else self.metric.facing(self.limit)).better == "higher" else -1

    @property
    def worse(self) -> float:
        """The true value of a model that should not pass."""
        low, high = self.metric.bounds
        return min(max(self.usual + self.limit, low), high) if self.relative else self.limit

    def z(self, ways: int = 1) -> float:
        """How many standard errors an interval reaches, if it shares its error among so many."""
        return z_score(shared(self.beliefs.plan.confidence, ways)) if self.criterion.judge_on == "interval" else 0.0

    def clears(self, *ends: Floats) -> Flags:
        """Whether all these ends of an interval are on the good side. NaN, for no figure, is not."""
        return np.asarray(np.all([self.sign * (end - self.limit) >= -_ROUNDING for end in ends], axis=0))

    def items(self, slots: Iterable[Slot], truth: bool | None, *conditions: str) -> Items:
        among = conditions or self.metric.conditions
        of_item = {s.item: s.cluster for s in slots if s.condition in among and truth in (None, s.truth)}
        sizes = Counter(of_item.values()).values()
        together = sum(size * size for size in sizes) / len(of_item) if of_item else 1.0
        return Items(len(of_item), len(sizes), together, self.assumed.alike)

    def classes(self, slots: Sequence[Slot], *conditions: str) -> Sample:
        return self.items(slots, True, *conditions), self.items(slots, False, *conditions)

    @property
    def exam(self) -> Exam:
        assert not isinstance(self.source, Window), "this estimator reads an exam"
        return self.source

    @property
    def window(self) -> Window:
        assert isinstance(self.source, Window), "this estimator reads real use"
        return self.source

    def flipping(self) -> list[str]:
        return [f"up to {100 * self.assumed.flips:.3g}% of answers flip each way"] if self.relative else []

    def correlating(self, what: str) -> list[str]:
        return [f"{what} that correlate {self.assumed.correlation:g} between versions"] if self.relative else []

    # What an unchanged model is taken to be.

    def believed(self) -> tuple[Self, str]:
        """With the true value of an unchanged model, and where that comes from if it is worth telling."""
        name, assumed, limits = self.metric.name, self.assumed, self.beliefs.limits(self.metric)
        if name in assumed.expected:
            return replace(self, usual=assumed.expected[name]), "as given"
        if self.steady:
            return replace(self, usual=self.ideal(self.limit)), ""
        if name in assumed.measured:
            value, source = assumed.measured[name], f"as in version {assumed.measured_on}"
            if self.flattered and not isinstance(self.source, Window):
                return self._scoring(value), f"{source}, whose {wording.number(value)} is partly chance"
            return replace(self, usual=value), source
        if (target := self.metric.target) is not None:
            if len({limit < target for limit in limits}) != 1:
                return replace(self, usual=target), "a guess, the ideal"
            limit, ideal = min(limits, key=lambda each: abs(each - target)), target
        elif limits:
            limit = max(limits) if self.metric.better == "higher" else min(limits)
            ideal = self.ideal(limit)
        else:
            return replace(self, usual=self.typical), "a guess"
        return replace(self, usual=(limit + ideal) / 2), f"a guess, halfway from the limit to {ideal:.3g}"

    def _scoring(self, measured: float) -> Self:
        """With the true value at which this exam gives an estimate as good as the measured one half the time."""
        side = "at_least" if self.metric.better == "higher" else "at_most"
        plain = Criterion.model_validate({"metric": self.metric.name, side: measured, "judge_on": "estimate"})
        sample, bad, good = self.sample(self.exam.slots), measured, self.ideal(measured)
        for _ in range(7):
            middle = (bad + good) / 2
            often = replace(self, criterion=plain, usual=middle).chance(sample, middle, error=1) >= 0.5
            bad, good = (bad, middle) if often else (middle, good)
        return replace(self, usual=good)


class Simulated(Forecast):
    @abstractmethod
    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        """The gate's answer on each of about `RUNS` test sets, for a model with this true value."""

    def chance(self, sample: Sample, value: float, error: float = ERROR) -> float:
        """Draws test sets until the share that passed has about this standard error."""
        random, passed = np.random.default_rng(self.seed), np.empty(0, dtype=bool)
        with np.errstate(all="ignore"):  # a test set without a figure gives NaN, and does not pass
            for _ in range(_MOST_RUNS // RUNS):
                passed = np.append(passed, self.passes(random, sample, value))
                if max(passed.var(), error) <= error**2 * len(passed):  # a rare failure takes many runs to show
                    break
        return float(passed.mean())

    def needs(self, like: Sample, wanted: float) -> int | None:
        """To two digits, which is all that a simulation can tell."""

        def enough(size: int) -> bool:
            # The size at hand is judged as closely as it is printed, so that the two figures cannot disagree.
            error = min((1 - wanted) / 16, ERROR if size == self.size(like) else 1)
            return self.chance(self.resized(like, size), self.usual, error) >= wanted

        too_few = size = self.size(like)
        if enough(size):
            while (too_few := size // 3) and enough(too_few):
                size = too_few
        else:
            while not enough(size := 3 * too_few):
                if (too_few := size) > MOST_ITEMS:
                    return None
        while size - too_few > max(1, size / 20):
            middle = (too_few + size) // 2
            too_few, size = (too_few, middle) if enough(middle) else (middle, size)
        step = 10 ** max(0, len(str(size)) - 2)
        rounded = math.ceil(size / step) * step
        return int(min(rounded, self.size(like)) if size <= self.size(like) else rounded)


class Summed(Forecast):
    """A forecast by sums and formulas, which can tell the number of items to the last one."""

    @property
    def tooth(self) -> int:
        """The most items from one dip in the chance to the next."""
        return 0

    def roughly(self, sample: Sample) -> float:
        return self.chance(sample, self.usual)

    def upright(self, value: float) -> float:
        """Turned so that higher is better."""
        return value if self.sign > 0 else 1 - value

    def needs(self, like: Sample, wanted: float) -> int | None:
        """The chance rises in a sawtooth. This is where its last dip ends, so that any more will do too."""
        too_few = self.size(like) if self.chance(like, self.usual) < wanted else 1
        size = 2 * too_few
        while self.roughly(self.resized(like, size)) < wanted:
            if size > MOST_ITEMS:
                return None
            too_few, size = size, size * 2
        while size - too_few > 1:
            middle = (too_few + size) // 2
            too_few, size = (too_few, middle) if self.roughly(self.resized(like, middle)) >= wanted else (middle, size)
        tried = size
        while (tried := tried + 1) <= size + self.tooth:
            if self.roughly(self.resized(like, tried)) < wanted:
                size = tried + 1
        return size
