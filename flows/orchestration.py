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
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from compliance.records.events import Decision
from evidence.errors import InputError, ServiceError, full_disk_explained
from flows.installation import Installation
from flows.jobs import Runner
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


def one_off_runner(installation: Installation, observer: Observer) -> AbstractContextManager[Runner]:
    """For a command that does one thing: flows on the operator's server if there is one, and else no Prefect at all."""
    if os.environ.get("PREFECT_API_URL"):
        return Orchestrator(installation, observer)
    return nullcontext(Runner(installation, observer))


class Orchestrator(Runner, ExitStack):
    """Does each piece of work as a flow. Prefect takes seconds to load, so nothing starts until it is needed."""

    def __init__(self, installation: Installation, observer: Observer) -> None:
        super().__init__(installation, observer)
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

    def audit(self, model: str, version: str, audit: str) -> Decision | None:
        self.start()
        self._expect_model(audit)
        with self._calling():
            from flows.audit import audit_flow

            return audit_flow(model, version, audit)

    def monitor(self, model: str, version: str, until: date | None = None) -> Decision | None:
        with self._calling():
            from flows.monitor import window_flow

            return window_flow(model, version, until)

    def probe(self, model: str, version: str, audit: str) -> None:
        with self._calling():
            from flows.scheduled import probe_flow

            probe_flow(model, version, audit)

    def report(self, model: str) -> None:
        with self._calling():
            from flows.scheduled import report_flow

            report_flow(model)

    @property
    def server_died(self) -> bool:
        return self._server is not None and self._server.poll() is not None

    def warm_up(self) -> None:
        """Load the libraries, and wait until the server answers."""
        if self._ready:
            return
        self.start()
        # Loaded now, on the other core, while the server starts.
        import flows.audit  # noqa: F401
        from compliance.reports.drawing.pdf import load_weasyprint
        from flows.pipeline.expectations import whole_frame

        whole_frame()
        with suppress(ServiceError):  # the verdict needs no Pango, and the dossier's stage will ask for it
            load_weasyprint()
        gc.freeze()  # the libraries stay, and walking through them takes a second at each full collection and at exit
        self._await_server()
        self.callback(_flush_events)
        self._ready = True

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """Have Prefect ready for a flow, and raise the flow's own error in place of the one that Prefect saw."""
        with full_disk_explained():
            if self._ready:
                self._await_server()  # so that an outage is not taken for a crash
            else:
                self._observer.stage("Start Prefect", self.warm_up)
            from flows.stage_tasks import Caller, caller

            token = caller.set(call := Caller(self._installation, self._observer))
            try:
                yield
            except Exception as seen:
                raise self._explained(call.errors[-1] if call.errors else seen)  # noqa: B904 (it keeps its own cause)
            finally:
                caller.reset(token)

    def _explained(self, error: Exception) -> Exception:
        # A stage's errors come as `VigilError` or `CrashError`, so these are about Prefect's own server.
        if type(error).__module__.startswith(("prefect", "httpx")):
            where = f"that {self._folder} has room" if self._server else "PREFECT_API_URL and the server"
            return ServiceError(f"The Prefect server failed during the work.\nCheck {where}.")
        return error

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
    if (name := installation.settings.deployment) is None:
        return None
    if not re.fullmatch(r"[^/]+/[^/]+", name):
        raise InputError("VIGIL_DEPLOYMENT", "this is not a deployment's name", "Write it like vigil-audit/workers.")
    if not os.environ.get("PREFECT_API_URL"):
        raise InputError("VIGIL_DEPLOYMENT", "workers need a Prefect server", "Set PREFECT_API_URL too.")
    return name


def dispatcher_for(installation: Installation, deployment: str) -> "Dispatcher":
    """What hands audits to the deployment's workers."""
    os.environ.update(_QUIET)
    os.environ.setdefault("PREFECT_HOME", str(installation.settings.home / "prefect"))
    from flows.workers.handover import Dispatcher
    from flows.workers.pool import WorkPool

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
