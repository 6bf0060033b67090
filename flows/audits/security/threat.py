"""The threat model made exact: each feature's scale, budget, bounds and steps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evidence.errors import InputError, suggest
from evidence.records.column_names import match_column
from evidence.records.labels import label_key
from flows.audits.security.settings import FeatureThreat, Settings

if TYPE_CHECKING:
    from evidence.data.cohorts import Cohort

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indexes = NDArray[np.intp]

_PLACE = "the plan's `audits.security`"
_MOST_STEPS = 1000
_MOST_CATEGORIES = 12


@dataclass(frozen=True)
class Quantity:
    """A numeric feature and how far it may be changed, in its own unit."""

    centre: float
    scale: float
    change: float
    step: float
    """0 if it is continuous."""
    bounds: tuple[float, float]
    """Where made-up records stay."""
    declared: tuple[float, float]
    """The bounds that the plan itself gives, infinite where it gives none."""

    @property
    def is_stuck(self) -> bool:
        """Whether its budget is less than one step, so that no attack can move it."""
        return self.step > self.change * (1 + 1e-9)


@dataclass(frozen=True)
class Threat:
    """A feature in neither mapping is held still."""

    quantities: Mapping[str, Quantity]
    categories: Mapping[str, tuple[object, ...]]
    category_changes: int
    gaps: Mapping[str, tuple[object, ...]]
    """How the test data write a missing category, which no attack fills in."""


def resolve(settings: Settings, test: "Cohort", train: "Cohort") -> Threat:
    """The threat model, with its defaults filled in.

    `train` is the plan's table and never a version's own, so that no version can choose its own budget.
    """
    given = {_column(name, test): threat for name, threat in settings.features.items()}
    if len(given) < len(settings.features):
        raise InputError(_PLACE, "two of the `features` name the same column", "Keep one of the two.")
    fixed = {_column(name, test) for name in settings.fixed}
    if both := sorted(fixed & given.keys()):
        raise InputError(_PLACE, f"`{both[0]}` is under both `fixed` and `features`", "Keep one of the two.")
    fixed |= {_column(name, test) for name in test.subgroups} - given.keys()
    quantities, categories, gaps = {}, {}, {}
    for name in sorted(set(test.columns) - fixed):
        threat, tested = given.get(name, FeatureThreat()), _present(test, name)
        trained = _present(train, name) if name in train.columns else tested
        if name in test.categorical and threat.is_quantity:
            remedy = "Remove its limits, or see that the data hold only numbers there and `data.categorical` omits it."
            raise InputError(_PLACE, f"`{name}` holds categories, which have no budget or bounds", remedy)
        seen = pd.concat([each for each in (trained, tested) if len(each)] or [tested])
        # Two values make a flag, whatever numbers stand for them.
        if name in test.categorical or threat.is_category or (seen.nunique() <= 2 and not threat.is_quantity):
            if values := _categories(name, threat, seen, settings):
                categories[name] = values
                gaps[name] = tuple(test.columns[name][test.tidy[name].isna()].unique())
        elif quantity := _quantity(name, threat, trained.to_numpy(float), seen.to_numpy(float), settings):
            quantities[name] = quantity
    return Threat(quantities, categories, settings.category_changes, gaps)


def _present(cohort: "Cohort", name: str) -> pd.Series:
    return cohort.columns[name][cohort.tidy[name].notna()]


def _column(name: str, test: "Cohort") -> str:
    if (column := match_column(name, test.columns)) is None:
        raise InputError(_PLACE, f"the test data have no feature `{name}`", suggest(name, test.columns))
    return column


def _categories(name: str, threat: FeatureThreat, seen: pd.Series, settings: Settings) -> tuple[object, ...]:
    if not settings.category_changes:
        if threat.values:
            cause = f"`{name}` lists `values`, but no category may be changed"
            raise InputError(_PLACE, cause, "Set `category_changes` to 1 or more.")
        return ()
    commonest = seen.value_counts(sort=False).sort_values(ascending=False, kind="stable").index.tolist()
    if threat.values is None:
        return tuple(commonest[:_MOST_CATEGORIES]) if len(commonest) > 1 else ()
    known = {label_key(value): value for value in reversed(commonest)}
    for value in threat.values:
        if label_key(value) not in known:
            raise InputError(_PLACE, f"no row has `{value}` in `{name}`", "Spell the category as the data do.")
    return tuple(known[label_key(value)] for value in threat.values)


def _quantity(name: str, threat: FeatureThreat, trained: Floats, seen: Floats, settings: Settings) -> Quantity | None:
    spread = next((each for each in (trained, seen) if len(each) and np.ptp(each) > 0), None)
    scale = float(spread.std()) if spread is not None else threat.change
    if not scale or not len(seen):
        return None
    budget = settings.budget if threat.budget is None else threat.budget
    change = budget * scale if threat.change is None else threat.change
    declared = (-math.inf if threat.min is None else threat.min, math.inf if threat.max is None else threat.max)
    if np.mean((seen < declared[0]) | (seen > declared[1])) > 0.5:
        raise InputError(_PLACE, f"most values of `{name}` lie outside its bounds", "Give them in the data's unit.")
    if threat.kind == "integer" and not _whole(seen):
        cause = f"`{name}` is declared an integer, but the data hold fractions"
        raise InputError(_PLACE, cause, "Remove `kind`, or round the column.")
    observed = settings.within_observed_range
    bounds = (
        float(seen.min()) if observed and threat.min is None else declared[0],
        float(seen.max()) if observed and threat.max is None else declared[1],
    )
    step = {"continuous": 0.0, "integer": 1.0}[threat.kind] if threat.kind else _step(np.unique(seen))
    return Quantity(float(seen.mean()), scale, change, step, bounds, declared) if change else None


def _step(distinct: Floats) -> float:
    """The spacing of the grid that the values lie on, so that a count stays a count in any unit."""
    if len(distinct) > 1:
        offsets, gap = distinct - distinct[0], float(np.diff(distinct).min())
        for parts in range(1, 11):
            steps = offsets * parts / gap
            if steps[-1] < _MOST_STEPS + 0.5 and np.abs(steps - steps.round()).max() < 1e-6:
                return float(offsets[-1] / steps[-1].round())
    return float(_whole(distinct))


def _whole(values: Floats) -> bool:
    return bool((values == values.round()).all())
