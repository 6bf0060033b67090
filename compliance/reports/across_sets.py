"""Each version on each test set, and the three measures that tell a change of model from a change of data.

They are those of FDA's Division of Imaging, Diagnostics and Software Reliability, which gives retention no interval.
"""

import math
from collections.abc import Sequence

from compliance.estimators.catalogue import BY_NAME, Estimators
from compliance.estimators.samples import Rows, select
from compliance.records.bundle import Bundle
from compliance.records.grids import CaseSet, Grid
from evidence.records import Record
from evidence.records.metrics import Estimate, Metric
from evidence.records.rare_labels import SMALLEST_COUNT

DECAY = 0.5
"""In retention, a set weighs exp(-DECAY) as much as the one after it."""

_FIRST = Estimate(reason="there is no earlier version")
_DISTINCT = 0.99
"""With fewer distinct patients in a set, a match in another may be chance."""


class VersionFigures(Record):
    version: str
    figures: tuple[Estimate, ...]
    """One for each set."""


class AcrossSets(Record):
    """One metric's table. Sets and versions are oldest first, and the last of each is this audit's."""

    metric: str
    plans: tuple[int, ...]
    """For each set, the first plan under which it was used."""
    versions: tuple[VersionFigures, ...]
    previous: str | None
    previous_plan: int | None
    """Names the earlier set on which the previous version was audited."""
    learning: Estimate
    """This version less the previous, on the present set."""
    potential: Estimate
    """The previous version on its own set, less itself on the present one."""
    retention: Estimate
    """This version's weighted mean on the earlier sets."""


def across_sets(bundle: Bundle) -> tuple[AcrossSets, ...]:
    """From the observations as they were measured, before any review."""
    estimators, tables = Estimators(bundle.plan.confidence, bundle.plan.seed), []
    for grid in bundle.grids:
        measurement = bundle.measurements[grid.audit]
        rows: list[list[Rows]] = [[cell.rows() for cell in each.cells] for each in grid.versions]
        rows[-1][-1] = measurement.rows
        metrics = {metric.name: metric for metric in measurement.metrics}
        tables += [_table(grid, rows, metrics[name], estimators) for name in grid.metrics]
    return tuple(tables)


def _table(grid: Grid, rows: Sequence[Sequence[Rows]], metric: Metric, estimators: Estimators) -> AcrossSets:
    figures = [
        tuple(
            Estimate(reason=cell.reason) if cell.reason else estimators.estimate(metric, part)
            for cell, part in zip(each.cells, parts, strict=True)
        )
        for each, parts in zip(grid.versions, rows, strict=True)
    ]
    learning, potential, home = _FIRST, _FIRST, None
    if (previous := grid.previous) is not None:
        theirs, own = rows[previous], [n for n, cell in enumerate(grid.versions[previous].cells[:-1]) if cell.audited]
        home = max(own, default=None)
        learning = _lacking(figures[previous][-1]) or estimators.compare(metric, rows[-1][-1], theirs[-1])
        if home is None:
            potential = Estimate(reason="the previous version was audited on no earlier set")
        else:
            then, now = figures[previous][home], figures[previous][-1]
            overlap = _overlap(metric, (grid.sets[home], grid.sets[-1]), (theirs[home], theirs[-1]))
            potential = _lacking(then, now) or _potential(then, now, [estimators.estimate(metric, e) for e in overlap])
    return AcrossSets(
        metric=metric.name,
        plans=tuple(each.plan for each in grid.sets),
        versions=tuple(
            VersionFigures(version=v.version, figures=f) for v, f in zip(grid.versions, figures, strict=True)
        ),
        previous=None if previous is None else grid.versions[previous].version,
        previous_plan=None if home is None else grid.sets[home].plan,
        learning=learning,
        potential=potential,
        retention=_retention(figures[-1][:-1]),
    )


def _lacking(*figures: Estimate) -> Estimate | None:
    return Estimate(reason="a figure that it needs is lacking") if any(e.value is None for e in figures) else None


def _overlap(metric: Metric, sets: Sequence[CaseSet], rows: Sequence[Rows]) -> list[Rows]:
    """The rows of the patients in both sets, of those in the first alone, and of those in the second alone.

    There are none if patients cannot be told apart, or if a part is so small that its figure would tell of them.
    """
    identities = [{*each.patients.values()} for each in sets]
    if any(len(known) < _DISTINCT * len(each.patients) for known, each in zip(identities, sets, strict=True)):
        return []
    both, chosen = identities[0] & identities[1], [select(metric, each) for each in rows]
    shared = [row for row in chosen[0] if sets[0].patients.get(row.cluster) in both]
    own = [
        [row for row in part if s.patients.get(row.cluster) not in both] for s, part in zip(sets, chosen, strict=True)
    ]
    parts: list[Rows] = [shared, *own]
    too_small = any(part and BY_NAME[metric.estimator].size(metric, part) < SMALLEST_COUNT for part in parts)
    return [] if too_small or not shared else parts


def _potential(then: Estimate, now: Estimate, overlap: Sequence[Estimate]) -> Estimate:
    """A mean is a weighted sum over the parts of the overlap, in which what both sets share largely cancels.

    Any other figure is taken as if of unrelated cases, which can only widen its interval.
    """
    terms, method = [(1.0, then), (-1.0, now)], "MOVER, unpaired"
    if overlap and _is_mean(then, overlap[0], overlap[1]) and _is_mean(now, overlap[0], overlap[2]):
        first, second = (overlap[1].n or 0) / (then.n or 1), (overlap[2].n or 0) / (now.n or 1)
        terms = [(second - first, overlap[0]), (first, overlap[1]), (-second, overlap[2])]
        method = "MOVER, paired on the cases in both sets"
    value = (then.value or 0.0) - (now.value or 0.0)
    reaches = []
    for weight, each in (term for term in terms if term[0]):
        if each.value is None or each.low is None or each.high is None:
            return Estimate(value=value)
        reaches.append(sorted((weight * (each.low - each.value), weight * (each.high - each.value))))
    down, up = (math.hypot(*(reach[side] for reach in reaches)) for side in (0, 1))
    return Estimate(value=value, low=value - down, high=value + up, method=method)


def _is_mean(whole: Estimate, *parts: Estimate) -> bool:
    counted = [(each.n, each.value) for each in parts if each.n and each.value is not None]
    adds_up = math.isclose(sum(n * value for n, value in counted), (whole.n or 0) * (whole.value or 0.0), abs_tol=1e-9)
    return adds_up and sum(n for n, _ in counted) == whole.n


def _retention(earlier: Sequence[Estimate]) -> Estimate:
    """The sets may share cases, so each end is the mean of theirs, as if they all erred together."""
    weights = [math.exp(-DECAY * age) for age in reversed(range(len(earlier)))]

    def mean(end: str) -> float | None:
        ends = [getattr(each, end) for each in earlier]
        return None if None in ends else math.fsum(w * x for w, x in zip(weights, ends, strict=True)) / sum(weights)

    return _lacking(*earlier) or Estimate(value=mean("value"), low=mean("low"), high=mean("high"))
