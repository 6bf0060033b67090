"""Alerts, written in the same transaction as their cause and delivered afterwards."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from evidence.database import now
from evidence.schema import alerts, deliveries


@dataclass(frozen=True)
class Notice:
    title: str
    body: str


@dataclass(frozen=True)
class Alert:
    id: int
    key: str
    model: str
    title: str
    body: str
    raised_at: str
    delivered_at: str | None
    """When it had reached every target."""


def raise_once(connection: Connection, key: str, model: str, notice: Notice) -> bool:
    """Record an alert unless one with this key exists, and say whether it is new."""
    if connection.scalar(select(alerts.c.id).where(alerts.c.key == key)) is not None:
        return False
    body = "\n".join(map(_one_line, notice.body.split("\n")))
    row = {"key": key, "model": _one_line(model), "title": _one_line(notice.title), "body": body}
    connection.execute(alerts.insert().values(**row, raised_at=now().isoformat()))
    return True


def listed(connection: Connection, *, undelivered: bool = False) -> list[Alert]:
    query = alerts.select().order_by(alerts.c.id)
    return [Alert(*row) for row in connection.execute(query.filter_by(delivered_at=None) if undelivered else query)]


def reached(connection: Connection, alert: Alert) -> set[str]:
    return set(connection.scalars(select(deliveries.c.target).where(deliveries.c.alert == alert.id)))


def note_delivery(connection: Connection, alert: Alert, target: str) -> None:
    connection.execute(deliveries.insert().values(alert=alert.id, target=target, delivered_at=now().isoformat()))


def close(connection: Connection, alert: Alert) -> None:
    connection.execute(alerts.update().where(alerts.c.id == alert.id).values(delivered_at=now().isoformat()))


def _one_line(text: str) -> str:
    """A title becomes a mail header, and Postgres refuses NUL."""
    return "".join(character if character.isprintable() else " " for character in text)
