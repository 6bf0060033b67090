"""The widest gap between subgroups, with an interval that holds although the data choose the pair.

The upper end is the highest of every pair's upper ends, among which is that of the truly widest pair. The lower end
is the highest of the lower ends, which gives chance a try with each pair, so those share the error between them.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from compliance.estimators.base import OPPOSITE, Estimator, Sampling, found
from compliance.estimators.influence import ProportionEstimate, auroc_of, difference, distinct, proportion_of, shared
from compliance.estimators.samples import Assumption, Rows, clusters, scores
from compliance.estimators.score import effective, reach
from compliance.statistics import Flags, Floats, Indexes, Interval, z_score
from evidence.records.metrics import Estimate, Metric
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.records.versions import natural_key


@dataclass(frozen=True)
class Gap(Estimator):
    """The best subgroup's figure less the worst's.

    For rows that are one to an item. It counts groups, as a count of cases would give away those left out.
    """

    of_auroc: bool

    def estimate(self, metric: Metric, rows: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        groups, _ = self._groups(metric, rows)
        if problem := self._problem(metric, rows, groups):
            return problem
        size, figures = len(groups), self._figures(metric, rows, groups, missing)
        pairs = [(top, size + bottom) for top, bottom in permutations(range(size), 2)]
        covariance = _covariance(figures)
        errors = np.sqrt(covariance.diagonal()).clip(1e-300)

        def differences(confidence: float) -> list[Interval]:
            ends = [figure.interval(confidence) for figure in figures]
            return [difference(ends[a], ends[b], covariance[a, b] / errors[a] / errors[b]) for a, b in pairs]

        singly, together = differences(sampling.confidence), differences(shared(sampling.confidence, len(pairs)))
        ends = max(e.value for e in singly), max(e.low for e in together), max(e.high for e in singly)
        return found(Interval(*(min(max(float(end), 0.0), 1.0) for end in ends)), size, "over all pairs")

    def compare(self, metric: Metric, ours: Rows, theirs: Rows, missing: Assumption, sampling: Sampling) -> Estimate:
        groups, _ = self._groups(metric, ours)
        if problem := self._problem(metric, ours, groups) or self._problem(metric, theirs, groups):
            return problem
        size = len(groups)
        figures = self._figures(metric, ours, groups, missing) + self._figures(
            metric, theirs, groups, OPPOSITE[missing]
        )
        values = np.array([figure.value for figure in figures])
        influence = np.array([figure.influence for figure in figures])
        covariance = influence @ influence.T + np.diag(self._unseen(figures))
        mine = np.array([(top, size + bottom) for top, bottom in permutations(range(size), 2)])
        other = mine + 2 * size

        def gaps(pairs: Indexes) -> Floats:
            return np.asarray(values[pairs[:, 0]] - values[pairs[:, 1]])

        def upper(first: Indexes, second: Indexes, ways: int) -> Floats:
            terms, signs = np.column_stack([first, second]), np.array([1, -1, -1, 1])
            variance = covariance[terms[:, :, None], terms[:, None, :]] @ signs @ signs
            z = z_score(shared(sampling.confidence, ways))
            return np.asarray(gaps(first) - gaps(second) + self._reach(variance.clip(0), figures, terms, z))

        def excess(first: Indexes, second: Indexes) -> float:
            """The second's gap is no less than it has in the same pair, nor than in the pair that looks widest."""
            widest = np.broadcast_to(second[gaps(second).argmax()], second.shape)
            return float(np.minimum(upper(first, second, 2), upper(first, widest, 2 * len(second))).max())

        value = max(float(gaps(mine).max()), 0.0) - max(float(gaps(other).max()), 0.0)
        low, high = max(-1.0, min(value, -excess(other, mine))), min(1.0, max(value, excess(mine, other)))
        return found(Interval(value, low, high), size, "paired, over all pairs")

    def left_out(self, metric: Metric, rows: Rows) -> tuple[str, ...]:
        return self._groups(metric, rows)[1]

    def _unseen(self, figures: list[ProportionEstimate]) -> list[float]:
        """A case that each version might yet get wrong, so that few disagreements do not pass for certainty."""
        return [0.0 if self.of_auroc else 1 / figure.clusters**2 for figure in figures]

    def _reach(self, variance: Floats, figures: list[ProportionEstimate], terms: Indexes, z: float) -> Floats:
        return np.asarray(z * np.sqrt(variance))

    def _finished(
        self, figure: ProportionEstimate, sides: list[Flags], among: Flags, cluster: Indexes
    ) -> ProportionEstimate:
        return figure

    def _groups(self, metric: Metric, rows: Rows) -> tuple[list[Flags], tuple[str, ...]]:
        """The members of each group that is large enough, and the names of the others."""
        column = metric.across or ""
        numbers: dict[str, int] = {}
        group = np.array([numbers.setdefault(row.tags.get(column, ""), len(numbers)) for row in rows])
        cluster, sides = clusters(rows), self._sides(rows)
        members = {label: group == numbers[label] for label in sorted(numbers, key=natural_key)}
        sizes = {label: min(distinct(cluster[among & side]) for side in sides) for label, among in members.items()}
        small = tuple(label for label, size in sizes.items() if size < metric.parameters["smallest"])
        return [among for label, among in members.items() if label not in small], small

    def _sides(self, rows: Rows) -> list[Flags]:
        truth = np.array([row.truth for row in rows], dtype=bool)
        return [truth, ~truth] if self.of_auroc else [np.ones_like(truth)]

    def _problem(self, metric: Metric, rows: Rows, groups: list[Flags]) -> Estimate | None:
        if len(groups) < 2:
            return Estimate(reason=f"fewer than two groups have the {metric.parameters['smallest']:g} patients needed")
        seen = np.array([row.status == "ok" for row in rows])
        if min((among & side & seen).sum() for side in self._sides(rows) for among in groups) < SMALLEST_COUNT:
            return Estimate(reason="too much of one group is missing")
        return None

    def _figures(
        self, metric: Metric, rows: Rows, groups: list[Flags], missing: Assumption
    ) -> list[ProportionEstimate]:
        """Each group as the top of a pair, then each as the bottom. A gap is at its worst with a good top."""
        cluster, seen = clusters(rows), np.array([row.status == "ok" for row in rows])
        sides = self._sides(rows)

        def under(assumed: Assumption) -> list[ProportionEstimate]:
            counted = [among & seen if assumed == "ignored" else among for among in groups]
            if self.of_auroc:
                sample = scores(rows, "bad" if assumed == "ignored" else assumed)
                figures: list[ProportionEstimate] = [
                    auroc_of(sample.truth, sample.risk, among, cluster) for among in counted
                ]
            else:
                right = np.where(seen, [row.outcome not in metric.failures for row in rows], assumed == "good")
                figures = [proportion_of(right, among, cluster) for among in counted]
            return [self._finished(each, sides, among, cluster) for each, among in zip(figures, counted, strict=True)]

        return under(missing) * 2 if missing == "ignored" else under(OPPOSITE[missing]) + under(missing)


@dataclass(frozen=True, kw_only=True)
class _ScoreProportion(ProportionEstimate):
    """`clusters` is their effective number."""

    def interval(self, confidence: float) -> Interval:
        rooms = np.array([self.value, 1 - self.value])
        down, up = reach(self.variance, rooms, self.clusters, z_score(confidence)).tolist()
        return Interval(self.value, self.value - down, self.value + up)


class ScoreGap(Gap):
    """With a score interval for each group. Between versions, the extreme cases lie in the smallest group involved."""

    def _unseen(self, figures: list[ProportionEstimate]) -> list[float]:
        return [0.0] * len(figures)

    def _reach(self, variance: Floats, figures: list[ProportionEstimate], terms: Indexes, z: float) -> Floats:
        return reach(variance, 1.0, np.array([figure.clusters for figure in figures], float)[terms].min(axis=1), z)

    def _finished(
        self, figure: ProportionEstimate, sides: list[Flags], among: Flags, cluster: Indexes
    ) -> ProportionEstimate:
        trials = min(effective(np.bincount(cluster[among & side])) for side in sides)
        return _ScoreProportion(figure.value, figure.influence, figure.floor, clusters=trials)


def _covariance(figures: list[ProportionEstimate]) -> Floats:
    influence = np.array([figure.influence for figure in figures])
    covariance = influence @ influence.T
    np.fill_diagonal(covariance, [figure.variance for figure in figures])
    return np.asarray(covariance)


BY_NAME: dict[str, Estimator] = {
    "gap.proportion": Gap(of_auroc=False),
    "gap.auroc": Gap(of_auroc=True),
    "gap.proportion.v2": ScoreGap(of_auroc=False),
    "gap.auroc.v2": ScoreGap(of_auroc=True),
}
