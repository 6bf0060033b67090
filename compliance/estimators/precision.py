"""Average precision: the mean, over the positive cases, of the precision at each one's own score."""

import math
from dataclasses import replace

import numpy as np

from compliance.estimators.base import Estimator, class_problem, smaller_class
from compliance.estimators.samples import Assumption, Rows, scores
from compliance.estimators.score import Cases, Figure, ScoreEstimator, effective, usable
from compliance.statistics import z_score
from evidence.records.metrics import Estimate, Metric


class AveragePrecision(ScoreEstimator):
    """As scikit-learn defines it, with no interpolation."""

    def figure(
        self, metric: Metric, rows: Rows, cases: Cases, missing: Assumption, confidence: float
    ) -> tuple[Figure, int] | Estimate:
        sample, among = scores(rows, missing), usable(rows, missing)
        if problem := class_problem(sample):
            return problem
        truth, level = sample.truth, np.unique(-sample.risk, return_inverse=True)[1]
        positives, flagged = np.bincount(level, truth), np.bincount(level).cumsum()
        precision, share = positives.cumsum() / flagged, positives / truth.sum()
        value = float(share @ precision)
        # A case also moves the precision of every positive that it is ranked with or above.
        raises, lowers = ((share * each / flagged)[::-1].cumsum()[::-1] for each in (1 - precision, precision))
        influence = np.where(truth, (precision[level] - value) / truth.sum() + raises[level], -lowers[level])
        # A few unseen negatives at the very top cost more than as many missed positives, by this logarithm.
        trials = effective(np.bincount(cases.cluster[cases.item[among][truth]]))
        trials /= max(1.0, math.log1p(trials / z_score(confidence) ** 2))
        return replace(cases.figure(value, influence, among, (0.0, 1.0)), trials=trials), len(truth)

    def size(self, metric: Metric, rows: Rows) -> int:
        return smaller_class(metric, rows)


BY_NAME: dict[str, Estimator] = {"average_precision": AveragePrecision()}
