"""How well a tabular model tells patients apart and how true its risks are, overall and in each subgroup."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Final

import numpy as np

from evidence.errors import InputError, ModelError, suggest
from evidence.records.exhibits import Exhibit
from flows.audits.base import Exam, Inputs, Observations, TabularContext
from flows.audits.cohort_rows import constant_models, data_digest, observe, row_slots
from flows.audits.performance import plots, slips
from flows.audits.performance.metrics import TEST, metrics
from flows.audits.performance.settings import Settings
from flows.audits.performance.stays import Stays, read_stays, warning_curve

if TYPE_CHECKING:
    from evidence.data.cohorts import Cohort

__all__ = ["KIND", "METHOD", "NEEDS", "TITLE", "Settings", "metrics", "prepare", "run"]

TITLE: Final = "Performance"
KIND: Final = "tabular"
NEEDS: Final = ()
METHOD: Final = (
    "The model scores every row of the plan's test data once. A patient is flagged when the risk is at or above the "
    "threshold. Where the plan names a patient column, intervals allow for one patient's rows being alike. The "
    "calibration error uses ten bins of equal width; it is biased upward in small samples, which its interval allows "
    "for. The calibration slope and intercept come from logistic regressions of the outcome on the log odds of the "
    "risk, the intercept with the slope held at 1; versions are compared by their distance from the ideal. The "
    "interval of a gap allows for the widest pair of groups having been picked from the data. The figures hold for "
    "patients like those in the test data, and take the labels as true.\n\n"
    "Trials with missing values and wrong units are reported and decide nothing. Where predictions are repeated, "
    "those from the event on are left out of the figures for stays, an alert before the window is false, and a stay "
    "is watched from its first prediction until the event, or until one usual step after its last."
)


@dataclass(frozen=True, kw_only=True)
class PerformanceExam(Exam):
    settings: Settings
    test: "Cohort"
    stays: Stays | None
    seed: int


def prepare(settings: Settings, inputs: Inputs) -> PerformanceExam:
    test = inputs.test
    slips.check_features(settings, test)
    for column in settings.gaps or ():
        if column not in test.subgroups:
            remedy = suggest(column, test.subgroups) if test.subgroups else "List it there, or remove it."
            raise InputError("the plan's `audits.performance.gaps`", f"`{column}` is not in `data.subgroups`", remedy)
    stays = read_stays(settings.repeated, inputs) if settings.repeated else None
    clustered = replace(test, patients=test.patients or stays.units) if stays else test
    slots = row_slots(clustered, data_digest("performance", inputs), TEST, range(len(test.truth)), tagged=True)
    caveats = tuple(stays.caveats()) if stays else ()
    return PerformanceExam(
        slots=(*slots, *(stays.slots(slots) if stays else ())),
        settings=settings,
        test=test,
        stays=stays,
        seed=inputs.seed,
        groups=tuple(test.subgroups),
        caveats=caveats,
        warnings=(*test.warnings, *caveats),
        idle=_constant_models(settings, float(test.truth.mean())),
        means=stays.means() if stays else {},
    )


async def run(exam: PerformanceExam, context: TabularContext) -> AsyncIterator[Observations | Exhibit]:
    model, threshold, settings, test = context.target, context.threshold, exam.settings, exam.test
    if exam.stays and (leaks := [name for name in exam.stays.forbidden if name in model.features]):
        raise ModelError(f"the model reads `{leaks[0]}`, which names the stay or its outcome and is not a feature")
    risks = model.risks(test.columns)
    of_rows, of_stays = exam.slots[: len(risks)], exam.slots[len(risks) :]
    outcomes = np.where(risks >= threshold, "flagged", "cleared").tolist()
    yield Observations(list(map(observe, of_rows, risks.tolist(), outcomes)))
    by_stay = list(exam.stays.observe(of_stays, risks, threshold)) if exam.stays else []
    yield Observations(by_stay)

    scored = ~np.isnan(risks)
    truth, seen = test.truth[scored], risks[scored]
    if truth.all() or not truth.any():
        return
    cluster = np.unique([slot.cluster for slot in of_rows], return_inverse=True)[1][scored]
    yield plots.confusion(truth, seen >= threshold, threshold)
    yield plots.roc(truth, seen, threshold)
    yield plots.reliability(truth, seen, cluster)
    yield plots.decision_curve(truth, seen, threshold)
    for curve in warning_curve(by_stay, settings.repeated.window) if settings.repeated else ():
        yield curve
    if why := slips.why_untried(model):
        yield Observations((), caveats=[f"Missing values and wrong units were not tried, as {why}."])
    else:
        for table in slips.findings(settings, test, model, risks, threshold, exam.seed):
            yield table


def _constant_models(settings: Settings, prevalence: float) -> dict[str, Mapping[str, float]]:
    """Each at its best, with the prevalence for a risk. What is left out would be null or beyond any useful limit."""
    both = {"auroc": 0.5, "brier": prevalence * (1 - prevalence), "ece": 0.0, "calibration_intercept": 0.0}
    both |= {metric.name.partition(".")[2]: 0.0 for metric in metrics(settings) if metric.across}
    none = {"sensitivity": 0.0, "specificity": 1.0, "net_benefit": 0.0, "stay_sensitivity": 0.0, "false_alerts": 0.0}
    every = {"sensitivity": 1.0, "specificity": 0.0, "ppv": prevalence, "stay_sensitivity": 1.0}
    if settings.net_benefit_at:
        every["net_benefit"] = (prevalence - settings.net_benefit_at) / (1 - settings.net_benefit_at)
    if settings.repeated:
        every["lead_time"] = settings.repeated.window
    none, every = ({f"performance.{name}": value for name, value in (both | each).items()} for each in (none, every))
    return constant_models(flagging_none=none, flagging_all=every)
