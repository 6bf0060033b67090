"""The competition performance metric (CPM): the mean sensitivity at seven rates of false positives.

A row is a case. Its target is its number of findings, and its prediction the score of each and then those of its false
marks. A count of false marks has no bound, so the metric's `largest` parameter says how many the interval allows for in
a case that was not seen, all with the highest score.
"""

from dataclasses import replace
from itertools import chain, compress

import numpy as np

from compliance.estimators.base import PERFECT, Estimator
from compliance.estimators.samples import Assumption, Rows, select
from compliance.estimators.score import Cases, Figure, ScoreEstimator, Side, effective, usable
from compliance.statistics import Floats, Interval, z_score
from evidence.curves import CPM_RATES, froc
from evidence.records.metrics import Estimate, Metric
from evidence.records.observations import Observation, Slot

_ABOVE_ALL = 2.0


class Cpm(ScoreEstimator):
    """The variance allows for each threshold having been found from the same cases."""

    def figure(
        self, metric: Metric, rows: Rows, cases: Cases, missing: Assumption, confidence: float
    ) -> tuple[Figure, int] | Estimate:
        if missing == "bad" and self.is_incomplete(metric, rows):
            return Estimate(reason="a missing case could hold any number of false marks")
        among = usable(rows, missing)
        rows = list(compress(rows, among))
        if not (findings := np.array([row.target[0] for row in rows], np.intp)).any():
            return Estimate(n=0, reason="there are no findings")
        vectors = [row.prediction or (_ABOVE_ALL,) * int(row.target[0]) for row in rows]
        score, sizes = np.fromiter(chain.from_iterable(vectors), float), np.fromiter(map(len, vectors), np.intp)
        case = np.arange(len(rows)).repeat(sizes)
        is_finding = np.arange(len(score)) - (sizes.cumsum() - sizes)[case] < findings[case]
        thresholds, rates, sensitivities = froc(score[is_finding], score[~is_finding], len(rows))

        def read(at: Floats) -> Floats:
            return np.asarray(np.interp(at, rates, sensitivities, left=0.0))

        value, influence = float(read(CPM_RATES).mean()), np.zeros(len(rows))
        slopes = (read(1.5 * CPM_RATES) - read(CPM_RATES / 2)) / CPM_RATES
        # A rate that falls among tied scores takes a share of them.
        places = np.interp(CPM_RATES, rates, np.arange(len(rates)))
        for place, slope in zip(places.tolist(), slopes.tolist(), strict=True):
            upper, lower = thresholds[int(place)], thresholds[int(np.ceil(place))]
            shown = np.where(score >= upper, 1.0, place % 1 * (score >= lower))
            found, false = (np.bincount(case, shown * side, len(rows)) for side in (is_finding, ~is_finding))
            influence += (found - findings * found.sum() / findings.sum()) / findings.sum()
            influence -= slope * (false - false.mean()) / len(rows)

        figure = cases.figure(value, influence / len(CPM_RATES), among, (0.0, 1.0))
        trials = effective(np.bincount(cases.cluster[cases.item[among]], findings))
        # A score interval allows for about z² unseen extremes. These are floods of false marks, or misses.
        unseen = z_score(confidence) ** 2
        flooded = float(read(CPM_RATES - unseen * metric.parameters["largest"] / figure.trials).mean())
        lowest = min(0.0, value - (value - flooded) / unseen * trials)
        return replace(figure, trials=trials, extremes=(lowest, 1.0)), int(findings.sum())

    def difference(self, metric: Metric, ours: Side, theirs: Side, confidence: float) -> Interval:
        down, up = (max(1.0, side.figure.value - side.figure.extremes[0]) for side in (ours, theirs))
        return replace(ours.figure.less(theirs.figure), extremes=(-down, up)).interval(confidence, (-1.0, 1.0))

    def perfect(self, metric: Metric, slot: Slot) -> Observation:
        return slot.seen(PERFECT, prediction=(1.0,) * int(sum(slot.target)))

    def values(self, metric: Metric, condition: str) -> None:
        return None

    def size(self, metric: Metric, rows: Rows) -> int:
        return len({row.cluster for row in select(metric, rows) if row.target[0]})


BY_NAME: dict[str, Estimator] = {"detection.cpm": Cpm()}
