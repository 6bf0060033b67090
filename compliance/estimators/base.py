"""The base class of estimators, and what they share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from compliance import statistics as stats
from compliance.estimators.samples import Assumption, Rows, Scores, select
from compliance.statistics import Indexes, Interval, Statistic
from evidence.records.metrics import Estimate, Metric
from evidence.records.observations import UNDECIDED, Observation, Slot

NO_INTERVAL = "no interval"
NOTHING = Estimate(n=0, reason="nothing was observed that it applies to")
OPPOSITE: dict[Assumption, Assumption] = {"ignored": "ignored", "bad": "good", "good": "bad"}
PERFECT = "perfect"
"""An outcome that fails no metric."""


@dataclass(frozen=True)
class Sampling:
    """The plan's confidence and seed."""

    confidence: float = 0.95
    seed: int = 0
    resamples: int = stats.RESAMPLES
    """Fewer only where power is simulated. Every decision takes the default."""

    def resample(self, statistic: Statistic, cluster: Indexes, within: tuple[float, float] = (0.0, 1.0)) -> Interval:
        """A resample in which the statistic has no value counts as both ends of `within`, which must be finite."""
        floor, ceiling = within
        return stats.bootstrap(
            statistic, count(cluster), self.confidence, self.seed, floor=floor, ceiling=ceiling, count=self.resamples
        )

    def resample_difference(self, ours: Statistic, theirs: Statistic, cluster: Indexes, span: float = 1.0) -> Interval:
        return self.resample(lambda draws: ours(draws) - theirs(draws), cluster, (-span, span))

    def zero_event_bound(self, clusters: int) -> float:
        """The upper confidence bound at zero events: the share of clusters that could be unlike all those seen.

        A bootstrap cannot draw what it never saw, so without this one failure would look surer than none.
        """
        return stats.wilson(0, clusters, self.confidence).high


class Estimator(ABC):
    """One estimator. It is pure, and once released its results never change.

    It is handed only the rows that the metric selects, missing ones included, and never none. `missing` says what to
    take those for: "bad" moves the figure against `metric.better` as far as they could, and "good" with it.
    """

    paired = True
    """Whether `compare` gets only the probes that both versions sat, in one order, or all of each one's rows."""
    stepwise = False
    """Whether its interval rests on a few ranked cases, and so narrows in steps until a sample is large."""
    counts_trials = False
    """Whether Wilson's interval tells how many cases a perfect model needs to pass."""

    @abstractmethod
    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate: ...

    @abstractmethod
    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        """Ours minus theirs. `missing` is assumed of ours, and `OPPOSITE[missing]` of theirs."""

    def perfect(self, metric: Metric, slot: Slot) -> Observation:
        """What the best possible model would give, for `plan check` to put through the gate."""
        qualifies = (
            metric.given and slot.condition == metric.given.condition and slot.truth in (None, metric.given.truth)
        )
        outcome = metric.given.outcomes[0] if metric.given and qualifies else PERFECT
        return slot.seen(outcome, value=float(bool(slot.truth)))

    def perfect_rows(self, metric: Metric, slots: Sequence[Slot]) -> list[Observation]:
        """To be overridden where the best row depends on the others."""
        return [self.perfect(metric, slot) for slot in slots]

    def values(self, metric: Metric, condition: str) -> tuple[float, float] | None:
        """The range that the quality check holds this condition's values to, or `None` if it does not read them."""
        return (-math.inf, math.inf) if metric.any_scale else (0.0, 1.0)

    def size(self, metric: Metric, rows: Rows) -> int:
        """How many independent cases of a group are in the metric's denominator, which `min_group` is held against."""
        return rows[0].people or len({row.cluster for row in select(metric, rows)})

    def is_incomplete(self, metric: Metric, rows: Rows) -> bool:
        """Whether any of the rows that the metric selects is lacking, so that it has a worst and a best case."""
        return any(row.status != "ok" or row.outcome == UNDECIDED for row in rows)

    def left_out(self, metric: Metric, rows: Rows) -> tuple[str, ...]:
        """The groups that the figure says nothing about, for page one."""
        return ()

    def context(self, metric: Metric, rows: Rows, sampling: Sampling) -> dict[str, Estimate]:
        """Figures that help to read the metric, and decide nothing."""
        return {}

    def caveats(self, estimate: Estimate, context: Mapping[str, Estimate]) -> list[str]:
        """What page one must say, where the figure alone would mislead."""
        return []


def count(cluster: Indexes) -> int:
    return int(cluster.max()) + 1


def flat(interval: Interval) -> bool:
    return interval.high - interval.low < 1e-12


def widest(first: Interval, *others: Interval) -> Interval:
    every = (first, *others)
    return replace(first, low=min(each.low for each in every), high=max(each.high for each in every))


def absent_class(truth: bool) -> str:
    return f"there are no {'positive' if truth else 'negative'} cases"


def smaller_class(metric: Metric, rows: Rows) -> int:
    """The number of clusters in the rarer class, on which a figure that needs both classes rests."""
    rows = select(metric, rows)
    return min(len({row.cluster for row in rows if row.truth == truth}) for truth in (True, False))


def class_problem(sample: Scores) -> Estimate | None:
    for truth in (True, False):
        if (cases := int((sample.truth == truth).sum())) < 2:
            reason = "one class has too few cases" if cases else absent_class(truth)
            return Estimate(n=len(sample.truth), reason=reason)
    return None


def found(interval: Interval, n: int, method: str) -> Estimate:
    return Estimate(value=interval.value, low=interval.low, high=interval.high, n=n, method=method)
