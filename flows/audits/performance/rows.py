"""What the figures by row count, where a stay or a patient has many rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from evidence.records import digest
from evidence.records.field_rows import HOUR
from evidence.records.measurements import Measurement
from evidence.tasks.base import Flags, Floats
from flows.audits.performance.stays import ALERTS, DAYS, EVENT, MOST_ALERTS, Stays


def outputs_digest(measurement: Measurement) -> str | None:
    """Of what the model gave for each test row, to six digits. The rows by stay would vary with the threshold."""
    rows = [row for row in measurement.rows if row.condition not in (ALERTS, DAYS, EVENT, MOST_ALERTS)]
    given = [
        [f"{each:z.6g}" for each in (row.value, *row.prediction) if each is not None] or row.outcome for row in rows
    ]
    return digest(given) if any(given) else None


def time_ahead(stays: Stays) -> Floats:
    """Each test row's time until its stay's event, in the table's order."""
    return stays.line.ahead[np.argsort(stays.order)]


def caveats_of_stays(stays: Stays, truth: Flags) -> Iterator[str]:
    ahead, window = time_ahead(stays), stays.line.window
    before = ahead > 0
    if not before.all():
        yield f"{(~before).sum():,} of {len(truth):,} rows are from the event on, and count in no figure."
    if differing := (before & (truth != (ahead <= round(window * HOUR)))).sum():
        yield (
            f"Figures by row follow the label. In {differing:,} rows it differs from whether the event came within "
            f"{window:g} hours, which the figures by stay follow."
        )


def caveats_of_patients(patients: Sequence[str] | None) -> tuple[str, ...]:
    if not patients or len(patients) < 2 * len(set(patients)):
        return ()
    return (f"Figures count rows, not patients: the {len(patients):,} rows are those of {len(set(patients)):,}.",)
