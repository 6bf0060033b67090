"""Keeping the watcher's process alive.

The two share a socket. A byte from this side wakes the poll, and this side closing, however it comes to, ends the
watcher. From there come lines that say what it is doing: `poll`, `jobs` or `audit <id>`.
"""

import math
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from compliance.alerts import service_notices
from evidence.errors import VigilError
from flows.alerts import incidents
from flows.installation import Installation
from vigil import health
from vigil.service.log import log

SILENCE = 900.0
"""Seconds without a word, beyond the pause between polls, after which a watcher that is not auditing is replaced."""
STEADY = 300.0
"""Seconds that a new watcher must last for the trouble to be over."""
GRACE = 15.0
"""Seconds that a watcher has to stop in."""

_DEATHS = 3
"""An audit during which the watcher died so often is set aside, so that other models get their turn."""


class Supervisor:
    """Starts the watcher's process, and replaces it when it dies or falls silent."""

    program: Sequence[str] = (sys.executable, "-P", "-m", "vigil.service.watcher")

    def __init__(self, installation: Installation, every: float, stop: threading.Event) -> None:
        self._installation, self._every, self._stop = installation, every, stop
        self._channel: socket.socket | None = None
        self._doing = ""
        self._deaths: Counter[str] = Counter()

    def wake(self) -> None:
        with suppress(OSError):  # a watcher that is starting polls anyway, and a full socket holds wakes enough
            if self._channel:
                self._channel.send(b".", socket.MSG_DONTWAIT)

    def run(self) -> None:
        pause = 1.0
        while not self._stop.is_set():
            born = time.monotonic()
            ending = self._one_life()
            if self._stop.is_set():
                return
            log.warning("The watcher %s, and is started again.", ending)
            with suppress(VigilError):
                incidents.report(self._installation, "watcher", service_notices.of_watcher(ending))
            if self._doing.startswith("audit "):
                self._deaths[self._doing.removeprefix("audit ")] += 1
            pause = 1.0 if time.monotonic() - born > STEADY else min(2 * pause, 60)
            self._stop.wait(pause)

    def _one_life(self) -> str:
        self._doing = "poll"
        deadly = [audit for audit, deaths in self._deaths.items() if deaths >= _DEATHS]
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                # In a session of its own, so that Ctrl-C reaches only this process, which then stops it in order.
                command = [*self.program, str(self._every), *deadly]
                child = subprocess.Popen(
                    command, stdin=theirs.fileno(), env=self._environment(), start_new_session=True
                )
            self._channel = ours
            silent = self._listen(ours, child)
            self._channel = None
        with suppress(subprocess.TimeoutExpired):
            child.wait(GRACE)
        if child.returncode is None:
            os.killpg(child.pid, signal.SIGKILL)
        code = child.wait()
        if silent:
            return "fell silent"
        return f"was killed by signal {-code}" if code < 0 else f"ended with exit code {code}"

    def _listen(self, channel: socket.socket, child: "subprocess.Popen[bytes]") -> bool:
        """Return when the watcher is to be ended, and say whether that is for its silence."""
        born = heard = time.monotonic()
        unread, steady = b"", False
        while not self._stop.is_set() and child.poll() is None:
            if not select.select([channel], [], [], 0.25)[0]:
                if time.monotonic() - heard > self._patience():
                    return True
                continue
            try:
                received = channel.recv(65536)
            except OSError:
                break
            if not received:
                break
            *lines, unread = (unread + received).split(b"\n")
            self._doing, heard = lines[-1].decode() if lines else self._doing, time.monotonic()
            if not steady and heard - born > STEADY:
                with suppress(VigilError):
                    incidents.end(self._installation, "watcher")
                    steady = True
        return False

    def _patience(self) -> float:
        if self._doing.startswith("audit "):
            return math.inf  # it may rightly take days, and alerts when it is overdue
        return SILENCE + (
            health.overdue_after(self._installation.settings).total_seconds() if self._doing == "jobs" else self._every
        )

    def _environment(self) -> dict[str, str]:
        """The installation's own settings, which need not be this process's. Alerts are sent from here alone."""
        others = {name: value for name, value in os.environ.items() if not name.startswith("VIGIL_")}
        settings = self._installation.settings
        return others | dict(settings.environment) | {"VIGIL_HOME": str(settings.home), "VIGIL_ALERT_URLS": ""}
