"""Choosing a synthetic model for a criterion, and solving its parameter against the real estimator."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.optimize import brentq

from compliance.estimators.samples import Rows
from compliance.gate.wording import number
from compliance.power.study import NoFigureError, Study, point_estimate
from evidence.records.synthetic import SyntheticModel

BIASED = 0.25
"""In standard errors: the bias from which an estimate counts as biased."""
_ROWS_FOR_BIAS, _WORK_FOR_BIAS = 4000, 40_000

Model = SyntheticModel[Any]


class Sampler(ABC):
    """Draws samples like one test set or monitoring window, at any size."""

    size: int
    unit: str
    stratified = False
    """Whether the runs of one batch are spread evenly over the noise, so that fewer are needed."""
    remedy = ""
    """For when no sample size would do."""

    @abstractmethod
    def models(self) -> Iterator[Model]: ...

    @abstractmethod
    def perfect(self) -> float:
        """The metric's value for a perfect model."""

    @abstractmethod
    def population(self, model: Model, parameter: float) -> Rows:
        """Rows with next to no sampling error, on which the estimate is the true value."""

    @abstractmethod
    def samples(
        self, random: Generator, model: Model, size: int, parameters: tuple[float, float], runs: int
    ) -> Iterator[tuple[Rows, Rows]]:
        """The candidate's rows and the baseline's. The next sample may overwrite them."""

    @abstractmethod
    def cost(self, size: int) -> int:
        """The work of one run, in rows read."""

    def assumptions(self, model: Model) -> list[str]:
        return [model.assumption]

    def size_within(self, rows: int) -> int | None:
        """The size of a sample that can stand for larger ones, or `None` if the cost does not grow with the size."""
        return None

    def effective(self, size: int) -> float:
        """The size that a simulated sample is worth, where it could not keep the real one's mix exactly."""
        return size


@dataclass(frozen=True)
class Truth:
    """A true value of the metric, and the synthetic model's parameter that gives it."""

    value: float
    parameter: float


@dataclass(frozen=True)
class Scenario:
    """The two models that are simulated. A baseline is like the unchanged one."""

    model: Model
    unchanged: Truth
    worse: Truth
    origin: str = ""
    """Where the unchanged model's value comes from, if that is worth telling."""


def scenario_for(study: Study, sampler: Sampler, known: tuple[float, str] | None = None) -> Scenario:
    """With the first of the sampler's models that can have both true values."""
    known = known or study.true_value(sampler.perfect())
    for model in sampler.models():
        measure = _measuring(study, sampler, model)
        value, origin = known or (measure(model.parameters[0]), "a guess")
        if scenario := _solved(study, model, measure, value, origin):
            is_measured = study.metric.name in study.assumed.measured.keys() - study.assumed.expected.keys()
            return _without_bias(study, sampler, scenario, measure) if is_measured else scenario
    values = f"both {number(known[0])} and {number(study.worse_than(known[0]))}" if known else "a figure"
    raise NoFigureError(f"no model that vigil can simulate gives {values} on these cases")


def _measuring(study: Study, sampler: Sampler, model: Model) -> Callable[[float], float]:
    return cache(lambda parameter: point_estimate(study.metric, sampler.population(model, parameter)))


def _solved(
    study: Study, model: Model, measure: Callable[[float], float], value: float, origin: str
) -> Scenario | None:
    (typical, *ends), worse = model.parameters, study.worse_than(value)
    effect = abs(worse - value) or 0.01

    def truth(wanted: float) -> Truth | None:
        def miss(parameter: float) -> float:
            return 0.0 if abs(measure(parameter) - wanted) < 0.003 * effect else measure(parameter) - wanted

        for end in ends:
            if miss(typical) * miss(end) <= 0:
                with suppress(ValueError):  # raised for a parameter on the way at which there is no figure
                    return Truth(wanted, float(brentq(miss, typical, end, xtol=1e-4, maxiter=20, disp=False)))
        # A perfect value, such as an AUROC of 1, is only ever approached.
        return next((Truth(wanted, each) for each in model.parameters if abs(miss(each)) <= 0.1 * effect), None)

    return Scenario(model, good, bad, origin) if (bad := truth(worse)) and (good := truth(value)) else None


def _without_bias(study: Study, sampler: Sampler, scenario: Scenario, measure: Callable[[float], float]) -> Scenario:
    """Chance inflates some estimates, such as a gap. This finds the true value that gives the measured one."""
    if (small := sampler.size_within(_ROWS_FOR_BIAS)) is None or study.metric.target is not None:
        return scenario
    measured, size, random = scenario.unchanged.value, min(sampler.size, small), np.random.default_rng(0)
    origin, between = f"{scenario.origin}, whose {number(measured)} is partly chance", (measured, sampler.perfect())
    for enough in (BIASED, 0.1, 0.1, 0.1):
        truth, runs = scenario.unchanged, max(24, _WORK_FOR_BIAS // sampler.cost(size))
        samples = sampler.samples(random, scenario.model, size, (truth.parameter, truth.parameter), runs)
        errors = np.array([point_estimate(study.metric, rows) for rows, _ in samples]) - truth.value
        errors *= math.sqrt(size / sampler.size)
        value = min(max(measured - float(errors.mean()), min(between)), max(between))
        if not abs(value - truth.value) > enough * errors.std():
            break
        scenario = _solved(study, scenario.model, measure, value, origin) or scenario
    return scenario
