"""The sandbox's init process: it runs commands, holds them to their limits, and reads files back.

It is passed to the interpreter as text, so it imports nothing of vigil's. As process 1 it cannot be killed from
inside. Requests and answers are lines of JSON.
"""

import ctypes
import json
import os
import resource
import select
import signal
import stat
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

SCRATCH = "/agent-home"
WATCH_EVERY = 0.02
PRINTED_LIMIT = 16 << 20
FILE_COUNT_LIMIT = 10_000
CODE_FILES, CODE_BYTES, CODE_DEPTH = 50, 100_000, 3
_PR_SET_DUMPABLE = 4
_SYS_PIDFD_OPEN = 434  # conda's Python has no `os.pidfd_open`


def run(command: str, seconds: float, keep: int, memory: int, processes: int) -> dict[str, Any]:
    """Run a command, and keep the first and last `keep` bytes of its output. Nothing that it starts outlives it."""

    def confine() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_NPROC, (processes + 1, processes + 1))
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.nice(5)  # so that busy commands cannot starve the watch on them

    reader, writer = os.pipe()
    shell = subprocess.Popen(
        ["bash", "-c", command], stdin=subprocess.DEVNULL, stdout=writer, stderr=writer, preexec_fn=confine
    )
    ended = ctypes.CDLL(None).syscall(_SYS_PIDFD_OPEN, shell.pid, 0)
    head, tail, printed, stopped = b"", b"", 0, None
    deadline, watch_at, most_files = time.monotonic() + seconds, 0.0, max(FILE_COUNT_LIMIT, _file_count())

    def take() -> bool:
        nonlocal head, tail, printed
        piece = os.read(reader, 1 << 16)
        room = keep - len(head)
        head, tail, printed = head + piece[:room], (tail + piece[room:])[-keep:], printed + len(piece)
        return bool(piece)

    while not stopped and ended not in (ready := select.select([reader, ended], [], [], WATCH_EVERY)[0]):
        if ready and take() and printed > PRINTED_LIMIT:
            stopped = "output"
        elif (now := time.monotonic()) >= deadline:
            stopped = "time"
        elif now >= watch_at:
            watch_at = now + WATCH_EVERY
            stopped = "memory" if _resident() > memory else "files" if _file_count() > most_files else None
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)  # every other process of this namespace
    status = shell.wait()
    with suppress(ChildProcessError):
        while os.wait():
            pass
    os.close(writer)
    while take():
        pass
    os.close(reader)
    os.close(ended)
    cut = printed - len(head) - len(tail)
    output = head + (f"\n[{cut:,} bytes left out]\n".encode() if cut else b"") + tail
    return {"status": status, "output": output.decode(errors="replace"), "stopped": stopped}


def read(name: str, limit: int) -> dict[str, Any]:
    """Read a file. No command is running, so it cannot change between the check and the reading."""
    path = Path(SCRATCH, name)
    try:
        found = path.lstat()
        if not stat.S_ISREG(found.st_mode) or found.st_size > limit:
            return {"exists": True}
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), encoding="utf-8-sig") as file:
            return {"exists": True, "text": file.read()}
    except FileNotFoundError:
        return {"exists": False}
    except (OSError, UnicodeError):
        return {"exists": True}


def texts() -> dict[str, Any]:
    """The small text files in the scratch folder, programs first."""
    names: list[str] = []
    for folder, below, files in os.walk(SCRATCH):
        place = Path(folder).relative_to(SCRATCH)
        names += [str(place / name) for name in files]
        if len(place.parts) == CODE_DEPTH:
            below.clear()
    names.sort(key=lambda name: (not name.endswith((".py", ".sh")), name))
    found = {name: read(name, CODE_BYTES).get("text") for name in names[:CODE_FILES] if name.isprintable()}
    return {"files": {name: text for name, text in found.items() if text is not None}}


def _resident() -> int:
    pages = 0
    for process in Path("/proc").iterdir():
        if process.name.isdigit() and process.name != "1":
            with suppress(OSError, IndexError):
                pages += int((process / "statm").read_bytes().split()[1])
    return pages * resource.getpagesize()


def _file_count() -> int:
    """Empty files take no room in the folder, yet each takes the kernel's memory."""
    folder = os.statvfs(SCRATCH)
    return folder.f_files - folder.f_ffree


def _can_limit_processes() -> bool:
    before = resource.getrlimit(resource.RLIMIT_NPROC)
    resource.setrlimit(resource.RLIMIT_NPROC, (1, before[1]))
    try:
        if os.fork() == 0:
            os._exit(0)
    except BlockingIOError:
        return True
    finally:
        resource.setrlimit(resource.RLIMIT_NPROC, before)
    return False


def serve() -> None:
    if os.getpid() != 1:
        sys.exit("there is no process namespace")
    if not _can_limit_processes():
        sys.exit("the kernel does not limit this user's processes")
    Path("/proc/self/oom_score_adj").write_text("1000")  # short of memory, Linux then ends these and not vigil
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # commands can neither trace it nor open its pipes
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    requests: dict[str, Any] = {"run": run, "read": read, "texts": texts}
    print("{}", flush=True)
    for line in sys.stdin:
        name, arguments = json.loads(line)
        print(json.dumps(requests[name](**arguments)), flush=True)


if __name__ == "__main__":
    serve()
