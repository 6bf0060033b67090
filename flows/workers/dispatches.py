"""Audits handed to workers: what the watcher and a worker tell each other, through vigil's own database."""

from typing import Literal, Self

from sqlalchemy import Connection

from evidence.errors import CrashError, InputError, IntegrityError, ServiceError, VigilError
from evidence.records import Record
from evidence.stores.schema.outbox import dispatches


class Failure(Record):
    """An error on its way from a worker to the watcher, less anything that may quote patient data."""

    kind: Literal["input", "service", "integrity", "crash"]
    words: tuple[str, ...]

    @classmethod
    def of(cls, error: Exception) -> Self:
        if isinstance(error, InputError):
            return cls(kind="input", words=(error.place, error.cause, error.remedy))
        if isinstance(error, VigilError):
            return cls(kind="service" if isinstance(error, ServiceError) else "integrity", words=(str(error),))
        return cls(kind="crash", words=(str(error) if isinstance(error, CrashError) else type(error).__name__,))

    def error(self) -> Exception:
        kinds = {"input": InputError, "service": ServiceError, "integrity": IntegrityError, "crash": CrashError}
        error: Exception = kinds[self.kind](*self.words)
        return error


class Dispatch(Record):
    """One attempt to have a worker run an audit."""

    format: int = 1
    audit: str
    key: str
    """New for each attempt: Prefect answers a key that it knows with the old run, even one that crashed."""
    shared: dict[str, str]
    """What a worker must have in common with the service."""
    losses: int = 0
    flow_run: str | None = None
    started: bool = False
    failure: Failure | None = None


def lease_of(audit: str) -> str:
    """The name of the lease that a worker holds for as long as it has the audit."""
    return f"worker {audit}"


def get(connection: Connection, audit: str) -> Dispatch | None:
    row = connection.execute(dispatches.select().filter_by(audit=audit)).first()
    return Dispatch.model_validate_json(row.body) if row else None


def put(connection: Connection, dispatch: Dispatch) -> None:
    erase(connection, dispatch.audit)
    connection.execute(dispatches.insert().values(audit=dispatch.audit, body=dispatch.model_dump_json()))


def amend(connection: Connection, audit: str, **changes: object) -> None:
    if dispatch := get(connection, audit):
        put(connection, dispatch.model_copy(update=changes))


def erase(connection: Connection, audit: str) -> None:
    connection.execute(dispatches.delete().filter_by(audit=audit))


def outstanding(connection: Connection) -> set[str]:
    """The audits on which no worker has reported yet."""
    found = (Dispatch.model_validate_json(row.body) for row in connection.execute(dispatches.select()))
    return {dispatch.audit for dispatch in found if dispatch.failure is None}
