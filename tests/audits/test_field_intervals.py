"""A model that is at its limit through a few outright misses passes no more often than its interval says."""

import numpy as np
import pytest
from scipy.stats import binom

from compliance.estimators.catalogue import Estimators
from flows.audits.field import tabular_metrics
from flows.audits.field.scope import cell

NOTHING_LACKING = {"overdue": (0,), "repeats": (1,)}


def auroc(misses, cases):
    """The other positives tie with 4 of 1,000 negatives, so their AUROC is 0.998."""
    classes = {"negative": (0, 996, 4), "positive": (misses, 0, cases - misses)}
    return NOTHING_LACKING | classes | {"merged": (0,), "repeats": (1, 1)}


def brier(misses, cases):
    return NOTHING_LACKING | {"errors": (cases, misses, misses)}


def ece(misses, cases):
    return NOTHING_LACKING | {"rows": (cases,), "risks": (0,), "events": (misses,)}


@pytest.mark.parametrize("figure", [auroc, brier, ece])
def test_a_few_outright_misses_do_not_slip_through(figure):
    """The chances are exact sums. Over sizes, as Wilson's own rise and fall with each."""
    metric = next(each for each in tabular_metrics("probability", 0.05) if each.conditions == (figure.__name__,))

    def passes(misses, cases, share):
        found = Estimators().estimate(metric, [cell(figure.__name__, figure(misses, cases))])
        return found.low >= 0.998 * (1 - share) if figure is auroc else found.high <= share

    chances = [
        sum(binom.pmf(misses, cases, share) for misses in range(15) if passes(misses, cases, share))
        for cases in (85, 200, 370)
        for share in (0.01, 0.02, 0.03)
    ]
    assert 0 < np.max(chances) <= 0.035
