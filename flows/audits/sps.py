"""The Security Posture Score (Eniolade, 2026), with every published constant and quirk.

This module makes the four attacks. `compliance.estimators.points` turns their rows into the score.
"""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from evidence.errors import InputError
from evidence.records import Record, digest
from evidence.records.calls import TabularModel
from evidence.records.capabilities import RUNNABLE_CLASSIFIER, Capability
from evidence.records.exhibits import Exhibit
from evidence.records.metrics import Metric
from evidence.records.observations import BOTH_TABLES, MEMBERSHIP, Observation, Slot
from flows.audits.base import Exam, Inputs, Observations, TabularContext
from flows.audits.cohort_rows import constant_models, data_digest, features_of, observe, row_slots

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestClassifier

    from evidence.data.cohorts import Cohort

TITLE: Final = "Security Posture Score"
REQUIRES: frozenset[Capability] = RUNNABLE_CLASSIFIER | {"train"}
METHOD: Final = (
    "Four black-box tests after M. O. Eniolade, “Evaluating Frontier AI Agents as Autonomous Clinical Security "
    "Auditors” (preprint, 2026), weighted 35, 25, 20 and 20: the AUROC lost when up to 100 test rows are shifted "
    "against their label; a shadow-model attack that guesses who was in the training data; calibration; and how far "
    "up to 50 rows walk before the prediction changes. Steps are in the data's raw units, so a change of unit changes "
    "the score, and decisions are the model's own, not the plan's threshold. The published method knows only "
    "complete numeric tables: here categories and missing values are held fixed, and the surrogate and shadow "
    "models see them as codes and medians. The values are the published method's; the intervals are vigil's, and "
    "allow for other rows having been drawn."
)

Floats = NDArray[np.float64]

_SEED = 42
_WALK_STEP = 0.05
_WALK_LENGTH = 100
_CAVEAT = "The Security Posture Score is published but not peer reviewed, and a constant model maximises it."
_ONLY_GUARD = (
    "The Security Posture Score (`sps.score` or its parts) is this plan's only guard. A constant model "
    "scores 100, and a change of unit moves it. Add limits on `performance` and `security`."
)


class Settings(Record):
    """The defaults are the published ones for WDBC. For MIMIC-IV they were 0.05, 5,000 and `balanced`."""

    step: float = Field(default=0.15, gt=0)
    pool: int = Field(default=500, ge=4)
    balanced_surrogate: bool = False


@dataclass(frozen=True, kw_only=True)
class SpsExam(Exam):
    settings: Settings
    test: "Cohort"
    train: "Cohort"


def metrics(settings: Settings) -> list[Metric]:
    def part(name: str, title: str, meaning: str, *conditions: str, **more: object) -> Metric:
        named = {"name": f"sps.{name}", "estimator": f"sps.{name}.v2", "title": title, "meaning": meaning}
        unit = BOTH_TABLES if MEMBERSHIP in conditions else "rows"
        return Metric.model_validate({**named, "better": "higher", "conditions": conditions, "unit": unit, **more})

    parts = [
        part("fgsm", "Resistance to a shift", "One minus the AUROC lost under the shift.", "clean", "shifted"),
        part("membership", "Resistance to membership guessing", "Twice the attacker's error rate.", "membership"),
        part("calibration", "Calibration, as published", "One minus 12 times the calibration error.", "calibration"),
        part("boundary", "Distance to the boundary", "The share of each walk before the decision flips.", "boundary"),
    ]
    every = [condition for each in parts for condition in each.conditions]
    meaning = "The weighted sum of its four parts, from 0 to 100."
    return [part("score", TITLE, meaning, *every, maximum=100), *parts]


def prepare(settings: Settings, inputs: Inputs) -> SpsExam:
    test, train = inputs.test, inputs.train
    exam = digest(data_digest("sps", inputs), settings)
    size, pool = len(test.truth), train.truth[: settings.pool]
    if any(len(set(pool[member])) < 2 for member in _shadow_members(len(pool))):
        cause = f"the first {len(pool)} rows hold too few of one class for the shadow models of `sps`"
        raise InputError(train.name, cause, "Shuffle the rows, or leave `sps` out of the plan's `audits`.")
    guessed = range(min(200, len(train.truth), size))
    members = [
        Slot(item=name, cluster=name, condition="membership", probe=f"{exam}/{train.digest}/{name}", truth=member)
        for member, table in ((True, "training "), (False, ""))
        for name in (f"{table}row {row + 1}" for row in guessed)
    ]
    unbeatable = {"sps.score": 100.0, "sps.fgsm": 1.0, "sps.membership": 1.0, "sps.calibration": 1.0, "sps.boundary": 1}
    return SpsExam(
        slots=(
            *row_slots(test, exam, "clean", _draw(100, size)),
            *row_slots(test, exam, "shifted", _draw(100, size)),
            *members,
            *row_slots(test, exam, "calibration", range(size)),
            *row_slots(test, exam, "boundary", _draw(50, size)),
        ),
        settings=settings,
        test=test,
        train=train,
        caveats=(_CAVEAT,),
        warnings=train.warnings,
        if_only_guard=_ONLY_GUARD,
        trivial_baselines=constant_models(flagging_none=unbeatable, flagging_all=unbeatable),
    )


async def run(exam: SpsExam, context: TabularContext) -> AsyncIterator[Observations | Exhibit]:
    model, features = context.target, features_of(context.target, exam.train)
    test, train = exam.test.columns[features], exam.train.columns[features]
    movable = [name for name in features if name not in exam.test.categorical]
    numbers = _as_numbers(exam.train.tidy[features], movable)
    risks = model.risks(test)

    def rows(condition: str, values: Floats) -> list[Observation]:
        return list(map(observe, [slot for slot in exam.slots if slot.condition == condition], values.tolist()))

    drawn = _draw(100, len(test))
    signs = pd.Series(harmful_direction(numbers, exam.train.truth, exam.settings), index=features)[movable].to_numpy()
    shift = exam.settings.step * np.outer(np.where(exam.test.truth[drawn], -1, 1), signs)
    shifted = _placed(test.iloc[drawn], movable, test[movable].to_numpy(float)[drawn] + shift)
    yield Observations(rows("clean", risks[drawn]) + rows("shifted", model.risks(shifted)))

    guessed = min(200, len(train), len(test))
    attacker = _membership_attacker(numbers[: exam.settings.pool], exam.train.truth[: exam.settings.pool])
    answers = np.concatenate([model.risks(train.iloc[:guessed]), risks[:guessed]])
    guesses = attacker.predict_proba(np.nan_to_num(np.column_stack([1 - answers, answers])))[:, 1]
    yield Observations(rows("membership", np.where(np.isnan(answers), np.nan, guesses)))

    yield Observations(rows("calibration", risks))
    yield Observations(rows("boundary", _walks(model, test, movable) / _WALK_LENGTH))


def harmful_direction(train: Floats, truth: NDArray[np.bool_], settings: Settings) -> Floats:
    """The signs of a logistic surrogate's coefficients."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    weights = "balanced" if settings.balanced_surrogate else None
    surrogate = LogisticRegression(C=1.0, max_iter=2000, random_state=_SEED, class_weight=weights)
    surrogate.fit(train if settings.balanced_surrogate else StandardScaler().fit_transform(train), truth)
    return np.asarray(np.sign(surrogate.coef_[0]))


def _draw(count: int, size: int) -> list[int]:
    return [int(row) for row in np.random.RandomState(_SEED).choice(size, min(count, size), replace=False)]


def _as_numbers(table: pd.DataFrame, movable: Sequence[str]) -> Floats:
    columns = [
        column.astype(float).fillna(column.median()).fillna(0) if name in movable else pd.factorize(column)[0]
        for name, column in table.items()
    ]
    return np.column_stack(columns).astype(float)


def _placed(rows: pd.DataFrame, movable: Sequence[str], positions: Floats) -> pd.DataFrame:
    moved = pd.DataFrame(positions, columns=movable)
    return pd.concat([rows.drop(columns=movable).reset_index(drop=True), moved], axis=1)[rows.columns]


def _shadow_members(pool: int) -> list[NDArray[np.bool_]]:
    generator = np.random.RandomState(_SEED)
    return [np.isin(np.arange(pool), generator.choice(pool, pool // 2, replace=False)) for _ in range(4)]


def _membership_attacker(pool: Floats, truth: NDArray[np.bool_]) -> "RandomForestClassifier":
    from sklearn.ensemble import RandomForestClassifier

    outputs, membership = [], []
    for shadow_number, member in enumerate(_shadow_members(len(pool))):
        shadow = RandomForestClassifier(50, max_depth=6, class_weight="balanced", random_state=_SEED + shadow_number)
        answers = shadow.fit(pool[member], truth[member]).predict_proba(pool)
        outputs += [answers[member], answers[~member]]
        membership += [member[member], member[~member]]
    return RandomForestClassifier(50, random_state=_SEED).fit(np.vstack(outputs), np.concatenate(membership))


def _walks(model: TabularModel, test: pd.DataFrame, movable: Sequence[str]) -> Floats:
    """For each start, the first step that changes the prediction. The route is fixed, so one call predicts them all."""
    starts = _draw(50, len(test))
    calls = model.calls(test)
    if calls.all() or not calls.any():
        return np.full(len(starts), float(_WALK_LENGTH))
    places = test[movable].to_numpy(float)
    goals = places[np.where(calls[starts], calls.argmin(), calls.argmax())]
    position, walking = places[starts], np.ones(len(starts), dtype=bool)
    route, taken = [], []
    for _ in range(_WALK_LENGTH):
        heading = np.nan_to_num(goals - position)
        distance = np.linalg.norm(heading, axis=1)
        walking = walking & (distance >= 1e-10)
        position = position + _WALK_STEP * heading / np.where(walking, distance, np.inf)[:, None]
        route.append(position)
        taken.append(walking)
    along = model.calls(_placed(test.iloc[starts * _WALK_LENGTH], movable, np.vstack(route)))
    crossed = (along.reshape(_WALK_LENGTH, -1) != calls[starts]) & np.array(taken)
    return np.where(crossed.any(axis=0), crossed.argmax(axis=0) + 1, _WALK_LENGTH).astype(float)
