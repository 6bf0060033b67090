"""The figures that are means of bounded parts, with score intervals.

Each takes its point value and its other traits from the estimator that it succeeds. Where cases are independent and
each counts 0 or 1, Wilson's and Tango's intervals are score intervals already, and are kept.
"""

from dataclasses import replace

import numpy as np

from compliance.estimators.base import (
    NOTHING,
    OPPOSITE,
    PERFECT,
    Estimator,
    Sampling,
    class_problem,
    found,
    smaller_class,
    widest,
)
from compliance.estimators.calibration import NetBenefit, decisions, too_few
from compliance.estimators.risks import Auroc, Brier
from compliance.estimators.samples import Assumption, Rows, Tally, scores, tally
from compliance.estimators.score import Cases, Figure, ScoreEstimator, Side, effective, named, usable
from compliance.estimators.security import Balanced, by_class, interval_of
from compliance.estimators.shares import Proportion, proportion
from compliance.estimators.stays import NONE_CAUGHT, AlertRate, LeadTime
from compliance.estimators.stress import ImageGain, arms
from compliance.statistics import Interval, components, paired_difference
from evidence.records.metrics import POSSIBLE_ALERTS, Estimate, Metric
from evidence.records.observations import Observation, Slot

_BY_CLUSTER = "score, by cluster"


class ScoreAuroc(ScoreEstimator, Auroc):
    """The AUROC, with a score interval."""

    def figure(
        self, metric: Metric, rows: Rows, cases: Cases, missing: Assumption, confidence: float
    ) -> tuple[Figure, int] | Estimate:
        sample = scores(rows, missing)
        return class_problem(sample) or (
            cases.auroc(sample.truth, sample.risk, usable(rows, missing)),
            len(sample.risk),
        )

    def difference(self, metric: Metric, ours: Side, theirs: Side, confidence: float) -> Interval:
        """An outright miss loses only the pairs that the other version ranked rightly, which sets the extremes.

        Where few cases differ, the misses might all be of cases that had every pair right, which sets the least width.
        """
        change = ours.figure.less(theirs.figure)
        at_stake = replace(change, extremes=(-_at_stake(theirs), _at_stake(ours)))
        unseen = replace(change, influence=np.zeros_like(change.influence))
        return widest(at_stake.interval(confidence), unseen.interval(confidence))


def _at_stake(side: Side) -> float:
    """The variance that misses add for each unit of AUROC lost: a case's share of pairs right, weighted by itself."""
    sample = scores(side.rows, side.missing)
    shares = components(sample.truth, sample.risk)
    return max(float(each @ each / each.sum()) if each.any() else 0.0 for each in shares)


class ScoreBrier(ScoreEstimator, Brier):
    def figure(
        self, metric: Metric, rows: Rows, cases: Cases, missing: Assumption, confidence: float
    ) -> tuple[Figure, int] | Estimate:
        sample = scores(rows, missing)
        return cases.mean((sample.risk.clip(0, 1) - sample.truth) ** 2, usable(rows, missing)), len(sample.risk)


class Mean(ScoreEstimator):
    """The plain mean of the rows' values, which lie between the metric's `minimum` and `maximum`."""

    def figure(
        self, metric: Metric, rows: Rows, cases: Cases, missing: Assumption, confidence: float
    ) -> tuple[Figure, int] | Estimate:
        counted, assumed = usable(rows, missing), metric.bounds[(missing == "good") == (metric.better == "higher")]
        values = np.array([assumed if row.value is None else row.value for row in rows])[counted]
        return cases.mean(values, counted, metric.bounds), len(values)

    def perfect(self, metric: Metric, slot: Slot) -> Observation:
        return slot.seen(PERFECT, value=metric.bounds[metric.better == "higher"])

    def values(self, metric: Metric, condition: str) -> tuple[float, float]:
        return metric.bounds


class ScoreLeadTime(ScoreEstimator, LeadTime):
    def figure(
        self, metric: Metric, rows: Rows, cases: Cases, missing: Assumption, confidence: float
    ) -> tuple[Figure, int] | Estimate:
        hours = self.hours(metric, rows, missing)
        if not (caught := ~np.isnan(hours)).any():
            return NONE_CAUGHT
        return cases.mean(hours[caught], caught, metric.bounds), int(caught.sum())


class ScoreNetBenefit(ScoreEstimator, NetBenefit):
    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        return (NetBenefit if _independent(rows) else ScoreEstimator).estimate(self, metric, rows, missing, sampling)

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        method = NetBenefit if _independent(ours) else ScoreEstimator
        return method.compare(self, metric, ours, theirs, missing, sampling)

    def figure(
        self, metric: Metric, rows: Rows, cases: Cases, missing: Assumption, confidence: float
    ) -> tuple[Figure, int] | Estimate:
        truth, flagged, _ = decisions(rows, missing)
        benefit = flagged * np.where(truth, 1.0, metric.bounds[0])
        return too_few(truth) or (cases.mean(benefit, usable(rows, missing), metric.bounds), len(truth))

    def span(self, metric: Metric) -> float:
        return max(1.0, -metric.bounds[0])

    def size(self, metric: Metric, rows: Rows) -> int:
        return smaller_class(metric, rows)


class ScoreProportion(Proportion):
    """A proportion: Wilson's and Tango's intervals for independent items, and a score interval for clusters."""

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        sample = tally(metric, rows, missing)
        if _unclustered(sample):
            return proportion(sample, sampling)
        return found(_share(sample).interval(sampling.confidence), int(sample.counted.sum()), _BY_CLUSTER)

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        return _paired_share(tally(metric, ours, missing), tally(metric, theirs, OPPOSITE[missing]), sampling)


class ScoreBalanced(Balanced):
    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        classes = by_class(metric, rows, missing)
        if _independent(rows) or not all(each.counted.any() for each in classes):
            return super().estimate(metric, rows, missing, sampling)
        return found(_balanced(classes).interval(sampling.confidence), len(classes[0].event), _BY_CLUSTER)

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        first, second = by_class(metric, ours, missing), by_class(metric, theirs, OPPOSITE[missing])
        if _independent(ours) or not all(each.counted.any() for each in first):
            return super().compare(metric, ours, theirs, missing, sampling)
        change = _balanced(first).less(_balanced(second))
        return found(change.interval(sampling.confidence), len(first[0].event), f"paired {_BY_CLUSTER}")

    def size(self, metric: Metric, rows: Rows) -> int:
        return smaller_class(metric, rows)


class ScoreImageGain(ImageGain):
    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        return _paired_share(*arms(rows, missing), sampling)

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        (seen, blind), (their_seen, their_blind) = arms(ours, missing), arms(theirs, OPPOSITE[missing])
        if not len(seen.event):
            return NOTHING
        change = _share(seen).less(_share(blind)).less(_share(their_seen).less(_share(their_blind)))
        return found(change.interval(sampling.confidence), len(seen.event), named("paired score", seen.cluster))


class ScoreAlertRate(AlertRate):
    """The extreme is a stay in which the model alerts at every chance. The earlier interval is the least width."""

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        plain = super().estimate(metric, rows, missing, sampling)
        return self._widened(plain, metric, rows, (), missing, sampling)

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        plain = super().compare(metric, ours, theirs, missing, sampling)
        return self._widened(plain, metric, ours, theirs, missing, sampling)

    def _widened(
        self, plain: Estimate, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling
    ) -> Estimate:
        mine, other = self.rate(metric, ours, missing), self.rate(metric, theirs, OPPOSITE[missing]) if theirs else None
        lengths = [row for row in ours if row.condition == metric.conditions[2] and row.status == "ok"]
        possible = np.array([row.sums.get(POSSIBLE_ALERTS, (0.0,))[0] for row in lengths])
        if mine is None or plain.value is None or not possible.any():
            return plain
        cases, _ = Cases.of(lengths)
        most = 100 * float(possible.sum()) / sum(row.value or 0.0 for row in lengths)
        influence = mine[0].influence - other[0].influence if other else mine[0].influence
        trials = effective(np.bincount(cases.cluster, possible))
        rate = Figure(plain.value, influence, np.arange(len(influence)), trials, (-most if other else 0.0, most))
        interval = widest(interval_of(plain), rate.interval(sampling.confidence))
        return found(interval, mine[2], f"paired {_BY_CLUSTER}" if other else _BY_CLUSTER)


def _independent(rows: Rows) -> bool:
    return len({row.cluster for row in rows}) == len({row.item for row in rows})


def _unclustered(sample: Tally) -> bool:
    return len(set(sample.cluster[sample.counted].tolist())) == int(sample.counted.sum())


def _share(sample: Tally) -> Figure:
    return Cases(np.arange(len(sample.event)), sample.cluster).mean(sample.event[sample.counted], sample.counted)


def _balanced(classes: list[Tally]) -> Figure:
    return (_share(classes[0]) + _share(classes[1])).scaled(0.5)


def _paired_share(ours: Tally, theirs: Tally, sampling: Sampling) -> Estimate:
    n, same_items = int(min(ours.counted.sum(), theirs.counted.sum())), bool((ours.counted == theirs.counted).all())
    if not n:
        return NOTHING
    if same_items and _unclustered(ours):
        first, second = (side.event[side.counted].tolist() for side in (ours, theirs))
        return found(paired_difference(first, second, sampling.confidence), n, "Tango")
    change = _share(ours).less(_share(replace(theirs, cluster=ours.cluster)))
    return found(change.interval(sampling.confidence), n, named("paired score", ours.cluster))


BY_NAME: dict[str, Estimator] = {
    "mean": Mean(),
    "proportion.v2": ScoreProportion(),
    "auroc.v2": ScoreAuroc(),
    "brier.v2": ScoreBrier(),
    "balanced.v2": ScoreBalanced(),
    "net_benefit.v2": ScoreNetBenefit(),
    "lead_time.v2": ScoreLeadTime(),
    "alert_rate.v2": ScoreAlertRate(),
    "stress.image_gain.v2": ScoreImageGain(),
}
