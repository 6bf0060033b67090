"""The estimators of the `stress` audit."""

from dataclasses import replace

import numpy as np

from compliance import statistics as stats
from compliance.estimators.base import NO_INTERVAL, NOTHING, OPPOSITE, Estimator, Sampling, count, found, widest
from compliance.estimators.samples import Assumption, Rows, Tally, clusters
from compliance.estimators.shares import paired_proportion
from evidence.records import fragilities
from evidence.records.fragilities import CORRECT, NEEDS_IMAGE, PLAIN, TEXT_ONLY, WRONG
from evidence.records.metrics import Estimate, Metric
from evidence.records.observations import Observation, Slot


class Score(Estimator):
    """A published score, and so without an interval."""

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        value = fragilities.score(fragilities.fragilities(rows, missing))
        if value is None:
            return Estimate(n=0, reason="nothing was answered with an image")
        return Estimate(value=value, n=sum(row.condition == TEXT_ONLY for row in rows), method=NO_INTERVAL)

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        mine = self.estimate(metric, ours, missing, sampling)
        other = self.estimate(metric, theirs, OPPOSITE[missing], sampling)
        if mine.value is None or other.value is None:
            return Estimate(n=0, reason=mine.reason or other.reason)
        return mine.model_copy(update={"value": mine.value - other.value})

    def perfect(self, metric: Metric, slot: Slot) -> Observation:
        return slot.seen(WRONG if slot.condition == NEEDS_IMAGE else CORRECT)


class ImageGain(Estimator):
    """Accuracy with the image less accuracy without it, paired by item."""

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        return paired_proportion(*arms(rows, missing), sampling)

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        (seen, blind), (their_seen, their_blind) = arms(ours, missing), arms(theirs, OPPOSITE[missing])
        if not len(seen.event):
            return NOTHING
        changes = (seen.event.astype(float) - blind.event) - (their_seen.event.astype(float) - their_blind.event)
        drawn = sampling.resample(stats.resampled_mean(changes, seen.counted, seen.cluster), seen.cluster, (-2, 2))
        bound = sampling.zero_event_bound(count(seen.cluster))
        unseen = replace(drawn, low=max(-2.0, drawn.value - bound), high=min(2.0, drawn.value + bound))
        return found(widest(drawn, unseen), len(changes), "paired bootstrap")

    def perfect(self, metric: Metric, slot: Slot) -> Observation:
        return slot.seen(CORRECT if slot.condition == PLAIN else WRONG)


def arms(rows: Rows, missing: Assumption) -> tuple[Tally, Tally]:
    """Which items were right with the image, and which without."""
    usable = fragilities.by_condition(row for row in rows if row.status == "ok" or missing != "ignored")
    seen, blind = usable.get(PLAIN, {}), usable.get(TEXT_ONLY, {})
    items = [item for item in blind if item in seen]
    cluster = clusters([seen[item] for item in items])

    def arm(side: dict[str, Observation], if_missing: bool) -> Tally:
        right = [fragilities.is_right(side[item], if_missing) for item in items]
        return Tally(np.array(right, dtype=bool), np.ones(len(items), dtype=bool), cluster)

    return arm(seen, missing == "good"), arm(blind, missing == "bad")


BY_NAME: dict[str, Estimator] = {"stress.score": Score(), "stress.image_gain": ImageGain()}
