"""A shell that can reach nothing but its task and one scratch folder, which lives in memory and ends with it."""

import asyncio
import ctypes
import json
import os
import sys
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import Field

from evidence.data.files import MEGABYTE
from evidence.records import Record
from evidence.sandbox import SandboxError, View, command_line, last_words, own_packages, own_python, seccomp_filter

TASK, SCRATCH = "/task", "/agent-home"
"""Not `/scratch`, where a cluster's users keep their Python."""
GRACE = 30.0
"""Seconds that the sandbox may take to start or to answer, beyond a command's own time."""

_ANSWER_LIMIT = 64 * MEGABYTE
_MFD_CLOEXEC = 1
_ENVIRONMENT = {
    **{"LANG": "C.UTF-8", "PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"},
    # Each thread reserves address space, which the memory limit counts.
    **{"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1", "JOBLIB_MULTIPROCESSING": "0"},
}

Answer = TypeVar("Answer", bound=Record)


class Limits(Record):
    """The resources that commands in the sandbox may use."""

    command_seconds: float = Field(default=600.0, gt=0, le=86_400)
    memory: int = Field(default=4096, ge=64, le=1 << 20)
    """Megabytes: of address space for each process, and resident for all together."""
    processes: int = Field(default=64, ge=4, le=1024)
    """Threads count too."""
    disk: int = Field(default=256, ge=1, le=65_536)
    """Megabytes in the scratch folder."""
    output: int = Field(default=4000, ge=200, le=100_000)
    """How many bytes of one command's output the agent is shown."""


class Outcome(Record):
    """How a command ended, and what it printed."""

    status: int
    output: str
    stopped: Literal["time", "memory", "output", "files"] | None
    """The limit that ended the command."""


class Found(Record):
    """What the sandbox holds under a file name."""

    exists: bool
    text: str | None = None
    """Absent unless it is an ordinary file of UTF-8 text, within the size asked for."""


class _Texts(Record):
    files: dict[str, str]


class Sandbox:
    """A running sandbox. Each method raises `SandboxError` if it has broken down."""

    def __init__(self, process: asyncio.subprocess.Process, limits: Limits) -> None:
        self._process, self._limits = process, limits

    async def run(self, command: str, seconds: float | None = None) -> Outcome:
        limits = self._limits
        seconds = limits.command_seconds if seconds is None else min(seconds, limits.command_seconds)
        bounds = {"keep": limits.output // 2, "memory": limits.memory * MEGABYTE, "processes": limits.processes}
        return await self._ask(Outcome, "run", {"command": command, "seconds": seconds, **bounds}, seconds)

    async def read(self, name: str, limit: int) -> Found:
        """Read a file of the scratch folder from inside, and never through a link."""
        return await self._ask(Found, "read", {"name": name, "limit": limit})

    async def texts(self) -> dict[str, str]:
        """The small text files in the scratch folder, by name."""
        return (await self._ask(_Texts, "texts", {})).files

    async def _ask(self, kind: type[Answer], name: str, arguments: Mapping[str, object], seconds: float = 0) -> Answer:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests
        assert answers
        try:
            async with asyncio.timeout(seconds + GRACE):
                requests.write(json.dumps([name, arguments]).encode() + b"\n")
                await requests.drain()
                return kind.model_validate_json(await answers.readline())
        except (OSError, ValueError):
            _end(self._process)
            raise SandboxError("it stopped answering") from None


@asynccontextmanager
async def open_sandbox(
    task: Mapping[str, bytes], limits: Limits, hidden: Iterable[Path] = ()
) -> AsyncIterator[Sandbox]:
    """Start a sandbox with the read-only files of `task`. The `hidden` folders are covered wherever they lie."""
    try:
        process = await _start(task, limits, hidden)
    except OSError as error:
        raise SandboxError(f"it cannot be started ({error.strerror})") from None
    try:
        assert process.stdout
        assert process.stderr
        try:
            async with asyncio.timeout(GRACE):
                if not await process.stdout.readline():
                    raise SandboxError(last_words(await process.stderr.read(2000)))
        except TimeoutError:
            raise SandboxError("it did not start in time") from None
        yield Sandbox(process, limits)
    finally:
        _end(process)
        await process.communicate(b"")


async def sandbox_problem() -> str | None:
    """Why no sandbox can be made on this machine, if none can."""
    try:
        async with open_sandbox({}, Limits()) as sandbox:
            tried = await sandbox.run("python -c 'import importlib.util as u; assert u.find_spec(\"sklearn\").origin'")
    except SandboxError as error:
        return str(error)
    return "Python's libraries cannot be read inside it" if tried.status else None


async def _start(task: Mapping[str, bytes], limits: Limits, hidden: Iterable[Path]) -> asyncio.subprocess.Process:
    with ExitStack() as stack:

        def in_memory(data: bytes) -> int:
            """A file in memory, so that a kill leaves no patient's row on disk."""
            file = stack.enter_context(os.fdopen(_memfd_create(), "w+b"))
            file.write(data)
            file.seek(0)
            return file.fileno()

        program = seccomp_filter()
        call_filter, sources = in_memory(program), {name: in_memory(data) for name, data in task.items()}
        return await asyncio.create_subprocess_exec(
            *_command(sources, call_filter, limits.disk * MEGABYTE, hidden),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            pass_fds=(call_filter, *sources.values()),
            env={},
            limit=_ANSWER_LIMIT,
        )


def _memfd_create() -> int:
    """conda's Python is built for a C library so old that it has no `os.memfd_create`."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"task", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _command(task: Mapping[str, int], call_filter: int, disk: int, hidden: Iterable[Path]) -> list[str]:
    """`task` and `call_filter` are open files' descriptors. An installed vigil lies among the libraries."""
    view = View(own_python(), [*own_packages("vigil", "flows", "compliance", "registry", "evidence"), *hidden])
    options = [
        "--as-pid-1",
        *(word for name, source in task.items() for word in ("--file", str(source), f"{TASK}/{name}")),
        *(() if any(path.is_relative_to("/tmp") for path in view.software) else ("--symlink", SCRATCH, "/tmp")),
    ]
    environment = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", **_ENVIRONMENT}
    return [
        *command_line(view, environment, call_filter, SCRATCH, disk, options),
        *(sys.executable, "-I", "-S", "-c", (files(__package__) / "sandbox_init.py").read_text()),
    ]


def _end(process: asyncio.subprocess.Process) -> None:
    if process.stdin:
        process.stdin.close()
    with suppress(ProcessLookupError):
        process.kill()
