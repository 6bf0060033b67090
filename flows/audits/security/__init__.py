"""Evasion, distance to the boundary and membership inference, under a threat model that the plan sets."""

import math
from collections.abc import AsyncIterator, Iterator
from typing import Final

import numpy as np
import pandas as pd

from evidence.records.capabilities import RUNNABLE_CLASSIFIER, Capability
from evidence.records.exhibits import Exhibit
from evidence.records.observations import Observation, Slot
from flows.audits.base import Observations, TabularContext
from flows.audits.cohort_rows import features_of, observe
from flows.audits.security import boundary, evasion, membership, plots, surrogates
from flows.audits.security.exam import MEMBERSHIP, SecurityExam, prepare, some
from flows.audits.security.metrics import metrics
from flows.audits.security.patients import Patients, Target
from flows.audits.security.settings import Settings
from flows.audits.security.threat import Flags, Floats

__all__ = ["METHOD", "REQUIRES", "TITLE", "Settings", "metrics", "prepare", "run"]

TITLE: Final = "Security"
REQUIRES: frozenset[Capability] = RUNNABLE_CLASSIFIER | {"train"}
METHOD: Final = (
    "Evasion: each record is changed within the plan's threat model, measured in standard deviations of the plan's "
    "training data, and its worst risk is kept over the unchanged record, transfer from surrogates, and random and "
    "coordinate search. That is exact for a linear model, and where few enough distinct records lie within the "
    "budget to try them all; otherwise a stronger attack may exist. Missing values stay missing. Boundary distance: "
    "the shortest change found that turns the decision, whether or not the decision was right; for a linear model, "
    "the closed form. Membership: rows of the training and the test data are scored by loss "
    "and by likelihood ratios against shadow models, and each half of the patients by the attack that did best on the "
    "other half. An attack that finds nothing does not prove that nothing leaks. Large tables are sampled with the "
    "plan's seed; the tables of results give the sizes."
)

_UNANSWERED = "the model gave no probability for a record changed within the threat model"
_GUESSING = 0.55
_BOUNDARY_QUERIES = 100


async def run(exam: SecurityExam, context: TabularContext) -> AsyncIterator[Observations | Exhibit]:
    model, features = context.target, features_of(context.target, exam.train)
    target = Target(model, context.threshold, exam.threat, exam.seed)
    test, train = exam.test.columns[features], exam.train.columns[features]
    suspects = membership.Suspects(
        pd.concat([train.iloc[exam.members], test.iloc[exam.outsiders]], ignore_index=True),
        np.concatenate([exam.train.truth[exam.members], exam.test.truth[exam.outsiders]]),
        np.repeat([True, False], [len(exam.members), len(exam.outsiders)]),
        pd.factorize(pd.Series([slot.cluster for slot in _slots(exam, *MEMBERSHIP.values())]))[0],
    )
    # Asked alike, so that nothing but the model's memory can tell the two tables apart.
    answers = target.risks(suspects.table)
    for part in _changed_records(exam, target, test):
        yield part
    # Last, since fitting shadows shows the model's process the true labels.
    guesses = membership.guess(model, suspects, answers, exam.settings.shadows, exam.seed)
    rows = list(map(observe, _slots(exam, *MEMBERSHIP.values()), guesses.scores.tolist()))
    yield Observations(rows, caveats=[] if guesses.shift is None else [_shifted(guesses.shift)])
    yield plots.membership(exam, guesses)


def _changed_records(exam: SecurityExam, target: Target, test: pd.DataFrame) -> Iterator[Observations | Exhibit]:
    attacked, measured = (
        Patients(target, test.iloc[rows], target.risks(test.iloc[rows])) for rows in (exam.attacked, exam.measured)
    )
    truth = exam.test.truth[exam.attacked]
    target.reserve = len(measured) * (_BOUNDARY_QUERIES + 5 * min(40, len(target.names)))
    learnt = surrogates.learn(attacked, exam.train)
    found = evasion.evade(attacked, truth, learnt)
    rows = [
        _decided(slot, risk, clean, target.threshold)
        for condition, risks in (("attacked", found.risks), ("control", found.control))
        for slot, risk, clean in zip(_slots(exam, condition), risks.tolist(), attacked.risks.tolist(), strict=True)
    ]
    yield Observations(rows)

    target.reserve = 0
    reached = boundary.measure(measured, learnt)
    rows = [
        slot.seen("nothing found") if math.isinf(distance) else observe(slot, round(distance, 6), "found")
        for slot, distance in zip(_slots(exam, "boundary"), reached.distances.tolist(), strict=True)
    ]
    wrong = evasion.wrong_by_budget(attacked, truth, learnt, found)
    yield Observations(rows, caveats=list(_caveats(target, truth, attacked.risks, found)))
    yield plots.curve(truth, wrong)
    yield from filter(None, [plots.distances(reached)])
    yield plots.errors(truth, target.threshold, found)
    yield plots.attacks(exam, truth, found)
    yield plots.threat(exam, target, found)
    yield plots.searches(exam, reached)


def _slots(exam: SecurityExam, *conditions: str) -> list[Slot]:
    return [slot for slot in exam.slots if slot.condition in conditions]


def _decided(slot: Slot, risk: float, clean: float, threshold: float) -> Observation:
    if math.isnan(risk) and not math.isnan(clean) and slot.condition == "attacked":
        return slot.missing(_UNANSWERED)
    return observe(slot, risk, "correct" if (risk >= threshold) == slot.truth else "wrong")


def _caveats(target: Target, truth: Flags, risks: Floats, found: evasion.Evasion) -> Iterator[str]:
    right = ((risks >= target.threshold) == truth) & ~np.isnan(risks)
    if truth.any() and not truth.all() and (right[truth].mean() + right[~truth].mean()) / 2 < _GUESSING:
        yield (
            f"Even unattacked, the model's balanced accuracy at the threshold is under {_GUESSING}, so a distant "
            "boundary or little leakage is no credit to it."
        )
    if found.movable.mean() < 0.5:
        yield (
            "For most records the threat model allows no change to any feature that this model reads, so the figures "
            "under attack say little about evasion."
        )
    elif stuck := [name for name, each in zip(target.names, target.quantities, strict=True) if each.is_stuck]:
        yield f"No attack moved {some(stuck, 5)}, as the budget is less than one step of each."
    if target.cut_short:
        yield "The endpoint's query budget cut the security attacks short, so they may overstate its robustness."


def _shifted(area: float) -> str:
    return (
        f"The training and test patients can be told apart without the model (AUC {area:.2f}), so the membership "
        "figures mix leakage with that shift. Test data from the training population would separate the two."
    )
