"""The sandbox of agents and of models' code: what bubblewrap shows, who it runs as, and which calls it refuses."""

import errno
import os
import platform
import shutil
import struct
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_NOBODY = "65534"
_SYSTEM = (
    *("/usr/bin", "/usr/lib", "/usr/lib64", "/bin", "/lib", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/usr/share/zoneinfo"),
)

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
    """The sandbox cannot start, or has broken down. The message never holds the words of what ran in it."""


@dataclass(frozen=True)
class View:
    """All that a sandbox sees of the machine beside the system's programs: read-only, and at the usual paths."""

    software: Sequence[Path]
    hidden: Sequence[Path] = ()
    """Covered wherever they lie among the software, as the user's home always is."""
    given: Sequence[Path] = ()
    """Shown even inside a hidden folder."""


def command_line(
    view: View,
    environment: Mapping[str, str],
    call_filter: int,
    scratch: str,
    disk: int,
    options: Sequence[str] = (),
) -> list[str]:
    """The words to put before a command, so that it runs in a sandbox.

    `call_filter` is the descriptor of a file with `seccomp_filter()`. `scratch` is a folder in memory, of `disk`
    bytes. `options` are more of bubblewrap's own.
    """
    bwrap = _program("bwrap", "bubblewrap")
    shown = [path for path in dict.fromkeys([*map(Path, _SYSTEM), *view.software]) if path.exists()]
    layout = _layout(shown, view)
    variables = {**environment, "HOME": scratch, "TMPDIR": scratch}
    inner = [
        *(bwrap, "--unshare-all", "--unshare-user", "--disable-userns", "--uid", _NOBODY, "--gid", _NOBODY),
        *("--die-with-parent", "--new-session", "--hostname", "sandbox", "--cap-drop", "ALL"),
        *("--seccomp", str(call_filter), "--clearenv"),
        *(word for pair in variables.items() for word in ("--setenv", *pair)),
        *("--size", str(disk), "--tmpfs", scratch, *layout, *_interpreter_links(shown)),
        *("--proc", "/proc", "--dev", "/dev", *options),
        *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", scratch),
    ]
    if os.geteuid() != 0:
        return inner
    # The kernel does not limit root's processes, even in a user namespace. So root only lays out the folders, some of
    # which nobody else could reach, and an unprivileged user builds the sandbox from them.
    setpriv = _program("setpriv", "util-linux")
    return [
        *(bwrap, "--die-with-parent", "--unshare-pid", *layout),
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


def python_at(prefix: Path) -> list[Path]:
    """An interpreter with its standard library."""
    return [prefix / part for part in ("bin", "lib", "lib64")]


def own_python() -> list[Path]:
    """This interpreter with its libraries."""
    paths = python_at(Path(sys.base_prefix))
    if sys.prefix != sys.base_prefix:
        # No more of a virtual environment: people put keys in its `activate`, and its root may be a home or a checkout.
        paths += [Path(sys.prefix, "pyvenv.cfg"), *(path for path in _interpreters() if not path.is_symlink())]
    return paths + libraries()


def libraries() -> list[Path]:
    """Where packages are installed. Any other folder on Python's path may be a checkout, with data and keys in it."""
    return [path for path in map(Path, sys.path) if path.is_absolute() and path.name.endswith("-packages")]


def own_packages(*names: str) -> list[Path]:
    return [Path(__file__).resolve().parents[1] / name for name in names]


def last_words(said: bytes) -> str:
    """Why bubblewrap did not start, from what it printed."""
    return said.decode(errors="replace").strip().rpartition("\n")[2][:200].rstrip(".") or "it ended at once"


def _program(name: str, package: str) -> str:
    if found := shutil.which(name):
        return os.path.realpath(found)
    raise SandboxError(f"{package} is not installed")


def _layout(shown: list[Path], view: View) -> list[str]:
    covered = _covered(shown, [Path(os.path.expanduser("~")), *view.hidden])  # noqa: PTH111  (a user may have none)
    folders = [str(path) for path in covered if path.is_dir()]
    return [
        *(word for path in shown for word in _read_only(path)),
        *(word for path in covered if not path.is_dir() for word in ("--ro-bind", os.devnull, str(path))),
        *(word for path in folders for word in ("--tmpfs", path)),
        *(word for path in view.given for word in _read_only(path)),
        *(word for path in folders for word in ("--remount-ro", path)),
    ]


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


def _covered(shown: list[Path], hidden: Iterable[Path]) -> list[Path]:
    """Every place at which something hidden would show."""
    real = {path.resolve() for path in hidden if os.path.exists(path)}  # noqa: PTH110  (`Path.exists` may raise)
    places = {
        root / path.relative_to(root.resolve()) for root in shown for path in real if _within(path, [root.resolve()])
    }
    return sorted(place for place in places if not _within(place, places - {place}))


def _within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
