"""Where a model's trees split, traced back through a pipeline to the raw features.

The steps before the trees are probed, not read, so any step will do that treats a column alone and keeps its order.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Numbers = NDArray[np.float64]

REACH = 1000
"""How far past a feature's observed values its thresholds are sought, in multiples of their range."""
HALVINGS = 64


@dataclass(frozen=True)
class Trees:
    """The split thresholds of one ensemble of trees."""

    thresholds: Mapping[int, Numbers]
    """By the position of the column that the trees see. A value at a threshold goes the way of those below it."""
    prepare: Callable[[pd.DataFrame], Any] | None = None
    """Makes those columns from the raw ones."""


def by_column(columns: ArrayLike, thresholds: ArrayLike) -> dict[int, Numbers]:
    """A split that only parts missing values from the rest has no finite threshold, and is dropped."""
    where, values = np.asarray(columns, dtype=int), np.asarray(thresholds, dtype=np.float64)
    finite = np.abs(values) < np.finfo(np.float32).max
    return {int(column): np.unique(values[finite & (where == column)]) for column in np.unique(where[finite])}


def in_single_precision(thresholds: ArrayLike, *, strict: bool = False) -> Numbers:
    """The largest doubles that are still at most (or below) the thresholds, once rounded as the trees round them."""
    exact = np.asarray(thresholds, dtype=np.float64)
    single = exact.astype(np.float32)
    single = np.where(single >= exact if strict else single > exact, np.nextafter(single, -np.inf), single)
    middle = (single.astype(np.float64) + np.nextafter(single, np.inf)) / 2
    return np.where(middle.astype(np.float32) == single, middle, np.nextafter(middle, -np.inf))


def raw_thresholds(ensembles: Iterable[Trees], sample: pd.DataFrame, numeric: Sequence[str]) -> dict[str, Numbers]:
    """Each feature's thresholds in the data's own units.

    `sample` holds real rows. A feature is left out unless its thresholds can be told for every ensemble.
    """
    traced = [_trace(trees, sample, numeric) for trees in ensembles]
    known = [name for name in numeric if traced and all(name in each for each in traced)]
    return {name: np.unique(np.concatenate([each[name] for each in traced])) for name in known}


@dataclass(frozen=True)
class _Search:
    """One feature's thresholds, each with the prepared column that it applies to."""

    low: float
    high: float
    columns: NDArray[np.int_]
    thresholds: Numbers
    starts_below: NDArray[np.bool_]


def _trace(trees: Trees, sample: pd.DataFrame, numeric: Sequence[str]) -> dict[str, Numbers]:
    if trees.prepare is None:
        return {name: trees.thresholds.get(list(sample).index(name), np.empty(0)) for name in numeric}
    searches = {}
    for name in numeric:
        seen = np.unique(sample[name].dropna().to_numpy(dtype=np.float64))
        if not len(seen):
            continue
        reach = REACH * (np.ptp(seen) or 1)
        # A logarithm takes no negative numbers, and an encoder none that it has not met.
        for low in (seen[0] - reach, min(seen[0], 0)):
            with suppress(ValueError):
                searches[name] = _plan(trees, sample, name, np.array([low, *seen, seen[-1] + reach]))
                break
    return _bisect(trees, sample, searches)


def _plan(trees: Trees, sample: pd.DataFrame, name: str, grid: Numbers) -> _Search:
    """Raises `ValueError` unless each column that the feature moves follows it alone, and in one direction."""
    rows = sample.iloc[np.arange(max(len(sample), len(grid))) % len(sample)]
    grid = np.pad(grid, (0, len(rows) - len(grid)), mode="edge")
    moved, held = (_prepared(trees, rows, {name: values}) for values in (grid, np.full(len(grid), grid[1])))
    pairs = []
    for column, thresholds in trees.thresholds.items():
        if np.array_equal(moved[column], held[column], equal_nan=True):
            continue
        steps = np.diff(moved[column])
        if np.ptp(held[column]) != 0 or not ((steps >= 0).all() or (steps <= 0).all()):
            raise ValueError
        first, last = moved[column][[0, -1]]
        pairs += [(column, each, first <= each) for each in thresholds if (first <= each) != (last <= each)]
    table = np.array(pairs, dtype=np.float64).reshape(-1, 3)
    return _Search(grid[0], grid[-1], table[:, 0].astype(int), table[:, 1], table[:, 2].astype(bool))


def _bisect(trees: Trees, sample: pd.DataFrame, searches: Mapping[str, _Search]) -> dict[str, Numbers]:
    """The features do not interact, so each row of a probe serves one threshold of every feature."""
    low = {name: np.full(len(each.columns), each.low) for name, each in searches.items()}
    high = {name: np.full(len(each.columns), each.high) for name, each in searches.items()}
    size = max(map(len, low.values()), default=0)
    rows = sample.iloc[np.zeros(size, dtype=int)]
    for _ in range(HALVINGS if size else 0):
        middle = {name: (low[name] + high[name]) / 2 for name in searches if len(low[name])}
        prepared = _prepared(trees, rows, {name: np.resize(values, size) for name, values in middle.items()})
        for name, values in middle.items():
            search = searches[name]
            below = prepared[search.columns, np.arange(len(values))] <= search.thresholds
            short = below == search.starts_below
            low[name], high[name] = np.where(short, values, low[name]), np.where(short, high[name], values)
    return low


def _prepared(trees: Trees, rows: pd.DataFrame, changes: Mapping[str, Numbers]) -> Numbers:
    """One line for each column that the trees see; zeros for those without thresholds, which may be text."""
    assert trees.prepare
    frame = pd.DataFrame({name: changes.get(name, column) for name, column in rows.reset_index(drop=True).items()})
    table = trees.prepare(frame)
    table = np.asarray(table.toarray() if hasattr(table, "toarray") else table)
    used = list(trees.thresholds)
    lines = np.zeros(table.shape[::-1])
    lines[used] = table[:, used].T
    return lines
