"""Years of one chart of the sequential test, looked at daily, for a model whose error rate is known."""

from dataclasses import dataclass, field

import numpy as np

from compliance.estimators.sequential import evidence

WEEKS = 27
"""In a chart."""
BEFORE, DAYS = 26 * 7, 364
"""The days of use before the year, and in it."""


@dataclass(frozen=True)
class Chart:
    rate: float
    reference: int
    weekly: float
    """Patients."""
    visits: float = 1
    """A patient's mean number of rows, which is geometric. They are all right or all wrong."""
    volume: np.ndarray = field(default_factory=lambda: np.ones(BEFORE + DAYS), repr=False)
    """Each day's factor on the number of patients."""

    def draw(self, random, years, rate_then=None):
        """The reference's errors and size, and each day's, all in rows. `rate_then` holds from the year's start."""
        rates = np.r_[np.full(BEFORE, self.rate), np.full(DAYS, rate_then or self.rate)]
        means = self.weekly / 7 * self.volume
        wrong, right = random.poisson(means * np.stack([rates, 1 - rates])[:, None], (2, years, len(means)))
        erred = random.binomial(self.reference, self.rate, years)
        return [self._rows(random, each) for each in (erred, self.reference - erred, wrong, right)]

    def _rows(self, random, patients):
        further = random.negative_binomial(np.maximum(patients, 1), 1 / self.visits) if self.visits > 1 else 0
        return (patients + further * (patients > 0)) / (2 * self.visits - 1)  # as `repeats` shrinks them

    def first_alarm(self, random, years, chance, rate_then=None, test=evidence):
        """The day of each year, from 1, on which it first sounds, or infinity."""
        erred, sound, wrong, right = self.draw(random, years, rate_then)
        errors, trials = (np.pad(each.cumsum(axis=1), ((0, 0), (1, 0))) for each in (wrong, wrong + right))
        first = np.full(years, np.inf)
        for day in range(DAYS):
            edges = np.minimum(7 * (day // 7 + np.arange(WEEKS + 1)), BEFORE + day + 1)
            weeks = np.diff(errors[:, edges]), np.diff(trials[:, edges])
            found = test(erred, erred + sound, *weeks, chance, 2 * self.visits - 1)
            first = np.minimum(first, np.where(found >= 1, day + 1, np.inf))
        return first
