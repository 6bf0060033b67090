"""Each criterion's chance of passing an unchanged model and a truly worse one, and the items that it needs."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from compliance import power_auroc, power_shares, wording
from compliance.amendments import demand
from compliance.criterion import Criterion
from compliance.plan import Plan
from compliance.power_records import Assumptions, Chance
from compliance.power_shares import Items
from compliance.statistics import z_score
from evidence.metrics import Metric
from evidence.observations import Slot

MOST_ITEMS = 10_000_000
FEWEST_OF_A_CLASS = 30
"""Below it the AUROC's formula would promise a power that DeLong's interval cannot be trusted to give."""

Sample = tuple[Items, ...]
"""One entry for a proportion; the positives and the negatives for an AUROC."""


def chances(
    plan: Plan, metrics: Mapping[str, Metric], slots: Mapping[str, Sequence[Slot]], assumed: Assumptions
) -> tuple[Chance, ...]:
    """In the plan's order. No observation is taken to be missing, and a judge to be qualified."""
    return tuple(
        _chance(plan, each, metrics[each.metric], slots[metrics[each.metric].audit], assumed) for each in plan.criteria
    )


@dataclass(frozen=True)
class _Test:
    """A criterion, turned so that higher is better."""

    auroc: bool
    z: float
    limit: float
    margin: float | None
    value: float
    flips: float
    correlation: float

    def passes(self, sample: Sample, *, worse: bool = False, roughly: bool = False) -> float:
        if self.auroc and min(each.count for each in sample) < 2:
            return 0.0
        if self.margin is None:
            value = self.limit if worse else self.value
            if self.auroc:
                return power_auroc.above((sample[0], sample[1]), value, self.limit, self.z, roughly=roughly)
            return power_shares.above(sample[0], value, self.limit, self.z)
        loss = self.margin if worse else 0.0
        if self.auroc:
            classes, areas = (sample[0], sample[1]), (self.value - loss, self.value)
            return power_auroc.within_margin(classes, areas, self.correlation, self.margin, self.z, roughly=roughly)
        gains = min(self.flips, (1 - loss) / 2)
        return power_shares.within_margin(sample[0], gains, gains + loss, self.margin, self.z)

    def needs(self, like: Sample, wanted: float) -> int | None:
        """With the same mix of classes and clusters. The chance rises in a sawtooth, so a few less may do."""

        def enough(count: int) -> bool:
            grown = tuple(each.resized(max(1, round(each.count * count / _size(like)))) for each in like)
            too_small = self.auroc and min(each.count for each in grown) < FEWEST_OF_A_CLASS
            return not too_small and self.passes(grown, roughly=True) >= wanted

        too_few, count = 1, 2
        while not enough(count):
            if count > MOST_ITEMS:
                return None
            too_few, count = count, count * 2
        while count - too_few > 1:
            middle = (too_few + count) // 2
            too_few, count = (too_few, middle) if enough(middle) else (middle, count)
        return count


def _chance(plan: Plan, criterion: Criterion, metric: Metric, slots: Sequence[Slot], assumed: Assumptions) -> Chance:
    named = Chance(metric=metric.name, demand=demand(criterion), decides=criterion.decides)
    if metric.estimator not in {"proportion", "auroc"}:
        return named.model_copy(update={"assuming": "vigil has no model of how this figure varies"})
    if metric.given:
        return named.model_copy(update={"assuming": "the model's own answers decide which items count"})
    test, assuming = _test(plan, criterion, metric, assumed)
    samples = [_sample(metric, group, assumed.alike) for group in _groups(plan, criterion, slots)]
    if not samples or not all(each.count for sample in samples for each in sample):
        return named.model_copy(update={"assuming": "there are no such cases"})
    passes = cache(test.passes)
    good, smallest = [passes(sample) for sample in samples], min(samples, key=_size)
    # One group is worse, and the others as before: whichever would most easily slip through.
    worse = max(passes(each, worse=True) * math.prod(good[:n] + good[n + 1 :]) for n, each in enumerate(samples))
    clustered = not all(each.independent for sample in samples for each in sample)
    assuming += [f"likeness of {assumed.alike:g} within a cluster"] if clustered else []
    assuming += [f"{len(samples)} independent groups; counts are for one, the smallest"] if criterion.each else []
    found = {
        "items": _size(smallest),
        "unit": metric.unit,
        "unchanged": math.prod(good),
        "worse": worse,
        "needed": test.needs(smallest, assumed.power ** (1 / len(samples))),
        "exact": not (clustered or test.auroc),
        "assuming": "; ".join(assuming),
    }
    return named.model_copy(update=found)


def _test(plan: Plan, criterion: Criterion, metric: Metric, assumed: Assumptions) -> tuple[_Test, list[str]]:
    def upright(value: float) -> float:
        return value if metric.better == "higher" else 1 - value

    auroc, flips = metric.estimator == "auroc", assumed.flips
    if metric.name in assumed.expected:
        value, source = upright(assumed.expected[metric.name]), "as given"
    elif metric.name in assumed.measured:
        value, source = upright(assumed.measured[metric.name]), f"as in version {assumed.measured_on}"
    else:
        floors = [e.limit("higher") for e in plan.criteria if e.metric == metric.name and e.margin is None]
        value = (1 + max(map(upright, floors), default=0.6)) / 2
        source = f"a guess, halfway from the limit to {upright(1):g}" if floors else "a guess"
    assuming = [f"a true value of {wording.number(upright(value))} ({source})"]
    if criterion.margin is not None and auroc:
        assuming.append(f"scores that correlate {assumed.correlation:g} between versions")
    elif criterion.margin is not None:
        room = min(value, 1 - value) if metric.name in assumed.expected else 1.0
        why = ", the most that the given value allows" if room < flips else ""
        flips = min(flips, room)
        assuming = [f"{100 * flips:.3g}% of answers flip each way{why}"]
    z = z_score(plan.confidence) if criterion.judge_on == "interval" else 0.0
    limit = upright(criterion.limit(metric.better))
    return _Test(auroc, z, limit, criterion.margin, value, flips, assumed.correlation), assuming


def _groups(plan: Plan, criterion: Criterion, slots: Sequence[Slot]) -> list[Sequence[Slot]]:
    if criterion.each is None:
        return [slots]
    groups: dict[str, list[Slot]] = {}
    for slot in slots:
        if criterion.each in slot.tags:
            groups.setdefault(slot.tags[criterion.each], []).append(slot)
    return [group for group in groups.values() if len({slot.item for slot in group}) >= plan.min_group]


def _sample(metric: Metric, slots: Sequence[Slot], alike: float) -> Sample:
    def items(truth: bool | None) -> Items:
        of_item = {s.item: s.cluster for s in slots if s.condition in metric.conditions and truth in (None, s.truth)}
        sizes = Counter(of_item.values()).values()
        typical = sum(size * size for size in sizes) / max(len(of_item), 1)
        return Items(len(of_item), len(sizes), 1 + (typical - 1) * alike)

    return (items(True), items(False)) if metric.estimator == "auroc" else (items(metric.truth),)


def _size(sample: Sample) -> int:
    return sum(each.count for each in sample)
