"""The Makefile's set-up steps, on the standard library alone. Each does nothing if it has been done."""

import argparse
import compileall
import ctypes
import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
import venv
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ROOT / ".tools"


@dataclass(frozen=True)
class Need:
    """Something that pip cannot install, and its packages under each system's manager."""

    name: str
    present: Callable[[], bool]
    apt: str
    dnf: str
    brew: str


def has_library(name: str, version: int = 0) -> bool:
    try:
        ctypes.CDLL(f"lib{name}.{version}.dylib" if sys.platform == "darwin" else f"lib{name}.so.{version}")
    except OSError:
        return False
    return True


def has_program(name: str) -> bool:
    folders = [TOOLS / "bin", os.environ["PATH"], *Path("/usr/lib/postgresql").glob("*/bin")]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) is not None


VENV = Need(
    "Python's venv module",
    lambda: find_spec("ensurepip") is not None,
    apt=f"python3.{sys.version_info.minor}-venv",
    dnf="python3-pip",
    brew="python",
)
PANGO = Need(
    "Pango",
    lambda: has_library("pango-1.0") and has_library("pangoft2-1.0"),
    apt="libpango-1.0-0 libpangoft2-1.0-0 fonts-dejavu-core",
    dnf="pango dejavu-sans-fonts",
    brew="pango",
)
HARFBUZZ = Need(
    "HarfBuzz-Subset", lambda: has_library("harfbuzz-subset"), "libharfbuzz-subset0", "harfbuzz", "harfbuzz"
)
OPENMP = Need(  # LightGBM's wheel does not bring it
    "OpenMP", lambda: sys.platform != "linux" or has_library("gomp", 1), "libgomp1", "libgomp", "libomp"
)
POPPLER = Need("Poppler", lambda: has_program("pdfsig"), "poppler-utils", "poppler-utils", "poppler")
POSTGRES = Need("Postgres", lambda: has_program("initdb"), "postgresql", "postgresql-server", "postgresql")
CHROMIUM = Need(
    "Chromium", lambda: has_program("chromium") or has_program("chromium-browser"), "chromium", "chromium", "chromium"
)
BUBBLEWRAP = Need("bubblewrap", lambda: sys.platform != "linux" or has_program("bwrap"), "bubblewrap", "bubblewrap", "")
SOFTHSM = Need("SoftHSM", lambda: has_program("softhsm2-util"), "softhsm2", "softhsm", "softhsm")
GNUTLS = Need("GnuTLS's tools", lambda: has_program("p11tool"), "gnutls-bin", "gnutls-utils", "gnutls")
NPM = Need("npm", lambda: has_program("npm"), "npm", "nodejs-npm", "node")
AXE_VERSION = "4.14.1"
FROM_CONDA_FORGE = {"minio": "minio-server", "verapdf": "verapdf"}


def run(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL).returncode == 0


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def commands_for(needs: Sequence[Need]) -> list[list[str]]:
    def packages(manager: str) -> list[str]:
        return [package for need in needs for package in getattr(need, manager).split()]

    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if shutil.which("apt-get"):
        install = ["apt-get", "install", "-qqy", "--no-install-recommends", *packages("apt")]
        return [[*sudo, "apt-get", "update", "-qq"], [*sudo, *install]]
    if shutil.which("dnf"):
        return [[*sudo, "dnf", "install", "-qy", *packages("dnf")]]
    if shutil.which("brew"):
        return [["brew", "install", *packages("brew")]]
    return []


def provide(*needs: Need) -> None:
    """Install what is missing if that takes no password, and otherwise print the one line that does it."""
    missing = [need for need in needs if not need.present()]
    commands = commands_for(missing)
    if missing and commands and (commands[0][0] != "sudo" or can_sudo()):
        *refresh, _ = commands
        for command in refresh:
            run(*command)
        for need in missing:  # One by one, so that a package which this system lacks holds up no other.
            say(f"Installing {need.name}")
            run(*commands_for([need])[-1])
    if missing := [need for need in missing if not need.present()]:
        line = " && ".join(map(shlex.join, commands_for(missing))) or "(with this system's package manager)"
        say(f"Missing: {', '.join(need.name for need in missing)}. To install:\n\n    {line}\n")


def can_sudo() -> bool:
    return bool(shutil.which("sudo")) and subprocess.run(["sudo", "-n", "true"], capture_output=True).returncode == 0


def environment() -> bool:
    provide(VENV)
    if VENV.present():
        venv.create(ROOT / ".venv", with_pip=True, symlinks=True)
    return VENV.present()


def libraries() -> bool:
    provide(PANGO, HARFBUZZ, OPENMP)
    return PANGO.present()  # Without HarfBuzz-Subset, WeasyPrint has a slower way.


def test_programs() -> bool:
    """Never fails: a test whose program is missing skips by name."""
    provide(POPPLER, POSTGRES, CHROMIUM, BUBBLEWRAP, SOFTHSM, GNUTLS)
    conda_programs()
    axe_core()
    return True


def conda_programs() -> None:
    missing = [package for name, package in FROM_CONDA_FORGE.items() if not has_program(name)]
    if missing and not shutil.which("micromamba"):
        say(f"Missing: {', '.join(missing)}. With micromamba on the PATH, they are installed from conda-forge.")
        return
    for package in missing:
        say(f"Installing {package} in .tools")
        (TOOLS / "conda-meta").mkdir(parents=True, exist_ok=True)  # `create` refuses a folder that holds axe-core
        (TOOLS / "conda-meta/history").touch()
        run(
            "micromamba",
            "install",
            "-qy",
            "--prefix",
            TOOLS,
            "--override-channels",
            "--channel",
            "conda-forge",
            package,
        )


def axe_core() -> None:
    described = TOOLS / "node_modules/axe-core/package.json"
    if described.exists() and json.loads(described.read_bytes())["version"] == AXE_VERSION:
        return
    provide(NPM)
    if NPM.present():
        say("Installing axe-core in .tools")
        quietly = ("--silent", "--no-save", "--no-audit", "--no-fund", "--ignore-scripts")
        run("npm", "install", *quietly, "--prefix", TOOLS, f"axe-core@{AXE_VERSION}")


def project(dev: bool) -> bool:
    say("Installing vigil and its pinned dependencies in .venv")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    wanted = ["--constraint", "constraints.txt", "--editable", ".[dev]" if dev else "."]
    # Without bytecode the heavy imports take twice as long, in every process if PYTHONDONTWRITEBYTECODE is set.
    uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable, "--compile-bytecode"]
    by_uv = not has_own_index() and run(*pip, "--only-binary", "uv", "uv") and run(*uv, *wanted)
    if not (by_uv or run(*pip, "--compile", *wanted)):
        return False
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    for package in settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        compileall.compile_dir(ROOT / package, quiet=1)
    return True


def has_own_index() -> bool:
    """uv is much the faster, but reads none of pip's settings and would go around a company's mirror."""
    settings = subprocess.run([sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True).stdout
    return ".index-url=" in settings or ".no-index=" in settings


def main() -> None:
    steps: dict[str, Callable[[], bool]] = {
        "environment": environment,
        "libraries": libraries,
        "test-programs": test_programs,
        "project": lambda: project(arguments.dev),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("--dev", action="store_true", help="also install the tools for testing and linting")
    arguments = parser.parse_args()
    os.environ.setdefault("DEBIAN_FRONTEND", "noninteractive")
    sys.exit(0 if steps[arguments.step]() else 1)


if __name__ == "__main__":
    main()
