"""The tables of the task `detection`: its cases, their findings, and a model's marks."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evidence.data.tables import Column, MissingColumnError, Table, read_table
from evidence.data.tables.cells import missing
from evidence.data.tables.quantities import read_numbers, read_predicted_numbers, read_probabilities
from evidence.data.tables.roles import comparable, read_patients
from evidence.data.text import decode
from evidence.errors import InputError
from evidence.records import Source
from evidence.records.column_names import fold, listed
from evidence.records.data_spec import DataSpec
from evidence.records.versions import Predictions
from evidence.tasks.base import Flags, Floats, Indexes
from evidence.tasks.detection import FINDING_LIMIT, MARK_LIMIT, Detection, DetectionSpec, Overlap
from evidence.tasks.places import Marks, Places

_POINT = ("{}", "coord{}", "center{}", "centre{}", "{}center", "{}centre")
_LOW, _HIGH = ("{}min", "min{}", "{}1"), ("{}max", "max{}", "{}2")
_SIZES = ("w", "h", "width", "height", "depth")
_SLICES = ("slice", "slicenumber", "sliceindex", "frame", "framenumber", "instancenumber")
_BARE_ID = re.compile(r"[^\s,;|#]+")
_AS_BOX = "a box as `x_min`, `y_min`, `x_max` and `y_max`"
_NO_MARK = "A case without a mark has one row, with no place and a score of 0."


def read_cases(source: Source, spec: DataSpec) -> Table:
    """The table of cases. One that holds no reference standard may also be a bare list of their ids."""
    try:
        return read_table(source, spec.anchor)
    except MissingColumnError:
        if spec.reference_columns:
            raise
        with suppress(InputError):
            lines = [line.rstrip(",;\t| ").strip() for line in decode(source).split("\n")]
            # Any other line is a title, or a header that the plan names otherwise.
            if all(_BARE_ID.fullmatch(line) and re.search(r"\d", line) for line in lines if line):
                table = read_table(Source(source.name, "\n".join([spec.anchor, *lines]).encode()), spec.anchor)
                ids = table.require(spec.anchor)
                ids = replace(ids, origin=replace(ids.origin, lines=ids.origin.lines - 1))
                note = f"{source.name} has no header, and was read as a list of {len(ids.codes):,} ids."
                return replace(table, columns={ids.name: ids}, warnings=(*table.warnings, note))
        raise


def read_findings(source: Source, cases: Table, spec: DetectionSpec) -> tuple[list[Places], list[str]]:
    """Each case's findings, and any warnings. A row with no place at all stands for a case that has none."""
    table = read_table(source, spec.id)
    ids, layout = table.require(spec.id), _Layout.of(table, spec)
    diameter = None if layout.high else _find(table, "diameter", "diametermm")
    if not (layout.high or diameter):
        cause = "a point is no finding without its size"
        raise InputError(table.name, cause, f"Add a column `diameter` in the points' unit, or give {_AS_BOX}.")
    columns = [*layout.columns, *filter(None, [diameter])]
    values = [read_numbers(each, ~missing(each, spec.missing_values), table, spec.decimal) for each in columns]
    placed = _placed(columns, values)
    places = layout.places(values)
    if diameter:
        places = Places(places.low - values[-1][:, None] / 2, places.high + values[-1][:, None] / 2, round=True)
    for column, flat in zip(layout.high or [columns[-1]], (places.high <= places.low).T, strict=False):
        if flat.any():
            remedy = "Give a diameter over 0." if diameter else "Give the far corner, which lies beyond the near one."
            raise column.refusal_of_rows(flat, "this finding has no size", remedy)
    case = _cases_of(ids, cases.require(spec.id), spec)
    if (twice := pd.DataFrame([case, *values]).T.duplicated().to_numpy() & placed).any():
        raise ids.refusal_of_rows(twice, "this finding is on an earlier row too", "List each finding once.")
    if not placed.any():
        raise InputError(table.name, "there is no finding", "Bring cases with findings.")
    rows = _by_case(ids, case, placed, len(cases.require(spec.id).codes), FINDING_LIMIT, "findings")
    unread = table.columns.keys() - {each.name for each in (ids, *columns)}
    note = f"{table.name}: every row counts as a finding, whatever it has under {listed(sorted(unread))}."
    return list(map(places.take, rows)), [*table.warnings, *[note] * bool(unread)]


def read_marks(
    source: Source, stated: Predictions, test_file: Source, spec: DetectionSpec
) -> tuple[NDArray[Any], tuple[str, ...]]:
    """Each case's `Marks`, or None where the file has no score for it, and any warnings."""
    named = stated.id or spec.id
    table, wanted = read_table(source, named), read_cases(test_file, spec).require(named)
    ids, layout = table.require(named), _Layout.of(table, spec)
    names = [stated.score] if stated.score else Detection(spec).outputs()[0].names
    column = next(filter(None, map(table.find, names)), None) or table.require(names[0])
    scores, values = read_probabilities(column), [read_predicted_numbers(each, table, spec) for each in layout.columns]
    placed, places, case = _placed(layout.columns, values), layout.places(values), _cases_of(ids, wanted, spec)
    for faulty, cause, remedy in (
        (placed & np.isnan(scores), "this mark has no score", "Give it one, or leave out all rows of its case."),
        (~placed & (scores > 0), "this score has no place", _NO_MARK),
        (~placed & (np.bincount(case)[case] > 1), "this row has no place, and its case has other rows", _NO_MARK),
    ):
        if faulty.any():
            raise column.refusal_of_rows(faulty, cause, remedy)
    for far, reversed_ in zip(layout.high, (places.high < places.low).T, strict=False):
        if reversed_.any():
            raise far.refusal_of_rows(reversed_, "this box ends before it begins", "Give the far corner, not a size.")
    scored = np.bincount(case, ~np.isnan(scores), len(wanted.codes)) > 0
    rows = _by_case(ids, case, placed, len(scored), MARK_LIMIT, "marks")
    # In an order of their own, so that the file's cannot decide which finding a mark between two counts for.
    rows = [each[np.lexsort([*places.low[each].T, *places.high[each].T])] for each in rows]
    marks = (Marks(places.take(each), scores[each]) if seen else None for each, seen in zip(rows, scored, strict=True))
    return np.fromiter(marks, object), table.warnings


@dataclass(frozen=True)
class _Layout:
    """The columns that say where each row lies, with one for each axis."""

    low: list[Column]
    high: list[Column]
    """Empty for points."""

    @classmethod
    def of(cls, table: Table, spec: DetectionSpec) -> "_Layout":
        point, low, high = (_axes(table, patterns) for patterns in (_POINT, _LOW, _HIGH))
        if len(low) != len(high):
            raise InputError(table.name, "a corner of the boxes lacks a column", f"Give {_AS_BOX}, and `z_` likewise.")
        if low and len(point) > len(low):
            raise InputError(point[-1].place, "the boxes lack this axis", "Give it as `z_min` and `z_max`.")
        if not low and (size := _find(table, *_SIZES)):
            raise InputError(size.place, "beside this, x and y could be a corner or the centre", f"Give {_AS_BOX}.")
        if not low and isinstance(spec.hit, Overlap):
            raise InputError(table.name, "the plan's `hit` is an overlap, and there are no boxes", f"Give {_AS_BOX}.")
        if not (low or point):
            remedy = f"Give a point as `x`, `y` and any `z`, or {_AS_BOX}."
            raise InputError(table.name, "no columns say where each row lies", remedy)
        if len(low or point) == 2 and (third := _find(table, *_SLICES, *(each.format("z") for each in _POINT))):
            remedy = "Give it as `z` for points or as `z_min` and `z_max` for boxes, or make each image a case."
            raise InputError(third.place, "this is a third axis, which would be ignored", remedy)
        return cls(low or point, high)

    @property
    def columns(self) -> list[Column]:
        return [*self.low, *self.high]

    def places(self, values: Sequence[Floats]) -> Places:
        """From the values of its `columns`."""
        low = np.column_stack(values[: len(self.low)])
        return Places(low, np.column_stack(values[len(self.low) : len(self.columns)]) if self.high else low)


def _find(table: Table, *names: str) -> Column | None:
    """The column with one of these names, whatever stands between its words."""
    found = [column for name, column in table.columns.items() if re.sub(r"[\W_]", "", fold(name)) in names]
    if len(found) > 1 and names != _SIZES:
        raise InputError(found[1].place, f"this says the same as `{found[0].name}`", "Keep one of the two.")
    return next(iter(found), None)


def _axes(table: Table, patterns: Sequence[str]) -> list[Column]:
    x, y, z = (_find(table, *(each.format(axis) for each in patterns)) for axis in "xyz")
    return [x, y, *filter(None, [z])] if x and y else []


def _placed(columns: Sequence[Column], values: Sequence[Floats]) -> Flags:
    """Which rows have a place. Part of one is refused."""
    placed = ~np.isnan(values).all(axis=0)
    for column, each in zip(columns, values, strict=True):
        if (gaps := placed & np.isnan(each)).any():
            raise column.refusal_of_rows(gaps, "this part of the place is missing", "Fill it in.")
    return np.asarray(placed)


def _cases_of(ids: Column, cases: Column, spec: DetectionSpec) -> Indexes:
    """For each row, its case's position in the test table."""
    given, wanted = map(pd.Index, comparable(read_patients(ids, spec, "id"), read_patients(cases, spec, "id")))
    if not wanted.is_unique:
        raise cases.refusal_of_rows(wanted.duplicated(), "this id is on an earlier row too", "List each case once.")
    case: Indexes = wanted.get_indexer(given)
    if (case < 0).any():
        remedy = "Check that the file was made for the plan's test data, and keep only their rows."
        raise ids.refusal_of_rows(case < 0, "this id is not in the test data", remedy)
    return case


def _by_case(ids: Column, case: Indexes, placed: Flags, cases: int, limit: int, kind: str) -> list[Indexes]:
    """Each case's rows that have a place."""
    counts, rows = np.bincount(case[placed], minlength=cases), np.flatnonzero(placed)
    if (counts > limit).any():
        raise ids.refusal_of_rows(
            counts[case] > limit, f"this case is over the limit of {limit:,} {kind}", "List fewer."
        )
    return np.split(rows[np.argsort(case[rows], kind="stable")], counts.cumsum()[:-1])
