"""Statistics of signed errors: each row's value is a prediction less its reference value.

An error has no bound, and no interval for its mean can hold without one. The metric's `largest` parameter says how
large an error the intervals allow for in cases that were not seen. Any larger error that was seen takes its place.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from compliance.estimators.base import PERFECT, Estimator
from compliance.estimators.bootstrap import Bootstrap, Sample, weighted_means
from compliance.statistics import Floats, Statistic, z_score
from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot

_AGREEMENT = z_score(0.95)
"""Limits of agreement hold 95% of normal errors, whatever the plan's confidence."""


@dataclass(frozen=True)
class ErrorStatistic(Bootstrap):
    """One formula over the errors, with the extremes that all of them share."""

    formula: Callable[[Sample], Statistic]
    bounded = False

    def statistic(self, metric: Metric, sample: Sample) -> Statistic:
        return self.formula(sample)

    def extremes(self, metric: Metric, sample: Sample) -> list[Sample]:
        seen, absent = sample.value[sample.seen], float((~sample.seen).mean())
        largest = max(metric.parameters["largest"], float(np.abs(seen).max()))
        # The errors that would cancel the bias, and that would draw either limit of agreement in furthest.
        cancelling = -seen.mean() * (1 - absent) / absent if absent else 0.0
        inward = seen.std() / math.sqrt(max(_AGREEMENT**2 * (1 - absent) - absent, 1e-12))
        errors = np.clip(
            [-largest, largest, 0, cancelling, seen.mean() - inward, seen.mean() + inward], -largest, largest
        )
        return [sample.having(value=error) for error in np.unique(errors)]

    def perfect(self, metric: Metric, slot: Slot) -> Observation:
        return slot.seen(PERFECT, value=0.0)

    def values(self, metric: Metric, condition: str) -> tuple[float, float]:
        return -math.inf, math.inf


def _bias(sample: Sample) -> Statistic:
    means = weighted_means(sample.cluster, sample.value)
    return lambda draws: means(draws)[0]


def _mean_absolute(sample: Sample) -> Statistic:
    return _bias(sample.having(value=np.abs(sample.value)))


def _root_mean_square(sample: Sample) -> Statistic:
    mean_square = _bias(sample.having(value=sample.value**2))
    return lambda draws: np.sqrt(mean_square(draws))


def _limit_of_agreement(sign: int) -> Callable[[Sample], Statistic]:
    """Bland and Altman's (1986): the mean error, plus or minus 1.96 sample standard deviations."""

    def formula(sample: Sample) -> Statistic:
        centre = sample.value[0]  # or a large bias would cost the variance its digits
        means = weighted_means(sample.cluster, sample.value - centre, (sample.value - centre) ** 2)
        sizes = np.bincount(sample.cluster).astype(float)

        def limit(draws: Floats) -> Floats:
            (first, second), n = means(draws), draws @ sizes
            return np.asarray(centre + first + sign * _AGREEMENT * np.sqrt((second - first**2).clip(0) * n / (n - 1)))

        return limit

    return formula


BY_NAME: dict[str, Estimator] = {
    "error.mean": ErrorStatistic(_bias),
    "error.mean_absolute": ErrorStatistic(_mean_absolute),
    "error.root_mean_square": ErrorStatistic(_root_mean_square),
    "error.lower_limit": ErrorStatistic(_limit_of_agreement(-1)),
    "error.upper_limit": ErrorStatistic(_limit_of_agreement(1)),
}
