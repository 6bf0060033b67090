"""Power by simulation: a synthetic model's rows, through the real estimator and the gate's own comparison.

A small sample is cheap, and its passes are counted. Of a large one few runs can be afforded, so the distribution of
the deciding bound is simulated at smaller sizes and carried over by the square-root law.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from compliance.estimators.catalogue import Estimators
from compliance.estimators.samples import Rows
from compliance.gate.verdict import outcome_of
from compliance.power.scenario import BIASED, Sampler, Scenario, Truth, scenario_for
from compliance.power.study import LARGEST_SAMPLE, Analysis, Study, stated
from compliance.statistics import Floats

ERROR = 0.01
"""The standard error aimed at in a figure that is printed."""
BUDGET = 1_000_000
"""The most work spent on one such figure, in rows read by an estimator. It is not a time, so that figures repeat."""
_FEWEST_RUNS = 6
"""They settle only a figure whose bounds all lie very far from the limit."""
_RESAMPLES = 400
_SMALL, _SMALL_IF_BIASED = 800, 4000
"""The rows of a sample that stands for larger ones. Biased and stepwise figures follow the square-root law later."""


@dataclass
class _Runs:
    """The results at one size, as distances from the limit. A run passed if its `bound` is not negative."""

    estimate: Floats = field(default_factory=lambda: np.empty(0))
    bound: Floats = field(default_factory=lambda: np.empty(0))
    """Both are NaN for a sample that gave no figure."""


class Simulation(Analysis):
    def __init__(self, study: Study, sampler: Sampler, seed: int, scenario: Scenario | None = None) -> None:
        self._study, self._sampler, self._seed = study, sampler, seed
        self._scenario = scenario = scenario or scenario_for(study, sampler)
        self._runs: dict[tuple[int, Truth], _Runs] = {}
        self.size, self.unit = sampler.size, scenario.model.unit or sampler.unit
        self.scalable, self.remedy = scenario.model.scalable, sampler.remedy
        value = [stated(scenario.unchanged.value, scenario.origin)] if scenario.origin else []
        self.assumptions = [*value, *sampler.assumptions(scenario.model)]

    def power(self, error: float) -> float:
        return self._printed(self._scenario.unchanged, error)

    def false_pass_rate(self) -> float:
        return self._printed(self._scenario.worse, 0.6 * ERROR)  # it is small, and a point matters more

    def size_needed(self, power: float) -> int | None:
        """To two digits. Doubling brackets it, and the probit of power is close to linear in the root of the size."""

        def excess(size: float, error: float) -> float:
            return float(ndtri(min(max(self._success_rate(round(size), error), 1e-4), 1 - 1e-4)) - ndtri(power))

        if not self.scalable:
            return None
        fine = min(2 * ERROR, max((1 - power) / 10, ERROR / 4))
        near = far = float(self.size)
        enough = excess(near, ERROR) >= 0
        if not enough and self._is_hopeless:
            return None
        while (excess(far, ERROR if far == self.size else 3 * fine) >= 0) == enough:
            near, far = far, far / 2 if enough else far * 2
            if not 1 <= far <= 2 * max(LARGEST_SAMPLE, self.size):
                return math.ceil(near) if enough else None
        ends = sorted((math.sqrt(near), math.sqrt(far)))
        low, high = (excess(end**2, 3 * fine) for end in ends)
        slope = max(high - low, 0.5) / (ends[1] - ends[0])
        root = min(max(ends[0] - low / slope, ends[0]), ends[1])
        root = math.sqrt(self._sampler.effective(round(root**2))) - excess(root**2, fine) / slope
        size = min(max(root, 0.85 * ends[0]), 1.15 * ends[1]) ** 2
        size = min(size, self.size) if enough else max(size, self.size + 1)
        step = 10 ** max(0, len(str(math.ceil(size))) - 2)
        return int(min(math.ceil(size / step) * step, self.size if enough else math.inf))

    @property
    def _is_hopeless(self) -> bool:
        return self._true_distance(self._scenario.unchanged) <= 0

    def _success_rate(self, size: int, error: float) -> float:
        """What the sample size is chosen to give."""
        return self._pass_rate(size, self._scenario.unchanged, error)[0]

    def _printed(self, truth: Truth, error: float) -> float:
        rate, reached = self._pass_rate(self.size, truth, error)
        self.error = max(self.error, reached)
        return rate

    # Runs.

    def _affordable(self, size: int, work: float) -> int:
        return max(_FEWEST_RUNS, int(work / self._sampler.cost(size)))

    def _simulate(self, size: int, truth: Truth, runs: int) -> _Runs:
        """At least so many runs. Those made earlier are kept."""
        done, parameters = (
            self._runs.setdefault((size, truth), _Runs()),
            (truth.parameter, self._scenario.unchanged.parameter),
        )
        while (more := min(runs - len(done.bound), 256)) > 0:
            random = np.random.default_rng([self._seed, len(done.bound)])
            samples = self._sampler.samples(random, self._scenario.model, size, parameters, more)
            estimate, bound = np.array([self._judge(*each) for each in samples]).T
            done.estimate, done.bound = np.append(done.estimate, estimate), np.append(done.bound, bound)
        return done

    def _judge(self, rows: Rows, baseline: Rows) -> tuple[float, float]:
        study = self._study
        estimators = Estimators(study.plan.confidence, study.plan.seed, _RESAMPLES)
        if study.relative:
            found = estimators.compare(study.metric, rows, baseline)
        else:
            found = estimators.estimate(study.metric.facing(study.limit), rows)
        if found.value is None:
            return math.nan, math.nan
        end = found.low if study.sign > 0 else found.high
        distance = abs((found.value if end is None or study.criterion.judge_on == "estimate" else end) - study.limit)
        passed = outcome_of(study.criterion, study.metric, found, found) == "pass"
        return study.sign * (found.value - study.limit), distance if passed else -distance

    def _pass_rate(self, size: int, truth: Truth, error: float) -> tuple[float, float]:
        """With its standard error. Runs are added until that is small enough, or the budget is spent."""
        budget, simulated = BUDGET * min(1, ERROR / error) ** 2, self._size_to_simulate(size, truth)
        budget *= 3 if self._study.estimator.stepwise else 1  # no smaller sample saves it any work
        gain = 0.45 if simulated < size else 0.7 if self._sampler.stratified else 1.0
        runs, most = self._affordable(simulated, budget / 32), max(self._affordable(simulated, budget), 24)
        while True:
            found = self._simulate(simulated, truth, runs)
            bounds, runs = found.bound, len(found.bound)
            if simulated < size:
                bounds = self._scaled_up(found, simulated, size, truth)
            rate = _share_passing(bounds, simulated / size)
            rare = _rarer_outcome(bounds, rate)
            variance = min(gain**2 * rare * (1 - rare), runs * rare**2)  # a rate cannot be off by more than itself
            if variance <= runs * error**2 or runs >= most:
                return rate, math.sqrt(variance / runs)
            runs = min(2 * runs, math.ceil(1.1 * variance / error**2), most)

    # Large samples.

    def _true_distance(self, truth: Truth) -> float:
        study, target, value, baseline = (
            self._study,
            self._study.metric.target,
            truth.value,
            self._scenario.unchanged.value,
        )
        if study.relative:
            value = value - baseline if target is None else abs(value - target) - abs(baseline - target)
        return study.sign * (value - study.limit)

    def _size_to_simulate(self, size: int, truth: Truth) -> int:
        small = self._sampler.size_within(_SMALL)
        if small is None or size <= 1.5 * small:
            return size
        if self._study.estimator.stepwise or self._is_biased(small, truth):
            small = self._sampler.size_within(_SMALL_IF_BIASED) or small
        return size if size <= 1.5 * small else small

    def _is_biased(self, size: int, truth: Truth) -> bool:
        runs = max(self._affordable(size, BUDGET / 32), 12)
        found = self._simulate(size, truth, runs).estimate[:runs]
        return not abs(found.mean() - self._true_distance(truth)) <= BIASED * found.std()

    def _scaled_up(self, found: _Runs, small: int, size: int, truth: Truth) -> Floats:
        """The bounds that a larger sample would give.

        The estimate's error shrinks with the root of the size. A score interval's width shrinks faster at first, so
        it is measured in a few runs at a second size. Being nearly the same in every run, it needs no more.
        """
        medium = size if size == self.size <= 8 * small else 6 * small
        roots = [self._sampler.effective(each) ** -0.5 for each in (small, medium, size)]
        shrink, true = roots[2] / roots[0], self._true_distance(truth)
        errors, widths = found.estimate - true, found.estimate - found.bound
        if np.isnan(errors).all():
            return found.bound
        bias, width = np.nanmean(errors), np.nanmean(widths)
        bounds = true + shrink * (errors - bias) + bias * (shrink if self._is_biased(small, truth) else shrink**2)
        if width > 1e-12:
            larger = self._simulate(medium, truth, max(2, BUDGET // 20 // self._sampler.cost(medium)))
            change = np.mean(larger.estimate - larger.bound) / roots[1] / (width / roots[0])
            bounds -= width * shrink * change ** ((roots[2] - roots[0]) / (roots[1] - roots[0]))
        return np.asarray(bounds - shrink**2 * (widths - width))


def _share_passing(bounds: Floats, fraction: float) -> float:
    """The share that is not negative, smoothed by a normal kernel that keeps their mean and variance.

    `fraction` is the size simulated over the size meant. The skew that is kept falls with its root, as it should.
    """
    known, counted = bounds[~np.isnan(bounds)], float((bounds >= 0).mean())
    if len(known) < 2 or known.std() < 1e-12:
        return counted
    kept = (fraction * min(len(bounds) / 1000, 0.99)) ** (1 / 6)
    centres = known.mean() + kept * (known - known.mean())
    smoothed = float(ndtr(centres / known.std() / math.sqrt(1 - kept**2)).sum()) / len(bounds)
    # A small sample's bound takes few values, and smoothing must not blur the steps between them.
    error = math.sqrt(max(counted * (1 - counted), smoothed * (1 - smoothed)) / len(bounds))
    return smoothed if fraction < 1 else min(max(smoothed, counted - error), counted + error)


def _rarer_outcome(bounds: Floats, rate: float) -> float:
    """How often it may come. That none was seen could be luck, unless the bounds lie far from the limit."""
    known = bounds[~np.isnan(bounds)]
    away = abs(known.mean()) / known.std() if len(known) > 1 and known.std() else math.inf
    return float(max(min(rate, 1 - rate), ndtr(-away * (1 - 1.5 / math.sqrt(len(bounds))))))
