"""Audits that have been taken in, and whose dossiers are not yet filed."""

from datetime import datetime

from pydantic import Field

from evidence.records import Record
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.progress import progress_of


class Running(Record):
    audit: str
    model: str
    version: str
    since: datetime
    stage: str | None = Field(default=None, description="Null while it waits its turn.")
    done: int = 0
    total: int = Field(default=0, description="0 in a stage that cannot be counted.")
    heard: datetime | None = Field(default=None, description="When it last reported.")


def running(installation: Installation, **equal: str) -> list[Running]:
    """Oldest first, narrowed by `model` or `audit`."""
    if not all(value.isprintable() for value in equal.values()):
        return []
    with installation.database.reading() as connection:
        under_way = sorted(runs.under_way(connection, **equal), key=lambda run: run.at)
    return [_with_progress(installation, run) for run in under_way]


def _with_progress(installation: Installation, run: runs.Run) -> Running:
    taken_in = Running(audit=run.audit, model=run.version.model, version=run.version.version, since=run.at)
    if (got := progress_of(installation, run.audit)) is None:
        return taken_in
    return taken_in.model_copy(update={"stage": got.stage, "done": got.done, "total": got.total, "heard": got.at})
