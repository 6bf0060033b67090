"""How well a tabular model tells patients apart, overall and in each subgroup."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Final

import numpy as np
from numpy.typing import NDArray

from evidence.exhibits import Curve, Exhibit, Table
from evidence.metrics import Given, Metric
from evidence.records import Record
from flows.audits.base import Exam, Inputs, Observations, TabularContext
from flows.audits.cohort_rows import constant_models, data_digest, observe, row_slots

if TYPE_CHECKING:
    from evidence.cohorts import Cohort

TITLE: Final = "Performance"
KIND: Final = "tabular"
NEEDS: Final = ()
METHOD: Final = (
    "The model scores every row of the plan's test data once. A patient is flagged when the risk is at or above the "
    "threshold. Where the plan names a patient column, one patient's rows are resampled together. The calibration "
    "error uses ten bins of equal width; it is biased upward in small samples and has no interval. The figures hold "
    "for patients like those in the test data, and take the labels as true."
)

_CONDITION = "test"
_SMALLEST_BIN = 10


class Settings(Record):
    """None of its own: the plan's `data` section says it all."""


@dataclass(frozen=True, kw_only=True)
class PerformanceExam(Exam):
    test: "Cohort"


def metrics(settings: Settings) -> list[Metric]:
    def metric(name: str, title: str, meaning: str, **how: object) -> Metric:
        named = {"name": f"performance.{name}", "title": title, "meaning": meaning}
        return Metric.model_validate({**named, "conditions": (_CONDITION,), "unit": "cases", **how})

    share = partial(metric, better="higher", estimator="proportion")
    return [
        metric(
            "auroc",
            "Discrimination (AUROC)",
            "How often a positive case gets a higher risk than a negative one. Guessing gives 0.5.",
            better="higher",
            estimator="auroc",
        ),
        share(
            "sensitivity",
            "Sensitivity",
            "The share of positive cases that the model flags.",
            truth=True,
            failures=("cleared",),
            unit="positives",
        ),
        share(
            "specificity",
            "Specificity",
            "The share of negative cases that the model clears.",
            truth=False,
            failures=("flagged",),
            unit="negatives",
        ),
        share(
            "ppv",
            "Positive predictive value",
            "The share of flagged cases that are positive.",
            given=Given(condition=_CONDITION, outcomes=("flagged",)),
            unit="flagged cases",
        ),
        metric("brier", "Brier score", "The mean squared error of the risks.", better="lower", estimator="brier"),
        metric(
            "ece",
            "Calibration error",
            "The mean gap between the risk given and the rate observed.",
            better="lower",
            estimator="ece",
        ),
    ]


def prepare(settings: Settings, inputs: Inputs) -> PerformanceExam:
    test = inputs.test
    slots = row_slots(test, data_digest("performance", inputs), _CONDITION, range(len(test.truth)), tagged=True)
    prevalence = float(test.truth.mean())
    constant = {"performance.auroc": 0.5, "performance.brier": prevalence * (1 - prevalence), "performance.ece": 0.0}
    return PerformanceExam(
        slots=slots,
        test=test,
        groups=tuple(test.subgroups),
        warnings=test.warnings,
        idle=constant_models(
            flagging_none=constant | {"performance.sensitivity": 0.0, "performance.specificity": 1.0},
            flagging_all=constant
            | {"performance.sensitivity": 1.0, "performance.specificity": 0.0, "performance.ppv": prevalence},
        ),
    )


async def run(exam: PerformanceExam, context: TabularContext) -> AsyncIterator[Observations | Exhibit]:
    risks = context.target.risks(exam.test.columns)
    outcomes = np.where(risks >= context.threshold, "flagged", "cleared").tolist()
    yield Observations(list(map(observe, exam.slots, risks.tolist(), outcomes)))
    scored = ~np.isnan(risks)
    truth, risks = exam.test.truth[scored], risks[scored]
    if truth.any() and not truth.all():
        yield _confusion(truth, risks >= context.threshold, context.threshold)
        yield _roc(truth, risks, context.threshold)
        yield _reliability(truth, risks)


def _confusion(truth: NDArray[np.bool_], flagged: NDArray[np.bool_], threshold: float) -> Table:
    return Table(
        title=f"Decisions at the threshold of {threshold:g}",
        columns=("True class", "Flagged", "Cleared"),
        rows=tuple(
            (name, f"{(cases & flagged).sum():,}", f"{(cases & ~flagged).sum():,}")
            for name, cases in (("Positive", truth), ("Negative", ~truth))
        ),
    )


def _roc(truth: NDArray[np.bool_], risks: NDArray[np.float64], threshold: float) -> Curve:
    def point(cut: float) -> tuple[float, float]:
        return round(float((risks[~truth] >= cut).mean()), 4), round(float((risks[truth] >= cut).mean()), 4)

    # Quantiles of each class, so that a rare one still gets a smooth line.
    steps = np.linspace(0, 1, 101)
    cuts = {threshold, *np.quantile(risks[truth], steps), *np.quantile(risks[~truth], steps)}
    return Curve(
        title="ROC curve",
        x_label="1 − specificity",
        y_label="Sensitivity",
        points=tuple(sorted({(0.0, 0.0), *map(point, cuts)})),
        marks=(point(threshold),),
        note="The dot is the threshold; the diagonal is guessing.",
    )


def _reliability(truth: NDArray[np.bool_], risks: NDArray[np.float64]) -> Curve:
    bins = np.searchsorted(np.linspace(0, 1, 11)[1:-1], risks)
    points = tuple(
        (round(float(risks[bins == n].mean()), 4), round(float(truth[bins == n].mean()), 4))
        for n in range(10)
        if (bins == n).sum() >= _SMALLEST_BIN
    )
    return Curve(
        title="Calibration",
        x_label="Risk given",
        y_label="Rate observed",
        points=points,
        marks=points,
        note=f"The diagonal is ideal. Bins of under {_SMALLEST_BIN} cases are left out.",
    )
