"""Proportions: Wilson's and Tango's intervals, widened by a bootstrap where items belong together."""

from compliance import statistics as stats
from compliance.estimators.base import NOTHING, OPPOSITE, Estimator, Sampling, flat, found, widest
from compliance.estimators.samples import Assumption, Rows, Tally, select, tally
from compliance.statistics import Interval, Statistic
from evidence.records.metrics import Estimate, Metric


class Proportion(Estimator):
    counts_trials = True

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        return proportion(tally(metric, rows, missing), sampling)

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        return paired_proportion(tally(metric, ours, missing), tally(metric, theirs, OPPOSITE[missing]), sampling)

    def values(self, metric: Metric, condition: str) -> tuple[float, float] | None:
        return None

    def size(self, metric: Metric, rows: Rows) -> int:
        # A missing row may belong to the denominator, so an outage cannot make a group too small to assess.
        bad, good = (tally(metric, select(metric, rows), assumed) for assumed in ("bad", "good"))
        return len(set(bad.cluster[bad.counted | good.counted].tolist()))


def proportion(sample: Tally, sampling: Sampling) -> Estimate:
    n = int(sample.counted.sum())
    if not n:
        return NOTHING
    plain = stats.wilson(int((sample.event & sample.counted).sum()), n, sampling.confidence)
    clusters = len(set(sample.cluster[sample.counted].tolist()))
    if clusters == n:
        return found(plain, n, "Wilson")
    if plain.value in (0, 1) or flat(drawn := sampling.resample(share(sample), sample.cluster)):
        return found(stats.wilson(plain.value * clusters, clusters, sampling.confidence), n, "Wilson on clusters")
    bound = sampling.zero_event_bound(clusters)
    unseen = Interval(plain.value, plain.value * (1 - bound), plain.value + (1 - plain.value) * bound)
    return found(widest(plain, drawn, unseen), n, "cluster bootstrap")


def paired_proportion(ours: Tally, theirs: Tally, sampling: Sampling) -> Estimate:
    n = int(min(ours.counted.sum(), theirs.counted.sum()))
    if not n:
        return NOTHING
    clusters = min(len(set(side.cluster[side.counted].tolist())) for side in (ours, theirs))
    same_items = bool((ours.counted == theirs.counted).all())
    floors = []
    if same_items:
        first, second = (side.event[side.counted].tolist() for side in (ours, theirs))
        floors.append(stats.paired_difference(first, second, sampling.confidence))
        if clusters == n:
            return found(floors[0], n, "Tango")
    drawn = sampling.resample_difference(share(ours), share(theirs), ours.cluster)
    value, bound = drawn.value, sampling.zero_event_bound(clusters)
    if flat(drawn):
        gains, losses = max(value, 0) * clusters, max(-value, 0) * clusters
        return found(stats.tango(gains, losses, clusters, sampling.confidence), n, "Tango on clusters")
    unseen = Interval(value, value - (1 + value) * bound, value + (1 - value) * bound)
    return found(widest(drawn, unseen, *floors), n, "paired bootstrap")


def share(sample: Tally) -> Statistic:
    return stats.resampled_mean(sample.event, sample.counted, sample.cluster)


BY_NAME: dict[str, Estimator] = {"proportion": Proportion()}
