"""Telling an effect from luck, where items that share an image rise and fall together."""

from collections import defaultdict
from collections.abc import Iterable
from math import sqrt
from statistics import NormalDist

from evidence.records.fragilities import CORRECT, chance_of
from evidence.records.observations import Observation

# One side of the usual two-sided 5%.
LEVEL = 0.025


def luck(excesses: Iterable[tuple[str, float]]) -> float:
    """The chance of so large a total, were each cluster's excess nothing on average. Takes (cluster, excess)."""
    sums: dict[str, float] = defaultdict(float)
    for cluster, excess in excesses:
        sums[cluster] += excess
    spread = sqrt(sum(each**2 for each in sums.values()))
    return NormalDist().cdf(-sum(sums.values()) / spread) if spread > 1e-9 else 1.0


def beats_chance(rows: Iterable[Observation]) -> bool:
    return luck((row.cluster, (row.outcome == CORRECT) - chance_of(row)) for row in rows if row.status == "ok") < LEVEL
