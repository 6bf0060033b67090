"""A follow-up case: what people did about an alert. Its state is only ever the sum of its steps in the ledger."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, ValidationError

from compliance.records.clocks import Clock, Incident, clocks
from compliance.records.events import Event, one_line
from evidence.errors import IntegrityError
from evidence.records import Record

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from evidence.stores.outbox import Alert

Action = Literal["opened", "assigned", "assessed", "acted", "marked", "unmarked", "closed", "reopened"]

DONE: dict[Action, str] = {
    "opened": "Opened",
    "assigned": "Handed over",
    "assessed": "Assessed",
    "acted": "Action taken",
    "marked": "Marked as a possible serious incident",
    "unmarked": "No longer taken for a possible serious incident",
    "closed": "Closed",
    "reopened": "Reopened",
}


class Source(Record):
    """The alert's facts, repeated because the outbox may be erased."""

    alert: int
    title: str
    raised_at: datetime
    audit: str | None = None

    @classmethod
    def of(cls, alert: "Alert") -> Self:
        raised_at = datetime.fromisoformat(alert.raised_at)
        return cls(alert=alert.id, title=alert.title.removeprefix("vigil: "), raised_at=raised_at, audit=alert.audit)


class Step(Event):
    KIND = "case"

    case: int
    action: Action
    at: datetime
    by: str
    authenticated: bool = True
    """False for a name given at the command line of an installation without accounts."""
    text: str | None = None
    owner: str | None = None
    source: Source | None = None
    incident: Incident | None = None

    @property
    def words(self) -> str:
        owner = f", with {self.owner} as its owner" if self.owner else ""
        aware = f", known since {self.incident.aware_at.isoformat(' ', 'minutes')}" if self.incident else ""
        return f"{DONE[self.action]}{owner}{aware}"

    def describe(self) -> str:
        said = f": {one_line(self.text)}" if self.text else "."
        return f"Follow-up case {self.case}, by {self.by}. {self.words}{said}"


class Case(Record):
    case: int
    model: str | None = Field(description="Null for a case about the monitoring itself.")
    source: Source
    owner: str
    opened_at: datetime
    closed_at: datetime | None
    needs: tuple[Literal["an assessment", "an action"], ...] = Field(description="What it lacks in order to be closed.")
    incident: Incident | None
    clocks: tuple[Clock, ...]
    steps: tuple[Step, ...]

    @classmethod
    def of(cls, model: str, steps: Iterable[Step]) -> Self:
        steps = tuple(steps)
        assert steps[0].source, "a case begins with its opening"
        actions = [step.action for step in steps]
        # What was assessed before a reopening, or before an incident was suspected, did not know of it.
        anew = max(n for n, action in enumerate(actions) if action in {"opened", "reopened", "marked"})
        reopened = max(n for n, action in enumerate(actions) if action in {"opened", "reopened"})
        marks = [step.incident for step in steps if step.action in {"marked", "unmarked"}]
        incident = marks[-1] if marks else None
        return cls(
            case=steps[0].case,
            model=model or None,
            source=steps[0].source,
            owner=next(step.owner for step in reversed(steps) if step.owner),
            opened_at=steps[0].at,
            closed_at=steps[-1].at if actions[-1] == "closed" else None,
            needs=(
                *(() if "assessed" in actions[anew:] else ("an assessment",)),
                *(() if "acted" in actions[reopened:] else ("an action",)),
            ),
            incident=incident,
            clocks=clocks(incident) if incident else (),
            steps=steps,
        )

    def alert_key(self, cause: str) -> str:
        """For an alert about this case as it now stands."""
        return f"case {self.case} {cause} {self.steps[-1].at.isoformat()}"

    def has_passed(self, clock: Clock) -> bool:
        """Days are those of the place where the incident became known."""
        now = datetime.now(UTC)
        if clock.due_at:
            return clock.due_at < now
        return bool(clock.due and self.incident and clock.due < now.astimezone(self.incident.aware_at.tzinfo).date())

    @property
    def stage(self) -> str:
        return "closed" if self.closed_at else f"awaits {self.needs[0] if self.needs else 'closure'}"


def cases_of(steps: Iterable[tuple[str, Step]]) -> list[Case]:
    """From each step's model and the step, oldest first."""
    gathered: dict[tuple[str, int], list[Step]] = {}
    for model, step in steps:
        gathered.setdefault((model, step.case), []).append(step)
    return [Case.of(model, each) for (model, _), each in gathered.items()]


def read_steps(connection: "Connection", **equal: str) -> list[tuple[str, Step]]:
    from evidence.stores import ledger  # a verifier reads these records, and has no SQLAlchemy

    steps = []
    for entry in ledger.entries(connection, kind=Step.KIND, **equal):
        if entry.hash != entry.expected_hash():
            raise IntegrityError(f"Ledger entry {entry.position} was changed.\nRun `vigil ledger verify`.")
        try:
            steps.append((entry.model, Step.model_validate_json(entry.body)))
        except ValidationError:
            raise IntegrityError(f"Ledger entry {entry.position} cannot be read.\nUpgrade vigil.") from None
    return steps
