"""Starting a model's child process, talking to it without trusting it, and ending it."""

import os
import pickle
import re
import signal
import site
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Generic, TypeVar

import psutil
from pydantic import BaseModel, ValidationError

from evidence import NO_TELEMETRY
from evidence.errors import ModelError
from evidence.text import MEGABYTE
from registry.formats.base import FAULTS

ANSWER_LIMIT = 8 * MEGABYTE
MEMORY_LIMIT = 4096
WEIGH_EVERY = 0.05

INHERITED = (
    *("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ"),
    *("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH"),
    *("PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"),
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
)
"""The only variables that the child takes from the service."""

# Its input closes when vigil dies, however that happens. A thread in the child would not do: a model can hold the
# interpreter's lock for ever. Nor would Linux's parent-death signal, which fires when the starting thread ends.
_WATCHDOG = """
import os, shutil, signal, sys
sys.stdin.read()
try:
    os.killpg(int(sys.argv[1]), signal.SIGKILL)
finally:
    shutil.rmtree(sys.argv[2], ignore_errors=True)
"""

_TYPE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]{0,119}")

Result = TypeVar("Result")


class Answer(BaseModel, Generic[Result], strict=True):
    result: Result | None = None
    fault: str = ""
    types: tuple[str, ...] = ()


class Child:
    """Takes one request at a time. Once it has died, overrun or spoken out of turn, every request fails."""

    def __init__(
        self, process: "subprocess.Popen[bytes]", channel: socket.socket, time_limit: float, memory_limit: int
    ) -> None:
        self.memory_limit, self._weigh_at = memory_limit, 0.0
        self._process, self._channel, self.time_limit = process, channel, time_limit
        self._turn = threading.Lock()
        self._ended: str | None = None

    def ask(self, expected: type[Answer[Result]], request: str, *arguments: object) -> Result:
        """Have the method of `Worker` that `request` names called with the arguments."""
        failed = "The model could not be loaded" if request == "load" else "The model gave no prediction"
        with self._turn:
            answer = None if self._ended else self._exchange(expected, pickle.dumps((request, *arguments)))
        if answer is None:
            raise ModelError(f"{failed}: {self._ended}.")
        if answer.result is None:
            types = ", ".join(name for name in answer.types[:10] if _TYPE_NAME.fullmatch(name))
            cause = FAULTS.get(answer.fault, FAULTS["shape"])
            raise ModelError(f"{failed}: {cause} ({types})." if types else f"{failed}: {cause}.")
        return answer.result

    @property
    def has_ended(self) -> bool:
        return self._ended is not None

    def end(self, reason: str = "its process was closed") -> None:
        if self._ended is None:
            self._ended = reason
            # Until it is waited for, the process keeps its id, so this can reach no stranger.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _exchange(self, expected: type[Answer[Result]], request: bytes) -> Answer[Result] | None:
        deadline = time.monotonic() + self.time_limit
        try:
            self._channel.settimeout(self.time_limit)
            self._channel.sendall(request)
            return expected.model_validate_json(self._read_line(deadline))
        except TimeoutError:
            self.end(f"it ran past the time limit of {self.time_limit:g} seconds")
        except MemoryError:
            self.end(f"it went over the memory limit of {self.memory_limit:,} MB")
        except (OSError, EOFError):
            self.end("its process crashed")
        except (ValidationError, OverflowError):
            self.end("its answer could not be read")
        except BaseException:
            # The answer may still come, and would be taken for the next one's.
            self.end("it was interrupted")
            raise
        return None

    def _read_line(self, deadline: float) -> bytearray:
        line = bytearray()
        while not line.endswith(b"\n"):
            if (remaining := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self._weigh()
            self._channel.settimeout(min(remaining, WEIGH_EVERY))
            try:
                piece = self._channel.recv(MEGABYTE)
            except TimeoutError:
                continue
            if not piece:
                raise EOFError
            line += piece
            if len(line) > ANSWER_LIMIT:
                raise OverflowError
        return line

    def _weigh(self) -> None:
        """Watched from here, since a limit on address space counts what libraries reserve and never touch."""
        if time.monotonic() < self._weigh_at:
            return
        used = 0
        with suppress(psutil.Error):
            child = psutil.Process(self._process.pid)
            for process in (child, *child.children(recursive=True)):
                with suppress(psutil.Error):
                    used += process.memory_info().rss
        self._weigh_at = time.monotonic() + WEIGH_EVERY
        if used > self.memory_limit * MEGABYTE:
            raise MemoryError


@contextmanager
def start_child(time_limit: float, memory_limit: int = MEMORY_LIMIT) -> Iterator[Child]:
    with ExitStack() as stack:
        scratch = stack.enter_context(TemporaryDirectory(prefix="vigil-model-", ignore_cleanup_errors=True))
        ours, theirs = socket.socketpair()
        stack.enter_context(ours)
        with theirs:
            command = ["-P", "-m", "registry.worker", str(theirs.fileno())]
            process = stack.enter_context(_python(command, scratch, subprocess.DEVNULL, theirs.fileno()))
        child = Child(process, ours, time_limit, memory_limit)
        stack.callback(child.end)
        command = ["-I", "-S", "-c", _WATCHDOG, str(process.pid), scratch]
        watchdog = stack.enter_context(_python(command, scratch, subprocess.PIPE))
        stack.callback(watchdog.kill)
        yield child


def _python(arguments: list[str], scratch: str, stdin: int, *descriptors: int) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, *arguments],
        stdin=stdin,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=descriptors,
        cwd=scratch,
        env=_environment(scratch),
        start_new_session=True,
    )


def _environment(scratch: str) -> dict[str, str]:
    # A relative entry would mean the working folder, where anyone may have left a module.
    extra = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if Path(entry).is_absolute()]
    return {
        **{name: os.environ[name] for name in INHERITED if name in os.environ},
        **NO_TELEMETRY,
        "HOME": scratch,
        "TMPDIR": scratch,
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).resolve().parents[1]), *extra]),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONHASHSEED": "0",
    }
