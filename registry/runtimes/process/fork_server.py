"""The fork server: the parent of every model's process. `child` starts it, with the bare environment that they have.

Importing scikit-learn takes far longer than most models do, so it is done here once, and each model gets a fork.
No model's file and no row ever comes here, so nothing passes from one model to the next.

A model that brings code gets no fork of those imports, but a program in a sandbox. That too is started here, since
bubblewrap dies with the thread that started it, and vigil's threads come and go.

It also ends them. Each child has a liveness socket, which closes when vigil is done with it or dies, however that
happens. A thread in the child would not do: a model can hold the interpreter's lock for ever.
"""

import fcntl
import gc
import json
import os
import resource
import selectors
import shutil
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

PROGRAM = "program.json"
"""In a child's folder, if it is to run one: the command, its variables and the files to open for it."""

# On macOS the system's own libraries do not survive a fork.
_SHARED = (
    ("registry.runtimes.process.worker", "registry.runtimes.formats.estimator", "skops.io")
    if sys.platform == "linux"
    else ()
)
_LONGEST_PATH = 4096


def serve(orders: socket.socket) -> None:
    """An order is a channel for the child and a liveness socket, which brings its folder and takes back its id."""
    watched = selectors.PollSelector()
    watched.register(orders, selectors.EVENT_READ)
    while watched.get_map():
        for key, _ in watched.select():
            if key.fileobj is not orders:
                watched.unregister(key.fd)
                _end(*key.data)
                os.close(key.fd)
            elif descriptors := socket.recv_fds(orders, 1, 2)[1]:
                channel, liveness = descriptors
                scratch = os.fsdecode(os.read(liveness, _LONGEST_PATH))
                if (pid := os.fork()) == 0:
                    _become_worker(
                        channel, orders.fileno(), scratch, [liveness, *(k.fd for k in watched.get_map().values())]
                    )
                os.close(channel)
                watched.register(liveness, selectors.EVENT_READ, (pid, scratch))
                with suppress(OSError):
                    os.write(liveness, b"%d\n" % pid)
            else:
                watched.unregister(orders)


def _become_worker(channel: int, place: int, scratch: str, inherited: list[int]) -> NoReturn:
    """Leave the child nothing of the server's but its imports: no socket, no folder and no random state."""
    try:
        os.setsid()
        for descriptor in inherited:
            os.close(descriptor)
        os.dup2(channel, place)
        os.close(channel)
        os.chdir(scratch)
        os.environ.update(HOME=scratch, TMPDIR=scratch)
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")  # short of memory, Linux then ends this and not vigil
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash's dump would hold patients' rows
        if Path(PROGRAM).exists():
            _execute(place, scratch, *json.loads(Path(PROGRAM).read_text()))
        tempfile.tempdir = None
        import numpy as np

        from registry.runtimes.process import worker

        np.random.seed()
        worker.serve(place)
    finally:
        os._exit(0)


def _execute(channel: int, scratch: str, command: list[str], environment: dict[str, str], files: list[str]) -> NoReturn:
    """The channel and the files take the descriptors after the standard streams, and no other stays open."""
    opened = [channel, *(os.open(file, os.O_RDONLY) for file in files)]
    end = 3 + len(opened)
    for place, descriptor in enumerate([fcntl.fcntl(each, fcntl.F_DUPFD, end) for each in opened], 3):
        os.dup2(descriptor, place)
    os.closerange(end, os.sysconf("SC_OPEN_MAX"))
    os.execve(command[0], command, environment | {"HOME": scratch, "TMPDIR": scratch})


def _end(pid: int, scratch: str) -> None:
    for kill in (os.kill, os.killpg):  # it may be too young to lead a group
        with suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    shutil.rmtree(scratch, ignore_errors=True)


def main() -> None:
    descriptor, home = sys.argv[1:]
    try:
        gc.disable()
        for name in _SHARED:
            with suppress(Exception):  # only a model that needs the library should fail for it
                import_module(name)
        gc.freeze()  # or each child's collector would touch, and so copy, every page
        gc.enable()
        serve(socket.socket(fileno=int(descriptor)))
    finally:
        shutil.rmtree(home, ignore_errors=True)
        os._exit(0)


if __name__ == "__main__":
    main()
