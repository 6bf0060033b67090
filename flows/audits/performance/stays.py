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
from evidence.records.metrics import POSSIBLE_ALERTS
from evidence.records.observations import Observation, Slot
from flows.audits.base import Inputs
from flows.audits.cohort_rows import data_digest
from flows.audits.performance.settings import Repeated

if TYPE_CHECKING:
    from evidence.data.tables import Column, Table

Floats = NDArray[np.float64]

EVENT, ALERTS, MOST_ALERTS, DAYS = "event", "false alerts", "most false alerts", "days"

_HOUR = 3_600_000  # times are whole milliseconds, so that a window's edge does not depend on rounding
_UNSCORED = "the model's answer for part of the stay was not a probability"


@dataclass(frozen=True)
class Stay:
    """One hospital stay."""

    first_row: int
    rows: NDArray[np.intp]
    """Its predictions before the event, in order of time."""
    times: Floats
    event: float
    """Infinite if there was none."""
    days: float


@dataclass(frozen=True)
class Stays:
    """The test rows, gathered into stays."""

    settings: Repeated
    stays: tuple[Stay, ...]
    units: tuple[str, ...]
    """Each row's stay."""
    forbidden: tuple[str, ...]
    """The columns that give the answer away."""
    exam: str

    def slots(self, rows: tuple[Slot, ...]) -> Iterator[Slot]:
        """A stay goes by its first row's name, patient and groups."""
        for stay in self.stays:
            for condition in (ALERTS, MOST_ALERTS, DAYS, *([EVENT] if np.isfinite(stay.event) else [])):
                probe = f"{self.exam}/{condition}/{stay.first_row}"
                yield rows[stay.first_row].model_copy(update={"condition": condition, "probe": probe, "truth": None})

    def observe(self, slots: tuple[Slot, ...], risks: Floats, threshold: float) -> Iterator[Observation]:
        window, snooze, owed = self.settings.window * _HOUR, self.settings.snooze * _HOUR, iter(slots)
        for stay in self.stays:
            flagged, unknown = risks[stay.rows] >= threshold, np.isnan(risks[stay.rows])
            early = stay.times < stay.event - window
            alerts = _raised(stay.times[flagged], snooze)
            false, most = (
                (alerts < stay.event - window).sum(),
                len(_raised(stay.times[(flagged | unknown) & early], snooze)),
            )
            slot = next(owed)
            yield slot.seen(value=float(false)) if false == most else slot.missing(_UNSCORED)
            yield next(owed).seen(value=float(most))
            possible = {POSSIBLE_ALERTS: (float(self.possible_alerts(stay)),)}
            yield next(owed).seen(value=stay.days).model_copy(update={"sums": possible})
            if np.isfinite(stay.event):
                slot, first = next(owed), alerts[alerts >= stay.event - window].min(initial=np.inf)
                if (unknown & (stay.times < first) & (~early | bool(snooze))).any():
                    yield slot.missing(_UNSCORED)
                elif np.isfinite(first):
                    yield slot.seen("caught", value=min(float(stay.event - first) / _HOUR, self.settings.window))
                else:
                    yield slot.seen("missed")

    def possible_alerts(self, stay: Stay) -> int:
        """The false alerts of a model that flags every row."""
        early = stay.times < stay.event - self.settings.window * _HOUR
        return len(_raised(stay.times[early], self.settings.snooze * _HOUR))

    def means(self) -> dict[str, float]:
        """For `plan check`: a stay's days, and its possible alerts as the average such alert sees them."""
        possible = np.array([self.possible_alerts(stay) for stay in self.stays])
        days = float(np.mean([stay.days for stay in self.stays]))
        return {DAYS: days, POSSIBLE_ALERTS: float(possible @ possible / max(possible.sum(), 1))}

    def caveats(self) -> Iterator[str]:
        events = [stay for stay in self.stays if np.isfinite(stay.event)]
        if not events:
            yield f"No stay has a time in `{self.settings.event_time}`, so there is no event to catch."
        elif unseen := sum(not (stay.times >= stay.event - self.settings.window * _HOUR).any() for stay in events):
            yield f"{unseen:,} of {len(events):,} events have no prediction in their window, and count as missed."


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
    usual_step, patients, stays = float(np.median(steps[same_stay])), inputs.test.patients, []
    for rows in np.split(order, np.flatnonzero(~same_stay) + 1):
        onset = float(np.fmin.reduce(events[rows], initial=np.inf))
        if (other := events[rows] > onset).any():
            remedy = "Give all of a stay's rows the time of its first event."
            raise _refusal(event, rows[other.argmax()], "this stay has another event time in another row", remedy)
        if patients and (strangers := [row for row in rows if patients[row] != patients[rows[0]]]):
            raise _refusal(unit, strangers[0], "this stay belongs to two patients", "Give each stay an id of its own.")
        watched = max(0.0, min(times[rows[-1]] + usual_step, onset) - times[rows[0]])
        before = rows[times[rows] < onset]
        stays.append(Stay(int(rows[0]), before, times[before], onset, float(watched) / (24 * _HOUR)))
    exam = digest(data_digest("performance", inputs), settings)
    return Stays(settings, tuple(stays), units, (unit.name, event.name), exam)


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


def _raised(flags: Floats, snooze: float) -> Floats:
    """The times of the flags that become alerts."""
    if not snooze:
        return flags
    alerts: list[float] = []
    for time in flags.tolist():
        if not alerts or time >= alerts[-1] + snooze:
            alerts.append(time)
    return np.array(alerts, dtype=float)


def _refusal(column: "Column", row: int, cause: str, remedy: str) -> InputError:
    origin = column.origin
    return InputError(f"{origin.name}, {origin.unit} {origin.lines[row]}, column `{column.name}`", cause, remedy)
