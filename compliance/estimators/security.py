"""The estimators of the `security` audit: balanced accuracy, membership in the worst class, and a median distance."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from compliance import statistics as stats
from compliance.estimators.base import OPPOSITE, Estimator, Sampling, absent_class, count, found, widest
from compliance.estimators.influence import shared
from compliance.estimators.samples import Assumption, Rows, Tally, clusters, numbered, scores, tally
from compliance.estimators.score import effective, reach
from compliance.estimators.shares import paired_proportion, proportion, share
from compliance.statistics import Flags, Floats, Indexes, Interval, Statistic
from evidence.records.metrics import Estimate, Metric
from evidence.records.observations import Observation, Slot


class Balanced(Estimator):
    """The mean of the two classes' proportions, so that siding with the commoner class earns one half."""

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        classes = by_class(metric, rows, missing)
        parts = [proportion(each, sampling) for each in classes]
        return _mean(parts, classes, _balanced(classes), sampling, floor=0.0, method="Wilson for each class")

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        first, second = by_class(metric, ours, missing), by_class(metric, theirs, OPPOSITE[missing])
        parts = [paired_proportion(*pair, sampling) for pair in zip(first, second, strict=True)]
        mine, other = _balanced(first), _balanced(second)
        return _mean(parts, first, lambda draws: mine(draws) - other(draws), sampling, -1.0, "Tango for each class")


def by_class(metric: Metric, rows: Rows, missing: Assumption) -> list[Tally]:
    sample = tally(metric, rows, missing)
    items = {row.item: bool(row.truth) for row in rows if row.status == "ok" or missing != "ignored"}
    positive = np.array(list(items.values()), dtype=bool)
    return [replace(sample, counted=positive == truth) for truth in (True, False)]


def _balanced(classes: Sequence[Tally]) -> Statistic:
    positives, negatives = map(share, classes)
    return lambda draws: (positives(draws) + negatives(draws)) / 2


def _mean(
    parts: Sequence[Estimate], classes: Sequence[Tally], drawn: Statistic, sampling: Sampling, floor: float, method: str
) -> Estimate:
    cluster = classes[0].cluster
    for part, truth in zip(parts, (True, False), strict=True):
        if part.value is None:
            return Estimate(n=len(cluster), reason=absent_class(truth))
    total = _sum(*map(interval_of, parts))
    mean = Interval(total.value / 2, total.low / 2, total.high / 2)
    if set(cluster[classes[0].counted].tolist()) & set(cluster[classes[1].counted].tolist()):
        # A patient with rows of both classes ties the two proportions together.
        return found(widest(mean, sampling.resample(drawn, cluster, (floor, 1.0))), len(cluster), "cluster bootstrap")
    return found(mean, len(cluster), method if count(cluster) == len(cluster) else "cluster bootstrap")


class _WorstClass(Estimator):
    """How well members (`truth`) are told from others, in whichever of the metric's conditions it goes best.

    Two versions share their non-members, and their members only if trained alike.
    """

    paired = False
    name: str

    @abstractmethod
    def _one(self, metric: Metric, each: "_Class", confidence: float) -> Interval: ...

    @abstractmethod
    def _difference(self, metric: Metric, ours: "_Class", theirs: "_Class", confidence: float) -> Interval: ...

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        classes = _classes(metric, rows, missing)
        if problem := _too_few(classes):
            return problem
        parts = [self._one(metric, each, sampling.confidence) for each in classes]
        # Either class could raise the lower end by luck, so they share its error rate.
        low = max(self._one(metric, each, shared(sampling.confidence, len(classes))).low for each in classes)
        worst = Interval(max(part.value for part in parts), low, max(part.high for part in parts))
        return found(worst, sum(len(each.patients) for each in classes), self.name)

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        # Where ours are one subgroup, theirs are narrowed to it by label, as their members may be other patients.
        group = set.intersection(*(set(row.tags.items()) for row in ours))
        theirs = [row for row in theirs if group <= row.tags.items()]
        first, second = _classes(metric, ours, missing), _classes(metric, theirs, OPPOSITE[missing])
        if problem := _too_few(first) or _too_few(second):
            return problem
        level = shared(sampling.confidence, len(first))
        table = [[self._difference(metric, mine, other, level) for other in second] for mine in first]
        # max(a) - max(b) is the largest over a of the smallest over b.
        ends = (max(min(getattr(cell, end) for cell in row) for row in table) for end in ("value", "low", "high"))
        return found(Interval(*ends), sum(len(each.patients) for each in first), self.name)

    def perfect_rows(self, metric: Metric, slots: Sequence[Slot]) -> list[Observation]:
        """Scores spread alike over members and others. Tied ones would promise a certainty that no model reaches."""
        strata: dict[object, list[Slot]] = {}
        for slot in slots:
            strata.setdefault((slot.condition, slot.truth, *slot.tags.items()), []).append(slot)
        return [slot.seen(value=(n + 0.5) / len(each)) for each in strata.values() for n, slot in enumerate(each)]


class _Class:
    def __init__(self, rows: Rows, missing: Assumption) -> None:
        self.patients = [row.cluster for row in rows if row.status == "ok" or missing != "ignored"]
        self.sample = scores(rows, OPPOSITE[missing])  # a good ranking is here the bad case


def _classes(metric: Metric, rows: Rows, missing: Assumption) -> list[_Class]:
    return [_Class([row for row in rows if row.condition == each], missing) for each in metric.conditions]


def _too_few(classes: Sequence[_Class]) -> Estimate | None:
    if all(min(each.sample.truth.sum(), (~each.sample.truth).sum()) >= 2 for each in classes):
        return None
    return Estimate(
        n=sum(len(each.patients) for each in classes), reason="one class has too few training or test cases"
    )


class MembershipAuc(_WorstClass):
    name = "DeLong, worse class"

    def _one(self, metric: Metric, each: _Class, confidence: float) -> Interval:
        area, pulls = _influence(each)
        if area in (0, 1):
            smaller = min(_effective(each, side) for side in (True, False))
            return stats.wilson(area * smaller, smaller, confidence)
        half = stats.z_score(confidence) * math.hypot(*pulls.values()) / (area * (1 - area))
        odds = area / (1 - area)
        return Interval(area, odds / (odds + math.exp(half)), odds / (odds + math.exp(-half)))

    def _difference(self, metric: Metric, ours: _Class, theirs: _Class, confidence: float) -> Interval:
        """DeLong's variance, in which a patient whom both sat counts once."""
        (mine, my_pull), (other, other_pull) = _influence(ours), _influence(theirs)
        pulls = (my_pull.get(patient, 0.0) - other_pull.get(patient, 0.0) for patient in my_pull | other_pull)
        half = stats.z_score(confidence) * math.hypot(*pulls)
        return Interval(mine - other, max(-1.0, mine - other - half), min(1.0, mine - other + half))


class ScoreMembershipAuc(MembershipAuc):
    """The extreme is a member who is given away outright."""

    name = "score, worse class"

    def _one(self, metric: Metric, each: _Class, confidence: float) -> Interval:
        area, pulls = _influence(each)
        return _scored(area, pulls.values(), (area, 1 - area), [each], confidence)

    def _difference(self, metric: Metric, ours: _Class, theirs: _Class, confidence: float) -> Interval:
        (mine, my_pull), (other, other_pull) = _influence(ours), _influence(theirs)
        pulls = (my_pull.get(patient, 0.0) - other_pull.get(patient, 0.0) for patient in my_pull | other_pull)
        return _scored(mine - other, pulls, (1 + mine - other, 1 - mine + other), [ours, theirs], confidence)


def _scored(
    value: float, pulls: Iterable[float], rooms: tuple[float, float], classes: Sequence[_Class], confidence: float
) -> Interval:
    trials = min(_effective(each, side) for each in classes for side in (True, False))
    down, up = reach(math.hypot(*pulls) ** 2, np.array(rooms), trials, stats.z_score(confidence)).tolist()
    return Interval(value, value - down, value + up)


def _influence(each: _Class) -> tuple[float, dict[str, float]]:
    """The AUC, and each patient's pull on it. Their squares add up to DeLong's variance, clustered."""
    member, score = each.sample.truth, each.sample.risk
    area, pulls = stats.auroc(member, score), np.empty(len(score))
    for side, sign in ((member, 1), (~member, -1)):
        others, own = np.sort(sign * score[~side]), sign * score[side]
        beaten = (np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")) / (2 * len(others))
        pulls[side] = (beaten - area) / math.sqrt(len(own) * (len(own) - 1))
    return area, dict(zip(dict.fromkeys(each.patients), np.bincount(each.sample.cluster, pulls).tolist(), strict=True))


def _effective(each: _Class, member: bool) -> int:
    """How many independent rows these are worth if one patient's rows all say the same (Kish)."""
    sizes = np.bincount(each.sample.cluster[each.sample.truth == member])
    return int(sizes.sum() ** 2 // (sizes**2).sum())


class MembershipTpr(_WorstClass):
    name = "order statistics and Wilson, worse class"
    stepwise = True

    def _one(self, metric: Metric, each: _Class, confidence: float) -> Interval:
        """The cut-off rests on a handful of non-members, so its uncertainty is added to that of the share above it."""
        member, score, rate = each.sample.truth, each.sample.risk, metric.parameters["fpr"]
        members, others = score[member], np.sort(score[~member])[::-1]
        value, inside, outside = _exposed(members, others, rate), _effective(each, True), _effective(each, False)
        fewest, most = _binomial_range(outside, rate, confidence)
        strict = min(value, _exposed(members, others, (fewest - 1) / outside)) if fewest else 0.0
        lax = max(value, _exposed(members, others, most / outside))
        low = stats.wilson(strict * inside, inside, confidence).low
        high = stats.wilson(lax * inside, inside, confidence).high
        return Interval(value, low, high)

    def _difference(self, metric: Metric, ours: _Class, theirs: _Class, confidence: float) -> Interval:
        mine, other = (self._one(metric, each, confidence) for each in (ours, theirs))
        return _sum(mine, Interval(-other.value, -other.high, -other.low))


def _exposed(members: Floats, descending: Floats, rate: float) -> float:
    """The share of members named when this share of the others is too. Ties are broken by lot."""
    if rate >= 1:
        return 1.0
    accused = rate * len(descending)
    cut = descending[int(accused + 1e-9)]
    lot = max(0.0, accused - (descending > cut).sum()) / (descending == cut).sum()
    return min(1.0, float((members > cut).mean() + lot * (members == cut).mean()))


class BoundaryDistance(Estimator):
    """The median of the distances found. A row that is `ok` but has no value is a search that found nothing.

    Such a search earns nothing: it can only raise the upper end, and if most are so there is no figure.
    """

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        distances, cluster = _distances(metric, rows, missing)
        if problem := _mostly_unfound(distances):
            return problem
        far, known = metric.bounds[1], ~np.isnan(distances)
        median = _median(distances[known], cluster[known], far, sampling)
        if not known.all():
            median = replace(median, high=_median(np.where(known, distances, far), cluster, far, sampling).high)
        return found(median, int(known.sum()), "order statistics" if count(cluster) == len(cluster) else "bootstrap")

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        (mine, cluster), (other, _) = _distances(metric, ours, missing), _distances(metric, theirs, OPPOSITE[missing])
        if problem := _mostly_unfound(mine) or _mostly_unfound(other):
            return problem
        far, kept = metric.bounds[1], ~(np.isnan(mine) & np.isnan(other))
        mine, other, cluster = mine[kept], np.nan_to_num(other[kept], nan=far), numbered(cluster[kept])

        def difference(unfound: Floats | float) -> Interval:
            first = _resampled_median(np.where(np.isnan(mine), unfound, mine), cluster)
            return sampling.resample_difference(first, _resampled_median(other, cluster), cluster, far)

        interval = widest(difference(other), difference(far)) if np.isnan(mine).any() else difference(other)
        return found(interval, len(mine), "paired bootstrap")

    def perfect(self, metric: Metric, slot: Slot) -> Observation:
        return slot.seen(value=metric.bounds[1])

    def values(self, metric: Metric, condition: str) -> tuple[float, float]:
        return metric.bounds


class ScoreBoundaryDistance(BoundaryDistance):
    """Between versions, the extreme is a case that crosses the median, which then moves by one place."""

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        plain = super().compare(metric, ours, theirs, missing, sampling)
        if plain.value is None:
            return plain
        drawn, z = interval_of(plain), stats.z_score(sampling.confidence)
        # A median's own interval spans z * sqrt(n) places, which tells how far n places would reach.
        (mine, cluster), (other, _) = _distances(metric, ours, missing), _distances(metric, theirs, OPPOSITE[missing])
        distances = np.where(np.isnan(mine), other, mine)
        known, cluster = np.sort(distances[~np.isnan(distances)]), cluster[~np.isnan(distances)]
        fewest, most = _binomial_range(len(known), 0.5, sampling.confidence)
        ladder = np.concatenate([[0.0], known, [metric.bounds[1]]])
        room = float(ladder[most + 1] - ladder[fewest]) * len(known) / (most + 1 - fewest)
        errors = np.array([drawn.value - drawn.low, drawn.high - drawn.value]) / z
        down, up = reach(errors**2, room, effective(np.bincount(cluster)), z).tolist()
        interval = widest(drawn, Interval(drawn.value, drawn.value - down, drawn.value + up))
        return found(interval, plain.n or 0, "paired score")


def _distances(metric: Metric, rows: Rows, missing: Assumption) -> tuple[Floats, Indexes]:
    rows = [row for row in rows if row.status == "ok" or missing != "ignored"]
    assumed = metric.bounds[missing == "good"]
    distances = np.array([row.value if row.status == "ok" else assumed for row in rows], dtype=float)
    return distances, clusters(rows)


def _mostly_unfound(distances: Floats) -> Estimate | None:
    unfound: Flags = np.isnan(distances)
    if unfound.mean() < 0.5:
        return None
    return Estimate(n=len(distances), reason=f"{'most' if not unfound.all() else 'the'} searches found no boundary")


def _median(distances: Floats, cluster: Indexes, far: float, sampling: Sampling) -> Interval:
    fewest, most = _binomial_range(len(distances), 0.5, sampling.confidence)
    ladder, cluster = np.concatenate([[0.0], np.sort(distances), [far]]), numbered(cluster.tolist())
    plain = Interval(float(np.median(distances)), float(ladder[fewest]), float(ladder[most + 1]))
    if count(cluster) == len(cluster):
        return plain
    return widest(plain, sampling.resample(_resampled_median(distances, cluster), cluster, (0.0, far)))


def _resampled_median(values: Floats, cluster: Indexes) -> Statistic:
    order = np.argsort(values, kind="stable")

    def statistic(draws: Floats) -> Floats:
        running = draws[:, cluster[order]].cumsum(axis=1)
        half = running[:, -1:] / 2
        lower, upper = (running >= half).argmax(axis=1), (running > half).argmax(axis=1)
        return np.asarray((values[order[lower]] + values[order[upper]]) / 2)

    return statistic


def _binomial_range(trials: int, chance: float, confidence: float) -> tuple[int, int]:
    """The counts below and above which at most half of the error rate lies."""
    events = np.arange(1, trials + 1)
    logs = np.append(0.0, np.log((trials - events + 1) / events * chance / (1 - chance)).cumsum())
    cumulative, tail = np.exp(logs + trials * math.log1p(-chance)).cumsum(), (1 - confidence) / 2
    return int(np.searchsorted(cumulative, tail, "right")), min(trials, int(np.searchsorted(cumulative, 1 - tail)))


def _sum(first: Interval, second: Interval) -> Interval:
    """Of independent figures, with their distances to each end added in squares (MOVER)."""
    value = first.value + second.value
    below = math.hypot(first.value - first.low, second.value - second.low)
    return Interval(value, value - below, value + math.hypot(first.high - first.value, second.high - second.value))


def interval_of(estimate: Estimate) -> Interval:
    assert estimate.value is not None
    assert estimate.low is not None
    assert estimate.high is not None
    return Interval(estimate.value, estimate.low, estimate.high)


BY_NAME: dict[str, Estimator] = {
    "balanced": Balanced(),
    "security.membership_auc": MembershipAuc(),
    "security.membership_tpr": MembershipTpr(),
    "security.boundary": BoundaryDistance(),
    "security.membership_auc.v2": ScoreMembershipAuc(),
    "security.boundary.v2": ScoreBoundaryDistance(),
}
