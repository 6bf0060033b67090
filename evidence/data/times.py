"""A column of times, as hours or as dates. What could be read in two ways is refused.

The work is done on the column's distinct days and times of day, so millions of rows take seconds.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evidence.data.tables.cells import missing
from evidence.data.tables.numerals import Numerals
from evidence.data.tables.table import Column, Mask, matches
from evidence.errors import InputError

Notation = Literal["hours", "day-first", "month-first"]
Kind = Literal["hours", "dates", "dates with a zone"]
Numbers = NDArray[np.float64]

HOUR = 3600.0
_LIKELY_HOURS = 20_000
"""Beyond this, a number may as well be a spreadsheet's count of days, seconds since 1970, or 20240105."""

_ORDERS: dict[Notation, str] = {"day-first": "%d %m %Y", "month-first": "%m %d %Y"}
# pandas is given each format, since it would guess the order row by row, and fill in what a value leaves out.
_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_CLOCKS = ("%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p")
_PARTS = (
    r"(?s)^(?P<day>.*?)(?:(?:[t:]|,? )(?P<clock>\d\d?:\d\d(?::\d\d)?)(?:[.,](?P<fraction>\d+))? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?$"
)
_DAY_RESPELLINGS = ((r"[a-z]+", r" \0 "), (r"[-/., ]+", " "), (r"^ ", ""), (r"\bsept\b", "sep"))
_RESPELLINGS = (
    (r"[\s\x{a0}\x{202f}]+", " "),
    # Only a weekday, and only before a date: "Month 3" is not three hours.
    (r"(?i)^(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? (\w+(?:[-/., ]+\w+){2})", r"\1"),
    (r"(?i)([ap])\. ?m\.", r"\1m"),
    (r"(\d{4} \d{1,2})\.(\d\d)\.(\d\d)", r"\1:\2:\3"),  # Oracle's
    # HL7's. A count of seconds since 1970 has 10 digits, and one of milliseconds 13.
    (r"(?i)^((?:19|20)\d\d)(\d\d)(\d\d)t?(\d\d)(\d\d)(\d\d)($|[-+.z])", r"\1-\2-\3T\4:\5:\6\7"),
    (r"(?i)^((?:19|20)\d\d)(\d\d)(\d\d)t?(\d\d)(\d\d)($|[-+z])", r"\1-\2-\3T\4:\5\6"),
)
_ONE_KIND = "Give all a zone, or none."
_ISO = "Write it as 2024-03-31 14:05"


@dataclass(frozen=True)
class Times:
    """A column's times as numbers."""

    seconds: Numbers
    """For each row, from hour 0 or from the start of 1970; NaN where there is none."""
    kind: Kind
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
    """Read a column of hours or dates.

    `setting` is where the user can state the notation, for messages. `optional` allows rows without a time.
    """
    column = column if notation == "hours" else respelt(column)
    present = ~missing(column, missing_values)
    if not optional and not present.all():
        raise column.refusal(~present, "the time is missing", "Fill it in, or remove the row.")
    numerals = Numerals.of(column, present)
    if notation != "hours" and column.rows(numerals.found) * 2 <= column.rows(present):
        reader = DateReader(notation, f"Set `{setting}: day-first` or `{setting}: month-first`")
        readings = reader.read(column, present)
        order = reader.order()
        return Times(readings[order][column.codes], reader.kind, order if len(readings) == 1 else None)
    if (words := present & ~numerals.found).any():
        raise column.refusal(words, "this is not a number of hours, unlike its column", "Write all times in one way.")
    hours = numerals.read(decimal, set(), separator).astype(float)
    if notation != "hours" and (large := np.abs(hours) > _LIKELY_HOURS).any():
        cause = "this number could be hours, or a date that was saved as a number"
        raise column.refusal(large, cause, f"{_ISO}, or set `{setting}: hours` if it is hours.")
    return Times((hours * HOUR)[column.codes], "hours", notation)


def respelt(column: Column) -> Column:
    """The column with the date spellings of databases, HL7 and some countries brought to the usual ones."""
    return column if _is_iso(column.values) else replace(column, values=_replaced(column.values, _RESPELLINGS))


class DateReader:
    """Reads a column of dates, whole or piece by piece. Whether the day or the month is first may show only late."""

    def __init__(self, stated: Notation | None, how_to_state: str) -> None:
        self.kind: Kind = "dates"
        self.doubt: InputError | None = None
        """About the first date that both orders read, and differently."""
        self._orders = [order for order in _ORDERS if stated in (None, order)]
        self._stated, self._remedy = stated, f"{how_to_state}. Or w{_ISO[1:]}."
        self._has_read = False

    def read(self, column: Column, present: Mask) -> dict[Notation, Numbers]:
        """The seconds from 1970 of a `respelt` column's values, in each order that no date so far has ruled out."""
        readings, zoned = _from_iso(column.values) or _from_parts(column, present)
        if zoned.any() and (local := present & ~zoned).any():
            raise column.refusal(local, "this time has no zone, unlike others in its column", _ONE_KIND)
        kind: Kind = "dates with a zone" if zoned.any() else "dates"
        if self._has_read and kind != self.kind:
            raise column.refusal(present, "some times in this column have a zone, and others have none", _ONE_KIND)
        self.kind, self._has_read = kind, True
        unreal = {order: present & np.isnan(readings[order]) for order in _ORDERS}
        if all(unreal[order].any() for order in self._orders):
            raise self._no_such_time(column, unreal)
        self._orders = [order for order in self._orders if not unreal[order].any()]
        if len(self._orders) == 2 and not self.doubt and (differ := present & np.not_equal(*readings.values())).any():
            self.doubt = column.refusal(differ, "this date could have the day or the month first", self._remedy)
        return {order: readings[order] for order in self._orders}

    def order(self) -> Notation:
        """Once all pieces are read."""
        if len(self._orders) == 2 and self.doubt:
            raise self.doubt
        return self._orders[0]

    def _no_such_time(self, column: Column, unreal: Mapping[Notation, Mask]) -> InputError:
        if (either := unreal["day-first"] & unreal["month-first"]).any():
            return column.refusal(either, "there is no such time", "Correct it.")
        # The order that fails later in the file is the likelier one.
        order = max(self._orders, key=lambda each: unreal[each][column.codes].argmax())
        other = "month" if order == "day-first" else "day"
        cause = f"there is no such time, read {order}: this date has the {other} first"
        return column.refusal(unreal[order], cause, "Correct it." if self._stated else f"{_ISO} throughout.")


def _is_iso(values: pa.Array) -> bool:
    return bool(matches(values, r"\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.]+(?:Z|[-+](?:0\d|1[0-4]):?[0-5]\d)?)?").all())


def _from_iso(values: pa.Array) -> tuple[dict[Notation, Numbers], Mask] | None:
    """Arrow's own parser is many times quicker. What it refuses is left to `_from_parts`."""
    for zone in (None, "UTC") if _is_iso(values) else ():
        with suppress(pa.ArrowInvalid):
            for some in (values[:1], values):
                micros = np.asarray(some.cast(pa.timestamp("us", zone)).cast(pa.int64()))
            return dict.fromkeys(_ORDERS, micros / 1e6), np.full(len(values), bool(zone))
    return None


def _from_parts(column: Column, present: Mask) -> tuple[dict[Notation, Numbers], Mask]:
    """Each value's seconds in both orders, NaN where there is no such time, and whether it names a zone."""
    day, clock, fraction, half, zone = pc.extract_regex(pc.utf8_lower(column.values), _PARTS).flatten()
    day = day.dictionary_encode()
    days, positions = _replaced(day.dictionary, _DAY_RESPELLINGS), np.asarray(day.indices)
    shaped = matches(days, r"\d{4} \d\d? \d\d?|\w+ \w+ \d{4}")[positions]
    # In 14:05.5 the fraction is one of a minute.
    shaped &= matches(fraction, "") | matches(clock, ".*:.*:.*")
    if (unread := present & ~shaped).any():
        raise column.refusal(unread, "this cannot be read as a time", f"{_ISO}, with the year in full.")
    seconds = _each(pc.binary_join_element_wise(clock, half, pa.scalar("", clock.type)), _time_of_day)
    seconds += np.asarray(pc.utf8_replace_slice(fraction, 0, 0, "0.").cast(pa.float64())) - _each(zone, _offset)
    seconds[~present] = np.nan
    readings = {order: _parse(days, (form, *_DAYS))[positions] + seconds for order, form in _ORDERS.items()}
    return readings, present & ~matches(zone, "")


def _time_of_day(clocks: pa.Array) -> Numbers:
    seconds = _parse(clocks, _CLOCKS) - pd.Timestamp("1900").timestamp()  # the day that pandas fills in
    return np.select([matches(clocks, ""), matches(clocks, "24:00(:00)?")], [0, 24 * HOUR], seconds)


def _offset(zones: pa.Array) -> Numbers:
    offsets = _replaced(zones, ((r"^[a-z]*$", "+0000"), (r"^.\d\d$", r"\000")))
    seconds = -_parse(pc.utf8_replace_slice(offsets, 0, 0, "1970"), ("%Y%z",))
    return np.where(np.abs(seconds) < 15 * HOUR, seconds, np.nan)


def _parse(texts: pa.Array, formats: Sequence[str]) -> Numbers:
    """Seconds from 1970 by the first format that fits each text, else NaN."""
    values, seconds = texts.to_numpy(zero_copy_only=False), np.full(len(texts), np.nan)
    for form in formats:
        if (unread := np.isnan(seconds)).any():
            moments = pd.to_datetime(values[unread], format=form, errors="coerce", utc=True)
            seconds[unread] = (moments.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return seconds


def _each(texts: pa.Array, read: Callable[[pa.Array], Numbers]) -> Numbers:
    distinct = texts.dictionary_encode()
    return read(distinct.dictionary).take(np.asarray(distinct.indices, dtype=np.intp))


def _replaced(texts: pa.Array, rules: Sequence[tuple[str, str]]) -> pa.Array:
    for pattern, replacement in rules:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts
