"""The sequential test: a generalised likelihood-ratio CUSUM against a reference that is itself a sample.

Each chart follows one kind of error in one group. At every look, each run of weeks up to that look is compared with
the reference in a two-by-two table, so the reference's noise counts once and no size of change has to be chosen.
The threshold allows for all the runs that a year of looks compares.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from compliance.estimators.base import Estimator
from compliance.estimators.field import EVERYONE, Sequential
from compliance.estimators.samples import Rows
from compliance.statistics import Floats
from evidence.records.field_reasons import NO_OUTCOME
from evidence.records.metrics import Estimate, Metric

LEAST_ODDS = math.sqrt(2)
"""No smaller rise in the odds of an error sounds the alarm. With enough rows, any change of season would."""


class GlrCusum(Sequential):
    """A generalised likelihood ratio CUSUM for a rise in the error rate."""

    def of(self, metric: Metric, cells: Rows, confidence: float) -> Estimate:
        n = int(sum(sum(cell.sums["trials"]) for cell in cells if cell.cluster == EVERYONE))
        if not n:
            return Estimate(n=0, reason=NO_OUTCOME)
        return Estimate(value=max(each[-1] for each in paths(metric, cells).values()), n=n, method="GLR CUSUM")


def paths(metric: Metric, charts: Rows) -> dict[str, Floats]:
    """Each chart's evidence of more errors at the end of each week, by its name. It sounds at 1."""
    overall = sum(chart.cluster == EVERYONE for chart in charts)
    chances = shares(metric.parameters["false_alarms"], overall, len(charts) - overall)
    found = {}
    for chart in charts:
        then, now = chart.sums["repeats"]
        wrong, size = np.array(chart.sums["reference"]) / then
        # Row `n` is the chart as it stood after week `n`.
        errors, trials = (np.tril(chart.sums[name]) / now for name in ("errors", "trials"))
        found[chart.item] = evidence(wrong, size, errors, trials, chances[chart.cluster != EVERYONE], now)
    return found


def shares(false_alarms: float, overall: int, of_subgroups: int) -> tuple[float, float]:
    """The yearly chance of a false alarm that is allowed to each chart for everyone, and to each of a subgroup.

    Those for everyone get half at least, so that naming many subgroups does not slow them.
    """
    first = false_alarms * max(0.5, overall / max(1, overall + of_subgroups))
    return first / max(1, overall), (false_alarms - first) / max(1, of_subgroups)


def evidence(
    wrong: ArrayLike, size: ArrayLike, errors: Floats, trials: Floats, chance: float, repeats: float = 1
) -> Floats:
    """At one look, scaled to sound at 1. The reference has `wrong` errors of `size`, and the last axis is of weeks."""
    wrong, size, weeks = np.asarray(wrong)[..., None], np.asarray(size)[..., None], np.arange(trials.shape[-1])
    first, last = (trials > 0).argmax(axis=-1, keepdims=True), (weeks * (trials > 0)).max(axis=-1, keepdims=True)
    errs, cases = (np.cumsum(each[..., ::-1], axis=-1)[..., ::-1] for each in (errors, trials))  # from each week on
    weekly = cases[..., :1] / (last - first + 1) / size

    # Yates's correction, in so far as one table decides or one patient can fill it. Among many runs, those too
    # short to sound make up for the coarseness of the counts.
    shift = 0.5 * np.maximum(weekly / (1 + weekly), 1 - 1 / repeats**2)
    # A run takes in the week before the latest, which may only have begun.
    worse = (errs - shift > cases * (wrong + errs) / (size + cases) + 1e-9) & (weeks < np.maximum(last, 1))
    cells = errs - shift, cases - errs + shift, wrong + shift, size - wrong - shift
    table = np.stack([np.where(worse, each, 1) for each in cells])

    log_odds = np.log(table[0] * table[3] / (table[1] * table[2]))
    found = np.minimum(_log_ratio(table) / threshold(chance, weekly), log_odds / math.log(LEAST_ODDS))
    return np.asarray(np.where(worse, found, 0).max(axis=-1))


def _log_ratio(table: Floats) -> Floats:
    """Half the G statistic of a two-by-two table, with Williams's correction for small counts."""
    total = table.sum(axis=0)
    rows, columns = table[[0, 2]] + table[[1, 3]], table[:2] + table[2:]
    expected = rows[[0, 0, 1, 1]] * columns[[0, 1, 0, 1]] / total
    williams = 1 + ((total / rows).sum(axis=0) - 1) * ((total / columns).sum(axis=0) - 1) / (6 * total)
    return np.asarray((table * np.log(table / expected)).sum(axis=0) / williams)


def threshold(chance: float, weekly: Floats) -> Floats:
    """The log likelihood ratio that an unchanged model reaches with at most this chance in a year of looks.

    `weekly` is a week's cases over the reference's. The runs overlap and share the reference, so they amount to few
    independent tests, and to fewer where its noise outweighs a week's. The number is an upper envelope of that which
    Brownian motion gives with daily looks and runs of up to 27 weeks; the acceptance tests simulate it.
    """
    from scipy.special import ndtri

    tests = 1.4 + 130 * (1 - math.log(chance)) / (1 + 10 * weekly)
    return np.asarray(ndtri(chance / tests) ** 2 / 2)


BY_NAME: dict[str, Estimator] = {"field.cusum.v2": GlrCusum()}
