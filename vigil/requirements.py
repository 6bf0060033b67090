"""Which installed packages a package needs, by what each declares."""

from dataclasses import dataclass, field
from importlib.metadata import Distribution, PackageNotFoundError, distribution

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

NAME = "clinical-vigil"


@dataclass
class Closure:
    packages: dict[str, Distribution] = field(default_factory=dict)
    needs: dict[str, set[str]] = field(default_factory=dict)
    unmet: set[str] = field(default_factory=set)


def needed_by(*requirements: str) -> Closure:
    """These packages and all that they need on this platform."""
    found, seen = Closure(), set()
    waiting = list(map(Requirement, requirements))
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        package = found.packages.get(name) or if_installed(name)
        if not (package and wanted.specifier.contains(package.version, prereleases=True)):
            found.unmet.add(f"{name}{wanted.specifier} ({package.version if package else 'absent'})")
        extras = {extra for extra in ("", *wanted.extras) if (name, extra) not in seen}
        if package and extras:
            seen |= {(name, extra) for extra in extras}
            needs = [each for each in map(Requirement, package.requires or ()) if _applies(each, extras)]
            found.packages[name] = package
            found.needs.setdefault(name, set()).update(canonicalize_name(each.name) for each in needs)
            waiting += needs
    return found


def if_installed(name: str) -> Distribution | None:
    try:
        return distribution(name)
    except PackageNotFoundError:
        return None


def _applies(dependency: Requirement, extras: set[str]) -> bool:
    return dependency.marker is None or any(dependency.marker.evaluate({"extra": extra}) for extra in extras)
