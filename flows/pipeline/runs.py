"""Audits under way. A run lasts from intake until its dossier is filed, and is what a killed audit resumes from."""

from datetime import datetime

from sqlalchemy import Connection

from evidence.records import Record
from evidence.records.versions import Version
from evidence.stores import journal
from evidence.stores.schema import runs
from evidence.stores.schema.outbox import progress

IN_REGISTRY = "models:/"
"""How the origin of a version in the registry begins."""
HANDED_IN = "handed in as "
"""And that of one that came through the portal or the API."""


class Run(Record):
    """An audit between its intake and the filing of its dossier."""

    format: int = 1
    audit: str
    at: datetime
    version: Version
    origin: str
    plan: int
    reason: str | None = None


def lease_of(model: str) -> str:
    """The name of a model's lease. Its decisions are made one at a time, since each may be the next one's baseline."""
    return f"model {model}"


def start(connection: Connection, run: Run) -> None:
    connection.execute(runs.insert().values(audit=run.audit, model=run.version.model, body=run.model_dump_json()))


def under_way(connection: Connection, **equal: str) -> list[Run]:
    return [Run.model_validate_json(row.body) for row in connection.execute(runs.select().filter_by(**equal))]


def end(connection: Connection, audit: str) -> None:
    journal.erase(connection, audit)
    connection.execute(progress.delete().filter_by(audit=audit))
    connection.execute(runs.delete().where(runs.c.audit == audit))
