"""What is installed: vigil's own files, and the packages that it needs."""

import base64
import csv
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from pathlib import Path

from packaging.requirements import Requirement as Dependency
from packaging.utils import canonicalize_name

from evidence.records import digest, sha256
from vigil.selfcheck.requirements import Area, Case, Requirement

NAME = "clinical-vigil"
ROOT = Path(__file__).resolve().parents[2]
_PACKAGES = ("vigil", "flows", "compliance", "registry", "evidence")


@dataclass
class Closure:
    packages: dict[str, Distribution] = field(default_factory=dict)
    needs: dict[str, set[str]] = field(default_factory=dict)
    unmet: set[str] = field(default_factory=set)


def closure() -> Closure:
    """vigil and all that it needs on this platform, with the Postgres driver if that is installed."""
    found, seen = Closure(), set()
    waiting = [Dependency(f"{NAME}[postgres]" if _installed("psycopg") else NAME)]
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        package = found.packages.get(name) or _installed(name)
        if not (package and wanted.specifier.contains(package.version, prereleases=True)):
            found.unmet.add(f"{name}{wanted.specifier} ({package.version if package else 'absent'})")
        extras = {extra for extra in ("", *wanted.extras) if (name, extra) not in seen}
        if package and extras:
            seen |= {(name, extra) for extra in extras}
            needs = [each for each in map(Dependency, package.requires or ()) if _applies(each, extras)]
            found.packages[name] = package
            found.needs.setdefault(name, set()).update(canonicalize_name(each.name) for each in needs)
            waiting += needs
    return found


def code_digest() -> str:
    """The same for the same release, wherever and however it is installed."""
    return digest({name: sha256(data) for name, data in _own_files()})


def recorded_files() -> dict[str, str]:
    """The installer's record of the files that are running. An installation from a source folder has none."""
    package = distribution(NAME)
    if Path(str(package.locate_file(""))).resolve() != ROOT:
        return {}
    # Not `package.files`, which in some versions leaves out a file that is gone.
    rows = filter(None, csv.reader((package.read_text("RECORD") or "").splitlines()))
    return {name: hashed for name, hashed, _ in rows if hashed and name.partition("/")[0] in _PACKAGES}


def altered_files() -> list[str]:
    recorded, present = recorded_files(), dict(_own_files())

    def as_recorded(name: str) -> bool:
        if name not in present or name not in recorded:
            return False
        algorithm, _, stated = recorded[name].partition("=")
        hashed = hashlib.new(algorithm, present[name]).digest()
        return base64.urlsafe_b64encode(hashed).decode().rstrip("=") == stated

    return sorted(name for name in recorded.keys() | present.keys() if not as_recorded(name))


def installed() -> Area:
    dependencies = Requirement(
        "I1",
        "Every package that vigil needs is installed, in a version that is allowed.",
        "Each package's declared needs are followed, starting from vigil's.",
        Case("Needs that are not met", "none", lambda _: sorted(closure().unmet)),
    )
    files = Requirement(
        "I2",
        "vigil's files are those that were installed.",
        "Each is hashed, and compared with the installer's record.",
        Case("Files changed, added or removed", "none", lambda _: altered_files()),
    )
    risk = "the software that runs would not be the software that was released."
    return Area("Installation", risk, (dependencies, files) if recorded_files() else (dependencies,))


def _installed(name: str) -> Distribution | None:
    try:
        return distribution(name)
    except PackageNotFoundError:
        return None


def _applies(dependency: Dependency, extras: set[str]) -> bool:
    return dependency.marker is None or any(dependency.marker.evaluate({"extra": extra}) for extra in extras)


def _own_files() -> Iterator[tuple[str, bytes]]:
    for path in (each for package in _PACKAGES for each in (ROOT / package).rglob("*")):
        name = path.relative_to(ROOT)
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
            yield name.as_posix(), path.read_bytes()
