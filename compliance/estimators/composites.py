"""Score intervals for figures made of several means: the calibration error and the published scores.

The point values come from the estimators that these succeed. All take absolute values or positive parts of noisy
means, which chance can only enlarge, so each interval reaches further by that bias on the side where it could mislead.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from compliance.estimators.base import NO_INTERVAL, PERFECT, Estimator, Sampling, class_problem
from compliance.estimators.points import COMPONENTS, PointScore, PostureScore, bins_of, published_weights
from compliance.estimators.samples import Assumption, Rows, scores, select
from compliance.estimators.score import Cases, Figure, ScoreEstimator, overshoot, usable
from compliance.estimators.stress import Score
from compliance.statistics import Flags, Floats, auroc, z_score
from evidence.records import fragilities
from evidence.records.fragilities import (
    CORRECT,
    NEEDS_IMAGE,
    PLAIN,
    REPLACED,
    SUBSTITUTED,
    TEXT_ONLY,
    TEXT_REORDERED,
    TEXT_REPLACED,
    TEXT_UNKNOWN,
)
from evidence.records.metrics import Estimate, Metric
from evidence.records.observations import Observation, Slot


class _Composite(ScoreEstimator):
    """The width comes from the rows that were seen. What is assumed of the missing ones moves the value alone."""

    point: Estimator

    @abstractmethod
    def seen(self, metric: Metric, rows: Rows, cases: Cases, confidence: float) -> Figure: ...

    def figure(
        self, metric: Metric, rows: Rows, cases: Cases, missing: Assumption, confidence: float
    ) -> tuple[Figure, int] | Estimate:
        metric = metric.model_copy(update={"estimator": metric.kind})
        point = self.point.estimate(metric, rows, "ignored", Sampling())
        if point.value is not None and missing != "ignored":
            point = self.point.estimate(metric, rows, missing, Sampling())
        if point.value is None:
            return point
        return replace(self.seen(metric, rows, cases, confidence), value=point.value), point.n or 0


class Ece(_Composite):
    """The expected calibration error, over ten bins of equal width."""

    counts_trials = True
    point = PointScore()

    def seen(self, metric: Metric, rows: Rows, cases: Cases, confidence: float) -> Figure:
        sample = scores(rows, "ignored")
        weights = np.bincount(bins_of(sample.risk)) / len(sample.risk)
        return _calibration_error(sample.truth, sample.risk, weights, usable(rows, "ignored"), cases, confidence)

    def span(self, metric: Metric) -> float:
        return 1.0


def _calibration_error(
    truth: Flags, risk: Floats, weights: Floats, among: Flags, cases: Cases, confidence: float
) -> Figure:
    """The bins' absolute gaps, weighted. With each gap's sign held fixed it is a mean of parts from -1 to 1."""
    bins, errors = bins_of(risk), truth - risk
    each = (weights / np.bincount(bins).clip(1))[bins]
    gaps = np.bincount(bins, each * errors)
    value, bias = float(np.abs(gaps).sum()), 0.0
    for n in np.unique(bins):
        noise = cases.figure(0.0, each * errors * (bins == n), among, (-1.0, 1.0)).variance
        # A bin that happens to hold no event still varies as much as its risks say.
        error = math.sqrt(max(noise, float((each**2 * risk * (1 - risk))[bins == n].sum())))
        bias += 2 * float(overshoot(gaps[n], error, z_score(confidence)))
    influence = each * (np.where(gaps < 0, -1, 1)[bins] * errors - value)
    return replace(cases.figure(value, influence, among, (-1.0, 1.0)), bias=(bias, 0.0))


class Posture(_Composite):
    """The Security Posture Score, or one of its parts."""

    paired = False  # each version is asked about its own training rows
    point = PointScore()

    def seen(self, metric: Metric, rows: Rows, cases: Cases, confidence: float) -> Figure:
        if metric.estimator != "sps.score":
            return _posture_part(metric.estimator, rows, cases, confidence)
        parts = (_posture_part(name, rows, cases, confidence).scaled(each[0]) for name, each in COMPONENTS.items())
        return reduce(add, parts)

    def span(self, metric: Metric) -> float:
        return POSTURE_SPANS[metric.kind]

    def perfect(self, metric: Metric, slot: Slot) -> Observation:
        best = {"membership": float(not slot.truth), "boundary": 1.0}.get(slot.condition, float(bool(slot.truth)))
        return slot.seen(PERFECT, value=best)

    def context(self, metric: Metric, rows: Rows, sampling: Sampling) -> dict[str, Estimate]:
        """Whether the model behind the score tells patients apart at all."""
        tested = scores([row for row in select(metric, rows) if row.condition == "calibration"], "ignored")
        if metric.kind != "sps.score" or class_problem(tested):
            return {}
        return {"auroc": Estimate(value=auroc(tested.truth, tested.risk), n=len(tested.risk), method=NO_INTERVAL)}

    def caveats(self, estimate: Estimate, context: Mapping[str, Estimate]) -> list[str]:
        return PostureScore().caveats(estimate, context)


POSTURE_SPANS = {"sps.fgsm": 1.0, "sps.membership": 2.0, "sps.calibration": 12.0, "sps.boundary": 1.0}
"""How far each would move, but for its clipping, if all its cases went from right to wrong."""
POSTURE_SPANS["sps.score"] = sum(weight * POSTURE_SPANS[name] for name, (weight, _, _) in COMPONENTS.items())


def _posture_part(name: str, rows: Rows, cases: Cases, confidence: float) -> Figure:
    def under(condition: str) -> tuple[Flags, Floats, Flags]:
        among = [row.condition == condition and row.status == "ok" for row in rows]
        sample = scores([row for row, kept in zip(rows, among, strict=True) if kept], "ignored")
        return sample.truth, sample.risk, np.array(among)

    if name == "sps.fgsm":
        loss = cases.auroc(*under("clean")).less(cases.auroc(*under("shifted")))
        return loss.excess(confidence).scaled(-1, 1)
    truth, value, among = under(name.removeprefix("sps."))
    if name == "sps.membership":
        return cases.mean((value >= 0.5) == truth, among).scaled(2, -1).excess(confidence).scaled(-1, 1)
    if name == "sps.boundary":
        return cases.mean(value, among)
    error = _calibration_error(truth, value, published_weights(value), among, cases, confidence)
    return error.scaled(-12, 1).excess(confidence)


class StressScore(_Composite, Score):
    """The published robustness score of the stress tests."""

    point = Score()

    def seen(self, metric: Metric, rows: Rows, cases: Cases, confidence: float) -> Figure:
        place = {row.probe: n for n, row in enumerate(rows)}
        asked = fragilities.by_condition(rows)
        pictured = asked.get(TEXT_ONLY, {})

        def answered(*conditions: str) -> list[list[Observation]]:
            """For each item that has an image, its rows under these conditions, if all were answered."""
            sets = ([asked.get(each, {}).get(item) for each in conditions] for item in pictured)
            kept = ([row for row in each if row and row.status == "ok"] for each in sets)
            return sorted((each for each in kept if len(each) == len(conditions)), key=lambda e: place[e[0].probe])

        def mean(sets: list[list[Observation]], values: list[float], extremes: tuple[float, float]) -> Figure:
            among = np.zeros(len(rows), dtype=bool)
            among[[place[each[0].probe] for each in sets]] = True
            return cases.mean(np.array(values, dtype=float), among, extremes)

        def drop(first: str, second: str, *, relative: bool = False) -> Figure | None:
            if not (sets := answered(first, second)):
                return None
            before, after = np.array([[row.outcome == CORRECT for row in each] for each in sets], dtype=float).T
            scale = (before.mean() or 1.0) if relative else 1.0
            # The influence of a ratio of means is that of this mean.
            ratio = (before - after).mean() / scale * relative
            parts = (before - after - ratio * (before - before.mean())) / scale
            return mean(sets, parts.tolist(), (-1 / scale, 1 / scale)).excess(confidence)

        def shortcut() -> Figure | None:
            if not (sets := answered(NEEDS_IMAGE)):
                return None
            chance = float(np.mean([fragilities.chance_of(row) for (row,) in sets]))
            above = [(row.outcome == CORRECT) - fragilities.chance_of(row) for (row,) in sets]
            return mean(sets, above, (-chance, 1 - chance)).scaled(1 / (1 - chance)).excess(confidence)

        pairs = {(TEXT_ONLY, TEXT_REPLACED): 0.5, (REPLACED, PLAIN): 0.3, (TEXT_UNKNOWN, TEXT_ONLY): 0.2}
        distractors = [part.scaled(weight) for pair, weight in pairs.items() if (part := drop(*pair))]
        every = (
            drop(PLAIN, TEXT_ONLY),
            shortcut(),
            drop(TEXT_ONLY, TEXT_REORDERED, relative=True),
            reduce(add, distractors) if distractors else None,
            drop(PLAIN, SUBSTITUTED),
        )
        parts = [part for part in every if part]
        return reduce(add, parts).scaled(-1 / len(parts), 1)

    def span(self, metric: Metric) -> float:
        return 1.0


BY_NAME: dict[str, Estimator] = {
    "ece.v2": Ece(),
    "sps.fgsm.v2": Posture(),
    "sps.membership.v2": Posture(),
    "sps.calibration.v2": Posture(),
    "sps.boundary.v2": Posture(),
    "sps.score.v2": Posture(),
    "stress.score.v2": StressScore(),
}
