"""What is recorded about field rows: counts, days and hashes, and never a value. It loads no Arrow."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime
from typing import Literal, Self

from pydantic import Field
from sqlalchemy import Connection, select

from compliance.plan import Plan
from compliance.plan.monitoring import Monitoring
from compliance.records.events import Event
from compliance.records.history import History
from evidence.records import Record
from evidence.records.column_names import fold
from evidence.records.labels import label_key
from evidence.stores.objects import Stored
from evidence.stores.schema.field import batches, parts

FOLDER = "field/"
"""In the workspace."""

EVENT_TYPE = "event type"
"""The column that only a file of events has."""
WITHDRAWN_SCORE = "vigil: score withdrawn"
"""The type of an event which says that the prediction with its id was entered in error."""

Channel = Literal["file", "query", "API", "folder", "upload"]
Kind = Literal["number", "text"]

_COUNTS = {
    "predictions": "New predictions",
    "outcomes": "New outcomes",
    "corrected": "Outcomes corrected",
    "held_back": "Outcomes not taken",
    "matched": "Waiting outcomes now matched",
    "orphans": "Outcomes without a prediction, kept until it comes",
    "events": "New events",
    "taken_back": "Events or scores taken back",
    "void": "Rows that say that there was no event or no score",
    "repeated": "Rows that had come before",
}


def monitoring_of(plan: Plan) -> Monitoring:
    given = plan.monitoring or Monitoring(scores="text" if plan.has("chat") else "probability")
    return given.completed(plan.data)


class Span(Record):
    """From when, unless it is from the start, and until when."""

    since: datetime | None = None
    until: datetime


class Counts(Record):
    """What one batch did."""

    rows: int = 0
    predictions: int = Field(default=0, description="New ones.")
    repeated: int = Field(default=0, description="Rows that had come before, in this batch or another.")
    outcomes: int = Field(default=0, description="First outcomes of predictions.")
    corrected: int = Field(default=0, description="Outcomes that supersede another.")
    held_back: int = Field(default=0, description="Outcomes not taken: they would undo an event or a correction.")
    orphans: int = Field(default=0, description="New outcomes without a prediction. They wait for it.")
    matched: int = Field(default=0, description="Waiting outcomes whose prediction came in this batch.")
    expired: int = Field(default=0, description="Rows not stored, being older than the plan's retention.")
    events: int = Field(default=0, description="New ones.")
    taken_back: int = Field(default=0, description="New statements that an event or a score was wrong.")
    other_types: int = Field(default=0, description="Events not stored, being of a type that the plan does not name.")
    void: int = Field(default=0, description="Rows not stored, since they say that there was no event or no score.")

    def in_words(self) -> dict[str, int]:
        """Those that are not 0, and that no note explains."""
        return {words: count for name, words in _COUNTS.items() if (count := getattr(self, name))}


class Arrival(Event):
    KIND = "field batch"

    version: str
    number: int
    at: datetime
    by: str
    channel: Channel
    plan: int
    hash: str = Field(description="The SHA-256 of the batch as it was read, with its ids as keyed hashes.")
    counts: Counts
    simulated: bool = Field(default=False, description="Whether its sender marked the rows as generated.")
    complete: Span | None = Field(default=None, description="The time whose events have all been sent, with these.")

    def describe(self) -> str:
        counts, kind = self.counts, "simulated field" if self.simulated else "field"
        if self.complete or counts.events or counts.taken_back:
            complete = f" Complete until {self.complete.until:%Y-%m-%d %H:%M} UTC." if self.complete else ""
            return (
                f"{self.by} sent batch {self.number} of {kind} data for version {self.version}. New predictions: "
                f"{counts.predictions:,}; events: {counts.events:,}; taken back: {counts.taken_back:,}.{complete}"
            )
        return (
            f"{self.by} sent batch {self.number} of {kind} data for version {self.version}. "
            f"New predictions: {counts.predictions:,}; outcomes: {counts.outcomes:,}; "
            f"corrections: {counts.corrected:,}; outcomes without a prediction: {counts.orphans:,}."
        )


class Erasure(Event):
    KIND = "field erasure"

    version: str
    at: datetime
    before: date
    rows: int

    def describe(self) -> str:
        return f"Field rows of version {self.version} from before {self.before} were erased: {self.rows:,} in all."


class Part(Record):
    """One Parquet file of rows in the order of their ids, all from one month."""

    format: Literal[1, 2] = 1
    file: Stored
    index: Stored
    """The first four bytes of each id, which tell whether the file is worth opening."""
    waiting: bool
    """Whether it holds outcomes without a prediction. Their time is when they arrived."""
    first: date
    last: date
    columns: dict[str, Kind]
    rows: int
    outcomes: int
    corrections: int
    overwritten: int = 0
    """As in `FieldRows`. Format 1 did not count them."""


class Holdings(Record):
    """What is now kept for one version."""

    predictions: int
    outcomes: int = Field(description="How many of the predictions have one.")
    orphans: int = Field(description="Outcomes that wait for their prediction.")
    corrections: int = Field(description="Outcomes that were corrected, or sent both as positive and as negative.")
    first: date | None = Field(description="The day of the earliest prediction, in UTC.")
    last: date | None

    @classmethod
    def of(cls, every: list[Part]) -> Self:
        predicted = [part for part in every if not part.waiting]
        return cls(
            predictions=sum(part.rows for part in predicted),
            outcomes=sum(part.outcomes for part in predicted),
            orphans=sum(part.rows for part in every if part.waiting),
            corrections=sum(part.corrections for part in every),
            first=min((part.first for part in predicted), default=None),
            last=max((part.last for part in predicted), default=None),
        )


class Receipt(Record):
    model: str
    version: str
    batch: int | None = Field(description="Its number, or null if it changed nothing.")
    counts: Counts
    holdings: Holdings
    by_events: bool = Field(default=False, description="Whether outcomes come as events, and not with each row.")
    complete_until: datetime | None = Field(default=None, description="Of the events, by all batches together.")
    retention: int = Field(description="For how many days rows are kept.")
    notes: list[str]

    def holdings_in_words(self) -> Iterator[str]:
        held = self.holdings
        days = f" from {held.first} to {held.last}" if held.first else ""
        known = "" if self.by_events else f", of which {held.outcomes:,} with an outcome"
        yield f"Predictions now kept{days}: {held.predictions:,}{known}."
        if self.complete_until:
            yield f"Events are complete until {self.complete_until:%Y-%m-%d %H:%M} UTC."
        elif self.by_events:
            yield "No outcome is known until events, the outcome among them, are sent with `--events --through DAY`."
        if held.orphans:
            yield f"Outcomes without a prediction, in all: {held.orphans:,}."
        yield f"Rows are erased after {self.retention:,} days."


def live_parts(connection: Connection, model: str, version: str, *, of_events: bool = False) -> list[Part]:
    bodies = connection.scalars(select(parts.c.body).filter_by(model=model, version=version, retired=None))
    found = (part for part in map(Part.model_validate_json, bodies) if (EVENT_TYPE in part.columns) == of_events)
    return sorted(found, key=lambda part: (part.first, part.file.sha256))


def arrivals(connection: Connection, model: str, version: str) -> list[Arrival]:
    bodies = connection.scalars(select(batches.c.body).filter_by(model=model, version=version))
    return sorted(map(Arrival.model_validate_json, bodies), key=lambda arrival: arrival.number)


def with_another_label(history: History, earlier: Iterable[Arrival]) -> set[int]:
    """The batches whose outcomes meant something else than they do in the plan in force."""
    plans = {each.number: monitoring_of(each.plan) for each in history.approvals}
    meanings = {
        number: (fold(each.label or ""), {*map(label_key, each.positive or ())}) for number, each in plans.items()
    }
    return {each.number for each in earlier if meanings[each.plan] != meanings[history.approvals[-1].number]}


def columns_of(every: Iterable[Part]) -> dict[str, Kind]:
    return {name: kind for part in every if not part.waiting for name, kind in part.columns.items()}
