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

from compliance.estimators.samples import Rows, numbered
from compliance.power.row_models import row_models
from compliance.power.scenario import Model, Sampler
from compliance.power.study import NoFigureError, Study, point_estimate
from compliance.statistics import Floats
from evidence.records.observations import Observation, Slot
from evidence.records.synthetic import Columns, Draw

_POPULATION = 3000
_FEWEST_CLUSTERS = 50
"""Of each class and group, in a sample that stands for a larger one."""
_MOST_ADDED = 8000
"""A sample is not enlarged beyond so many rows for the sake of a rare class."""
_OVERHEAD = 150
"""What an estimator costs however few rows it reads."""


class TestSet(Protocol):
    """What is known of a test set before any model has run on it."""

    @property
    def slots(self) -> Sequence[Slot]: ...

    @property
    def means(self) -> Mapping[str, float]:
        """The mean value under each condition whose rows no model can change."""


@dataclass(frozen=True)
class _Layout:
    """The rows of one size of test set. Each run writes its results into them, as new rows would cost far more."""

    versions: tuple[list[Observation], list[Observation]]
    blank: Draw
    stratum: np.ndarray
    cluster: np.ndarray
    """Each row's, numbered separately under each condition."""
    lagging: np.ndarray

    def filled(self, version: int, columns: Columns) -> Rows:
        for name, column in columns.items():
            for row, result in zip(self.versions[version], column.tolist(), strict=True):
                row.__dict__[name] = result
        return self.versions[version]


class TestSetSampler(Sampler):
    stratified = True

    def __init__(self, study: Study, rows: Rows, means: Mapping[str, float]) -> None:
        """`rows` are a perfect model's, as far as the metric reads them."""
        self._study, self._means, metric = study, means, study.metric
        self.size, self.unit, self._lagging = len({row.item for row in rows}), metric.unit, None
        if metric.across:
            left_out = study.estimator.left_out(metric, rows)
            rows = [row for row in rows if self._group(row) not in left_out]
            if len(groups := Counter(map(self._group, rows))) < 2:
                raise NoFigureError("fewer than two groups are large enough to be compared")
            # Only the smallest group's size is told, lest a total give others away.
            (self._lagging, self.size), self.unit = groups.most_common()[-1], "cases in the smallest group"
        self._rows, self._layout = rows, lru_cache(maxsize=4)(self._lay_out)

    def models(self) -> Iterator[Model]:
        return row_models(self._study, self._rows, self._means)

    def perfect(self) -> float:
        metric = self._study.metric
        rows = self._study.estimator.perfect_rows(metric, self._layout(self._population_size).versions[0])
        value = point_estimate(metric, rows)
        return metric.bounds[metric.better == "higher"] if math.isnan(value) else round(value, 4)

    def assumptions(self, model: Model) -> list[str]:
        assumed, words = self._study.assumed, [model.assumption]
        if self._lagging is not None:
            words[0] += " in every group but the smallest, which lags by the gap"
        if self._study.relative and "outcome" in model.rows(self._even_draw, model.parameters[0]):
            words.append(f"up to {100 * assumed.flips:.3g}% of answers flip each way")
        elif self._study.relative:
            words.append(f"results that correlate {assumed.correlation:g} between versions")
        if len(self._clusters) < len({row.item for row in self._rows}):
            words.append(f"an intracluster correlation of {assumed.alike:g}")
        return words

    def cost(self, size: int) -> int:
        return (len(self._rows) * size // self.size + _OVERHEAD) * (1 + self._study.relative)

    def size_within(self, rows: int) -> int:
        return self._size_for(rows / (1 + self._study.relative), _FEWEST_CLUSTERS)

    def information(self, size: int) -> float:
        """Whole clusters cannot keep the mix of classes exactly, which matters in a sample that is scaled up."""
        if size >= self.size:
            return size * self._information(self._rows) / self.size
        return self._information([row for cluster in self._picked(size) for row in cluster])

    def population(self, model: Model, parameter: float) -> Rows:
        layout = self._layout(self._population_size)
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

    # Noise.

    def _noise(self, random: Generator, layout: _Layout, runs: int) -> tuple[Floats, Floats, Floats]:
        """A Latin hypercube: each row's noise covers its range evenly over the runs, though any one run is random.

        A row takes its cluster's noise often enough that any two results in a cluster have the assumed correlation.
        """
        rows = len(layout.cluster)
        copies = random.random(rows) < math.sqrt(self._study.assumed.alike)
        source = numbered(np.where(copies, layout.cluster, rows + np.arange(rows)).tolist())

        def uniform() -> Floats:
            strata = random.permuted(np.tile(np.arange(runs), (source.max() + 1, 1)), axis=1).T
            return np.asarray((strata + random.random(strata.shape)).clip(1e-9)[:, source] / runs)

        first, second = uniform(), ndtri(uniform())
        return first, second, ndtri(uniform()) if self._study.relative else second

    @cached_property
    def _even_draw(self) -> Draw:
        """Noise that is spread evenly in each class and group, and unrelated between conditions (Halton's points)."""
        layout = self._layout(self._population_size)
        condition = numbered(layout.blank.condition.tolist())
        points = qmc.Halton(2 * (condition.max() + 1), scramble=False).random(np.bincount(layout.stratum).max())
        noise = np.empty((len(condition), 2))
        for stratum in range(layout.stratum.max() + 1):
            (among,) = np.nonzero(layout.stratum == stratum)
            first = 2 * condition[among[0]]
            noise[among] = (rankdata(points[: len(among), first : first + 2], axis=0) - 0.5) / len(among)
        return replace(layout.blank, uniform=noise[:, 0], normal=ndtri(noise[:, 1]))

    def _by_row(self, layout: _Layout, model: Model, parameter: float) -> float | Floats:
        return parameter if self._lagging is None else np.where(layout.lagging, parameter, model.parameters[0])

    # Other sizes.

    def _group(self, row: Slot) -> str:
        return row.tags.get(self._study.metric.across or "", "")

    def _stratum(self, row: Slot) -> tuple[str, str, bool]:
        return self._group(row), row.condition, bool(row.truth)

    def _information(self, rows: Rows) -> float:
        return 1 / sum(1 / count for count in Counter(map(self._stratum, rows)).values())

    @cached_property
    def _clusters(self) -> list[list[Observation]]:
        """Like ones together, so that every so-manyth of them makes a sample with the same mix."""
        clusters: dict[str, list[Observation]] = {}
        for row in self._rows:
            clusters.setdefault(row.cluster, []).append(row)
        return sorted(
            clusters.values(), key=lambda rows: (self._group(rows[0]), len(rows), sorted(map(self._stratum, rows)))
        )

    @cached_property
    def _rarest(self) -> int:
        """The number of clusters that have the rarest class and group."""
        return min(Counter(each for rows in self._clusters for each in set(map(self._stratum, rows))).values())

    @cached_property
    def _population_size(self) -> int:
        return self._size_for(_POPULATION, 2 * _FEWEST_CLUSTERS)

    def _size_for(self, rows: float, clusters: int) -> int:
        clusters = max(clusters, round(1.2 * self._study.metric.parameters.get("smallest", 0)))
        for_rarest = min(clusters / self._rarest, max(1, _MOST_ADDED / len(self._rows)))
        return math.ceil(self.size * max(rows / len(self._rows), for_rarest))

    def _picked(self, size: int) -> list[list[Observation]]:
        count = max(1, round(len(self._clusters) * size / self.size))
        return [self._clusters[int((n + 0.5) * len(self._clusters) / count)] for n in range(count)]

    def _lay_out(self, size: int) -> _Layout:
        def copies() -> list[Observation]:
            return [
                row.model_copy(update={"cluster": str(n), "item": f"{n}/{row.item}", "probe": f"{n}/{place}"})
                for n, cluster in enumerate(self._picked(size))
                for place, row in enumerate(cluster)
            ]

        rows, nothing = copies(), np.empty(0)
        condition, truth = np.array([row.condition for row in rows]), np.array([bool(row.truth) for row in rows])
        return _Layout(
            (rows, copies() if self._study.relative else []),
            Draw(condition, truth, nothing, nothing, nothing),
            numbered(map(self._stratum, rows)),
            numbered((row.cluster, row.condition) for row in rows),
            np.array([self._group(row) == self._lagging for row in rows]),
        )
