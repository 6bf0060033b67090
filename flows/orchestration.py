"""Reaching Prefect: the operator's server, or a temporary one that lives and dies with this process."""

import gc
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from evidence.errors import InputError, ServiceError, full_disk_explained
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.observer import Observer

if TYPE_CHECKING:
    from flows.workers.handover import Dispatcher

_QUIET = {
    # Prefect would log each failure with its traceback, and store the lines.
    "PREFECT_LOGGING_TO_API_ENABLED": "false",
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_RESULTS_PERSIST_BY_DEFAULT": "false",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
}
_START_LIMIT = 180


class Orchestrator(ExitStack):
    """Runs audits as flows. Prefect takes seconds to load, so nothing starts until it is needed."""

    def __init__(self, installation: Installation, observer: Observer, *, one_off: bool = False) -> None:
        """A `one_off` command uses the operator's server if there is one, and otherwise does without Prefect."""
        super().__init__()
        self._direct = one_off and not os.environ.get("PREFECT_API_URL")
        self._installation, self._observer = installation, observer
        self._started = self._ready = False
        self._server: subprocess.Popen[bytes] | None = None
        self._folder = installation.settings.home / "prefect"

    def start(self) -> None:
        """Let the server start while the caller does something else."""
        if self._started:
            return
        os.environ.update(_QUIET)
        if os.environ.get("PREFECT_API_URL"):
            os.environ.setdefault("PREFECT_HOME", str(self._folder))
        else:
            self._server = self.enter_context(_temporary_server(self._folder))
        self._started = True

    @full_disk_explained()
    def __call__(self, model: str, version: str, audit: str) -> None:
        self._expect_model(audit)
        if self._direct:
            from flows.pipeline.release_audit import run_audit

            run_audit(self._installation, model, audit, self._observer)
            return
        self.start()
        if self._ready:
            self._await_server()  # so that an outage is not taken for a crash
        else:
            self._observer.stage("Start Prefect", self.warm_up)
        from flows.audit import audit_flow, caller, is_prefects

        token = caller.set((self._installation, self._observer))
        try:
            audit_flow(model, version, audit)
        except Exception as error:
            if not is_prefects(error):
                raise
            where = f"that {self._folder} has room" if self._server else "PREFECT_API_URL and the server"
            raise ServiceError(f"The Prefect server failed during the audit.\nCheck {where}.") from error
        finally:
            caller.reset(token)

    @property
    def server_died(self) -> bool:
        return self._server is not None and self._server.poll() is not None

    def warm_up(self) -> None:
        if self._ready:
            return
        self.start()
        # Loaded now, on the other core, while the server starts.
        import compliance.gate.quality  # noqa: F401
        import flows.audit  # noqa: F401
        from compliance.reports.drawing.pdf import load_weasyprint

        with suppress(ServiceError):  # the verdict needs no Pango, and the dossier's stage will ask for it
            load_weasyprint()
        gc.freeze()  # the libraries stay, and walking through them takes a second at each full collection and at exit
        self._await_server()
        self.callback(_flush_events)
        self._ready = True

    def _expect_model(self, audit: str) -> None:
        with self._installation.database.reading() as connection:
            if any(run.version.artifact for run in runs.under_way(connection, audit=audit)):
                from registry.runtimes.process.child import expect_child

                expect_child()

    def _await_server(self) -> None:
        from prefect.client.orchestration import get_client

        deadline = time.monotonic() + _START_LIMIT
        with get_client(sync_client=True) as client:
            while client.api_healthcheck() is not None:
                if self._server is None:
                    raise ServiceError("The Prefect server does not answer.\nCheck PREFECT_API_URL, or unset it.")
                if self._server.poll() is not None or time.monotonic() > deadline:
                    raise ServiceError(f"Prefect's temporary server did not start.\nSee {self._folder / 'server.log'}.")
                time.sleep(0.2)


def deployment_of(installation: Installation) -> str | None:
    """The deployment whose workers run the registry's audits, if they are not to run in the watcher's process."""
    if (name := installation.settings.text("DEPLOYMENT")) is None:
        return None
    if not re.fullmatch(r"[^/]+/[^/]+", name):
        raise InputError("VIGIL_DEPLOYMENT", "this is not a deployment's name", "Write it like vigil-audit/workers.")
    if not os.environ.get("PREFECT_API_URL"):
        raise InputError("VIGIL_DEPLOYMENT", "workers need a Prefect server", "Set PREFECT_API_URL too.")
    return name


def dispatcher_for(installation: Installation, deployment: str) -> "Dispatcher":
    os.environ.update(_QUIET)
    os.environ.setdefault("PREFECT_HOME", str(installation.settings.home / "prefect"))
    from flows.pool import WorkPool
    from flows.workers.handover import Dispatcher

    return Dispatcher(installation, WorkPool(deployment))


def _flush_events() -> None:
    """Task runs are reported in the background, and would be lost with the server."""
    from prefect.events.worker import EventsWorker

    EventsWorker.drain_all(timeout=10, at_exit=False)


@contextmanager
def _temporary_server(folder: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """Prefect's own temporary server asks for no password, and outlives a killed parent while holding its pipes."""
    folder.mkdir(exist_ok=True)
    password = f"vigil:{secrets.token_urlsafe()}"
    with socket.create_server(("127.0.0.1", 0)) as listener, (folder / "server.log").open("wb") as log:
        ours = {
            "PREFECT_HOME": str(folder),
            "PREFECT_API_URL": f"http://127.0.0.1:{listener.getsockname()[1]}/api",
            "PREFECT_API_AUTH_STRING": password,
            "no_proxy": ",".join(filter(None, [os.environ.get("no_proxy", os.environ.get("NO_PROXY")), "127.0.0.1"])),
        }
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "flows.temporary_server", str(listener.fileno())],
            env=os.environ | ours | {"PREFECT_SERVER_API_AUTH_STRING": password},
            cwd=folder,  # away from any .env or prefect.toml of the user's
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    os.environ.update(ours)
    try:
        yield server
    finally:
        del os.environ["PREFECT_API_URL"], os.environ["PREFECT_API_AUTH_STRING"]
        with suppress(subprocess.TimeoutExpired):
            server.communicate(timeout=10)  # closing its input ends it
        server.kill()
