"""Columns that the plan does not name, and that may say whose rows they are."""

from collections.abc import Iterable

import pyarrow.compute as pc

from evidence.data.repeats import names_code, names_patient, names_trait
from evidence.data.tables import Column
from evidence.data.tables.cells import missing

_MOST = 4
_ID = r"""(?:="|')?[\w./:-]*\d[\w./:-]*['"]?"""
_NUMBER_OR_DATE = r"-?\d*\.\d*[1-9]\d*|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(?:T.*)?|\d\d?:\d\d.*"


def likely_ids(columns: Iterable[Column]) -> list[Column]:
    """The few columns that are likeliest to hold a patient's id.

    Only several batches together may show that their values repeat, so hashes of these are kept.
    """
    found = [each for each in columns if names_patient(each.name) or _holds_ids(each)]
    return sorted(found, key=lambda each: (not names_patient(each.name), -len(each.values)))[:_MOST]


def _holds_ids(column: Column) -> bool:
    if names_code(column.name) or names_trait(column.name) or len(column.values) < min(20, len(column.codes) / 10):
        return False
    filled = ~missing(column, None)
    values = column.values.filter(filled)
    return bool(
        len(values)
        and pc.max(pc.utf8_length(values)).as_py() >= 3
        and column.matches(_ID)[filled].mean() > 0.9
        and not column.matches(_NUMBER_OR_DATE).any()
    )
