"""How well risks rank patients (the AUROC), and how close they come to the outcomes (the Brier score)."""

import numpy as np

from compliance import statistics as stats
from compliance.estimators.base import OPPOSITE, Estimator, Sampling, class_problem, count, found, smaller_class, widest
from compliance.estimators.samples import Assumption, Rows, Scores, scores
from compliance.statistics import Statistic
from evidence.records.metrics import Estimate, Metric


class Auroc(Estimator):
    counts_trials = True

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        return auroc(scores(rows, missing), sampling)

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        return paired_auroc(scores(ours, missing), scores(theirs, OPPOSITE[missing]), sampling)

    def size(self, metric: Metric, rows: Rows) -> int:
        return smaller_class(metric, rows)


class Brier(Estimator):
    counts_trials = True

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        sample = scores(rows, missing)
        return found(sampling.resample(_brier(sample), sample.cluster), len(sample.risk), "bootstrap")

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        first, second = scores(ours, missing), scores(theirs, OPPOSITE[missing])
        interval = sampling.resample_difference(_brier(first), _brier(second), first.cluster)
        return found(interval, len(first.risk), "paired bootstrap")


def auroc(sample: Scores, sampling: Sampling) -> Estimate:
    if problem := class_problem(sample):
        return problem
    n, plain = len(sample.risk), stats.delong(sample.truth, sample.risk, sampling.confidence)
    if count(sample.cluster) == n:
        return found(plain, n, "Wilson on the smaller class" if plain.value in (0, 1) else "DeLong")
    if plain.value in (0, 1):
        smaller = min(len(set(sample.cluster[side].tolist())) for side in (sample.truth, ~sample.truth))
        return found(stats.wilson(plain.value * smaller, smaller, sampling.confidence), n, "Wilson on clusters")
    return found(widest(plain, sampling.resample(area(sample), sample.cluster)), n, "cluster bootstrap")


def paired_auroc(ours: Scores, theirs: Scores, sampling: Sampling) -> Estimate:
    if problem := class_problem(ours):
        return problem
    n, plain = len(ours.risk), stats.paired_delong(ours.truth, ours.risk, theirs.risk, sampling.confidence)
    if count(ours.cluster) == n:
        return found(plain, n, "paired DeLong")
    drawn = sampling.resample_difference(area(ours), area(theirs), ours.cluster)
    return found(widest(plain, drawn), n, "paired bootstrap")


def area(sample: Scores) -> Statistic:
    return stats.resampled_auroc(sample.truth, sample.risk, sample.cluster)


def _brier(sample: Scores) -> Statistic:
    errors = (sample.risk.clip(0, 1) - sample.truth) ** 2
    return stats.resampled_mean(errors, np.ones(len(errors), dtype=bool), sample.cluster)


BY_NAME: dict[str, Estimator] = {"auroc": Auroc(), "brier": Brier()}
