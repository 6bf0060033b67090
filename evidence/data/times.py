"""A column of times, as hours or as dates. What could be read in two ways is refused.

The work is done on the column's distinct values, by Arrow, so millions of rows take seconds.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evidence.data.tables.cells import missing
from evidence.data.tables.numerals import Numerals
from evidence.data.tables.table import Column, Mask, matches

Notation = Literal["hours", "day-first", "month-first"]
Numbers = NDArray[np.float64]

HOUR = 3600.0
_LIKELY_HOURS = 20_000
"""Beyond this, a number may as well be a spreadsheet's count of days, seconds since 1970, or 20240105."""

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name: n for n, month in enumerate(_MONTHS, 1) for name in (month, month[:3])} | {"sept": 9}
_CLOCK = (
    r"(?:(?:[t:]|,?\s+)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]m)?"
    r"\s*(?P<zone>z|utc|gmt|(?P<sign>[-+])(?P<east>\d\d)(?::?(?P<beyond>\d\d))?)?)?"
)
_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d{1,2})[-/.](?P<day>\d{1,2})",
    r"(?P<first>\d{1,2})[-/.](?P<then>\d{1,2})[-/.](?P<year>\d{4})",
    r"(?P<day>\d{1,2})\.?[- ]?(?P<name>[a-z]{3,9})\.?[- ]?(?P<year>\d{4})",
    r"(?P<name>[a-z]{3,9})\.? (?P<day>\d{1,2}),? (?P<year>\d{4})",
)
_RESPELLINGS = (
    (r"[\s\x{a0}\x{202f}]+", " "),
    # Only a weekday, and only before a date: "Month 3" is not three hours.
    (r"(?i)^(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? (\w+(?:[-/., ]+\w+){2})", r"\1"),
    (r"(?i)([ap])\. ?m\.", r"\1m"),
    (r"^(\d{1,4})\. (\d{1,2})\. (\d)", r"\1.\2.\3"),
    (r"(\d{4} \d{1,2})\.(\d\d)\.(\d\d)", r"\1:\2:\3"),  # Oracle's
    # HL7's. A count of seconds since 1970 has 10 digits, and one of milliseconds 13.
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)T?(\d\d)(\d\d)(\d\d)($|[-+.Z])", r"\1-\2-\3T\4:\5:\6\7"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)T?(\d\d)(\d\d)($|[-+Z])", r"\1-\2-\3T\4:\5\6"),
)
_FIELDS = (
    "year",
    "month",
    "day",
    "first",
    "then",
    "hour",
    "minute",
    "second",
    "half",
    "zone",
    "sign",
    "east",
    "beyond",
)
_ISO = "Write it as 2024-03-31 14:05"


@dataclass(frozen=True)
class Times:
    seconds: Numbers
    """For each row, from hour 0 or from the start of 1970; NaN where there is none."""
    kind: Literal["hours", "dates", "dates with a zone"]
    """Dates with a zone are in UTC, and those without are as written. Only times of one kind can be compared."""
    notation: Notation | None = None
    """As given, or as the values prove it."""


def read_times(
    column: Column,
    notation: Notation | None = None,
    *,
    setting: str = "times",
    optional: bool = False,
    missing_values: Sequence[str] | None = None,
    decimal: str | None = None,
    separator: str | None = None,
) -> Times:
    """`setting` is where the user can state the notation, for messages. `optional` allows rows without a time."""
    column = column if notation == "hours" else respelt(column)
    present = ~missing(column, missing_values)
    if not optional and not present.all():
        raise column.refusal(~present, "the time is missing", "Fill it in, or remove the row.")
    numerals = Numerals.of(column, present)
    if notation != "hours" and column.rows(numerals.found) * 2 <= column.rows(present):
        return _dates(column, present, notation, setting)
    if (words := present & ~numerals.found).any():
        raise column.refusal(words, "this is not a number of hours, unlike its column", "Write all times in one way.")
    hours = numerals.read(decimal, set(), separator).astype(float)
    if notation != "hours" and (large := np.abs(hours) > _LIKELY_HOURS).any():
        cause = "this number could be hours, or a date that was saved as a number"
        raise column.refusal(large, cause, f"{_ISO}, or set `{setting}: hours` if it is hours.")
    return Times((hours * HOUR)[column.codes], "hours", notation)


def respelt(column: Column) -> Column:
    """With the spellings of databases, HL7 and some countries brought to the usual ones."""
    values = column.values
    for pattern, usual in () if _is_iso(values) else _RESPELLINGS:
        values = pc.replace_substring_regex(values, pattern, usual)
    return replace(column, values=values)


def read_dates(column: Column, notation: Notation) -> Times:
    """A `respelt` column in which every row has a date. One with the year last is read by `notation`."""
    if _is_iso(column.values):
        # Arrow's own parser is many times quicker. What it refuses is left to the rules below.
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                for values in (column.values[:1], column.values):
                    micros = np.asarray(values.cast(pa.timestamp("us", zone)).cast(pa.int64()))
                return Times((micros / 1e6)[column.codes], "dates with a zone" if zone else "dates")
    if (absent := missing(column, None)).any():
        raise column.refusal(absent, "the time is missing", "Fill it in, or remove the row.")
    return _dates(column, ~absent, notation, "")


def _is_iso(values: pa.Array) -> bool:
    return bool(matches(values, r"\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.]+(?:Z|[-+](?:0\d|1[0-4]):?[0-5]\d)?)?").all())


def _dates(column: Column, present: Mask, notation: Notation | None, setting: str) -> Times:
    part = _parts(column.values, present)
    if (unread := present & np.isnan(part["year"])).any():
        raise column.refusal(unread, "this cannot be read as a time", f"{_ISO}, with the year in full.")
    notation = notation or _order(column, part["first"], part["then"], setting)
    day, month = ("then", "first") if notation == "month-first" else ("first", "then")
    days, months = np.fmax(part["day"], part[day]), np.fmax(part["month"], part[month])
    year, days, months, hour, minute, second, east, beyond = map(
        np.nan_to_num,
        (part["year"], days, months, part["hour"], part["minute"], part["second"], part["east"], part["beyond"]),
    )
    start = ((year - 1970) * 12 + months - 1).astype(np.int64).astype("datetime64[M]")
    first, following = (each.astype("datetime64[D]").astype(np.int64) for each in (start, start + 1))
    halved = ~np.isnan(part["half"])
    real = (months >= 1) & (months <= 12) & (days >= 1) & (days <= following - first) & (minute < 60) & (second < 61)
    real &= np.where(halved, (hour >= 1) & (hour <= 12), hour * 60 + minute + second / 60 <= 24 * 60)
    if (impossible := present & ~(real & (east <= 14) & (beyond < 60))).any():
        read_as = f", read {notation}" if notation and not np.isnan(part["first"][impossible]).all() else ""
        raise column.refusal(impossible, f"there is no such time{read_as}", "Correct it.")
    zoned = ~np.isnan(part["zone"])
    if zoned.any() and (local := present & ~zoned).any():
        raise column.refusal(local, "this time has no zone, unlike others in its column", "Give all a zone, or none.")
    hour = np.where(halved, hour % 12 + part["half"], hour) - np.nan_to_num(part["sign"]) * east
    minute = minute - np.nan_to_num(part["sign"]) * beyond
    seconds = np.where(present, ((first + days - 1) * 24 + hour) * HOUR + minute * 60 + second, np.nan)
    return Times(seconds[column.codes], "dates with a zone" if zoned.any() else "dates", notation)


def _order(column: Column, first: Numbers, then: Numbers, setting: str) -> Notation | None:
    day_first, month_first = first > 12, then > 12
    if day_first.any() and (contrary := month_first & ~day_first).any():
        cause = "this date has the month first, and others in its column the day"
        raise column.refusal(contrary, cause, f"{_ISO} throughout.")
    if day_first.any() or month_first.any():
        return "day-first" if day_first.any() else "month-first"
    if (doubtful := np.abs(first - then) > 0).any():
        remedy = f"Set `{setting}: day-first` or `{setting}: month-first`. Or w{_ISO[1:]}."
        raise column.refusal(doubtful, "this date could have the day or the month first", remedy)
    return None


def _parts(values: pa.Array, present: Mask) -> dict[str, Numbers]:
    """Each field of each value as a number, or NaN."""
    parts = {field: np.full(len(values), np.nan) for field in _FIELDS}
    for date in _DATES:
        unread = np.flatnonzero(present & np.isnan(parts["year"]))
        text = pc.utf8_lower(values.take(unread))
        found = pc.extract_regex(text, f"^{date}{_CLOCK}$")
        unread, found = unread[np.asarray(found.is_valid())], found.drop_null()
        for field in found.type:
            spellings = found.field(field.name).dictionary_encode()
            numbers = np.array([_number(field.name, each) for each in spellings.dictionary.to_pylist()], dtype=float)
            parts["month" if field.name == "name" else field.name][unread] = numbers[np.asarray(spellings.indices)]
    return parts


def _number(field: str, text: str) -> float:
    if not text:
        return np.nan
    if field == "name":
        return _MONTH_NUMBERS.get(text, 0)
    if field == "zone":
        return 1
    words = {"am": 0, "pm": 12, "+": 1, "-": -1}
    return words[text] if text in words else float(text.replace(",", "."))
