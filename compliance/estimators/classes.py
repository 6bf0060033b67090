"""Statistics of a confusion matrix. A row's target is its true class and its prediction the chosen one, counted from 0.

Its value is 1 where the two agree. The metric's `classes` parameter says how many classes there are.
"""

from dataclasses import replace

import numpy as np

from compliance.estimators.base import PERFECT, Estimator
from compliance.estimators.bootstrap import Bootstrap, Sample, weighted_means
from compliance.estimators.samples import Assumption, Rows, select
from compliance.statistics import Floats, Statistic
from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot


class _OfClasses(Bootstrap):
    def perfect(self, metric: Metric, slot: Slot) -> Observation:
        return slot.seen(PERFECT, value=1.0, prediction=slot.target)


class BalancedAccuracy(_OfClasses):
    """The mean of the classes' sensitivities. It has no value where a class has no case."""

    def statistic(self, metric: Metric, sample: Sample) -> Statistic:
        members = _grades(metric)[:, None] == sample.target.T
        means = weighted_means(sample.cluster, *(members * sample.value), *members)

        def balanced(draws: Floats) -> Floats:
            hits, cases = np.split(means(draws), 2)
            return np.asarray((hits / cases).mean(axis=0))

        return balanced

    def extremes(self, metric: Metric, sample: Sample) -> list[Sample]:
        """One more case weighs most in a rare class: a miss in one with many hits, and a hit in one with few."""
        classes = sample.target[:, 0].astype(np.intp)
        sizes = np.bincount(classes).clip(1)
        recall = np.bincount(classes, np.nan_to_num(sample.value)) / sizes
        return [
            _all_of_class(sample, int(np.argmax(np.abs(value - recall) / sizes))).having(value=value)
            for value in (0.0, 1.0)
        ]

    def size(self, metric: Metric, rows: Rows) -> int:
        rows = select(metric, rows)
        return min(len({row.cluster for row in rows if row.target[0] == each}) for each in _grades(metric))


class QuadraticKappa(_OfClasses):
    """Cohen's kappa with quadratic weights: 1 less the mean squared distance in grades, over that of chance."""

    def statistic(self, metric: Metric, sample: Sample) -> Statistic:
        true, chosen = sample.target[:, 0], sample.prediction[:, 0]
        means = weighted_means(sample.cluster, true, chosen, true**2 + chosen**2, (true - chosen) ** 2)

        def kappa(draws: Floats) -> Floats:
            mean_true, mean_chosen, squares, observed = means(draws)
            return np.asarray(1 - observed / (squares - 2 * mean_true * mean_chosen))

        return kappa

    def extremes(self, metric: Metric, sample: Sample) -> list[Sample]:
        ends = _grades(metric)[[0, -1]]
        return [_all_of_class(sample, true).having(prediction=chosen) for true in ends for chosen in ends]

    def filled(self, metric: Metric, sample: Sample, missing: Assumption) -> Sample:
        """Kappa is 1 less a ratio of sums over the rows, so Dinkelbach's iteration finds its exact extremes."""
        true, grades = sample.target[:, :1], _grades(metric)
        observed, by_chance = (true - grades) ** 2, (grades - true.mean()) ** 2 + true.var()
        choose, ratio, tried = np.argmax if missing == "bad" else np.argmin, 0.0, set()
        while True:
            guess = sample.filled_from(sample.having(prediction=choose(observed - ratio * by_chance, axis=1)[:, None]))
            chosen = np.arange(len(true)), guess.prediction[:, 0].astype(np.intp)
            ratio = float(observed[chosen].sum() / by_chance[chosen[1]].sum())
            if ratio in tried or np.isnan(ratio):
                return guess
            tried.add(ratio)


def _grades(metric: Metric) -> Floats:
    return np.arange(metric.parameters["classes"])


def _all_of_class(sample: Sample, true: float) -> Sample:
    return replace(sample, target=np.full_like(sample.target, true))


BY_NAME: dict[str, Estimator] = {
    "classes.balanced_accuracy": BalancedAccuracy(),
    "classes.quadratic_kappa": QuadraticKappa(),
}
