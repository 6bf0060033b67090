"""Following an audit's stages. Prefect makes each a task, the command line draws a bar, and the portal reads a row."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from evidence.errors import ServiceError
from evidence.stores.database import now
from evidence.stores.schema import runs
from evidence.stores.schema.outbox import progress
from flows.installation import Installation

Result = TypeVar("Result")

_PACE = 1.0
"""The least number of seconds between two writes within a stage."""


class Observer:
    """Runs each stage of the pipeline. Its subclasses also show or record it."""

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        return work()

    def progress(self, done: int, total: int) -> None:
        """How far the current stage is."""


@dataclass(frozen=True)
class Progress:
    """How far an audit has got."""

    stage: str
    done: int
    total: int
    """0 in a stage that cannot be counted."""
    at: datetime


def progress_of(installation: Installation, audit: str) -> Progress | None:
    """An audit's progress, or `None` before its first stage and once its dossier is filed."""
    with installation.database.reading() as connection:
        row = connection.execute(progress.select().filter_by(audit=audit)).first()
    return Progress(row.stage, row.done, row.total, datetime.fromisoformat(row.at)) if row else None


class Recorder(Observer):
    """Notes each stage in the database, so that the portal sees it wherever the audit runs, and passes it on."""

    def __init__(self, installation: Installation, audit: str, inner: Observer) -> None:
        self._installation, self._audit, self._inner = installation, audit, inner
        self._stage, self._written = "", 0.0

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        self._stage = name
        self._write(0, 0)
        self._written = 0.0  # so that its total is known at once
        return self._inner.stage(name, work)

    def progress(self, done: int, total: int) -> None:
        if time.monotonic() - self._written >= _PACE:
            self._write(done, total)
        self._inner.progress(done, total)

    def _write(self, done: int, total: int) -> None:
        self._written = time.monotonic()
        row = {"audit": self._audit, "stage": self._stage, "done": done, "total": total, "at": now().isoformat()}
        with suppress(ServiceError), self._installation.database.writing() as connection:
            connection.execute(progress.delete().filter_by(audit=self._audit))
            if connection.execute(runs.select().filter_by(audit=self._audit)).first():
                connection.execute(progress.insert().values(row))
