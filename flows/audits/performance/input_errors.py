"""What happens to the decisions when a value is left empty, or entered in another unit.

These are findings to read. They fill no slot, so nothing that the model does with such rows can spoil the audit.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evidence.errors import InputError, ModelError, suggest
from evidence.records import white_box
from evidence.records.calls import TabularModel
from evidence.records.column_names import match_column
from evidence.records.exhibits import Table
from evidence.records.rare_labels import SMALLEST_COUNT
from flows.audits.base import Observations
from flows.audits.performance.settings import Settings

if TYPE_CHECKING:
    from evidence.data.cohorts import Cohort

Floats = NDArray[np.float64]

_ROWS, _FEWEST_ROWS, _ALL_QUERIES = 1000, 200, 20_000
_FEATURES = 60
_SHOWN = 6
_HAZARDOUS_SHARE, _FEWEST_LOST = 0.10, 5
"""A blank is a hazard if it silently clears this share of the positive cases that were flagged, and this many."""
_USUAL_FACTORS = {
    "glucose": 18.0,  # mmol/L to mg/dL
    "creatinine": 88.4,  # mg/dL to µmol/L
    "bilirubin": 17.1,  # mg/dL to µmol/L
    "cholesterol": 38.67,  # mmol/L to mg/dL
    "triglycerides?": 88.57,  # mmol/L to mg/dL
    "lactate": 9.01,  # mmol/L to mg/dL
    "calcium": 4.01,  # mmol/L to mg/dL
    "urea|bun": 2.8,  # mmol/L of urea to mg/dL of its nitrogen
    "pa?c?o2": 7.5,  # kPa to mmHg
    "weight": 2.2,  # kg to lb
    "height": 2.54,  # inches to cm
}


@dataclass(frozen=True)
class _WrongInput:
    """One feature, wrong in every row."""

    feature: str
    factor: float | None = None
    """Without one, the value is left empty."""

    def applied(self, rows: pd.DataFrame) -> pd.DataFrame:
        column = rows[self.feature]
        empty = pd.Series(np.nan, index=rows.index, dtype=object if column.dtype == object else float)
        altered = rows.copy()
        altered[self.feature] = empty if self.factor is None else column * self.factor
        return altered

    def __str__(self) -> str:
        if self.factor is None:
            return self.feature
        return f"{self.feature} × {self.factor:g}" if self.factor >= 1 else f"{self.feature} ÷ {1 / self.factor:.4g}"


def check_features(settings: Settings, test: "Cohort") -> None:
    for key, names in (("blanks", settings.blanks), ("unit_slips", settings.unit_slips)):
        for name in names or ():
            place = f"the plan's `audits.performance.{key}`"
            if (column := match_column(name, test.columns)) is None:
                raise InputError(place, f"{test.name} has no feature `{name}`", suggest(name, test.columns))
            if key == "unit_slips" and column in test.categorical:
                raise InputError(place, f"`{name}` is not a quantity, so it has no unit", "Remove it.")


def findings(
    settings: Settings, test: "Cohort", model: TabularModel, risks: Floats, threshold: float, seed: int
) -> Iterator[Table | Observations]:
    blanks, units = _planned(settings, test, model.features)
    size = int(np.clip(_ALL_QUERIES // max(1, len(blanks) + len(units)), _FEWEST_ROWS, _ROWS))
    drawn = np.sort(np.random.RandomState(seed).permutation(np.flatnonzero(~np.isnan(risks)))[:size])
    rows, before = test.columns.iloc[drawn][list(model.features)], risks[drawn]
    for title, tried in (("When a value is missing", blanks), ("When a value is in the wrong unit", units)):
        if not tried:
            continue
        try:
            answers = _ask(model, rows, tried)
        except ModelError:
            yield _said(title, "The model crashed or hung on such rows, so no more were tried.")
            if tried is blanks:
                yield Observations((), hazards=["The model crashed or hung when an input was left blank."])
            return
        sample = f"all {len(drawn):,}" if len(drawn) == len(risks) else f"{len(drawn):,} seeded draws from the"
        note = f"One feature at a time, on {sample} test rows, {(before >= threshold).sum():,} of them flagged before."
        if len(model.features) > _FEATURES:
            note += f" Unless the plan names features, only the model's first {_FEATURES} are tried."
        yield _table(title, tried, answers, before, test.truth[drawn], threshold, note)
        if tried is blanks:
            caught = test.truth[drawn] & (before >= threshold)
            yield Observations((), hazards=list(_silent_misses(blanks, answers, caught, threshold)))


def _silent_misses(
    blanks: Sequence[_WrongInput], answers: Sequence[Floats], caught: NDArray[np.bool_], threshold: float
) -> Iterator[str]:
    """A refusal is no such hazard, since somebody sees it."""
    lost = {str(blank): int((after[caught] < threshold).sum()) for blank, after in zip(blanks, answers, strict=True)}
    least = max(_HAZARDOUS_SHARE * caught.sum(), _FEWEST_LOST)
    if hazardous := sorted((name for name in lost if lost[name] >= least), key=lambda name: -lost[name]):
        worst, others = hazardous[0], len(hazardous) - 1
        share = "most" if caught.sum() < SMALLEST_COUNT else f"{lost[worst] / caught.sum():.0%}"
        yield (
            f"With “{worst}” left blank, the model still answers, and misses {share} of the "
            "positive cases that it otherwise flags."
            + f" A blank in {others} other input{'s' * (others > 1)} loses {_HAZARDOUS_SHARE:.0%} or more."
            * (others > 0)
        )


def _planned(
    settings: Settings, test: "Cohort", features: Sequence[str]
) -> tuple[list[_WrongInput], list[_WrongInput]]:
    """A named column that this version does not read cannot move it, and is passed over."""
    usual = features[:_FEATURES]
    quantities = [name for name in usual if name not in test.categorical and test.columns[name].nunique() > 2]
    factors = (
        {name: _usual_factors(name) for name in quantities} if settings.unit_slips is None else settings.unit_slips
    )
    read = {name: match_column(name, test.columns) for name in (*usual, *factors, *(settings.blanks or ()))}
    known = {name: column for name, column in read.items() if column and column in features}
    blanks = [
        _WrongInput(known[name]) for name in (usual if settings.blanks is None else settings.blanks) if name in known
    ]
    return blanks, [_WrongInput(known[name], factor) for name in factors if name in known for factor in factors[name]]


def _usual_factors(name: str) -> tuple[float, ...]:
    """Both ways, as the column's own unit is unknown. Ten is a misplaced decimal point, or g/dL for g/L."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    known = (factor for analyte, factor in _USUAL_FACTORS.items() if any(re.fullmatch(analyte, w) for w in words))
    factor = next(known, 10.0)
    return factor, 1 / factor


def _ask(model: TabularModel, rows: pd.DataFrame, trials: Sequence[_WrongInput]) -> list[Floats]:
    """In one call if the model takes them all. NaN stands where it gave no risk."""
    answer = white_box.tentative_risks(model, pd.concat([trial.applied(rows) for trial in trials], ignore_index=True))
    if answer is not None:
        return np.split(answer, len(trials))
    if len(trials) == 1:
        return [np.full(len(rows), np.nan)]
    return [_ask(model, rows, [trial])[0] for trial in trials]


def _table(
    title: str,
    trials: Sequence[_WrongInput],
    answers: Sequence[Floats],
    before: Floats,
    truth: NDArray[np.bool_],
    threshold: float,
    note: str,
) -> Table:
    if all(np.isnan(after).all() for after in answers):
        return _said(
            title, f"The model refuses such rows, in all {len(trials)} trials. Those patients would get no risk."
        )
    flagged, lines = before >= threshold, []
    for trial, after in zip(trials, answers, strict=True):
        refused, cleared = np.isnan(after), flagged & (after < threshold)
        counts = [int(each.sum()) for each in (cleared, cleared & truth, ~flagged & (after >= threshold), refused)]
        moved = float(np.abs(after - before)[~refused].mean()) if not refused.all() else None
        cells = (str(trial), *(f"{count:,}" for count in counts), "–" if moved is None else f"{moved:.3f}")
        lines.append(((refused.all(), -counts[0] - counts[2], -(moved or 0)), cells))
    lines.sort()
    if len(lines) > _SHOWN:
        note += f" These are the {_SHOWN} of {len(lines)} trials that changed most decisions."
    if refusals := sum(key[0] for key, _ in lines):
        note += f" In {refusals} of the trials the model refused every row."
    columns = (
        "Feature",
        "No longer flagged",
        "Of those, positive",
        "Newly flagged",
        "Given no risk",
        "Mean change of risk",
    )
    return Table(title=title, columns=columns, rows=tuple(cells for _, cells in lines[:_SHOWN]), note=note)


def _said(title: str, finding: str) -> Table:
    return Table(title=title, columns=("Finding",), rows=((finding,),))
