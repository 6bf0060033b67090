"""From rows to the arrays that an estimator needs, under a stated assumption about the missing ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from compliance.statistics import Flags, Floats, Indexes
from evidence.metrics import Metric
from evidence.observations import Observation

Assumption = Literal["ignored", "bad", "good"]
"""What the missing outcomes are taken to be."""

Rows = Sequence[Observation]


@dataclass(frozen=True)
class Tally:
    """One entry for each item of a proportion."""

    event: Flags
    counted: Flags
    cluster: Indexes


@dataclass(frozen=True)
class Scores:
    truth: Flags
    risk: Floats
    cluster: Indexes


def select(metric: Metric, rows: Iterable[Observation]) -> list[Observation]:
    conditions = {*metric.conditions, *([metric.given.condition] if metric.given else [])}
    return [row for row in rows if row.condition in conditions and metric.truth in (None, row.truth)]


def pair(candidate: Rows, baseline: Rows) -> tuple[list[Observation], list[Observation]]:
    """The probes that both sat, in the same order."""
    theirs = {row.probe: row for row in baseline}
    shared = [row for row in candidate if row.probe in theirs]
    return shared, [theirs[row.probe] for row in shared]


def tally(metric: Metric, rows: Rows, missing: Assumption) -> Tally:
    by_item: dict[str, list[Observation]] = {}
    for row in rows:
        if row.status == "ok" or missing != "ignored":
            by_item.setdefault(row.item, []).append(row)
    items = [item for item in by_item.values() if any(row.condition in metric.conditions for row in item)]
    failed = np.array([_failed(metric, item, missing) for item in items], dtype=bool)
    counted = [_counted(metric, item, bool(fails), missing) for item, fails in zip(items, failed, strict=True)]
    event = failed if metric.better == "lower" else ~failed
    return Tally(event, np.array(counted, dtype=bool), _number(item[0].cluster for item in items))


def scores(rows: Rows, missing: Assumption) -> Scores:
    """A missing risk is put just outside 0 to 1, so that it cannot tie with a real one."""
    rows = [row for row in rows if row.status == "ok" or missing != "ignored"]
    risks = [
        row.value if row.value is not None else 2.0 if bool(row.truth) == (missing == "good") else -1.0 for row in rows
    ]
    truth = np.array([row.truth for row in rows], dtype=bool)
    return Scores(truth, np.array(risks, dtype=float), _number(row.cluster for row in rows))


def _failed(metric: Metric, item: Rows, missing: Assumption) -> bool:
    if not metric.failures:
        return not item[0].truth
    return any(
        row.outcome in metric.failures if row.status == "ok" else missing == "bad"
        for row in item
        if row.condition in metric.conditions
    )


def _counted(metric: Metric, item: Rows, failed: bool, missing: Assumption) -> bool:
    if metric.given is None:
        return True
    # Where it is unknown whether an item belongs, the worst case admits only failures and the best case only others.
    return any(
        row.outcome in metric.given.outcomes if row.status == "ok" else failed == (missing == "bad")
        for row in item
        if row.condition == metric.given.condition
    )


def _number(clusters: Iterable[str]) -> Indexes:
    """Numbered as they appear, so that resampling does not depend on the key that hashed their names."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(cluster, len(numbers)) for cluster in clusters], dtype=np.intp)
