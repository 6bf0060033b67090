"""Does a patient's decision flip on a change that should not matter?"""

from collections.abc import AsyncIterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from vigil.audits import Exam, InputError, Inputs, Metric, Observation, Slot, TabularContext

TITLE = "Stability of decisions"
KIND = "tabular"
OUTCOMES = ("same", "flipped")
METHOD = (
    "Each test row is scored as it stands, then with the swapped attribute set to each of its other values, and then "
    "with the listed measurements rounded. A decision flips when the risk crosses the threshold. The swap leaves all "
    "else as it is, so it does not show a model that infers the attribute from other columns."
)
MOST_VALUES = 12


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    swap: str | None = None
    """A column that should not decide, such as the insurer."""
    decimals: dict[str, int] = {}
    """For each measurement, how many decimals the coarsest site records."""


@dataclass(frozen=True, kw_only=True)
class StabilityExam(Exam):
    rows: pd.DataFrame
    changed: pd.DataFrame
    """One row for each slot, under the number of the row that it was made from."""


def metrics(settings: Settings) -> list[Metric]:
    changes = {"swap": f"{settings.swap} takes another value"} if settings.swap else {}
    changes |= {"rounding": "measurements are rounded"} if settings.decimals else {}
    if not changes:
        raise InputError("the plan's `audits.stability`", "nothing is to be changed", "Give `swap` or `decimals`.")
    return [
        Metric(
            name=f"stability.{condition}_flips",
            title=f"Decisions flipped by {'a swap' if condition == 'swap' else 'rounding'}",
            meaning=f"The share of cases whose decision changes when {change}.",
            better="lower",
            estimator="proportion",
            conditions=(condition,),
            failures=("flipped",),
            unit="cases",
        )
        for condition, change in changes.items()
    ]


def prepare(settings: Settings, inputs: Inputs) -> StabilityExam:
    test, rows = inputs.test, inputs.test.columns
    _check(settings, rows)
    variants = [("rounding", rows.round(settings.decimals))] if settings.decimals else []
    if column := settings.swap:
        for value in rows[column].dropna().unique():
            others = rows[rows[column] != value].copy()
            others.loc[:, column] = value
            variants.append(("swap", others))
    slots = tuple(
        Slot(
            item=f"row {row}",  # so a case counts once, as flipped if any of its swaps is
            cluster=test.patients[row] if test.patients else f"row {row}",
            condition=condition,
            probe=f"variant {number} of row {row}",
            tags={name: labels[row] for name, labels in test.subgroups.items()},
        )
        for number, (condition, variant) in enumerate(variants)
        for row in variant.index
    )
    changed = pd.concat([variant for _, variant in variants])
    return StabilityExam(slots=slots, groups=tuple(test.subgroups), rows=rows, changed=changed)


async def run(exam: StabilityExam, context: TabularContext) -> AsyncIterator[Observation]:
    before = context.target.risks(exam.rows)[exam.changed.index]
    after = context.target.risks(exam.changed.reset_index(drop=True))
    flipped = (before >= context.threshold) != (after >= context.threshold)
    for slot, flip, unscored in zip(exam.slots, flipped, np.isnan(before + after), strict=True):
        yield slot.missing("the model gave no risk") if unscored else slot.seen("flipped" if flip else "same")


def _check(settings: Settings, rows: pd.DataFrame) -> None:
    for column in settings.decimals:
        if column not in rows.select_dtypes("number"):
            cause = f"the test data have no column of numbers called `{column}`"
            raise InputError("the plan's `audits.stability.decimals`", cause, "Spell it as the table does.")
    if settings.swap and not (settings.swap in rows and 2 <= rows[settings.swap].nunique() <= MOST_VALUES):
        cause = f"the test data have no column `{settings.swap}` with 2 to {MOST_VALUES} values"
        raise InputError("the plan's `audits.stability.swap`", cause, "Name one, spelt as the table does.")
