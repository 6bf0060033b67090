"""Synthetic models for each kind of row in a test set. None knows an estimator.

A metric is given the first that can bring its estimator to the assumed true values.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, log_ndtr, logit, ndtr, ndtri

from compliance.estimators.samples import Rows
from compliance.gate.wording import number
from compliance.power.study import TYPICAL, NoFigureError, Study, point_estimate
from compliance.statistics import Floats
from evidence.records import fragilities as stress
from evidence.records.metrics import POSSIBLE_ALERTS
from evidence.records.synthetic import Columns, Draw, RowModel, SyntheticModel

_SUCCESS = "succeeded"
"""An outcome that fails no metric."""
_PROBED = 200
_LEAST_SEPARATION = 0.05

Risks = SyntheticModel[Any]


def row_models(study: Study, rows: Rows, means: Mapping[str, float]) -> Iterator[RowModel]:
    """Those that suit the rows which a metric reads, here as a perfect model would give them."""
    metric = study.metric
    values = study.estimator.values(metric, metric.conditions[0])
    if metric.kind.startswith("sps."):
        yield _posture(study)
    elif metric.kind.startswith("stress."):
        yield _answers(rows)
    elif metric.failures:
        yield _failures(study)
    elif values == (-math.inf, math.inf):
        yield from _errors(study, rows)
    elif POSSIBLE_ALERTS in means and rows[0].truth is None:
        yield _false_alerts(study, means) if len(metric.conditions) > 1 else _lead_times(study)
    elif _reads_truth(study, rows):
        yield from map(_scored, risk_models(study)) if values else ()
        yield from _flags(study)
    elif values:
        yield from _numbers(*values)


def _reads_truth(study: Study, rows: Rows) -> bool:
    """Whether the metric is a classifier's. Rows may carry a true class that it ignores, as a plain mean does."""
    if rows[0].truth is None or study.metric.across:
        return rows[0].truth is not None
    few = [row.model_copy(update={"value": (1 + bool(row.truth) + n % 7) / 10}) for n, row in enumerate(rows[:_PROBED])]
    swapped = [row.model_copy(update={"truth": not row.truth}) for row in few]
    return point_estimate(study.metric, few) != point_estimate(study.metric, swapped)  # as is true of NaN


# Outcomes.


def _failures(study: Study) -> RowModel:
    """Each item fails at one rate. Where the metric is narrowed, the model's own answers say which items count."""
    metric, given = study.metric, study.metric.given
    counted = study.related_proportion((given.condition,), truth=metric.truth) if given else 1.0
    level = study.related_proportion(metric.conditions, truth=metric.truth) if metric.across else TYPICAL

    def rows(draw: Draw, rate: Any) -> Columns:
        outcome = np.where(draw.uniform < rate, metric.failures[0], _SUCCESS)
        if given:
            qualified = np.where(draw.uniform < 1 - counted, _SUCCESS, given.outcomes[0])
            outcome = np.where(draw.condition == given.condition, qualified, outcome)
        return {"outcome": outcome}

    words = f"the model's answers make {counted:.0%} of the items count" if given else ""
    return SyntheticModel(f"a proportion of {number(level)}" if metric.across else words, (1 - level, 1, 0), rows)


def _flags(study: Study) -> Iterator[RowModel]:
    """A classifier's decisions, with the parameter as its rate of errors in both classes or in one."""
    sensitivity, specificity = (study.related_proportion(study.metric.conditions, truth=t) for t in (True, False))

    def model(assumption: str, typical: float, missed: float | None, false: float | None) -> RowModel:
        def rows(draw: Draw, rate: Any) -> Columns:
            wrong = draw.uniform < np.where(draw.truth, missed or rate, false or rate)
            return {"outcome": np.where(draw.truth != wrong, "flagged", "cleared")}

        return SyntheticModel(assumption, (typical, 0.999, 0), rows, "cases")

    if study.metric.given and "flagged" in study.metric.given.outcomes:
        yield model(f"a sensitivity of {number(sensitivity)}", 1 - specificity, 1 - sensitivity, None)
    elif study.metric.given:
        yield model(f"a specificity of {number(specificity)}", 1 - sensitivity, None, 1 - specificity)
    yield model("a model as often right on positives as on negatives", 1 - TYPICAL, None, None)


# Scores with a true class.


def risk(score: Floats, prevalence: float, separation: Any, slope: Any = 1.0, intercept: Any = 0.0) -> Floats:
    """By Bayes' rule, for unit normal scores whose classes lie `separation` apart about 0; and then miscalibrated."""
    evidence = np.maximum(separation, _LEAST_SEPARATION) * score
    return np.asarray(expit(logit(min(max(prevalence, 1e-4), 1 - 1e-4)) + evidence / slope - intercept))


def separation_of(auroc: float) -> float:
    return float(math.sqrt(2) * ndtri(auroc))


def risk_models(study: Study) -> list[Risks]:
    """Each gives the arguments of `risk`, from its parameter and the prevalence."""
    usual, ranking = separation_of(study.related_auroc()), f"an AUROC of {number(study.related_auroc())}"
    normal = f"normal scores with {ranking}" if study.metric.across else "normal scores"
    calibrated = normal if study.metric.across else "normal scores and calibrated risks"
    return [
        SyntheticModel(calibrated, (usual, _LEAST_SEPARATION, 4.8), lambda by, _: {"separation": by}),
        SyntheticModel(
            f"{ranking} and risks that all err one way",
            (0, -8, 8),  # first toward overstating the rarer outcome
            lambda by, prevalence: {"separation": usual, "intercept": by * _side(prevalence)},
        ),
        SyntheticModel(ranking, (1, 0.1, 10), lambda by, _: {"separation": usual, "slope": by}),
        # No calibrated model does worse than guessing, so one that does has its risks lifted too.
        SyntheticModel(
            normal,
            (usual, -4.8, 4.8),
            lambda by, prevalence: {"separation": by, "intercept": 2 * np.minimum(by, 0) * _side(prevalence)},
        ),
    ]


def _side(prevalence: float) -> int:
    """The way in which the log odds move to overstate the rarer outcome."""
    return 1 if prevalence <= 0.5 else -1


def _scored(model: Risks) -> RowModel:
    def rows(draw: Draw, parameter: Any) -> Columns:
        how = model.rows(parameter, prevalence := float(draw.truth.mean()))
        return {"value": risk(draw.normal + how["separation"] * (draw.truth - 0.5), prevalence, **how)}

    return replace(model, rows=rows)


# Numbers.


def _numbers(low: float, high: float) -> Iterator[RowModel]:
    if low == 0 and high > 10:
        yield SyntheticModel(
            "log-normal values, two in three of them within about twice or half the median",
            (1, 0, min(high / 10, 1e9)),
            lambda draw, median: {"value": (median * np.exp(0.8 * draw.normal)).clip(max=high)},
        )
    if math.isfinite(high - low):
        yield SyntheticModel(
            "values that spread over their whole range",
            (0, -5, 5),
            lambda draw, shift: {"value": low + (high - low) * ndtr(draw.normal + shift)},
        )


def _errors(study: Study, rows: Rows) -> Iterator[RowModel]:
    """Signed errors of a measurement. A bias says nothing of their spread, which another metric must tell."""
    yield SyntheticModel("normal errors with no bias", (0, 1e12), lambda draw, spread: {"value": spread * draw.normal})
    quantiles = ndtri((np.arange(1000) + 0.5) / 1000).tolist()
    standard = [rows[0].model_copy(update={"cluster": str(n), "value": each}) for n, each in enumerate(quantiles)]
    for other in study.metrics.values():
        alike = (other.audit, other.conditions, other.failures) == (study.metric.audit, study.metric.conditions, ())
        if alike and other.target is None and (known := study.true_value(0.0, other)):
            spread = abs(known[0] / (point_estimate(other, standard) or 1))
            words = f"normal errors with a standard deviation of {number(spread)}, from `{other.name}`"
            yield SyntheticModel(words, (0, -1e12, 1e12), lambda draw, bias: {"value": bias + spread * draw.normal})  # noqa: B023
            return
    raise NoFigureError("it depends on the size of the errors, so give their root mean square with `--expect`")


# Stays.


def _lead_times(study: Study) -> RowModel:
    caught, longest = study.related_proportion(study.metric.conditions, truth=None), study.metric.bounds[1]

    def rows(draw: Draw, shift: float) -> Columns:
        return {"value": np.where(draw.uniform < 1 - caught, np.nan, longest * ndtr(draw.normal + shift))}

    words = f"{caught:.0%} of events are caught, at times spread over the whole window"
    return SyntheticModel(words, (0, -5, 5), rows, "events")


def _false_alerts(study: Study, means: Mapping[str, float]) -> RowModel:
    length = study.metric.conditions[2]
    days, sums = means[length], np.array({POSSIBLE_ALERTS: (means[POSSIBLE_ALERTS],)})

    def rows(draw: Draw, mean: float) -> Columns:
        alerts = np.floor(-log_ndtr(-draw.normal) / np.log1p(1 / max(mean, 1e-9)))
        return {"value": np.where(draw.condition == length, days, alerts), "sums": np.resize(sums, len(alerts))}

    stay = "1 day" if f"{days:.3g}" == "1" else f"{days:.3g} days"
    words = f"stays of {stay}, some much noisier than others (a geometric count of alerts)"
    return SyntheticModel(words, (days / 10, 1000, 0), rows)


# The published scores, whose parts are read from rows of several kinds.


def _posture(study: Study) -> RowModel:
    """The parameter is the true value of every part of the Security Posture Score."""
    usual = separation_of(TYPICAL)

    def rows(draw: Draw, part: float) -> Columns:
        noise, side, value = draw.normal, draw.truth - 0.5, np.empty(len(draw.truth))
        clean, shifted, member, tested, walked = (
            draw.condition == each for each in ("clean", "shifted", "membership", "calibration", "boundary")
        )
        auroc = max(TYPICAL, 1.01 - part)
        value[clean] = noise[clean] + separation_of(auroc) * side[clean]
        value[shifted] = (
            0.9 * noise[clean] + 0.19**0.5 * noise[shifted] + separation_of(auroc - 1 + part) * side[shifted]
        )
        value[member] = draw.truth[member] != (draw.uniform[member] < part / 2)
        value[walked] = ndtr(noise[walked] + separation_of(part))
        if tested.any():
            prevalence = float(draw.truth[tested].mean())
            risks = risk(noise[tested] + usual * side[tested], prevalence, usual)
            lift = (1 - part) / 12 / (risks @ (1 - risks) / len(risks)) * _side(prevalence)
            value[tested] = expit(logit(risks) + lift)
        return {"value": value}

    several = len(study.metric.conditions) > 2
    words = "four equally good parts" if several else f"a model with an AUROC of {number(TYPICAL)}"
    return SyntheticModel(words, (TYPICAL, 0.03, 0.9999), rows, scalable=study.metric.conditions == ("calibration",))


def _answers(perfect: Rows) -> RowModel:
    """Answers to questions about images. The parameter is the model's fragility, in each way alike."""
    guessing = np.mean([stress.chance_of(row) for row in perfect if row.condition == stress.NEEDS_IMAGE] or [0])

    def rows(draw: Draw, fragility: float) -> Columns:
        plain = TYPICAL + (1 - TYPICAL) * fragility
        blind = plain * (1 - fragility)
        accuracy = np.full(len(draw.uniform), blind)
        accuracy[np.isin(draw.condition, (stress.PLAIN, stress.REPLACED))] = plain
        accuracy[np.isin(draw.condition, (stress.TEXT_REORDERED, stress.TEXT_REPLACED))] = blind * (1 - fragility)
        accuracy[draw.condition == stress.NEEDS_IMAGE] = guessing + (1 - guessing) * fragility
        return {"outcome": np.where(draw.uniform < 1 - accuracy, stress.WRONG, stress.CORRECT)}

    words = "a model about equally fragile in each way, whose answers to an item's variants are unrelated"
    return SyntheticModel(words, (0.25, 0.99, -1), rows)
