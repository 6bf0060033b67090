"""Normal scores that are alike within a cluster, as each is partly the cluster's and partly the case's own.

No one design effect would do: of two such cases, the mean score is far more alike than the bin that each falls in.
"""

from functools import lru_cache

import numpy as np
from numpy.random import Generator

from compliance.power.forecasts.base import RUNS
from compliance.power.forecasts.draws import latent
from compliance.power.shares import Items
from compliance.statistics import Floats


@lru_cache(maxsize=16)
def kinds_of_cluster(correlation: float | None, step: float, dividing: float, alike: float) -> Floats:
    """A row for each cell of `latent` that a cluster's own part may lie in: the chances of its cases' cells."""
    chances, *scores = latent(correlation, step, dividing=dividing)
    ours, theirs = (np.subtract.outer(each, each) for each in scores)
    between, alike = min(correlation or 0, 0.999), min(alike, 0.999)
    distance = ours**2 + (0 if correlation is None else (theirs - between * ours) ** 2 / (1 - between**2))
    joint, scale = np.exp(-distance * alike**0.5 / (2 * (1 - alike))), np.ones_like(chances)
    for _ in range(50):  # Sinkhorn's scaling, after which every cell has its old chance, however coarse the grid
        scale = np.sqrt(scale * chances / (joint @ scale))
    return np.asarray(joint * scale / (joint @ scale)[:, None])


def draw_together(random: Generator, items: Items, chances: Floats, kinds: Floats) -> Floats:
    """The kinds of cluster first, as many as make a count vary as it would, and then the cases."""
    if items.independent:
        return random.multinomial(items.count, chances, RUNS).astype(float)
    clusters = max(1, round((items.count - 1) / (items.together - 1)))
    mixed = random.multinomial(clusters, chances, RUNS) @ kinds
    return random.multinomial(items.count, mixed / mixed.sum(axis=1, keepdims=True)).astype(float)


def variance_added(items: Items, chances: Floats, kinds: Floats, influence: Floats) -> Floats:
    """By the pairs of cases that share a cluster, as an interval by cluster counts them."""
    return np.asarray(items.count * (items.together - 1) * (influence @ kinds.T) ** 2 @ chances)
