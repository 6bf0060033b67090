"""How a model that brings code is started: in a sandbox, or without one where the operator has allowed that."""

import os
import pickle
import site
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

from evidence import NO_TELEMETRY, sandbox
from evidence.data.files import MEGABYTE
from evidence.errors import InputError, ServiceError
from evidence.sandbox import SandboxError, View
from evidence.settings import Settings

ANSWER_LIMIT = 8 * MEGABYTE
SCRATCH_LIMIT = 512 * MEGABYTE
PROCESS_LIMIT = 1024
"""Threads count too."""
CHANNEL = 3
"""The descriptor of a program's socket. Its `files` follow."""

INHERITED = (
    *("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ"),
    *("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH"),
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
)
"""The only variables that a model's process takes from the service, beside those that locate vigil's own Python."""

SANDBOX_REMEDY = "On Debian: apt-get install bubblewrap, and allow user namespaces."

_OF_PYTHON = ("PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX")
_TRIAL_LIMIT = 60


@dataclass(frozen=True)
class Wire:
    """How requests are spelt, and how long an answer may be. The defaults are for vigil's own worker."""

    encode: Callable[[object], bytes] = pickle.dumps
    answer_limit: int = ANSWER_LIMIT


@dataclass(frozen=True)
class Program:
    """What a child runs, in the place of the worker that the fork server has imported."""

    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[Path] = ()
    """Opened for it, in this order, after `CHANNEL`. The fork server puts the seccomp filter before them."""
    sandboxed: bool = False
    wire: Wire = field(default_factory=Wire)


def variables() -> dict[str, str]:
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    return {**inherited, **NO_TELEMETRY, "PYTHONHASHSEED": "0"}


def own_variables() -> dict[str, str]:
    """Those of a process that imports vigil."""
    # A relative entry would mean the working folder, where anyone may have left a module.
    extra = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if Path(entry).is_absolute()]
    return {
        **variables(),
        **{name: os.environ[name] for name in _OF_PYTHON if name in os.environ},
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).resolve().parents[3]), *extra]),
        "PYTHONUSERBASE": site.getuserbase(),
    }


def needs_no_sandbox(settings: Settings) -> bool:
    """True only if none can be made, and the operator allows code to run all the same. Else that is an `InputError`."""
    if (problem := sandbox_problem()) and not settings.allow_unsandboxed:
        raise InputError(
            "the version's artifact",
            f"the model brings code, and no sandbox can be made for it: {problem}",
            f"{SANDBOX_REMEDY} Or set VIGIL_ALLOW_UNSANDBOXED=true, and the code can read vigil's keys and data.",
        )
    return problem is not None


def sandboxed(program: Program, view: View, settings: Settings, options: Sequence[str] = ()) -> Program:
    view = replace(view, hidden=[*settings.private_paths, Path(gettempdir())])
    command = [*_before(view, program.environment, CHANNEL + 1, options), *program.command]
    return replace(program, command=command, environment={}, sandboxed=True)


def worker_for_code(model: Path, settings: Settings) -> tuple[Program | None, Path]:
    """vigil's own worker in a sandbox, and where it finds its copy of the model's file."""
    if needs_no_sandbox(settings):
        return None, model
    command, copy = [sys.executable, "-P", "-m", "registry.runtimes.process.worker", str(CHANNEL)], Path("/model")
    program = Program(command, own_variables(), [model])
    return sandboxed(program, _own_view(), settings, ("--file", str(CHANNEL + 2), str(copy))), copy


def sandbox_problem() -> str | None:
    """Why no sandbox can be made for a model on this machine, if none can."""
    try:
        _try_sandbox(os.environ.get("PATH"))
    except SandboxError as error:
        return str(error)
    return None


@cache
def _try_sandbox(_path: str | None) -> None:
    """Only success is remembered, so a machine can be mended while the service runs."""
    trial = "import importlib.util as u, registry.runtimes.process; assert u.find_spec('pandas').origin"
    with TemporaryFile() as call_filter:
        call_filter.write(sandbox.seccomp_filter())
        call_filter.seek(0)
        command = [*_before(_own_view(), own_variables(), 0), sys.executable, "-P", "-c", trial]
        try:
            done = subprocess.run(command, stdin=call_filter, capture_output=True, env={}, timeout=_TRIAL_LIMIT)
        except subprocess.TimeoutExpired:
            # A busy machine is no reason to go without.
            raise ServiceError("The sandbox did not start in time.\nCheck the machine's load.") from None
        except OSError as error:
            raise SandboxError(f"it cannot be started ({error.strerror})") from None
    if done.returncode:
        unreadable = b"Traceback" in done.stderr
        raise SandboxError(
            "Python's libraries cannot be read inside it" if unreadable else sandbox.last_words(done.stderr)
        )


def _own_view() -> View:
    return View([*sandbox.own_python(), *sandbox.own_packages("registry", "evidence")])


def _before(view: View, environment: Mapping[str, str], call_filter: int, options: Sequence[str] = ()) -> list[str]:
    # Libraries ask for the user's name, and keep their locks in shared memory.
    options = (*options, "--size", str(SCRATCH_LIMIT), "--tmpfs", "/dev/shm")
    words = sandbox.command_line(view, {**environment, "USER": "nobody"}, call_filter, "/tmp", SCRATCH_LIMIT, options)
    return [*words, "/usr/bin/prlimit", f"--nproc={PROCESS_LIMIT}"]
