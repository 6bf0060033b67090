"""A model's own environment: built with uv from wheels, once for each set of requirements.

Nothing that is installed runs here. A wheel is only unpacked, and the environment's own Python, which runs whatever
a wheel's `.pth` file says, is started nowhere but in the sandbox.
"""

import fcntl
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from evidence.errors import InputError, ServiceError, full_disk_explained
from evidence.records import digest
from evidence.settings import Settings
from registry.runtimes.mlflow.requirements import NAME, Requirements

BUILD_LIMIT = 1800
"""Seconds for each step of a build."""

_OUTAGE = re.compile(
    r"Failed to fetch|could not be queried|returned a 403|error sending request|HTTP status|network timeout|"
    r"error decoding response body|No space left|Disk quota"
)
_ADDRESS = re.compile(r"\w+://\S+")


@dataclass(frozen=True)
class Environment:
    folder: Path
    interpreter: Path
    """The one that its `python` links to."""

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def packages(self) -> dict[str, str]:
        """Each one's release, by its name."""
        names = (path.stem.rpartition("-") for path in sorted(self.folder.glob("lib/*/site-packages/*.dist-info")))
        return {name.replace("_", "-").lower(): release for name, _, release in names}

    def compile(self, sources: Iterable[str]) -> None:
        """Keep bytecode for the modules that a model imported, or each start would take three times as long.

        The sandbox may not write it, since models share an environment. All of it would take minutes to compile.
        """
        root = self.folder.resolve()
        paths = (Path(os.path.realpath(each)) for each in sources if each.isprintable() and each.endswith(".py"))
        if listed := "\n".join(str(path) for path in paths if path.is_relative_to(root)):
            command = [str(self.interpreter), "-I", "-S", "-m", "compileall", "-qq", "-i", "-"]
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(
                    command, input=os.fsencode(listed), capture_output=True, umask=0o022, timeout=BUILD_LIMIT
                )


def find_python(release: str) -> Path:
    """An interpreter of a minor release, such as 3.10. Pickled code runs on no other, and none is downloaded."""
    own = Path(sys.base_prefix, "bin", f"python{release}")
    if release == "{}.{}".format(*sys.version_info) and own.exists():
        return own.resolve()
    command = [find_uv_bin(), "python", "find", "--no-project", "--system", "--no-python-downloads", release]
    done = subprocess.run(command, capture_output=True, text=True, cwd="/", stdin=subprocess.DEVNULL)
    if done.returncode:
        cause = f"the model was saved with Python {release}, which is not installed"
        raise InputError(
            "the version's artifact", cause, f"Put it on vigil's PATH, or run `uv python install {release}`."
        )
    return Path(done.stdout.strip()).resolve()


def environment_for(requirements: Requirements, python: Path, settings: Settings) -> Environment:
    """Raises `InputError` if the requirements cannot be met, and `ServiceError` if the index is out of reach."""
    cache = settings.home / "environments"
    folder = cache / digest(requirements.wanted, requirements.constraints, str(python), platform.machine())[:32]
    if not folder.is_dir():
        with full_disk_explained():
            cache.mkdir(exist_ok=True)
            with folder.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not folder.is_dir():
                    _build(folder, requirements, python, settings.package_index, lock.fileno())
    return Environment(folder, python)


def _build(folder: Path, requirements: Requirements, python: Path, index: str | None, lock: int) -> None:
    """Build aside and rename, so that a kill leaves nothing that could be taken for an environment."""
    part = folder.with_suffix(".part")
    source, variables = _source(index)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("VIGIL_")}  # such as a PIN
    variables = {"UV_CACHE_DIR": str(folder.parent / "downloads"), **inherited, **variables}
    variables["UV_COMPILE_BYTECODE"] = "0"  # it would do so with the environment's own Python

    def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
        # Each step holds the lock too, or one that outlived a killed vigil would write into the next attempt.
        # As root the sandbox is another user's, who must be able to read the files.
        return subprocess.run(
            command,
            cwd=folder.parent,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            pass_fds=[lock],
            umask=0o022,
            timeout=BUILD_LIMIT,
        )

    uv = (find_uv_bin(), "--quiet", "--color", "never", "--no-python-downloads")
    shutil.rmtree(part, ignore_errors=True)
    try:
        if run(*uv, "venv", "--no-project", "--python", python, part).returncode:
            raise ServiceError(f"uv cannot make an environment in {folder.parent}.\nCheck its rights, and the disk.")
        (part / "constraints.txt").write_text("\n".join(requirements.constraints))
        install = ("pip", "install", "--python", str(part), "--only-binary", ":all:", *source)
        done = run(*uv, *install, "--constraints", part / "constraints.txt", "--", *requirements.wanted)
        if done.returncode:
            raise _explained(done)
        os.sync()  # or a power cut could leave the name on files that are empty
        part.rename(folder)
    except subprocess.TimeoutExpired:
        cause = f"The model's environment was not built within {BUILD_LIMIT // 60} minutes."
        raise ServiceError(f"{cause}\nCheck the package index. What was downloaded is kept.") from None
    finally:
        shutil.rmtree(part, ignore_errors=True)


def _source(index: str | None) -> tuple[tuple[str, ...], Mapping[str, str]]:
    """uv's options and variables. An address may hold a password, which a command line would show to everyone."""
    if index is None:
        return (), {}
    if "://" in index:
        return (), {"UV_DEFAULT_INDEX": index}
    if not (wheels := Path(os.path.expanduser(index)).absolute()).is_dir():  # noqa: PTH111
        raise ServiceError("VIGIL_PACKAGE_INDEX is neither an address nor a folder.\nCorrect it, or mount the folder.")
    return ("--no-index", "--find-links", str(wheels)), {}


def _explained(done: subprocess.CompletedProcess[str]) -> InputError | ServiceError:
    said = _ADDRESS.sub("[address]", " ".join(done.stderr.split()).removeprefix("error: "))
    said = "".join(filter(str.isprintable, said.replace(" cause:", ":")))
    brief = said[:400].rstrip(".")
    if done.returncode < 0 or _OUTAGE.search(said):
        remedy = "Check VIGIL_PACKAGE_INDEX with its login, and the disk. The audit is tried again."
        return ServiceError(f"The model's packages could not be fetched ({brief or 'uv was killed'}).\n{remedy}")
    remedy = "Correct the requirements, or add the wheels to VIGIL_PACKAGE_INDEX. Nothing is built from source."
    return InputError(NAME, f"the model's requirements cannot be installed ({brief})", remedy)
