"""Naming a moment in a run as "the nth time that it reaches this line", and stopping the run there."""

import os
import random
import sys
import threading
from collections import Counter
from functools import cache
from typing import NamedTuple

from tests.support.processes import ROOT

PHASES = ("audit", "seal", "upload", "ledger", "alert")

# The code that touches a store, a server or a process. Between two of its lines, every moment leaves the same behind.
_STORES = ("database", "folder", "journal", "leases", "ledger", "locks", "outbox", "s3")
_TRACED = (
    *(f"evidence/stores/{name}.py" for name in _STORES),
    *(f"registry/runtimes/{name}.py" for name in ("chat/client", "remote/session", "process/child")),
    *(f"registry/sources/mlflow/{name}.py" for name in ("client", "files")),
    *(f"flows/{name}" for name in ("pipeline/", "alerts/", "installation.py", "jobs.py", "audit.py", "stage_tasks.py")),
    "compliance/alerts/sending.py",
    "compliance/seal/sealing.py",
)
assert all((ROOT / path).exists() for path in _TRACED), "code that has moved would be left out in silence"
_STEPS = {"record": "audit", "seal_dossier": "seal", "file_dossier": "upload", "deliver_alerts": "alert"}


class Point(NamedTuple):
    version: str
    phase: str
    line: str
    time: int


class Tracer:
    """Calls `reached` with each point of this process, before the line runs."""

    def __init__(self, reached):
        self._reached, self._times = reached, Counter()
        self._version, self._phase, self._step = "", "audit", None

    def start(self):
        threading.settrace(self._call)
        sys.settrace(self._call)

    def blind_to(self, work):
        """For long calculations, which tracing would slow by half."""

        def run(*given):
            sys.settrace(None)
            try:
                return work(*given)
            finally:
                sys.settrace(self._call)

        return run

    def _call(self, frame, *_):
        if not _name(frame.f_code.co_filename):
            return None
        function = frame.f_code.co_name
        if function == "enqueue":
            self._version = frame.f_locals["submission"].version.version
        elif function in _STEPS:
            self._phase, self._step = _STEPS[function], frame
        elif function == "confirm":  # the first thing in each transaction that appends to the ledger
            self._phase = "ledger"
        return self._line

    def _line(self, frame, event, _):
        if event == "line":
            place = self._version, self._phase, f"{_name(frame.f_code.co_filename)}:{frame.f_lineno}"
            self._times[place] += 1
            self._reached(Point(*place, self._times[place]))
        elif event == "return" and frame is self._step:
            self._phase, self._step = "audit", None
        return self._line


@cache
def _name(path):
    name = path.removeprefix(f"{ROOT}/")
    return name if name.startswith(_TRACED) else None


def seeded(name):
    """FAULT_SEED draws other points."""
    return random.Random(f"{os.environ.get('FAULT_SEED', 1)} {name}")


def draw(course, phase, chance):
    """A random point of a phase: by turns any step of the run alike, which favours loops, and any line alike."""
    points = [point for point in course if point.phase == phase]
    if chance.random() < 0.5:
        line = chance.choice(sorted({point.line for point in points}))
        points = [point for point in points if point.line == line]
    return sorted(points)[int(chance.random() * len(points))]
