"""Acknowledging an alert: someone has read it, and says what is being done."""

from datetime import datetime

from compliance.records.events import Event, one_line
from evidence.errors import InputError, NotFound
from evidence.stores import outbox
from evidence.stores.database import now
from evidence.stores.outbox import Alert
from flows.installation import Installation
from flows.people import REASON_LIMIT, stated_text
from vigil.accounts import Permission, Person, actor

NOTE_LIMIT = REASON_LIMIT


class Acknowledgement(Event):
    """It repeats the alert's facts, as the outbox belongs to the workspace and may be erased."""

    KIND = "acknowledgement"

    alert: int
    title: str
    audit: str | None = None
    raised_at: datetime
    delivered_at: datetime | None = None
    at: datetime
    by: str
    authenticated: bool = True
    """False for a name given at the command line of an installation without accounts."""
    note: str

    def describe(self) -> str:
        return f"{self.by} acknowledged the alert “{self.title}”: {one_line(self.note)}"


def acknowledge(installation: Installation, alert_id: int, person: Person | str, note: str) -> Alert:
    """End an alert's reminders. A bare name is for an installation without accounts."""
    place = f"alert {alert_id}"
    by = actor(installation, person, Permission.ACKNOWLEDGE)
    if not (note := stated_text(note, "the note") or ""):
        raise InputError("the note", "it is empty", "Say what is being done about the alert.")
    with installation.database.writing() as connection:
        if (alert := outbox.find(connection, alert_id)) is None:
            raise NotFound(place, "there is no such alert", "Look its number up in the list of alerts.")
        if alert.acknowledged_at:
            when = datetime.fromisoformat(alert.acknowledged_at)
            cause = f"{alert.acknowledged_by} acknowledged it on {when.day} {when:%b %Y, %H:%M} UTC"
            raise InputError(place, cause, "Nothing more is needed.")
        event = Acknowledgement(
            alert=alert.id,
            title=alert.title,
            audit=alert.audit,
            raised_at=datetime.fromisoformat(alert.raised_at),
            delivered_at=datetime.fromisoformat(alert.delivered_at) if alert.delivered_at else None,
            at=now(),
            by=by,
            authenticated=isinstance(person, Person),
            note=note,
        )
        event.append(connection, alert.model)
        outbox.amend(connection, alert, acknowledged_at=event.at.isoformat(), acknowledged_by=by, note=note)
        return outbox.by_key(connection, alert.key)
