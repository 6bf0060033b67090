"""The closed set of estimators. Changing a result needs a new `ESTIMATORS` number, with the old code kept."""

from dataclasses import dataclass, replace

import numpy as np

from compliance import statistics as stats
from compliance.point_scores import point_score
from compliance.samples import Assumption, Rows, Scores, Tally, pair, scores, select, tally
from compliance.statistics import Indexes, Interval, Statistic
from evidence.metrics import Estimate, Metric

ESTIMATORS = 1
"""Stands for all that `verify` recomputes: these, the gate, the checks of observations, and what is withheld."""

NO_INTERVAL = "no interval"
_OPPOSITE: dict[Assumption, Assumption] = {"ignored": "ignored", "bad": "good", "good": "bad"}
_NOTHING = Estimate(n=0, reason="nothing was observed that it applies to")


@dataclass(frozen=True)
class Estimators:
    confidence: float = 0.95
    seed: int = 0

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption = "ignored") -> Estimate:
        rows = select(metric, rows)
        if not any(row.status == "ok" or missing != "ignored" for row in rows):
            return _NOTHING if metric.truth is None else Estimate(n=0, reason=_absent_class(metric.truth))
        if metric.estimator == "proportion":
            return self._proportion(tally(metric, rows, missing))
        if metric.estimator == "auroc":
            return self._auroc(scores(rows, missing))
        if metric.estimator == "brier":
            sample = scores(rows, missing)
            return _estimate(self._resample(_brier(sample), sample.cluster), len(sample.risk), "bootstrap")
        value = point_score(metric.estimator, rows, missing)
        if value is None:
            return Estimate(reason="the rows drawn lack one of the two classes")
        return Estimate(value=value, n=len({row.item for row in rows if row.status == "ok"}), method=NO_INTERVAL)

    def compare(self, metric: Metric, candidate: Rows, baseline: Rows, missing: Assumption = "ignored") -> Estimate:
        """Candidate minus baseline. `missing` is assumed of the candidate, and its opposite of the baseline."""
        candidate, baseline = select(metric, candidate), select(metric, baseline)
        ours, theirs = pair(candidate, baseline)
        if missing == "ignored":
            ours, theirs = pair(*([row for row in side if row.status == "ok"] for side in (ours, theirs)))
        if not ours:
            return Estimate(n=0, reason="the two versions have no probe in common")
        # Names may have been hashed in one exam and not in the other.
        theirs = [
            row if row.item == twin.item else row.model_copy(update={"item": twin.item})
            for row, twin in zip(theirs, ours, strict=True)
        ]
        opposite = _OPPOSITE[missing]
        if metric.estimator == "proportion":
            return self._paired_proportion(tally(metric, ours, missing), tally(metric, theirs, opposite))
        if metric.estimator == "auroc":
            return self._paired_auroc(scores(ours, missing), scores(theirs, opposite))
        if metric.estimator == "brier":
            first, second = scores(ours, missing), scores(theirs, opposite)
            interval = self._resample_difference(_brier(first), _brier(second), first.cluster)
            return _estimate(interval, len(first.risk), "paired bootstrap")
        if metric.estimator == "ece":  # the published scores instead take each version's own training rows
            candidate, baseline = ours, theirs
        mine, other = self.estimate(metric, candidate, missing), self.estimate(metric, baseline, opposite)
        if mine.value is None or other.value is None:
            return Estimate(reason=mine.reason or other.reason)
        return Estimate(value=mine.value - other.value, n=mine.n, method=NO_INTERVAL)

    def _proportion(self, sample: Tally) -> Estimate:
        n = int(sample.counted.sum())
        if not n:
            return _NOTHING
        plain = stats.wilson(int((sample.event & sample.counted).sum()), n, self.confidence)
        clusters = len(set(sample.cluster[sample.counted].tolist()))
        if clusters == n:
            return _estimate(plain, n, "Wilson")
        drawn = self._resample(_share(sample), sample.cluster)
        if _flat(drawn) or plain.value in (0, 1):
            return _estimate(stats.wilson(plain.value * clusters, clusters, self.confidence), n, "Wilson on clusters")
        doubt = self._doubt(clusters)
        unseen = Interval(plain.value, plain.value * (1 - doubt), plain.value + (1 - plain.value) * doubt)
        return _estimate(_widest(plain, drawn, unseen), n, "cluster bootstrap")

    def _paired_proportion(self, ours: Tally, theirs: Tally) -> Estimate:
        n = int(min(ours.counted.sum(), theirs.counted.sum()))
        if not n:
            return _NOTHING
        clusters = min(len(set(side.cluster[side.counted].tolist())) for side in (ours, theirs))
        same_items = bool((ours.counted == theirs.counted).all())
        floors = []
        if same_items:
            first, second = (side.event[side.counted].tolist() for side in (ours, theirs))
            floors.append(stats.paired_difference(first, second, self.confidence))
            if clusters == n:
                return _estimate(floors[0], n, "Tango")
        drawn = self._resample_difference(_share(ours), _share(theirs), ours.cluster)
        value, doubt = drawn.value, self._doubt(clusters)
        if _flat(drawn):
            gains, losses = max(value, 0) * clusters, max(-value, 0) * clusters
            return _estimate(stats.tango(gains, losses, clusters, self.confidence), n, "Tango on clusters")
        unseen = Interval(value, value - (1 + value) * doubt, value + (1 - value) * doubt)
        return _estimate(_widest(drawn, unseen, *floors), n, "paired bootstrap")

    def _auroc(self, sample: Scores) -> Estimate:
        if problem := _class_problem(sample):
            return problem
        n, plain = len(sample.risk), stats.delong(sample.truth, sample.risk, self.confidence)
        if _count(sample.cluster) == n:
            return _estimate(plain, n, "Wilson on the smaller class" if plain.value in (0, 1) else "DeLong")
        if plain.value in (0, 1):
            smaller = min(len(set(sample.cluster[side].tolist())) for side in (sample.truth, ~sample.truth))
            return _estimate(stats.wilson(plain.value * smaller, smaller, self.confidence), n, "Wilson on clusters")
        return _estimate(_widest(plain, self._resample(_area(sample), sample.cluster)), n, "cluster bootstrap")

    def _paired_auroc(self, ours: Scores, theirs: Scores) -> Estimate:
        if problem := _class_problem(ours):
            return problem
        n, plain = len(ours.risk), stats.paired_delong(ours.truth, ours.risk, theirs.risk, self.confidence)
        if _count(ours.cluster) == n:
            return _estimate(plain, n, "paired DeLong")
        drawn = self._resample_difference(_area(ours), _area(theirs), ours.cluster)
        return _estimate(_widest(plain, drawn), n, "paired bootstrap")

    def _resample(self, statistic: Statistic, cluster: Indexes) -> Interval:
        return stats.bootstrap(statistic, _count(cluster), self.confidence, self.seed)

    def _resample_difference(self, ours: Statistic, theirs: Statistic, cluster: Indexes) -> Interval:
        return stats.bootstrap(
            lambda draws: ours(draws) - theirs(draws), _count(cluster), self.confidence, self.seed, floor=-1.0
        )

    def _doubt(self, clusters: int) -> float:
        """The share of clusters that could be unlike all those seen.

        A bootstrap cannot draw what it never saw, so without this one failure would look surer than none.
        """
        return stats.wilson(0, clusters, self.confidence).high


def _share(sample: Tally) -> Statistic:
    return stats.resampled_mean(sample.event, sample.counted, sample.cluster)


def _area(sample: Scores) -> Statistic:
    return stats.resampled_auroc(sample.truth, sample.risk, sample.cluster)


def _brier(sample: Scores) -> Statistic:
    errors = (sample.risk.clip(0, 1) - sample.truth) ** 2
    return stats.resampled_mean(errors, np.ones(len(errors), dtype=bool), sample.cluster)


def _count(cluster: Indexes) -> int:
    return int(cluster.max()) + 1


def _flat(interval: Interval) -> bool:
    return interval.high - interval.low < 1e-12


def _widest(first: Interval, *others: Interval) -> Interval:
    every = (first, *others)
    return replace(first, low=min(each.low for each in every), high=max(each.high for each in every))


def _absent_class(truth: bool) -> str:
    return f"there are no {'positive' if truth else 'negative'} cases"


def _class_problem(sample: Scores) -> Estimate | None:
    for truth in (True, False):
        if (count := int((sample.truth == truth).sum())) < 2:
            reason = "one class has too few cases" if count else _absent_class(truth)
            return Estimate(n=len(sample.truth), reason=reason)
    return None


def _estimate(interval: Interval, n: int, method: str) -> Estimate:
    return Estimate(value=interval.value, low=interval.low, high=interval.high, n=n, method=method)
