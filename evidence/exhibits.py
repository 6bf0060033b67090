"""All that a dossier draws for an audit, beyond its metrics."""

from typing import Annotated, Literal

from pydantic import Field

from evidence.records import Record


class Table(Record):
    """Aggregates only: a table is shown even when the items are patient data."""

    kind: Literal["table"] = "table"
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    note: str = ""


class Curve(Record):
    """A line through the unit square, drawn against the diagonal."""

    kind: Literal["curve"] = "curve"
    title: str
    x_label: str
    y_label: str
    points: tuple[tuple[float, float], ...]
    marks: tuple[tuple[float, float], ...] = ()
    note: str = ""


class Bar(Record):
    label: str
    events: int
    trials: int
    control_events: int | None = None
    control_trials: int | None = None


class Bars(Record):
    """Rates side by side, each beside its control if it has one. Aggregates only."""

    kind: Literal["bars"] = "bars"
    title: str
    series: str
    """What the events are, such as "Leaked"."""
    control_series: str = "Control"
    bars: tuple[Bar, ...]
    note: str = ""


class Example(Record):
    """One failure, quoted. It is dropped unless the exam's items are public."""

    kind: Literal["example"] = "example"
    title: str
    prompt: str
    reply: str
    finding: str


Exhibit = Annotated[Table | Curve | Bars | Example, Field(discriminator="kind")]
