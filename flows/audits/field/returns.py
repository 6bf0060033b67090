"""When a version that had left the feed came back, as after a vendor's rollback.

Two versions may also serve side by side for months, each missing from the odd day. That must not look like one.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

LEAST_ROWS = 10
"""Fewer rows of a version are strays."""
AWAY = 7
"""Days with data. A clinic that is shut at weekends is never away so long."""
MOST, OUT_OF = 0.9, 30
"""A version has the feed to itself with this share of at least so many rows. An even split does so 4 times in 10^6."""


def returns(counts: NDArray[np.int64]) -> list[list[int]]:
    """`counts` has a row for each day with data and a column for each version. Gives each one's days of return."""
    found = [list(_after_an_absence(column)) for column in counts.T]
    held: dict[int, int] = {}
    holder = None
    for day, version in _holders(counts):
        if version != holder and version in held and not any(held[version] < each <= day for each in found[version]):
            found[version].append(day)
        held[version], holder = day, version
    return [sorted(days) for days in found]


def _after_an_absence(rows: NDArray[np.int64]) -> Iterator[int]:
    present = np.flatnonzero(rows)
    for day in present[1:][np.diff(present) > AWAY]:
        if rows[day : day + AWAY].sum() >= LEAST_ROWS:
            yield int(day)


def _holders(counts: NDArray[np.int64]) -> Iterator[tuple[int, int]]:
    """Each day on which one version had the feed to itself. A quiet day is pooled with those before it."""
    sums = np.vstack([np.zeros_like(counts[:1]), counts.cumsum(axis=0)])
    totals = sums.sum(axis=1)
    for day in range(len(counts)):
        if (start := np.searchsorted(totals, totals[day + 1] - OUT_OF, side="right") - 1) >= 0:
            pooled = sums[day + 1] - sums[start]
            if pooled.max() >= MOST * pooled.sum():
                yield day, int(pooled.argmax())
