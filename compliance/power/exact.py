"""Exact power for a proportion of independent items: sums over every result that Wilson's or Tango's interval passes.

Higher is better here. Both intervals are symmetric, so a rate of failures is handled as its complement.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.stats import binom

from compliance.power.study import LARGEST_SAMPLE, TYPICAL, Analysis, Study, stated
from compliance.statistics import Floats, z_score

_ROUNDING = 1e-9


class ExactProportion(Analysis):
    """`counted` gives, from the true value, the share of the items that fall into the denominator by chance."""

    exact = True

    def __init__(self, study: Study, size: int, unit: str, counted: Callable[[float], float] = lambda _: 1.0) -> None:
        self._study, self.size, self.unit, self._counted = study, size, unit, counted
        self._z = z_score(study.plan.confidence) if study.criterion.judge_on == "interval" else 0.0
        guess = self._upright(TYPICAL), "a guess"
        self.value, origin = study.true_value(float(study.metric.better == "higher")) or guess
        room = min(self.value, 1 - self.value) if study.metric.name in study.assumed.expected else 1.0
        self._flips = min(study.assumed.flips, room)
        why = ", the most that the given value allows" if self._flips < study.assumed.flips else ""
        flipping = f"{100 * self._flips:.3g}% of answers flip each way{why}"
        self.assumptions = [flipping if study.relative else stated(self.value, origin)]

    def power(self, error: float) -> float:
        return self._pass_rate(self.size)

    def false_pass_rate(self) -> float:
        return self._pass_rate(self.size, worse=True)

    def size_needed(self, power: float) -> int | None:
        """Power rises in a sawtooth. This is where its last dip ends, so that any larger sample will do too."""
        too_few = self.size if self._pass_rate(self.size) < power else 1
        size = 2 * too_few
        while self._pass_rate(size) < power:
            if size > LARGEST_SAMPLE:
                return None
            too_few, size = size, size * 2
        while size - too_few > 1:
            middle = (too_few + size) // 2
            too_few, size = (too_few, middle) if self._pass_rate(middle) >= power else (middle, size)
        tried = size
        while (tried := tried + 1) <= size + self._tooth:
            if self._pass_rate(tried) < power:
                size = tried + 1
        return size

    @property
    def _tooth(self) -> int:
        """About how many more items it takes for the gate to allow one more error. Flips smooth the teeth away."""
        limit, relative = abs(self._study.limit), self._study.relative
        if relative and self._flips >= limit:
            return 0
        return round(2 / max(min(limit, 1 - limit), 0.02 if relative else 0.002))

    def _upright(self, value: float) -> float:
        return value if self._study.sign > 0 else 1 - value

    def _pass_rate(self, size: int, *, worse: bool = False) -> float:
        if (margin := self._study.criterion.margin) is not None:
            gains = min(self._flips, (1 - margin * worse) / 2)
            return _non_inferior(size, gains, gains + margin * worse, margin, self._z)
        value, limit = self._study.limit if worse else self.value, self._upright(self._study.limit)
        n, weights = _binomial(size, self._counted(value))
        fewest = np.ceil(limit * n + self._z * np.sqrt(limit * (1 - limit) * n) - _ROUNDING)
        return float(weights @ (binom.sf(fewest - 1, n, self._upright(value)) * (n > 0)))


def _binomial(n: int, share: float) -> tuple[Floats, Floats]:
    """The counts that can occur, and their probabilities."""
    reach = 7 * math.sqrt(n * share * (1 - share)) + 7
    counts = np.arange(max(0, int(n * share - reach)), min(n, int(n * share + reach)) + 1, dtype=float)
    return counts, binom.pmf(counts, n, share)


def _non_inferior(n: int, gains: float, losses: float, margin: float, z: float) -> float:
    """For each number of losses, finds the fewest gains that pass, and adds up the trinomial's tails."""
    lost, weights = _binomial(n, losses)
    too_few, enough = np.full_like(lost, -1), n - lost + 1
    for _ in range(n.bit_length() + 1):
        middle = np.ceil((too_few + enough) / 2)
        passes = (middle == enough) | (_tango_slack(middle, lost, n, margin, z) >= -_ROUNDING)
        too_few, enough = np.where(passes, too_few, middle), np.where(passes, middle, enough)
    among_the_rest = min(gains / (1 - losses), 1) if losses < 1 else 0
    return float(weights @ binom.sf(enough - 1, n - lost, among_the_rest))


def _tango_slack(gains: Floats, losses: Floats, n: int, margin: float, z: float) -> Floats:
    """Not negative where Tango's score test rules out a loss of more than the margin."""
    spread = -margin * (1 + margin)
    b = -gains - losses - (2 * n - gains + losses) * margin
    likeliest_loss = (np.sqrt(np.maximum(0, b * b + 8 * n * losses * spread)) - b) / (4 * n)
    return np.asarray(gains - losses + n * margin - z * np.sqrt(n * np.maximum(0, 2 * likeliest_loss + spread)))
