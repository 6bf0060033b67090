"""The service's child, which polls and audits. Its standard input is the socket that `supervisor` describes."""

import gc
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from evidence.errors import CrashError, VigilError
from flows.alerts.incidents import in_words
from flows.installation import Installation
from flows.orchestration import Orchestrator, deployment_of, dispatcher_for
from flows.pipeline.observer import Observer
from vigil.service.jobs import HEAVY, Schedule, plan_jobs
from vigil.service.log import log, start_log
from vigil.service.polling import REST, Watcher

_GRACE = 12
_LEAST_PAUSE = 1.0
"""However many webhooks come, the registry is not polled more often than this."""


class _Parent:
    def __init__(self) -> None:
        self._channel = socket.socket(fileno=os.dup(0))
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)  # so that no grandchild keeps the socket open
        self._said, self._said_at = "", 0.0
        self.woken = threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    def tell(self, doing: str = "poll") -> None:
        if doing != self._said or time.monotonic() - self._said_at > 1:
            self._said, self._said_at = doing, time.monotonic()
            with suppress(OSError):
                self._channel.sendall(f"{doing}\n".encode())

    def _follow(self) -> None:
        with suppress(OSError):
            while self._channel.recv(4096):
                self.woken.set()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        time.sleep(_GRACE)
        os._exit(0)  # an interrupted audit resumes from its journal, and what it started follows this process out


class _Watch:
    def __init__(
        self, installation: Installation, parent: _Parent, local: Orchestrator, deadly: Collection[str]
    ) -> None:
        self._parent, self._local, self._deadly = parent, local, deadly
        self._born = time.monotonic()
        deployment = deployment_of(installation)
        self._dispatcher = dispatcher_for(installation, deployment) if deployment else None
        if self._dispatcher is None:
            local.start()
        self._watcher = Watcher(installation, self._dispatcher or self._audit, patient=True, pulse=parent.tell)
        self._jobs = Schedule(installation, (*HEAVY, *plan_jobs(local)))
        self._complaints: set[str] = set()

    def run(self, every: float) -> None:
        while not self._local.server_died:
            self._parent.woken.clear()
            self._poll()
            self._parent.tell("jobs")
            self._jobs.run_due()
            self._parent.tell()
            self._pause(every)
        log.warning("Prefect's temporary server has stopped.")

    def _poll(self) -> None:
        self._parent.tell()
        complaints: set[str] = set()

        def complain(complaint: str) -> None:
            complaints.add(complaint)
            if complaint not in self._complaints:
                log.warning("%s", complaint)

        try:
            for result in self._watcher.poll():
                name = f"{result.listing.model} version {result.listing.version}"
                if result.decision:
                    log.info("%s: %s (audit %s)", name, result.decision.verdict, result.decision.audit)
                elif result.error:
                    complain(f"{name} needs attention. {in_words(result.error)}")
            if self._dispatcher is None:
                self._local.warm_up()  # so that the first new version does not wait for Prefect
        except Exception as error:
            complain(f"The poll failed. {in_words(error)}")
        self._complaints = complaints

    def _audit(self, model: str, version: str, audit: str) -> None:
        if audit in self._deadly and time.monotonic() - self._born < REST:
            raise CrashError("the watcher's process keeps dying during it; it may need more memory")
        log.info("%s version %s: auditing (audit %s)", model, version, audit)
        self._parent.tell(f"audit {audit}")
        try:
            self._local.audit(model, version, audit)
        finally:
            self._parent.tell()

    def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        time.sleep(min(seconds, _LEAST_PAUSE))
        while (left := until - time.monotonic()) > 0 and not self._parent.woken.wait(min(left, 0.5)):
            with suppress(VigilError):
                if self._dispatcher and self._dispatcher.has_news():
                    return


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it as ignored
    gc.set_threshold(100_000)  # as in the command line
    start_log()
    os.nice(5)  # pages come first
    code = 1
    try:
        parent, installation = _Parent(), Installation()
        with Orchestrator(installation, Observer()) as local:
            _Watch(installation, parent, local, sys.argv[2:]).run(float(sys.argv[1]))
    except KeyboardInterrupt:
        code = 0
    except BaseException as error:  # Prefect turns SIGTERM into one of its own
        log.warning("The watcher cannot go on. %s", in_words(error) if isinstance(error, Exception) else "")
    os._exit(code)  # without waiting for the libraries' threads


if __name__ == "__main__":
    main()
