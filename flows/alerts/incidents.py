"""Incidents of the service itself. Each alerts once, when it has lasted, and again only after it has ended."""

import secrets
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import Connection, select

from evidence.errors import CrashError, VigilError
from evidence.settings import Settings
from evidence.stores import outbox
from evidence.stores.database import now
from evidence.stores.ledger import NO_MODEL
from evidence.stores.outbox import Notice
from evidence.stores.schema.outbox import episodes as incidents
from flows.installation import Installation

Kind = Literal["registry", "watcher", "workers", "overdue", "certificate", "alias", "job"]


def in_words(error: Exception) -> str:
    """An error as logs and alerts may show it, with neither a cell's value nor a library's message."""
    return str(error) if isinstance(error, VigilError | CrashError) else type(error).__name__


def blip(settings: Settings) -> timedelta:
    """How long an incident may last before anyone is told."""
    return timedelta(minutes=settings.outage_minutes)


def report(
    installation: Installation,
    kind: Kind,
    notice: Notice,
    *,
    subject: str = "",
    model: str = NO_MODEL,
    after: timedelta = timedelta(),
) -> bool:
    """Note that an incident is there now, and say whether that raised its alert."""
    with installation.database.writing() as connection:
        row = connection.execute(incidents.select().filter_by(kind=kind, subject=subject)).first()
        since = datetime.fromisoformat(row.since) if row else now()
        if row is None:
            connection.execute(incidents.insert().values(kind=kind, subject=subject, since=since.isoformat()))
        if (row and row.alert) or now() - since < after:
            return False
        key = f"{kind} {secrets.token_hex(8)}"
        connection.execute(incidents.update().filter_by(kind=kind, subject=subject).values(alert=key))
        return outbox.raise_once(connection, key, model, notice)


def end(installation: Installation, kind: Kind, *, subject: str | None = None, but: Collection[str] = ()) -> None:
    """Note that the incidents of this kind are over: all, or one subject's, or all but some."""
    over = (incidents.c.kind == kind) & incidents.c.subject.not_in(but)
    if subject is not None:
        over &= incidents.c.subject == subject
    with installation.database.reading() as connection:
        if connection.execute(incidents.select().where(over)).first() is None:
            return
    with installation.database.writing() as connection:
        for key in connection.scalars(select(incidents.c.alert).where(over, incidents.c.alert.is_not(None))).all():
            outbox.amend(connection, outbox.by_key(connection, key), resolved_at=now().isoformat())
        connection.execute(incidents.delete().where(over))


def lasting(connection: Connection) -> list[str]:
    """The kind of each incident that has raised its alert and is not over."""
    return list(connection.scalars(select(incidents.c.kind).where(incidents.c.alert.is_not(None))))
