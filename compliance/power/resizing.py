"""A test set's slots at other sizes, with the same mix of classes, clusters and groups."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from compliance.estimators.samples import numbered
from compliance.statistics import Indexes
from evidence.records.metrics import Metric
from evidence.records.observations import Slot

_MOST_ADDED = 8000
"""A sample is not enlarged beyond so many rows for the sake of a rare class."""


class Resizer:
    """Takes whole clusters, leaving some out or repeating them. Sizes are in proportion to `size`, the real one."""

    def __init__(self, metric: Metric, slots: Sequence[Slot], size: int) -> None:
        self._slots, self._size = slots, size
        self._fewest = 1.2 * metric.parameters.get("smallest", 0)  # or a group would drop out of a gap
        self.group = numbered(slot.tags.get(metric.across or "") for slot in slots)
        self.condition = numbered(slot.condition for slot in slots)
        self._part = self.group * (self.condition.max() + 1) + self.condition
        self.stratum: Indexes = 2 * self._part + np.array([bool(slot.truth) for slot in slots])
        """Of each slot: its group, condition and class."""
        places = {target: place for place, target in enumerate(sorted({slot.target for slot in slots}))}
        self.target: Indexes = np.array([places[slot.target] for slot in slots])
        """Of each slot: the rank of its grade, reference value or time, where the task stores one."""
        cluster = numbered(slot.cluster for slot in slots)
        self._sizes, self._members = np.bincount(cluster), np.argsort(cluster, kind="stable")
        self._starts = self._sizes.cumsum() - self._sizes
        # Like clusters together, so that every so-manyth of them makes a sample with the same mix.
        first, weight = self._members[self._starts], np.bincount(cluster, 1 / np.bincount(self.stratum)[self.stratum])
        sums = [np.bincount(cluster, each) for each in (self.target**2, self.target, self.stratum)]
        self._order = np.lexsort((*sums, weight.round(12), self.group[first]))
        pairs = np.unique(self.stratum * len(first) + cluster)
        self._rarest = int(np.unique(pairs // len(first), return_counts=True)[1].min())

    def size_for(self, rows: float, clusters: int) -> int:
        """The size with about so many rows, or more if it takes that to have so many clusters in each stratum."""
        for_rarest = min(max(clusters, self._fewest) / self._rarest, max(1, _MOST_ADDED / len(self._slots)))
        return math.ceil(self._size * max(rows / len(self._slots), for_rarest))

    def picked(self, size: int) -> tuple[Indexes, Indexes]:
        """For each row of a test set of this size, the real slot that it copies and its new cluster."""
        count = max(1, round(len(self._order) * size / self._size))
        taken = self._order[((np.arange(count) + 0.5) * len(self._order) / count).astype(int)]
        sizes = self._sizes[taken]
        place = np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)
        return self._members[self._starts[taken].repeat(sizes) + place], np.arange(count).repeat(sizes)

    def thinned(self, size: int, rows: int, cases: int) -> tuple[Indexes, Indexes]:
        """Likewise, with any large group or condition cut to about `rows`, as long as each class keeps `cases`."""
        source, cluster = self.picked(size)
        part, stratum, kept = self._part[source], self.stratum[source], np.zeros(len(source), dtype=bool)
        for each in np.unique(part):
            classes = Counter(stratum[part == each].tolist())
            step = max(1, min(classes.total() // rows, int(min(classes.values()) / max(cases, self._fewest))))
            for side in classes:
                kept[np.flatnonzero(stratum == side)[::step]] = True
        return source[kept], cluster[kept]

    def effective(self, size: int, alike: float) -> float:
        """The size at which the real mix would be as informative. A smaller sample may lack the largest clusters."""
        return (
            size if size >= self._size else self._size * self._variance(self._size, alike) / self._variance(size, alike)
        )

    def _variance(self, size: int, alike: float) -> float:
        """Of the sum of the strata's means, with each one's design effect."""
        source, cluster = self.picked(size)
        cells, together = np.unique(self.stratum[source] * len(source) + cluster, return_counts=True)
        rows, pairs = (np.bincount(cells // len(source), each) for each in (together, together**2))
        return float((((1 - alike) * rows + alike * pairs) / rows.clip(1) ** 2).sum())
