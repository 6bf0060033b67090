"""Monitoring audits that someone has asked for, out of turn. They wait in the database until the service runs them."""

from collections.abc import Callable
from datetime import date

from pydantic import TypeAdapter
from sqlalchemy import Connection

from compliance.alerts import notices
from evidence.errors import InputError, ServiceError
from evidence.records import Record, digest
from evidence.stores import marks, outbox
from evidence.stores.database import now
from flows.alerts.incidents import in_words
from flows.installation import Installation
from flows.lookup import known_history
from flows.production_data.catalogue import arrivals

MOST = 100
_EARLIEST = date(1990, 1, 1)


class Request(Record):
    model: str
    version: str
    until: date


_REQUESTS = TypeAdapter(list[Request])


def waiting(connection: Connection) -> list[Request]:
    mark = marks.get(connection, "monitoring asked for")
    return _REQUESTS.validate_json(mark.value) if mark else []


def ask(installation: Installation, model: str, version: str, until: date) -> Request:
    """Ask for the audit of the window that ends on `until`. Asking twice gives one."""
    request, place = Request(model=model, version=version, until=until), f"{model} version {version}"
    if known_history(installation, model).approvals[-1].plan.monitoring is None:
        raise unmonitored(model)
    check_day(until, "The last day")
    with installation.database.writing() as connection:
        if not arrivals(connection, model, version):
            raise InputError(place, "it has no production data", "Send an extract first.")
        if len(others := waiting(connection)) >= MOST:
            raise InputError(place, f"{MOST} monitoring audits are waiting already", "Ask again once they have run.")
        _keep(connection, others if request in others else [*others, request])
    return request


def run_requested(installation: Installation, monitor: Callable[[str, str, date], object]) -> None:
    """After an outage a request is tried again. Any other error ends it, with an alert."""
    with installation.database.reading() as connection:
        requests = waiting(connection)
    for request in requests:
        problem = None
        try:
            monitor(request.model, request.version, request.until)
        except ServiceError:
            raise
        except Exception as error:
            problem = in_words(error)
        with installation.database.writing() as connection:
            _keep(connection, [each for each in waiting(connection) if each != request])
            if problem:
                title = f"{request.model} version {request.version}: a monitoring audit could not run"
                notice = notices.notice(title, f"It was asked for the days up to {request.until}.", problem)
                outbox.raise_once(connection, f"asked {digest(request, now().isoformat())}", request.model, notice)


def check_day(until: date, place: str) -> None:
    if not _EARLIEST <= until <= now().date():
        raise InputError(place, f"{until} is not a day from {_EARLIEST.year} up to today", "Give a day that has begun.")


def unmonitored(model: str) -> InputError:
    remedy = "Add `monitoring: {criteria: [...]}` to the plan, and approve it again."
    return InputError(model, "its plan says nothing about monitoring after release", remedy)


def _keep(connection: Connection, requests: list[Request]) -> None:
    marks.put(connection, "monitoring asked for", _REQUESTS.dump_json(requests).decode())
