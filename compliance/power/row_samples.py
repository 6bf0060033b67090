"""Simulated test sets, with the classes, clusters and subgroups of the real one."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri
from scipy.stats import qmc, rankdata

from compliance.estimators.samples import Rows
from compliance.power.resizing import Resizer
from compliance.power.row_models import row_models
from compliance.power.scenario import Model, Sampler
from compliance.power.study import NoFigureError, Study, point_estimate
from compliance.statistics import Floats, Indexes
from evidence.records.observations import Observation, Slot
from evidence.records.synthetic import Columns, Draw, RowModel

_POPULATION = 2000
"""The rows on which a true value is measured. Being evenly spread, they do as well as very many random ones."""
_FEWEST_CLUSTERS = 50
"""Of each class and group, in a sample that stands for a larger one."""
_OVERHEAD = 150
"""What an estimator costs however few rows it reads."""


class TestSet(Protocol):
    """What is known of a test set before any model has run on it."""

    @property
    def slots(self) -> Sequence[Slot]: ...

    @property
    def means(self) -> Mapping[str, float]:
        """The mean value under each condition whose rows no model can change."""

    @property
    def synthetic_models(self) -> Sequence[RowModel]:
        """The audit's own, for rows of a kind that `row_models` does not know."""


@dataclass(frozen=True)
class _Layout:
    """The rows of one size of test set. Each run writes its results into them, as new rows would cost far more."""

    versions: tuple[list[Observation], list[Observation]]
    blank: Draw
    source: Indexes
    """For each row, the real slot that it copies."""
    cluster: Indexes
    """Each row's, numbered separately under each condition."""

    def filled(self, version: int, columns: Columns) -> Rows:
        for name, column in columns.items():
            for row, result in zip(self.versions[version], column.tolist(), strict=True):
                row.__dict__[name] = result
        return self.versions[version]


class TestSetSampler(Sampler):
    stratified = True

    def __init__(self, study: Study, slots: Sequence[Slot], test_set: TestSet) -> None:
        """`slots` are those that the metric reads."""
        self._study, self._test_set, metric = study, test_set, study.metric
        self.size, self.unit = len({slot.item for slot in slots}), metric.unit
        if column := metric.across:
            left_out = study.estimator.left_out(metric, study.estimator.perfect_rows(metric, slots))
            slots = [slot for slot in slots if slot.tags.get(column, "") not in left_out]
            if len(groups := Counter(slot.tags.get(column) for slot in slots)) < 2:
                raise NoFigureError("fewer than two groups are large enough to be compared")
            # Only the smallest group's size is told, lest a total give others away.
            self.size, self.unit = min(groups.values()), "cases in the smallest group"
        self._slots, self._resizer = slots, Resizer(metric, slots, self.size)
        self._lagging = self._resizer.group == np.bincount(self._resizer.group).argmin()
        self._layout = lru_cache(maxsize=4)(lambda size: self._lay_out(*self._resizer.picked(size), study.relative))
        rows = _POPULATION * (10 if study.estimator.stepwise else 1)  # or its true value would go in steps too
        size = self._resizer.size_for(rows, 2 * _FEWEST_CLUSTERS)
        self._population = self._lay_out(*self._resizer.thinned(size, rows, 2 * _FEWEST_CLUSTERS), False)
        self._perfect = point_estimate(metric, self._population.versions[0])

    def models(self) -> Iterator[Model]:
        yield from self._test_set.synthetic_models
        yield from row_models(self._study, self._population.versions[0], self._test_set.means)

    def perfect(self) -> float:
        metric = self._study.metric
        return metric.bounds[metric.better == "higher"] if math.isnan(self._perfect) else round(self._perfect, 4)

    def assumptions(self, model: Model) -> list[str]:
        assumed, words = self._study.assumed, [model.assumption]
        if self._study.metric.across:
            words[0] += " in every group but the smallest, which lags by the gap"
        if self._study.relative and "outcome" in model.rows(self._even_draw, model.parameters[0]):
            words.append(f"up to {100 * assumed.flips:.3g}% of answers flip each way")
        elif self._study.relative:
            words.append(f"results that correlate {assumed.correlation:g} between versions")
        if len({slot.cluster for slot in self._slots}) < len({slot.item for slot in self._slots}):
            words.append(f"an intracluster correlation of {assumed.alike:g}")
        return words

    def cost(self, size: int) -> int:
        return (len(self._slots) * size // self.size + _OVERHEAD) * (1 + self._study.relative)

    def size_within(self, rows: int) -> int:
        return self._resizer.size_for(rows / (1 + self._study.relative), _FEWEST_CLUSTERS)

    def effective(self, size: int) -> float:
        return self._resizer.effective(size, self._study.assumed.alike)

    def population(self, model: Model, parameter: float) -> Rows:
        layout = self._population
        return layout.filled(0, model.rows(self._even_draw, self._by_row(layout, model, parameter)))

    def samples(
        self, random: Generator, model: Model, size: int, parameters: tuple[float, float], runs: int
    ) -> Iterator[tuple[Rows, Rows]]:
        layout, study = self._layout(size), self._study
        if study.estimator.left_out(study.metric, layout.versions[0]):  # a smaller gap than the plan's is no answer
            yield from [((), ())] * runs
            return
        ours, theirs = (self._by_row(layout, model, each) for each in parameters)
        for uniform, common, own in zip(*self._noise(random, layout, runs), strict=True):
            if not study.relative:
                yield layout.filled(0, model.rows(replace(layout.blank, uniform=uniform, normal=common), ours)), ()
                continue
            # Turning the uniform noise round the unit circle flips that share of the outcomes each way.
            shared, apart = (math.sqrt((1 + side * study.assumed.correlation) / 2) for side in (1, -1))
            first = replace(layout.blank, uniform=uniform, normal=shared * common + apart * own)
            second = replace(first, uniform=(uniform + study.assumed.flips) % 1, normal=shared * common - apart * own)
            yield layout.filled(0, model.rows(first, ours)), layout.filled(1, model.rows(second, theirs))

    def _noise(self, random: Generator, layout: _Layout, runs: int) -> tuple[Floats, Floats, Floats]:
        """A Latin hypercube: each row's noise covers its range evenly over the runs, though any one run is random.

        A row takes its cluster's noise often enough that any two results in a cluster have the assumed correlation.
        """
        rows = len(layout.cluster)
        copies = random.random(rows) < math.sqrt(self._study.assumed.alike)
        source = np.unique(np.where(copies, layout.cluster, rows + np.arange(rows)), return_inverse=True)[1]

        def uniform() -> Floats:
            strata = random.permuted(np.tile(np.arange(runs), (source.max() + 1, 1)), axis=1).T
            return np.asarray((strata + random.random(strata.shape)).clip(1e-9)[:, source] / runs)

        first, second = uniform(), ndtri(uniform())
        return first, second, ndtri(uniform()) if self._study.relative else second

    @cached_property
    def _even_draw(self) -> Draw:
        """Noise that is spread evenly in each class and group, and unrelated between conditions (Halton's points)."""
        layout = self._population
        condition, strata = self._resizer.condition[layout.source], self._resizer.stratum[layout.source]
        points = qmc.Halton(2 * (condition.max() + 1), scramble=False).random(np.bincount(strata).max())
        noise = np.empty((len(condition), 2))
        for stratum in np.unique(strata):
            among = np.flatnonzero(strata == stratum)
            # Any run of Halton's points is even too, so in this order the noise is unrelated to the targets.
            among = among[np.argsort(self._resizer.target[layout.source[among]], kind="stable")]
            first = 2 * condition[among[0]]
            noise[among] = (rankdata(points[: len(among), first : first + 2], axis=0) - 0.5) / len(among)
        return replace(layout.blank, uniform=noise[:, 0], normal=ndtri(noise[:, 1]))

    def _by_row(self, layout: _Layout, model: Model, parameter: float) -> float | Floats:
        if not self._study.metric.across:
            return parameter
        return np.where(self._lagging[layout.source], parameter, model.parameters[0])

    def _lay_out(self, source: Indexes, cluster: Indexes, paired: bool) -> _Layout:
        """The rows start as a perfect model's."""
        real = zip((self._slots[n] for n in source.tolist()), cluster.tolist(), strict=True)
        slots = [
            slot.model_copy(update={"cluster": str(own), "item": f"{own}/{slot.item}", "probe": str(n)})
            for n, (slot, own) in enumerate(real)
        ]
        # An estimator may give them in any order, and the noise goes by the slots'.
        rows = sorted(self._study.estimator.perfect_rows(self._study.metric, slots), key=lambda row: int(row.probe))
        condition, truth = np.array([slot.condition for slot in slots]), np.array([bool(slot.truth) for slot in slots])
        blank = Draw(condition, truth, np.array([slot.target for slot in slots]), np.empty(0), np.empty(0))
        by_condition = np.unique(self._resizer.condition[source] * len(rows) + cluster, return_inverse=True)[1]
        return _Layout((rows, [row.model_copy() for row in rows] if paired else []), blank, source, by_condition)
