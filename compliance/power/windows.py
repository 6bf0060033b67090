"""Simulated monitoring windows. Their estimators read counts, so counts are drawn, at one cost for any size.

Drift is simulated on independent inputs, of which a worse window changes one; correlated inputs pass more often. Its
power is an average over possible references, though a small, untypical test set is untypical in every window.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri, softmax

from compliance.estimators.field import EVERYONE, ODDS
from compliance.estimators.samples import Rows
from compliance.gate.wording import number
from compliance.power.row_models import risk, risk_models
from compliance.power.row_samples import TestSet
from compliance.power.scenario import Model, Sampler, Scenario, Truth, scenario_for
from compliance.power.simulation import Simulation
from compliance.power.study import Analysis, NoFigureError, Study
from compliance.statistics import Floats
from evidence.records.field_reasons import COUNTED
from evidence.records.metrics import Metric
from evidence.records.observations import Observation
from evidence.records.synthetic import SyntheticModel

_POPULATION = 10**9
_CELL = 50
"""What an estimator's reading one cell costs, in rows."""
_SCORES = np.linspace(-7, 7, 281)
_WEEKS_BEFORE = 8
"""Of evidence from before the window. Longer runs of an unchanged model seldom sound, and only dilute a change."""


@dataclass(frozen=True)
class Cases:
    """A window's cases, which a task's own metrics are simulated on as they are on a test set."""

    metrics: Mapping[str, Metric]
    """As they are estimated before release, under their `field` names."""
    test_set: TestSet


@dataclass(frozen=True)
class Window:
    """What one monitoring window is taken to hold."""

    rows: int
    days: int
    prevalence: float
    reference: Callable[[int], Sequence[Observation]]
    """From a window's rows to the reference's cells, as monitoring would count them before any row came."""
    groups: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Each subgroup's share of the rows, by column."""
    cases: Cases | None = None


def simulate_window(study: Study, window: Window, rows: int, seed: int) -> Analysis:
    """With the sampler for the kind of cell that the metric reads."""
    (condition,) = study.metric.conditions
    if condition == "cusum":
        charts = _Charts(study, window, rows)
        return _Detection(study, charts, seed, Scenario(next(charts.models()), Truth(1, 1), Truth(ODDS, ODDS)))
    if condition == "volume":
        return Simulation(study, _Arrivals(study, window, window.days), seed)
    if study.metric.kind in {"field.psi", "field.rise"}:
        inputs = _Inputs(study, window, rows)
        unchanged = None if study.metric.name in study.assumed.expected else (0.0, "")
        return Simulation(study, inputs, seed, scenario_for(study, inputs, unchanged))
    return Simulation(study, _Scores(study, window, rows), seed)


class CellSampler(Sampler):
    """Its models draw one window's cells, from a random generator, a size and their parameter."""

    unit = "rows"

    def __init__(self, study: Study, window: Window, size: int) -> None:
        self._study, self._window, self.size = study, window, size
        (self._condition,) = study.metric.conditions
        self._blank = Observation(
            item="", cluster="", condition=self._condition, probe="", status="ok", outcome=COUNTED
        )

    def perfect(self) -> float:
        return self._study.metric.bounds[self._study.sign > 0]

    def population(self, model: Model, parameter: float) -> Rows:
        return list(model.rows(np.random.default_rng(0), _POPULATION, parameter))

    def samples(
        self, random: Generator, model: Model, size: int, parameters: tuple[float, float], runs: int
    ) -> Iterator[tuple[Rows, Rows]]:
        return ((list(model.rows(random, size, parameters[0])), ()) for _ in range(runs))

    def cost(self, size: int) -> int:
        return 3 * _CELL

    def _cell(self, cluster: str = "", item: str = "", /, **sums: Any) -> Observation:
        return self._blank.model_copy(update={"cluster": cluster, "item": item, "sums": sums})

    def _reference(self, rows: int) -> list[Observation]:
        return [cell for cell in self._window.reference(rows) if cell.condition == self._condition]


class _Scores(CellSampler):
    """Scores and outcomes, in the sums from which the AUROC, the Brier score and calibration are worked out."""

    def models(self) -> Iterator[Model]:
        return (replace(each, rows=self._drawing(each)) for each in risk_models(self._study))

    def _drawing(self, model: Model) -> Callable[[Generator, int, float], Rows]:
        prevalence, truth = self._window.prevalence, np.array([[0], [1]])

        def cells(random: Generator, size: int, parameter: float) -> Rows:
            how = model.rows(parameter, prevalence)
            density = np.exp(-((_SCORES - how["separation"] * (truth - 0.5)) ** 2) / 2) * abs(1 - truth - prevalence)
            counts = random.multinomial(size, density.ravel() / density.sum()).reshape(2, -1)
            risks, rows = risk(_SCORES, prevalence, **how), counts.sum(axis=0)
            tenth, squared = np.digitize(risks, np.arange(1, 10) / 10, right=True), (risks - truth) ** 2
            binned = {"rows": rows, "risks": rows * risks, "events": counts[1]}
            sums: dict[str, Any] = {name: np.bincount(tenth, each, 10) for name, each in binned.items()}
            sums["errors"] = size, (counts * squared).sum(), (counts * squared**2).sum()
            sums["repeats"] = (1, 1) if self._condition == "auroc" else (1,)
            return [self._cell(negative=counts[0], positive=counts[1], merged=(0,), overdue=(0,), **sums)]

        return cells


class _Arrivals(CellSampler):
    unit = "days"

    def models(self) -> Iterator[Model]:
        def cells(random: Generator, days: int, daily: float) -> Rows:
            return [self._cell(daily=(random.poisson(min(daily * days, 1e18)) / days,))]

        yield SyntheticModel("rows that arrive independently, with no quiet spells", (0, 1e9), cells)


class _Inputs(CellSampler):
    """Each input's bins against the reference's. That is itself a sample, so its sampling error never goes away."""

    remedy = "no window can make up for so small a reference, so give a long `monitoring.reference`"

    def models(self) -> Iterator[Model]:
        if not (cells := self._reference(self.size)):
            raise NoFigureError("no input is of a kind that this could be measured on, so it is always inconclusive")
        words = f"a reference of {sum(cells[0].sums['reference']):,.0f} rows from the same population"
        if cells[1:]:
            words += f"; {len(cells)} unrelated inputs, of which a worse window changes one"
        yield SyntheticModel(words, (0, 0.999), None)

    def cost(self, size: int) -> int:
        return _CELL * (1 + len(self._reference(self.size)))

    def population(self, model: Model, parameter: float) -> Rows:
        counts = np.array(self._inputs(self.size)[0].sums["reference"])
        shares = counts / counts.sum()
        changed = _changed(shares, shares, parameter)
        return [self._cell(reference=_POPULATION * shares, field=_POPULATION * changed, repeats=(1, 1))]

    def samples(
        self, random: Generator, model: Model, size: int, parameters: tuple[float, float], runs: int
    ) -> Iterator[tuple[Rows, Rows]]:
        windows: list[list[Observation]] = []
        for cell in self._inputs(size):
            counts, repeats = np.array(cell.sums["reference"]), cell.sums["repeats"][0]
            # The shares that the population may truly have, given the reference.
            weights = (counts + cell.sums.get("unseen", 0)) / cell.sums.get("doubt", 1)
            true = random.gamma(weights / (1 + (repeats - 1) * self._study.assumed.alike), size=(runs, len(counts)))
            true = (true + 1e-300) / (true + 1e-300).sum(axis=1, keepdims=True)
            if not windows:
                true = _changed(true, counts / counts.sum(), parameters[0])
            windows.append([self._cell(**cell.sums | {"field": each}) for each in random.multinomial(size, true)])
        return ((cells, ()) for cells in zip(*windows, strict=True))

    def _inputs(self, size: int) -> list[Observation]:
        """The one with the most bins first, since a constant input has nowhere to shift to."""
        return sorted(self._reference(size), key=lambda cell: -int(np.count_nonzero(cell.sums["reference"])))


def _changed(shares: Floats, reference: Floats, by: float) -> Floats:
    """Of two bins, that share of the second moves to the first. More are tilted upward, as by a shift of the mean."""
    if len(reference) == 2:
        return np.asarray((1 - by) * shares + (by, 0))
    place = ndtri((reference.cumsum() - reference / 2).clip(1e-3, 1 - 1e-3))
    return np.asarray(softmax(np.log(shares + 1e-300) + 6 * by * place, axis=-1))


class _Charts(CellSampler):
    """Weekly errors for the sequential test. The parameter is the factor on the odds of missing a case."""

    remedy = "no window can make up for so few cases in the reference, so give a long `monitoring.reference`"

    def models(self) -> Iterator[Model]:
        if not self._reference(self.size):
            raise NoFigureError("the reference has too few cases of either class, so it is always inconclusive")
        sensitivity, specificity = (number(1 - each) for each in self._error_rates.values())
        words = (
            f"a sensitivity of {sensitivity} and a specificity of {specificity}, as in the reference; a worse model "
            f"has missed cases at {ODDS:g} times the odds for {7 * self._weeks} days; the rows needed are those that "
            f"catch it {self._study.assumed.power:.0%} of the time"
        )
        yield SyntheticModel(words, (1,), self._charts)

    def cost(self, size: int) -> int:
        return 3 * _CELL * len(self._reference(self.size))

    @cached_property
    def _error_rates(self) -> dict[str, float]:
        return {each: 1 - self._study.related_in_window(each) for each in ("sensitivity", "specificity")}

    @property
    def _weeks(self) -> int:
        return min(max(1, round(self._window.days / 7)), 26)

    def _charts(self, random: Generator, rows: int, factor: float) -> Iterator[Observation]:
        charts, window = self._reference(rows), self._window
        everyone = {chart.item: chart.sums["rows"][0] for chart in charts if not chart.tags}
        for n, chart in enumerate(charts):
            positive, rate = chart.item == "sensitivity", self._error_rates[chart.item]
            (size,), (repeats,) = chart.sums["rows"], chart.sums["repeats"]
            share = size / everyone[chart.item] * (window.prevalence if positive else 1 - window.prevalence)
            odds = np.repeat([1, factor if positive else 1], [_WEEKS_BEFORE, self._weeks]) * rate / (1 - rate)
            trials = random.poisson(rows * share * 7 / window.days, len(odds))
            sums = {"errors": random.binomial(trials, odds / (1 + odds)), "trials": trials, "repeats": (repeats, 1)}
            reference = random.binomial(int(size), rate), size
            yield self._cell("a subgroup" if chart.tags else EVERYONE, str(n), reference=reference, **sums)


class _Detection(Simulation):
    """A sequential test passes an unchanged model on any number of rows, so it is sized to catch a worse one."""

    _is_hopeless = False

    def _success_rate(self, size: int, error: float) -> float:
        self._pass_rate(size, self._scenario.worse, error)
        return float((self._runs[size, self._scenario.worse].bound < 0).mean())
