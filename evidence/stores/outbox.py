"""Alerts, written in the same transaction as their cause and delivered afterwards."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, func, select

from evidence.errors import without_folders
from evidence.stores.database import now
from evidence.stores.schema.outbox import alerts, deliveries, reminders

URGENT = "stop"
"""The first word of an urgent alert's key."""

_LARGEST_ID = 2**31 - 1


@dataclass(frozen=True)
class Notice:
    title: str
    body: str
    audit: str | None = None
    urgent: bool = False
    recipient: str | None = None
    """The username of someone who is also to be told in person."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "body", without_folders(self.body))  # it may quote an error


@dataclass(frozen=True)
class Alert:
    id: int
    key: str
    model: str
    """Empty in an alert about the monitoring itself."""
    title: str
    body: str
    raised_at: str
    delivered_at: str | None
    """When it had reached every target."""
    audit: str | None = None
    acknowledged_at: str | None = None
    acknowledged_by: str | None = None
    note: str | None = None
    escalated_at: str | None = None
    resolved_at: str | None = None
    """When what it tells of ended."""
    recipient: str | None = None

    @property
    def urgent(self) -> bool:
        return self.key.partition(" ")[0] == URGENT


def headline(title: str, model: str) -> str:
    """Without the sender's name, which is there for the inbox."""
    title = title.removeprefix("vigil: ")
    return title if model and title.startswith(model) else title[:1].upper() + title[1:]


def raise_once(connection: Connection, key: str, model: str, notice: Notice, *, over: bool = False) -> bool:
    """Record an alert unless one with this key exists, and say whether it is new. One that is `over` is sent once."""
    if connection.scalar(select(alerts.c.id).where(alerts.c.key == key)) is not None:
        return False
    body = "\n".join(map(_one_line, notice.body.split("\n")))
    row = {"key": key, "model": _one_line(model), "title": _one_line(notice.title), "body": body}
    at, about = now().isoformat(), {"audit": notice.audit, "recipient": notice.recipient}
    connection.execute(alerts.insert().values(**row, **about, raised_at=at, resolved_at=at if over else None))
    return True


def listed(connection: Connection, *, undelivered: bool = False) -> list[Alert]:
    return _where(connection, *([alerts.c.delivered_at.is_(None)] if undelivered else []))


def find(connection: Connection, alert_id: int) -> Alert | None:
    return next(iter(_where(connection, alerts.c.id == alert_id)), None) if 0 < alert_id <= _LARGEST_ID else None


def by_key(connection: Connection, key: str) -> Alert:
    return _where(connection, alerts.c.key == key)[0]


def with_keys(connection: Connection, *keys: str) -> list[Alert]:
    return _where(connection, alerts.c.key.in_(keys))


def unresolved(connection: Connection, model: str, title: str) -> list[Alert]:
    same = (alerts.c.model == _one_line(model)) & (alerts.c.title == _one_line(title))
    return _where(connection, same, alerts.c.resolved_at.is_(None))


def unanswered(connection: Connection, since: datetime) -> list[Alert]:
    """The alerts raised since then that are neither acknowledged nor over."""
    waiting = alerts.c.acknowledged_at.is_(None) & alerts.c.resolved_at.is_(None)
    return _where(connection, waiting, alerts.c.raised_at >= since.isoformat())


def newest(connection: Connection) -> int:
    return connection.scalar(select(func.max(alerts.c.id))) or 0


def reached(connection: Connection, alert: Alert) -> dict[str, datetime]:
    """When each target last heard of this alert, be it in a reminder."""
    heard = [
        (datetime.fromisoformat(at), target)
        for table in (deliveries, reminders)
        for at, target in connection.execute(select(table.c.delivered_at, table.c.target).filter_by(alert=alert.id))
    ]
    return {target: at for at, target in sorted(heard)}


def note_delivery(connection: Connection, alert: Alert, target: str) -> None:
    connection.execute(deliveries.insert().values(alert=alert.id, target=target, delivered_at=now().isoformat()))


def note_reminder(connection: Connection, alert: Alert, target: str, at: datetime) -> None:
    earlier = connection.scalar(select(func.count()).select_from(reminders).filter_by(alert=alert.id, target=target))
    row = {"alert": alert.id, "number": (earlier or 0) + 1, "target": target, "delivered_at": at.isoformat()}
    connection.execute(reminders.insert().values(row))


def close(connection: Connection, alert: Alert) -> None:
    amend(connection, alert, delivered_at=now().isoformat())


def amend(connection: Connection, alert: Alert, **columns: str | None) -> None:
    connection.execute(alerts.update().where(alerts.c.id == alert.id).values(columns))


def _where(connection: Connection, *conditions: ColumnElement[bool]) -> list[Alert]:
    return [Alert(*row) for row in connection.execute(alerts.select().where(*conditions).order_by(alerts.c.id))]


def _one_line(text: str) -> str:
    """A title becomes a mail header, and Postgres refuses NUL."""
    return "".join(character if character.isprintable() else " " for character in text)
