"""A task's own metrics in production. The estimator of a release audit reduces a window's cases to one cell's sums.

A share keeps its counts. Any other figure keeps its `Summary`, from which its score interval follows at any confidence.
So the bundle holds no row of any case.
"""

from typing import Protocol, runtime_checkable

import numpy as np

from compliance.estimators.base import NOTHING, Estimator, Sampling, found
from compliance.estimators.bootstrap import Bootstrap
from compliance.estimators.field import Counted
from compliance.estimators.samples import Assumption, Rows, tally
from compliance.estimators.score import Summary, reach
from compliance.statistics import Interval, z_score
from evidence.records.field_reasons import OF_CASES
from evidence.records.metrics import Estimate, Metric

Sums = dict[str, tuple[float, ...]]


@runtime_checkable
class Summarising(Protocol):
    def summary(self, metric: Metric, rows: Rows, sampling: Sampling) -> Summary | Estimate:
        """Of rows of which none is missing, or else the reason that there is no figure."""


def can_be_monitored(metric: Metric, estimator: Estimator) -> bool:
    return metric.kind == "proportion" or isinstance(estimator, Summarising)


def in_production(metric: Metric) -> Metric:
    """The `field` version of a `performance` metric."""
    name = metric.name.partition(".")[2]
    estimator = "field.share" if metric.kind == "proportion" else "field.summary"
    of_cells = {"name": f"field.{name}", "estimator": estimator, "conditions": (OF_CASES + name,)}
    return metric.model_copy(update=of_cells | {"truth": None, "failures": (), "given": None})


def is_of_cases(metric: Metric) -> bool:
    return metric.conditions[0].startswith(OF_CASES)


def summarise(metric: Metric, estimator: Estimator, rows: Rows, sampling: Sampling) -> Sums:
    """The sums of the rows that a `performance` metric selects. `size` is the patients in its denominator."""
    sums: Sums = {"size": (estimator.size(metric, rows) if rows else 0,)}
    if metric.kind == "proportion":
        items = tally(metric, rows, "ignored")
        each = np.bincount(items.cluster[items.counted])
        repeats = float(each @ each / each.sum()) if each.any() else 1.0
        return sums | {"share": (int((items.event & items.counted).sum()), int(each.sum())), "repeats": (repeats,)}
    assert isinstance(estimator, Summarising), "only these metrics are monitored"
    if not rows or isinstance(summary := estimator.summary(metric, rows, sampling), Estimate):
        return sums
    named = {name: each if isinstance(each, tuple) else (each,) for name, each in vars(summary).items()}
    if isinstance(estimator, Bootstrap) and not estimator.bounded:
        sums |= {"unbounded": (1,)}
    return sums | named | {"patients": sums["size"]}


class Summarised(Counted):
    """A figure from its `Summary`. Each `overdue` case could move it as far as any one case can."""

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        """As before release, an error that is not known could be of any size."""
        cell = ([row for row in rows if not row.tags] or rows)[0]
        if missing == "bad" and "unbounded" in cell.sums and self.is_incomplete(metric, rows):
            return Estimate(reason="a missing outcome could give it any value")
        return super().estimate(metric, rows, missing, sampling)

    def of(self, metric: Metric, cells: Rows, confidence: float) -> Estimate:
        sums = cells[0].sums
        if "value" not in sums:
            return NOTHING
        (value,), (variance,), (trials,), (overdue,) = (sums[key] for key in ("value", "variance", "trials", "overdue"))
        rooms = np.array(sums["rooms"])
        down, up = (
            reach(variance, rooms, trials, z_score(confidence)) + sums["bias"] + overdue * rooms / trials
        ).tolist()
        low, high = max(round(value - down, 11), metric.bounds[0]), min(round(value + up, 11), metric.bounds[1])
        method = "score, widened for missing outcomes" if overdue else "score"
        return found(Interval(value, min(low, value), max(high, value)), int(sums["n"][0]), method)

    def bounded(self, metric: Metric, cells: Rows, confidence: float) -> Estimate:
        """Where rows are lacking in unknown numbers, a figure without bounds has no worst case."""
        estimate = super().bounded(metric, cells, confidence)
        return NOTHING if np.isinf([estimate.low or 0, estimate.high or 0]).any() else estimate


BY_NAME: dict[str, Estimator] = {"field.summary": Summarised()}
