"""How well a model predicts, overall and in each subgroup.

`of_task` is the audit for any task. This module is the audit for a binary one, which adds net
benefit, gaps between subgroups, repeated predictions and trials with faulty inputs.
"""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

import numpy as np

from evidence.data.scans.model import ScanModel, problems_of
from evidence.errors import InputError, ModelError, suggest
from evidence.records.calls import TabularModel
from evidence.records.capabilities import Capability
from evidence.records.exhibits import Exhibit
from evidence.records.white_box import queries_left
from evidence.tasks import task_of
from evidence.tasks.binary import FLAGS_EVERYBODY, FLAGS_NOBODY, Binary
from flows.audits.base import Inputs, Observations, PredictorContext
from flows.audits.performance import input_errors, rows
from flows.audits.performance.metrics import metrics
from flows.audits.performance.of_task import TaskExam, TaskPerformance, exam_of, results
from flows.audits.performance.settings import Settings
from flows.audits.performance.stays import Stays, read_stays, warning_curve

__all__ = ["METHOD", "REQUIRES", "TITLE", "Settings", "metrics", "prepare", "run"]

TITLE: Final = TaskPerformance.TITLE
REQUIRES: frozenset[Capability] = frozenset({"table", "binary"})
_ADDED: Final = (
    "The interval of a gap allows for the widest pair of groups having been picked from the data. "
    "Any trials with missing values and wrong units are only reported. Where predictions are repeated, "
    "those from the event on are left out of every figure, an alert before the window is false, and a stay "
    "is watched from its first prediction until the event, or until one usual step after its last."
)
METHOD: Final = f"{Binary.METHOD}\n\n{_ADDED}"

_UNTRIED = "Missing values and wrong units were not tried, as"


@dataclass(frozen=True, kw_only=True)
class PerformanceExam(TaskExam):
    settings: Settings
    stays: Stays | None
    seed: int


class BinaryPerformance:
    """This audit under one plan, whose scale of scores decides what can be measured."""

    TITLE, REQUIRES, Settings = TITLE, REQUIRES, Settings

    def __init__(self, task: Binary) -> None:
        self.METHOD, self.metrics = f"{task.METHOD}\n\n{_ADDED}", partial(metrics, task=task)
        self.prepare, self.run = prepare, run


def prepare(settings: Settings, inputs: Inputs) -> PerformanceExam:
    test = inputs.test
    if settings.net_benefit_at and "probabilities" not in task_of(inputs.data).CAPABILITIES:
        place = "the plan's `audits.performance.net_benefit_at`"
        raise InputError(place, "net benefit needs `scores: probability`", "Remove it.")
    input_errors.check_features(settings, test)
    for column in settings.gaps or ():
        if column not in test.subgroups:
            remedy = suggest(column, test.subgroups) if test.subgroups else "List it there, or remove it."
            raise InputError("the plan's `audits.performance.gaps`", f"`{column}` is not in `data.subgroups`", remedy)
    stays = read_stays(settings.repeated, inputs) if settings.repeated else None
    late = np.flatnonzero(rows.time_ahead(stays) <= 0).tolist() if stays else []
    if late and len(set(np.delete(test.truth, late))) < 2:
        place, cause = f"{test.name}, column `{inputs.data.label}`", "the rows before the event are all of one class"
        raise InputError(place, cause, "Label a row positive if the event follows within `repeated.window`.")
    exam = exam_of(replace(test, patients=test.patients or stays.units) if stays else test, inputs, late)
    caveats = rows.caveats_of_patients(test.patients)
    if stays:
        caveats = (*stays.caveats(), *rows.caveats_of_stays(stays, test.truth))
    if settings.repeated and (unscored := settings.repeated.unscored_events):
        caveats += (f"Events whose stay has no score, and that count against a pass in every group: {unscored:,}.",)
    added = _trivial_baselines(settings, float(np.delete(test.truth, late).mean()))
    return PerformanceExam(
        slots=(*exam.slots, *(stays.slots(exam.slots) if stays else ())),
        cases=exam.cases,
        task=exam.task,
        test=test,
        settings=settings,
        stays=stays,
        seed=inputs.seed,
        groups=exam.groups,
        caveats=caveats,
        warnings=(*exam.warnings, *caveats),
        trivial_baselines={model: {**values, **added[model]} for model, values in exam.trivial_baselines.items()},
        means=stays.means() if stays else {},
    )


async def run(exam: PerformanceExam, context: PredictorContext) -> AsyncIterator[Observations | Exhibit]:
    model, task, settings, test = context.target, exam.task.at(context.threshold), exam.settings, exam.test
    assert isinstance(task, Binary)
    if exam.stays and (leaks := [name for name in exam.stays.forbidden if name in model.features]):
        raise ModelError(f"the model reads `{leaks[0]}`, which names the stay or its outcome and is not a feature")
    outputs = model.predict(test.columns)
    risks, threshold = task.sign * outputs["score"], task.cutoff
    for part in results(task, exam.cases, test.targets, outputs, problems_of(model)):
        yield part
    by_stay = list(exam.stays.observe(exam.slots[len(risks) :], risks, threshold)) if exam.stays else []
    yield Observations(by_stay)

    if len(set(test.truth[~np.isnan(risks)].tolist())) < 2:
        return
    for curve in warning_curve(by_stay, settings.repeated.window) if settings.repeated else ():
        yield curve
    if isinstance(model, ScanModel):  # it reads no columns
        return
    if not isinstance(model, TabularModel):
        yield Observations((), caveats=[f"{_UNTRIED} that takes a model that vigil runs, and its probabilities."])
    elif queries_left(model) is not None:
        yield Observations((), caveats=[f"{_UNTRIED} the endpoint's query budget is kept for what decides."])
    else:
        for found in input_errors.findings(settings, test, model, risks, threshold, exam.seed):
            yield found


def _trivial_baselines(settings: Settings, prevalence: float) -> dict[str, Mapping[str, float]]:
    """What the constant models score on the metrics that the settings add."""
    gaps = {metric.name: 0.0 for metric in metrics(settings) if metric.across}
    none, every = {"net_benefit": 0.0, "stay_sensitivity": 0.0, "false_alerts": 0.0}, {"stay_sensitivity": 1.0}
    if settings.net_benefit_at:
        every["net_benefit"] = (prevalence - settings.net_benefit_at) / (1 - settings.net_benefit_at)
    if settings.repeated:
        every["lead_time"] = settings.repeated.window
    models = {FLAGS_NOBODY: none, FLAGS_EVERYBODY: every}
    return {model: gaps | {f"performance.{name}": each[name] for name in each} for model, each in models.items()}
