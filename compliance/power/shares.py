"""The chance that the gate passes a proportion. Exact for independent items, and a normal approximation for clusters.

Higher is better here. Wilson's and Tango's intervals are symmetric, so a rate of failures is handled as its complement.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr
from scipy.stats import binom

from compliance.estimators.score import end
from compliance.statistics import Floats

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Items:
    count: int
    clusters: float
    together: float = 1.0
    """How many items the average item's cluster has."""
    alike: float = 0.0

    @property
    def independent(self) -> bool:
        return self.clusters >= self.count

    @property
    def inflation(self) -> float:
        """The design effect: how many times the variance of as many independent items."""
        return 1 + (self.together - 1) * self.alike

    @property
    def worth(self) -> int:
        """As many independent items would vary as much."""
        return max(round(self.count / self.inflation), min(self.count, 1))

    @property
    def trials(self) -> float:
        """As many independent items would vary as much if each cluster failed as one."""
        return max(self.count / self.together, 1e-9)

    def resized(self, count: int) -> "Items":
        return replace(self, count=count, clusters=count if self.independent else self.clusters * count / self.count)


def above(items: Items, rate: float, limit: float, z: float) -> float:
    """That the interval lies above `limit` when the true share is `rate`. With `z` at 0 it is the estimate alone."""
    n = items.count
    least = limit + z * math.sqrt(limit * (1 - limit) / n)
    if items.independent:
        return float(binom.sf(math.ceil(least * n - _ROUNDING) - 1, n, rate))
    effective = n / items.inflation

    def lower(share: float) -> float:
        return float(end(share, share * (1 - share) / effective * _small_sample(items), 0, items.trials, -z))

    least = solve(lower, limit, limit, 1) if lower(1) >= limit else 2
    count = math.ceil(least * n - _ROUNDING)
    if count > n or rate in (0, 1):
        return float(rate * n >= count)
    score = ((count - 0.5) / n - rate) / math.sqrt(rate * (1 - rate) / effective)
    skew = (1 - 2 * rate) / math.sqrt(effective * rate * (1 - rate))
    return float(ndtr(-(score - skew * (min(score * score, 9) - 1) / 6)))


def within_margin(items: Items, gains: float, losses: float, margin: float, z: float) -> float:
    """That the difference's interval lies above `-margin`, when these shares of items turn right and turn wrong."""
    if items.independent:
        return _exactly(items.count, gains, losses, margin, z)
    n, flips, change = items.count, gains + losses, gains - losses

    def error(found: float) -> float:
        # More losses than expected mean more flips, too.
        flipped = flips + (found - change) * (change * (1 - flips) / (flips - change**2) if flips > change**2 else 0)
        return math.sqrt(items.inflation * max(flipped - found**2, 0) / n)

    def lower(found: float) -> float:
        return float(end(found, error(found) ** 2 * _small_sample(items), -1, items.trials, -z))

    least = solve(lower, -margin, -margin, 1)
    if not error(change):
        return float(change >= least - _ROUNDING)
    return float(ndtr((change - (math.ceil(least * n - _ROUNDING) - 0.5) / n) / error(change)))


def _small_sample(items: Items) -> float:
    return items.clusters / max(items.clusters - 1, 1)


def _exactly(n: int, gains: float, losses: float, margin: float, z: float) -> float:
    """For each number of losses, find the fewest gains that pass, and add up the trinomial's tails."""
    reach = 7 * math.sqrt(n * losses * (1 - losses)) + 7
    lost = np.arange(max(0, int(n * losses - reach)), min(n, int(n * losses + reach)) + 1, dtype=float)
    too_few, enough = np.full_like(lost, -1), n - lost + 1
    for _ in range(n.bit_length() + 1):
        middle = np.ceil((too_few + enough) / 2)
        passes = (middle == enough) | (room(middle, lost, n, margin, z) >= -_ROUNDING)
        too_few, enough = np.where(passes, too_few, middle), np.where(passes, middle, enough)
    among_the_rest = min(gains / (1 - losses), 1) if losses < 1 else 0
    return float(np.sum(binom.pmf(lost, n, losses) * binom.sf(enough - 1, n - lost, among_the_rest)))


def room(gains: Floats, losses: Floats, n: int, margin: Floats | float, z: float) -> Floats:
    """Not negative where Tango's score test rules out a loss of more than the margin."""
    spread = -margin * (1 + margin)
    b = -gains - losses - (2 * n - gains + losses) * margin
    likeliest_loss = (np.sqrt(np.maximum(0, b * b + 8 * n * losses * spread)) - b) / (4 * n)
    return np.asarray(gains - losses + n * margin - z * np.sqrt(n * np.maximum(0, 2 * likeliest_loss + spread)))


def solve(rising: Callable[[float], float], level: float, low: float, high: float) -> float:
    """Where it reaches the level, or else the nearer end."""
    if rising(low) >= level or rising(high) <= level:
        return low if rising(low) >= level else high
    return float(brentq(lambda at: rising(at) - level, low, high))
