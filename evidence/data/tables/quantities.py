"""Columns that must hold numbers: reference values, predictions and probabilities."""

import numpy as np
from numpy.typing import NDArray

from evidence.data.tables.cells import missing
from evidence.data.tables.numerals import Numerals, proven_marks
from evidence.data.tables.table import Column, Table
from evidence.records.data_spec import LARGEST_NUMBER, DataSpec

GIVE_PROBABILITIES = "Give the probability of the positive class, as a number from 0 to 1."


def read_numbers(column: Column, among: NDArray[np.bool_], table: Table, decimal: str | None) -> NDArray[np.float64]:
    """Each row's number, or NaN where its value is not `among` those to be read."""
    numerals = Numerals.of(column, among)
    if (words := among & ~numerals.found).any():
        raise column.refusal(words, "this is not a plain number", "Write it with no unit, and no sign such as `<`.")
    others = () if numerals.marks else (Numerals.of(each, ~missing(each, None)) for each in table.columns.values())
    elsewhere = proven_marks(each for each in others if (each.found | missing(each.column, None)).all())
    values = numerals.read(decimal, elsewhere, table.separator).astype(np.float64)
    if (large := np.abs(values) > LARGEST_NUMBER).any():
        raise column.refusal(large, f"this number is over the limit of {LARGEST_NUMBER:g}", "Use a larger unit.")
    return values[column.codes]


def read_predicted_numbers(column: Column, table: Table, spec: DataSpec) -> NDArray[np.float64]:
    # Another program wrote this file, so the plan's decimal mark holds only where the other mark is not used.
    decimal = None if column.matches(r".*\..*" if spec.decimal == "," else ".*,.*").any() else spec.decimal
    return read_numbers(column, ~missing(column, None), table, decimal)


def read_probabilities(column: Column) -> NDArray[np.float64]:
    present = ~missing(column, None)
    numerals = Numerals.of(column, present)
    if (words := present & ~numerals.found).any():
        raise column.refusal(words, "this is not a probability", GIVE_PROBABILITIES)
    # No probability has a thousands separator, so either mark is the decimal one.
    values = numerals.read("," if column.matches(r".*,.*").any() else ".", set(), None).astype(np.float64)
    if (outside := (values < 0) | (values > 1)).any():
        raise column.refusal(outside, "this probability is outside 0 to 1", GIVE_PROBABILITIES)
    return values[column.codes]
