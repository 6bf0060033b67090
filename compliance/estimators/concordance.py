"""Counting concordant pairs in n log n time, and bounding them where risks are missing.

Two cases make a pair if their ranks differ. It weighs what the earlier case does, and is concordant if that case has
the higher risk. A tie counts half.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from compliance.statistics import Floats, Indexes

_STEPS = 64
"""A missing risk is tried between so many of the others."""


@dataclass(frozen=True)
class Pairs:
    """For each case, the weight of some pairs: those in which it is the earlier, and those in which it is the later."""

    first: Floats
    second: Floats

    @property
    def total(self) -> float:
        return float(self.first.sum())

    @property
    def either(self) -> Floats:
        return self.first + self.second


def comparable(rank: Indexes, weight: Floats) -> Pairs:
    return Pairs(weight * _later(rank, np.ones(len(rank))), _earlier(rank, weight))


def concordant(rank: Indexes, weight: Floats, risk: Floats) -> Pairs:
    """Ties are broken once for and once against concordance."""
    ways = (1, -1) if len(np.unique(risk)) < len(risk) else (1,)
    counted = [_in_order(rank, weight, np.lexsort((way * rank, -risk))) for way in ways]
    return Pairs(*np.mean(counted, axis=0))


def at_extreme(rank: Indexes, weight: Floats, risk: Floats, *, most: bool) -> tuple[float, Floats]:
    """A bound on the concordant weight whatever the NaN risks are, and risks that come close to it.

    Each missing risk goes where it does best, or worst, against the known ones. Its pairs with those in the same step
    and with other missing risks all go that way too.
    """
    seen, sign = ~np.isnan(risk), 1 if most else -1
    known = np.unique(risk[seen])
    edges = np.unique([-1.0, *known[:: len(known) // _STEPS + 1], 2.0])
    extreme, filled = np.full(len(risk), -np.inf), risk.copy()
    for low, high in pairwise(edges):
        above, below = (risk > low, risk < high) if most else (risk >= high, risk <= low)
        won = sign * (_earlier(rank, weight * above) + weight * _later(rank, below.astype(float)))
        further = ~seen & (won > extreme)
        extreme[further], filled[further] = won[further], (low + high) / 2
    among_seen = concordant(rank[seen], weight[seen], risk[seen]).total if seen.any() else 0.0
    among_missing = comparable(rank[~seen], weight[~seen]).total if most else 0.0
    return among_seen + sign * float(extreme[~seen].sum()) + among_missing, filled


def _earlier(rank: Indexes, values: Floats) -> Floats:
    """For each case, the sum over those of a lower rank."""
    return np.append(0.0, np.bincount(rank, values).cumsum())[rank]


def _later(rank: Indexes, values: Floats) -> Floats:
    return np.append(np.bincount(rank, values)[::-1].cumsum()[::-1], 0.0)[rank + 1]


def _in_order(rank: Indexes, weight: Floats, order: Indexes) -> tuple[Floats, Floats]:
    """The pairs whose earlier case comes first in `order`.

    A pair is counted at the highest bit in which its ranks differ. A stable partition by each bit keeps the cases that
    share the higher bits together, and in order.
    """
    first, second = np.zeros((2, len(rank)))
    for bit in reversed(range(int(rank.max()).bit_length())):
        ranks = rank[order] >> bit
        late, starts = (ranks & 1).astype(bool), np.append(True, ranks[1:] >> 1 != ranks[:-1] >> 1)
        group, early_weight = starts.cumsum() - 1, weight[order] * ~late
        before, lates = early_weight.cumsum() - early_weight, late.cumsum()
        second[order] += late * (before - before[starts][group])
        first[order] += early_weight * (lates[np.append(starts[1:], True)][group] - lates)
        order = order[np.argsort(late, kind="stable")]
    return first, second
