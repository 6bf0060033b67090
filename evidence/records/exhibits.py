"""All that a dossier draws for an audit, beyond its metrics."""

from typing import Annotated, Literal

from pydantic import Field

from evidence.records import Record


class Table(Record):
    """A table of aggregates. It is shown even when the items are patient data."""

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

    @property
    def wide(self) -> bool:
        return False


class Mark(Record):
    """A labelled place on an axis."""

    at: float
    label: str = ""


class Axis(Record):
    label: str
    low: float | None = None
    high: float | None = None
    """An end that is not given is fitted to the data. What lies beyond a given end is cut off."""
    ticks: tuple[Mark, ...] = ()
    """In place of round numbers, as for dates."""
    references: tuple[Mark, ...] = ()
    """Dashed lines across the chart, such as a limit."""


class Series(Record):
    name: str
    points: tuple[tuple[float, float | None], ...]
    """A point without a value breaks the line."""
    band: tuple[tuple[float, float, float], ...] = ()
    """Intervals, as (x, low, high): shaded around a line, or bars through dots."""
    draw: Literal["line", "dots", "both", "guide"] = "line"
    """A guide is a thin line to judge the others by."""


class Lines(Record):
    """Named series on any numeric axes. Aggregates only."""

    kind: Literal["lines"] = "lines"
    title: str
    x: Axis
    y: Axis
    series: tuple[Series, ...]
    wide: bool = False
    """Whether it takes the page's width, and not half."""
    note: str = ""


class Point(Record):
    x: float
    y: float
    label: str = ""
    group: str = ""
    """Points of one group share a shape, which the legend names."""


class Scatter(Record):
    """Labelled points. Aggregates only."""

    kind: Literal["scatter"] = "scatter"
    title: str
    x: Axis
    y: Axis
    points: tuple[Point, ...]
    wide: bool = False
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


Exhibit = Annotated[Table | Curve | Lines | Scatter | Bars | Example, Field(discriminator="kind")]
