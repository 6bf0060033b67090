"""Both ends of running an audit on another machine.

Prefect only carries the work there. What has been done, and whether a worker still lives, is read from vigil's own
database: a run whose worker is killed stays "Running" in Prefect for ever.
"""

import json
import secrets
import socket
from collections.abc import Mapping
from typing import Protocol

from compliance.alerts import service_notices
from compliance.records.events import Decision
from evidence.errors import CrashError, InputError, ServiceError, VigilError
from evidence.records import digest
from evidence.settings import Settings
from evidence.stores import ledger, marks, outbox
from evidence.stores.ledger import NO_MODEL
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.keys import sealer_of
from flows.pipeline.observer import Observer
from flows.pipeline.release_audit import run_audit
from flows.workers import dispatches
from flows.workers.dispatches import Dispatch, Failure

LOSSES = 3
"""After so many workers in a row, the audit itself is taken for the cause."""


class WrongDatabase(InputError):
    """A worker's database is not the service's, so only Prefect can carry the news."""


class Pool(Protocol):
    """Where audits are queued for workers. Methods raise `ServiceError` when the server is out of reach."""

    def submit(self, model: str, version: str, audit: str, key: str) -> str:
        """Queue a run and give its id. The same key gives the same run."""

    def fate(self, flow_run: str) -> str | None:
        """Why a run that has not reached vigil never will, or None while it still may."""

    def abandon(self, flow_run: str) -> None:
        """Mark a lost run as crashed, which frees its place in the pool."""


class Dispatcher:
    """Hands an audit to a worker and returns at once. Called again until it is sealed, it raises the worker's error."""

    def __init__(self, installation: Installation, pool: Pool) -> None:
        self._installation, self._pool = installation, pool
        self._sent: set[str] = set()

    def __call__(self, model: str, version: str, audit: str) -> None:
        self._sent.discard(audit)
        seen = self._read(audit)
        lost = self._is_lost(seen) if seen else None
        shared = _shared(self._installation)
        with self._installation.database.writing() as connection:
            dispatch = dispatches.get(connection, audit)
            if dispatch != seen:
                lost = None  # the worker has just reported, or another watcher has acted
            failure = dispatch.failure if dispatch else None
            if dispatch and lost and dispatch.losses + 1 >= LOSSES:
                failure = Failure.of(_gave_up(dispatch, lost))
            if failure or not runs.under_way(connection, audit=audit):
                # A worker that has just ended the run may still have an error to report.
                if failure or lost:
                    dispatches.erase(connection, audit)
                dispatch = None
            elif dispatch is None or lost:
                if dispatch and dispatch.started:
                    notice = service_notices.of_lost_worker(model, version, audit)
                    outbox.raise_once(connection, f"lost {audit}", model, notice)
                losses = dispatch.losses + 1 if dispatch else 0
                dispatch = Dispatch(audit=audit, key=f"{audit}-{secrets.token_hex(4)}", shared=shared, losses=losses)
                dispatches.put(connection, dispatch)
        if lost and seen and seen.flow_run:
            self._pool.abandon(seen.flow_run)
        if failure:
            raise failure.error()
        if dispatch and dispatch.flow_run is None:
            flow_run = self._pool.submit(model, version, audit, dispatch.key)
            with self._installation.database.writing() as connection:
                dispatches.amend(connection, audit, flow_run=flow_run)
        self._sent.add(audit)

    def has_news(self) -> bool:
        """Whether a worker has reported since this was last asked. Far cheaper than a poll."""
        if not self._sent:
            return False
        with self._installation.database.reading() as connection:
            reported = self._sent - dispatches.outstanding(connection)
        self._sent -= reported
        return bool(reported)

    def _read(self, audit: str) -> Dispatch | None:
        with self._installation.database.reading() as connection:
            return dispatches.get(connection, audit)

    def _is_lost(self, dispatch: Dispatch) -> str | None:
        if dispatch.failure or self._installation.leases.is_held(dispatches.lease_of(dispatch.audit)):
            return None
        if dispatch.started:
            return "its worker stopped"
        return self._pool.fate(dispatch.flow_run) if dispatch.flow_run else None


def _gave_up(dispatch: Dispatch, fate: str) -> Exception:
    if dispatch.started:
        return CrashError(f"{LOSSES} workers in a row stopped while they had it; it may need more memory")
    return ServiceError(f"No worker could start the audit: {fate}\nSee the flow run in Prefect, and the workers' logs.")


def work(installation: Installation, model: str, audit: str, observer: Observer) -> Decision | None:
    """Carry out an audit as a worker, and leave word of how it ended."""
    with installation.leases.hold(dispatches.lease_of(audit)):
        with installation.database.writing() as connection:
            dispatch = dispatches.get(connection, audit)
            dispatches.amend(connection, audit, started=True)
        if dispatch is None:
            if audit in installation.history(model).seals:
                return None  # a run that had been given up for lost
            cause = f"the database of the worker on {socket.gethostname()} has no such audit waiting"
            raise WrongDatabase(f"audit {audit}", cause, "Give every worker the service's VIGIL_DATABASE_URL.")
        try:
            _check_shared(installation, dispatch.shared)
            decision = run_audit(installation, model, audit, observer)
        except Exception as error:
            failure = Failure.of(error)
            with installation.database.writing() as connection:
                dispatches.amend(connection, audit, failure=failure)
            raise failure.error() from None
        with installation.database.writing() as connection:
            dispatches.erase(connection, audit)
    return decision


def worker_installation() -> Installation:
    """The installation less its alert addresses: a worker that knew fewer than the service would close alerts early."""
    return Installation(Settings.from_environment().model_copy(update={"alert_urls": ()}))


def note_shared(installation: Installation) -> None:
    """Note what workers must share with the service, for the runs that have no dispatch to carry it."""
    shared = json.dumps(_shared(installation))
    with installation.database.writing() as connection:
        marks.put(connection, "shared", shared)


def check_scheduled(installation: Installation) -> None:
    """Refuse a worker that would find nothing to do, or would file its work where the service cannot read it."""
    with installation.database.reading() as connection:
        noted, models = marks.get(connection, "shared"), ledger.models(connection)
    if noted:
        _check_shared(installation, json.loads(noted.value))
    elif not models:
        cause = "its database holds no plan, and no service has used it"
        remedy = "Give it the service's VIGIL_DATABASE_URL."
        raise WrongDatabase(f"The worker on {socket.gethostname()}", cause, remedy)


def _shared(installation: Installation) -> dict[str, str]:
    return {
        "seal certificate (VIGIL_SEAL_PKCS12, or else keys/ in the home)": sealer_of(installation).fingerprint,
        "vault (VIGIL_VAULT_URL)": installation.vault.location("x"),
        "workspace (VIGIL_WORKSPACE_URL)": installation.workspace.location("x"),
    }


def _check_shared(installation: Installation, shared: Mapping[str, str]) -> None:
    """A refusal is a `ServiceError`, so that the version keeps its turn and another worker may take it."""
    try:
        ours = _shared(installation)
        differing = [name for name, value in shared.items() if ours.get(name, value) != value]
        if not differing:
            return
        problem = f"does not have the service's {' or '.join(differing)}.\nGive every machine the same."
    except VigilError as error:
        problem = f"cannot seal. {error}"
    problem = f"The worker on {socket.gethostname()} {problem}"
    with installation.database.writing() as connection:
        key = f"refused {digest(problem, shared)}"
        outbox.raise_once(connection, key, NO_MODEL, service_notices.of_refused_worker(problem))
    raise ServiceError(problem)
