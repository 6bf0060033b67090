"""Troubles of the monitoring itself. Each alerts once, when it has lasted, and again only after it has ended."""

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
from evidence.stores.schema.outbox import episodes
from flows.installation import Installation

Kind = Literal["registry", "watcher", "workers", "overdue", "certificate", "alias", "job"]


def in_words(error: Exception) -> str:
    """For logs and alerts, which show neither a cell's value nor a library's message."""
    return str(error) if isinstance(error, VigilError | CrashError) else type(error).__name__


def blip(settings: Settings) -> timedelta:
    """How long a trouble may last before anyone is told."""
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
    """Note that a trouble is there now, and say whether that raised its alert."""
    with installation.database.writing() as connection:
        row = connection.execute(episodes.select().filter_by(kind=kind, subject=subject)).first()
        since = datetime.fromisoformat(row.since) if row else now()
        if row is None:
            connection.execute(episodes.insert().values(kind=kind, subject=subject, since=since.isoformat()))
        if (row and row.alert) or now() - since < after:
            return False
        key = f"{kind} {secrets.token_hex(8)}"
        connection.execute(episodes.update().filter_by(kind=kind, subject=subject).values(alert=key))
        return outbox.raise_once(connection, key, model, notice)


def end(installation: Installation, kind: Kind, *, subject: str | None = None, but: Collection[str] = ()) -> None:
    """Note that the troubles of this kind are over: all, or one subject's, or all but some."""
    over = (episodes.c.kind == kind) & episodes.c.subject.not_in(but)
    if subject is not None:
        over &= episodes.c.subject == subject
    with installation.database.reading() as connection:
        if connection.execute(episodes.select().where(over)).first() is None:
            return
    with installation.database.writing() as connection:
        for key in connection.scalars(select(episodes.c.alert).where(over, episodes.c.alert.is_not(None))).all():
            outbox.amend(connection, outbox.by_key(connection, key), resolved_at=now().isoformat())
        connection.execute(episodes.delete().where(over))


def lasting(connection: Connection) -> list[str]:
    """The kind of each trouble that has raised its alert and is not over."""
    return list(connection.scalars(select(episodes.c.kind).where(episodes.c.alert.is_not(None))))
