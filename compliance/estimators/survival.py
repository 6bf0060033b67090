"""Statistics of censored times to an event, with score intervals.

A row's value is the risk by the horizon, and its target the rank of its time and whether that was the event. No event
shares a rank with a censoring. Its truth says whether the event came by the horizon, and is unknown if it was censored
before. Censoring is estimated from the rows at hand, so that a subgroup has its own.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from compliance.estimators.base import NOTHING, PERFECT, Estimator, smaller_class
from compliance.estimators.concordance import at_extreme, comparable, concordant
from compliance.estimators.influence import shared
from compliance.estimators.samples import Assumption, Rows, select
from compliance.estimators.score import Cases, Figure, ScoreEstimator, Side, effective, usable
from compliance.statistics import Flags, Floats, Indexes, Interval
from evidence.curves import kaplan_meier
from evidence.records.metrics import Estimate, Metric
from evidence.records.observations import Observation, Slot

_BEYOND_FOLLOW_UP = Estimate(reason="nobody was followed up to the horizon")


@dataclass(frozen=True)
class FollowUp:
    """What became of each case."""

    rank: Indexes
    event: Flags
    by_horizon: Flags
    """Whether the event came by the horizon."""
    lost: Flags
    """Whether it was censored before."""

    @classmethod
    def of(cls, slots: Sequence[Slot]) -> Self:
        rank = np.unique([slot.target[0] for slot in slots], return_inverse=True)[1]
        truth = np.array([slot.truth for slot in slots], float)
        return cls(rank, np.array([slot.target[1] for slot in slots], bool), truth == 1, np.isnan(truth))

    @cached_property
    def weight(self) -> Floats:
        """The inverse probability of being uncensored just before the event or the horizon. A lost case has none."""
        uncensored = np.append(1.0, kaplan_meier(self.rank, self.lost))[self.rank]
        return np.asarray(~self.lost / uncensored)

    @property
    def reaches_horizon(self) -> bool:
        return not self.lost[self.rank.argmax()]

    def through_weights(self, change: Floats) -> Floats:
        """Each case's influence on a figure by way of the weights, given how it changes with the log of each."""
        at_risk, lost = np.bincount(self.rank)[::-1].cumsum()[::-1], np.bincount(self.rank, self.lost)
        stake = (change.sum() - np.bincount(self.rank, change).cumsum()) / np.maximum(at_risk - lost, 1)
        return np.asarray(self.lost * stake[self.rank] - (stake * lost / at_risk).cumsum()[self.rank])

    def mean(self, values: Floats | Flags) -> tuple[float, Floats]:
        """The weighted mean, and each case's influence on it."""
        parts = self.weight * values / len(values)
        return float(parts.sum()), parts - parts.mean() + self.through_weights(parts)


@dataclass(frozen=True)
class _Linear:
    """A figure with each case's influence on it, and the share of it that is at stake in each."""

    value: float
    influence: Floats
    stake: Floats
    extremes: tuple[float, float] = (0.0, 1.0)


class _OfFollowUp(ScoreEstimator):
    """The intervals allow for a loss that falls on the cases with most at stake, such as the earliest events."""

    @abstractmethod
    def linear(self, metric: Metric, follow_up: FollowUp, risk: Floats, missing: Assumption) -> _Linear | Estimate:
        """`risk` is NaN where it is missing."""

    def events(self, follow_up: FollowUp) -> Flags:
        """Those that the figure rests on."""
        return follow_up.by_horizon

    def figure(
        self, metric: Metric, rows: Rows, cases: Cases, missing: Assumption, confidence: float
    ) -> tuple[Figure, int] | Estimate:
        among = usable(rows, missing)
        if not (rows := list(compress(rows, among))):
            return NOTHING
        follow_up = FollowUp.of(rows)
        found = self.linear(metric, follow_up, np.array([row.value for row in rows], float), missing)
        if isinstance(found, Estimate):
            return found
        by_cluster = np.bincount(cases.cluster[cases.item[among]], found.stake)
        trials = effective(by_cluster) / effective(found.stake) / float(found.stake.max())
        figure = replace(cases.figure(found.value, found.influence, among, found.extremes), trials=trials)
        return figure, int(self.events(follow_up).sum())

    def perfect_rows(self, metric: Metric, slots: Sequence[Slot]) -> list[Observation]:
        """The outcome itself, and for the lost cases their share of the events that were not seen."""
        follow_up = FollowUp.of(slots)
        unseen = float((follow_up.weight - 1) @ follow_up.by_horizon) / max(int(follow_up.lost.sum()), 1)
        return [slot.seen(PERFECT, value=unseen if slot.truth is None else float(slot.truth)) for slot in slots]

    def size(self, metric: Metric, rows: Rows) -> int:
        rows = select(metric, rows)
        return len({row.cluster for row in compress(rows, self.events(FollowUp.of(rows)))})


@dataclass(frozen=True)
class Concordance(_OfFollowUp):
    """The weighted share of pairs in which the case with the earlier event has the higher risk."""

    power: int
    """Of the censoring weights: 0 for Harrell's index over all follow-up, and 2 for Uno's up to the horizon."""

    def ranks(self, follow_up: FollowUp) -> Indexes:
        return follow_up.rank

    def events(self, follow_up: FollowUp) -> Flags:
        return follow_up.by_horizon if self.power else follow_up.event

    def linear(self, metric: Metric, follow_up: FollowUp, risk: Floats, missing: Assumption) -> _Linear | Estimate:
        rank, weight = self.ranks(follow_up), self.events(follow_up) * follow_up.weight**self.power
        if self.power and not follow_up.reaches_horizon:
            return _BEYOND_FOLLOW_UP
        if np.count_nonzero((pairs := comparable(rank, weight)).first) < 2:
            return Estimate(reason="there are too few events to compare with longer follow-up")
        bound = None
        if np.isnan(risk).any():
            bound, risk = at_extreme(rank, weight, risk, most=missing == "good")
        right = concordant(rank, weight, risk)
        value = right.total / pairs.total
        influence = right.either - value * pairs.either
        influence += follow_up.through_weights(self.power * (right.first - value * pairs.first))
        value = min(max(value if bound is None else bound / pairs.total, 0.0), 1.0)
        return _Linear(value, influence / pairs.total, pairs.either / pairs.total)

    def perfect_rows(self, metric: Metric, slots: Sequence[Slot]) -> list[Observation]:
        return [slot.seen(PERFECT, value=1 / (1 + slot.target[0])) for slot in slots]

    def caveats(self, estimate: Estimate, context: Mapping[str, Estimate]) -> list[str]:
        if self.power or estimate.high is None or estimate.high >= 0.5:
            return []
        return [
            "The scores run the wrong way: higher ones go with later events. They may be chances of survival, and "
            "were judged as risks."
        ]


class Auroc(Concordance):
    """The cumulative/dynamic AUROC: the cases with an event by the horizon against those without."""

    def ranks(self, follow_up: FollowUp) -> Indexes:
        return (~follow_up.by_horizon & ~follow_up.lost).astype(np.intp)

    def size(self, metric: Metric, rows: Rows) -> int:
        return smaller_class(metric, rows)


class Brier(_OfFollowUp):
    """Graf's (1999), at the horizon."""

    def linear(self, metric: Metric, follow_up: FollowUp, risk: Floats, missing: Assumption) -> _Linear | Estimate:
        if not follow_up.reaches_horizon:
            return _BEYOND_FOLLOW_UP
        errors = np.nan_to_num((risk - follow_up.by_horizon) ** 2, nan=float(missing == "bad"))
        return _Linear(*follow_up.mean(errors), follow_up.weight / len(risk))


class ObservedOverExpected(_OfFollowUp):
    """Kaplan and Meier's risk by the horizon, over the mean predicted risk."""

    def linear(self, metric: Metric, follow_up: FollowUp, risk: Floats, missing: Assumption) -> _Linear | Estimate:
        if not follow_up.reaches_horizon:
            return _BEYOND_FOLLOW_UP
        observed, influence = follow_up.mean(follow_up.by_horizon)
        if np.isnan(risk).any():
            risk = np.nan_to_num(risk, nan=_assumed_risk(metric, observed, risk, missing))
        if (expected := float(risk.mean())) < 1e-12:
            return Estimate(reason="every risk is 0")
        ratio = observed / expected
        influence = (influence - ratio * (risk - expected) / len(risk)) / expected
        # One case may have the event at a risk of 0, or a risk of 1 and no event.
        extremes = ratio - ratio / expected, ratio + 1 / expected
        return _Linear(ratio, influence, follow_up.weight / len(risk), extremes)

    def difference(self, metric: Metric, ours: Side, theirs: Side, confidence: float) -> Interval:
        """The change in the distance from 1. It is the larger of x and -x, so these ends hold on either side."""
        signs, figures = (1, -1), (ours.figure, theirs.figure)
        span = max(abs(end - each.value) for each in figures for end in each.extremes)

        def signed(one: int, two: int) -> Interval:
            change = ours.figure.scaled(one, -one).less(theirs.figure.scaled(two, -two))
            room = span if one == two else 2 * span
            change = replace(change, extremes=(change.value - room, change.value + room))
            return change.interval(shared(confidence, 2))

        ends = {(one, two): signed(one, two) for one in signs for two in signs}
        low = min(max(ends[one, two].low for one in signs) for two in signs)
        high = max(min(ends[one, two].high for two in signs) for one in signs)
        return Interval(abs(ours.figure.value - 1) - abs(theirs.figure.value - 1), low, high)


def _assumed_risk(metric: Metric, observed: float, risk: Floats, missing: Assumption) -> float:
    """The missing risks at their worst or best for the ratio."""
    if metric.target is None:
        return float((missing == "bad") == (metric.better == "higher"))
    events, known, absent = observed * len(risk), float(np.nansum(risk)), int(np.isnan(risk).sum())
    if missing == "good":
        return min(max((events - known) / absent, 0.0), 1.0)
    return max((0.0, 1.0), key=lambda each: abs(events / max(known + each * absent, 1e-300) - 1))


BY_NAME: dict[str, Estimator] = {
    "survival.harrell": Concordance(power=0),
    "survival.uno": Concordance(power=2),
    "survival.auroc": Auroc(power=1),
    "survival.brier": Brier(),
    "survival.observed_over_expected": ObservedOverExpected(),
}
