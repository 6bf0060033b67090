"""The bubblewrap command line: what the sandbox shows, who it runs as, and which system calls it refuses."""

import errno
import os
import platform
import shutil
import struct
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path

TASK, SCRATCH = "/task", "/agent-home"
"""Not `/scratch`, where a cluster's users keep their Python."""

_NOBODY = "65534"
_SYSTEM = (
    *("/usr/bin", "/usr/lib", "/usr/lib64", "/bin", "/lib", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache"),
)
_OWN_PACKAGES = ("vigil", "flows", "compliance", "registry", "evidence")
_ENVIRONMENT = {
    **{"HOME": SCRATCH, "TMPDIR": SCRATCH, "LANG": "C.UTF-8", "PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"},
    # Each thread reserves address space, which the memory limit counts.
    **{"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1", "JOBLIB_MULTIPROCESSING": "0"},
}

# Some kinds of socket ignore network namespaces, keyrings are inherited, and the rest hold memory that no limit counts.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_REFUSED_CALLS = {
    "socket": (41, 198),
    "io_uring_setup": (425, 425),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
}


class SandboxError(Exception):
    """The sandbox cannot start, or has broken down. The message never holds the agent's words."""


def command_line(task: Mapping[str, int], call_filter: int, disk: int, hidden: Iterable[Path]) -> list[str]:
    """The command that starts a sandbox. `task` and `call_filter` are open files' descriptors; `disk` is in bytes."""
    bwrap, shown = _program("bwrap", "bubblewrap"), _shown()
    view = [word for path in shown for word in _read_only(path)]
    environment = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", **_ENVIRONMENT}
    inner = [
        *(bwrap, "--unshare-all", "--unshare-user", "--disable-userns", "--uid", _NOBODY, "--gid", _NOBODY),
        *("--die-with-parent", "--new-session", "--as-pid-1", "--hostname", "sandbox", "--cap-drop", "ALL"),
        *("--seccomp", str(call_filter), "--clearenv"),
        *(word for pair in environment.items() for word in ("--setenv", *pair)),
        *view,
        *_interpreter_links(shown),
        *(word for path in _covered(shown, hidden) for word in ("--tmpfs", path, "--remount-ro", path)),
        *(word for name, source in task.items() for word in ("--file", str(source), f"{TASK}/{name}")),
        *("--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"),
        *("--size", str(disk), "--tmpfs", SCRATCH, "--chdir", SCRATCH),
        *(() if any(path.is_relative_to("/tmp") for path in shown) else ("--symlink", SCRATCH, "/tmp")),
        *("--remount-ro", "/", sys.executable, "-I", "-S", "-c", (files(__package__) / "sandbox_init.py").read_text()),
    ]
    if os.geteuid() != 0:
        return inner
    # The kernel does not limit root's processes, even in a user namespace. So root only lays out the folders, some of
    # which nobody else could reach, and an unprivileged user builds the sandbox from them.
    setpriv = _program("setpriv", "util-linux")
    return [
        *(bwrap, "--die-with-parent", "--unshare-pid", *view),
        *(word for path in (bwrap, setpriv) if not _within(Path(path), shown) for word in _read_only(Path(path))),
        *("--bind", "/proc", "/proc", "--dev", "/dev", "--dir", "/tmp", "--chdir", "/"),
        *("--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"),
        *(setpriv, "--reuid", _NOBODY, "--regid", _NOBODY, "--clear-groups", "--inh-caps=-all", *inner),
    ]


def seccomp_filter() -> bytes:
    """A seccomp program, in classic BPF. Calls of another architecture have other numbers, so all are refused."""
    if sys.platform != "linux" or platform.machine() not in _MACHINES:
        raise SandboxError("it needs Linux on x86-64 or ARM64")
    column, architecture = _MACHINES[platform.machine()]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    refuse, allow = (answer, 0, 0, 0x0005_0000 | errno.EPERM), (answer, 0, 0, 0x7FFF_0000)
    program = [(load, 0, 0, 4), (if_equal, 1, 0, architecture), refuse]
    program += [(load, 0, 0, 0), (if_at_least, 0, 1, 0x4000_0000), refuse]
    for numbers in _REFUSED_CALLS.values():
        program += [(if_equal, 0, 1, numbers[column]), refuse]
    return b"".join(struct.pack("HBBI", *step) for step in (*program, allow))


def _program(name: str, package: str) -> str:
    if found := shutil.which(name):
        return os.path.realpath(found)
    raise SandboxError(f"{package} is not installed")


def _shown() -> list[Path]:
    """The system's programs, and the interpreter with its libraries."""
    python = [Path(sys.base_prefix, part) for part in ("bin", "lib", "lib64")]
    if sys.prefix != sys.base_prefix:
        # No more of a virtual environment: people put keys in its `activate`, and its root may be a home or a checkout.
        python += [Path(sys.prefix, "pyvenv.cfg"), *(Path(sysconfig.get_path(each)) for each in ("purelib", "platlib"))]
        python += [path for path in _interpreters() if not path.is_symlink()]
    return [path for path in dict.fromkeys([*map(Path, _SYSTEM), *python]) if path.exists()]


def _interpreters() -> list[Path]:
    own = Path(sys.executable)
    return [path for name in sorted({own.name, "python", "python3"}) if (path := own.with_name(name)).exists()]


def _interpreter_links(shown: list[Path]) -> list[str]:
    """A virtual environment's `python` stays a link, as an interpreter finds its own libraries from where it lies."""

    def target(link: Path) -> Path:
        real = link.resolve()
        return next(
            (root / real.relative_to(root.resolve()) for root in shown if _within(real, [root.resolve()])), real
        )

    links = [path for path in _interpreters() if not _within(path, shown)]
    return [word for link in links for word in ("--symlink", str(target(link)), str(link))]


def _read_only(path: Path) -> list[str]:
    # Left to itself, bubblewrap makes parents that only their owner may enter.
    parents = [word for parent in reversed(path.parents[:-1]) for word in ("--dir", str(parent))]
    return [*parents, "--ro-bind", str(path), str(path)]


def _covered(shown: list[Path], hidden: Iterable[Path]) -> list[str]:
    """Every place at which a hidden folder would show. An installed vigil lies among the libraries."""
    own = [Path(__file__).parents[3] / name for name in _OWN_PACKAGES]
    folders = {path.resolve() for path in (*own, *hidden) if path.is_dir()}
    outermost = sorted(folder for folder in folders if not _within(folder, folders - {folder}))
    return [
        str(root / folder.relative_to(root.resolve()))
        for root in shown
        for folder in outermost
        if folder.is_relative_to(root.resolve())
    ]


def _within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
