"""Repeated predictions, counted as a ward meets them: by stay, and not by row."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from evidence.errors import InputError
from evidence.records import digest
from evidence.records.exhibits import Axis, Lines, Series
from evidence.records.field_rows import HOUR
from evidence.records.metrics import POSSIBLE_ALERTS
from evidence.records.observations import Observation, Slot
from evidence.records.rare_labels import SMALLEST_COUNT
from flows.audits.base import Inputs
from flows.audits.cohort_rows import data_digest
from flows.audits.performance.settings import Repeated
from flows.audits.timeline import Timeline

if TYPE_CHECKING:
    from evidence.data.tables import Column, Table

Floats = NDArray[np.float64]

EVENT, ALERTS, MOST_ALERTS, DAYS = "event", "false alerts", "most false alerts", "days"

_UNSCORED = "the model's answer for part of the stay was not a probability"


@dataclass(frozen=True)
class Stays:
    """The test rows, gathered into stays."""

    line: Timeline
    order: NDArray[np.intp]
    """The test row of each of the timeline's."""
    units: tuple[str, ...]
    """Each test row's stay."""
    forbidden: tuple[str, str]
    """The columns that give the answer away: the stay's, and the event's."""
    exam: str

    def slots(self, rows: tuple[Slot, ...]) -> Iterator[Slot]:
        """A stay goes by its first row's name, patient and groups."""
        firsts = self.order[np.diff(self.line.stay, prepend=-1) > 0].tolist()
        for first, onset in zip(firsts, self.line.onsets, strict=True):
            for condition in (ALERTS, MOST_ALERTS, DAYS, *([EVENT] if np.isfinite(onset) else [])):
                probe = f"{self.exam}/{condition}/{first}"
                yield rows[first].model_copy(update={"condition": condition, "probe": probe, "truth": None})

    def observe(self, slots: tuple[Slot, ...], risks: Floats, threshold: float) -> Iterator[Observation]:
        line, owed = self.line, iter(slots)
        flagged, unknown = risks[self.order] >= threshold, np.isnan(risks[self.order])
        alerts, noisiest = line.alerts(flagged), line.alerts((flagged | unknown) & line.early)
        leads = line.leads(alerts)
        # A lacking score matters if it could have been the first true alert, or have snoozed it.
        doubts = (
            unknown
            & (line.ahead > np.round(np.nan_to_num(leads) * HOUR)[line.stay])
            & (~line.early | bool(line.snooze))
        )
        totals = map(line.total, (alerts & line.early, noisiest, line.days, line.alerts(line.early), doubts))
        for onset, lead, false, most, days, possible, doubt in np.column_stack([line.onsets, leads, *totals]).tolist():
            slot = next(owed)
            yield slot.seen(value=false) if false == most else slot.missing(_UNSCORED)
            yield next(owed).seen(value=most)
            yield next(owed).seen(value=days).model_copy(update={"sums": {POSSIBLE_ALERTS: (possible,)}})
            if np.isfinite(onset):
                slot = next(owed)
                if doubt:
                    yield slot.missing(_UNSCORED)
                else:
                    yield slot.seen("missed") if np.isnan(lead) else slot.seen("caught", value=lead)

    def means(self) -> dict[str, float]:
        """For `plan check`: a stay's days, and its possible alerts as the average such alert sees them."""
        possible, days = map(self.line.total, (self.line.alerts(self.line.early), self.line.days))
        return {DAYS: float(days.mean()), POSSIBLE_ALERTS: float(possible @ possible / max(possible.sum(), 1))}

    def caveats(self) -> Iterator[str]:
        line = self.line
        if not (events := int(np.isfinite(line.onsets).sum())):
            yield f"No stay has a time in `{self.forbidden[1]}`, so there is no event to catch."
        elif unseen := events - np.count_nonzero(line.total((line.ahead > 0) & ~line.early)):
            some = "Some" if unseen < SMALLEST_COUNT or 0 < events - unseen < SMALLEST_COUNT else f"{unseen:,}"
            yield f"{some} of the {events:,} events have no prediction in their window, and count as missed."


def read_stays(settings: Repeated, inputs: Inputs) -> Stays:
    from evidence.data.tables import read_table
    from evidence.data.tables.roles import read_patients

    table = read_table(inputs.file(inputs.data.test), anchor=inputs.data.label)
    unit, time, event = (table.require(name) for name in (settings.unit, settings.time, settings.event_time))
    units = read_patients(unit, inputs.data)
    times, events = _read_times(table, time, event, settings, inputs)
    numbers: dict[str, int] = {}
    number = np.array([numbers.setdefault(name, len(numbers)) for name in units])
    order = np.lexsort((times, number))
    same_stay, steps = np.diff(number[order]) == 0, np.diff(times[order])
    if (twice := same_stay & (steps == 0)).any():
        remedy = "Keep one row for each stay and time. If the clocks went back, give the times a zone."
        raise _refusal(time, order[twice.argmax() + 1], "this stay already has a row at this time", remedy)
    if not same_stay.any():
        raise InputError(unit.place, "no stay has more than one row", "Name the stay's column, or remove `repeated`.")
    patients, onsets = inputs.test.patients, []
    for rows in np.split(order, np.flatnonzero(~same_stay) + 1):
        onset = float(np.fmin.reduce(events[rows], initial=np.inf))
        if (other := events[rows] > onset).any():
            remedy = "Give all of a stay's rows the time of its first event."
            raise _refusal(event, rows[other.argmax()], "this stay has another event time in another row", remedy)
        if patients and (strangers := [row for row in rows if patients[row] != patients[rows[0]]]):
            raise _refusal(unit, strangers[0], "this stay belongs to two patients", "Give each stay an id of its own.")
        onsets.append(onset)
    line = Timeline(number[order], times[order], np.array(onsets), settings.window, settings.snooze)
    # Baselines that counted the days of a break are not paired with these rows.
    exam = digest(data_digest("performance", inputs), settings, *["breaks"] * bool(line.breaks.any()))
    return Stays(line, order, units, (unit.name, event.name), exam)


def warning_curve(rows: list[Observation], window: float) -> Iterator[Lines]:
    leads = np.array([row.value or 0.0 for row in rows if row.condition == EVENT and row.status == "ok"])
    if len(leads) < 10:
        return
    points = [(float(hours), float(((leads > 0) & (leads >= hours)).mean())) for hours in np.linspace(0, window, 49)]
    yield Lines(
        title="Warning before the event",
        x=Axis(label="Hours of warning, at least", low=0, high=window),
        y=Axis(label="Share of events", low=0, high=1),
        series=(Series(name="Events caught", points=tuple((round(x, 4), round(y, 4)) for x, y in points)),),
        note=f"From the first alert within the window of {window:g} hours.",
    )


def _read_times(
    table: "Table", time: "Column", event: "Column", settings: Repeated, inputs: Inputs
) -> tuple[Floats, Floats]:
    from evidence.data.times import read_times

    read = partial(
        read_times,
        setting="repeated.times",
        missing_values=inputs.data.missing_values,
        decimal=inputs.data.decimal,
        separator=table.separator,
    )
    times = read(time, settings.times)
    events = read(event, times.notation, optional=True)
    if events.kind != times.kind and not np.isnan(events.seconds).all():
        cause = f"it holds {events.kind}, and `{time.name}` holds {times.kind}"
        raise InputError(event.place, cause, "Write both columns in the same way.")
    return np.round(times.seconds * 1000), np.round(events.seconds * 1000)


def _refusal(column: "Column", row: int, cause: str, remedy: str) -> InputError:
    origin = column.origin
    return InputError(f"{origin.name}, {origin.unit} {origin.lines[row]}, column `{column.name}`", cause, remedy)
