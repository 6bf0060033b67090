"""Finding the audits that installed packages offer. No package's code runs until a plan names its audit."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, distributions
from pathlib import Path
from traceback import walk_tb
from types import ModuleType
from typing import Any

from evidence.errors import InputError, VigilError
from evidence.records import digest, sha256
from evidence.records.plugins import Package

GROUP = "vigil.audits"

_OURS = {"flows", "registry", "evidence"}


class Fault(Exception):
    """What is wrong with a plug-in, in vigil's words, to follow "the audit". It may be stored."""


@dataclass(frozen=True)
class Offer:
    """An audit that an installed package declares as an entry point."""

    package: str
    version: str
    entry: EntryPoint

    def load(self) -> tuple[Any, Package]:
        with guarded("its import"):
            audit = self.entry.load()
            return audit, _as_imported(sys.modules[self.entry.module.partition(".")[0]], self.package)


def offers() -> dict[str, list[Offer]]:
    """The installed packages' audits, by name. One package's broken metadata hides no other's audit."""
    found: dict[str, dict[str, Offer]] = {}
    for distribution in distributions():
        with suppress(TypeError, ValueError, OSError):
            for entry in distribution.entry_points.select(group=GROUP):
                package = _normalised(distribution.name)
                # Of two copies on the path, Python imports the first.
                found.setdefault(entry.name, {}).setdefault(package, Offer(package, distribution.version, entry))
    return {name: list(by_package.values()) for name, by_package in found.items()}


@contextmanager
def guarded(where: str) -> Iterator[None]:
    """Run a plug-in's code. Its printing must not spoil `--json`, nor its `sys.exit(0)` become vigil's."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Fault:
        raise
    except (Exception, SystemExit) as error:
        *_, (frame, _) = walk_tb(error.__traceback__)
        ours = str(frame.f_globals.get("__name__")).partition(".")[0] in _OURS
        if ours and isinstance(error, VigilError) and not isinstance(error, InputError):
            raise  # the model or a store failed beneath it
        # Without the message, which may quote a patient's row.
        raise Fault(f"raised {type(error).__name__} in {where}") from error


@cache
def _as_imported(root: ModuleType, package: str) -> Package:
    """Kept, as a running service goes on with the code that it imported when the package is upgraded on disk."""
    files = [path for folder in getattr(root, "__path__", ()) for path in _files_in(Path(folder))]
    code = digest([sha256(path.read_bytes().replace(b"\r\n", b"\n")) for path in files or [Path(str(root.__file__))]])
    version = next(offer.version for each in offers().values() for offer in each if offer.package == package)
    return Package(name=package, version=version, code=code)


def _files_in(folder: Path) -> Iterator[Path]:
    """Its questions and rubrics decide as much as its Python does."""
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in path.relative_to(folder).parts):
            yield path


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
