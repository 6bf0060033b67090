"""What the doctor finds, and how one check is kept from hiding the others."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from compliance.plan import Plan
from evidence.errors import InputError, VigilError
from evidence.settings import Settings
from flows.installation import Installation
from registry.sources.base import Listing

Status = Literal["ok", "warning", "problem"]

_BUSY = 0.2  # seconds of this process's own work, which show that a check is loading a library and not waiting
_MOST_WAITS = 6


@dataclass(frozen=True)
class Finding:
    status: Status
    detail: str
    """In vigil's own words, since a library's may quote an address with its password."""
    remedy: str | None = None


def ok(detail: str) -> Finding:
    return Finding("ok", detail)


def warning(detail: str, remedy: str) -> Finding:
    return Finding("warning", detail, remedy)


def problem(detail: str, remedy: str) -> Finding:
    return Finding("problem", detail, remedy)


@dataclass
class Visit:
    """The settings, and what earlier checks have learnt for later ones."""

    settings: Settings
    seconds: float
    installation: Installation | None = None
    """Once the database is known to be of this release's revision."""
    unread: bool = True
    """Whether there may be records that could not be read."""
    plans: list[Plan] = field(default_factory=list)
    listings: list[Listing] | None = None
    """Once a registry's server has answered."""


Check = Callable[[Visit], Finding]
UNREAD = warning("Not checked, as the database is not ready.", "See to the database first.")


def attempt(check: Check, visit: Visit) -> Finding:
    """A finding whatever happens. A check that hangs is left behind in its thread."""
    found: list[Finding] = []

    def run() -> None:
        try:
            found.append(check(visit))
        except Exception as error:
            found.append(of_error(error))

    (thread := threading.Thread(target=run, daemon=True)).start()
    for _ in range(_MOST_WAITS):
        worked = time.process_time()
        thread.join(visit.seconds)
        if found or time.process_time() - worked < _BUSY:
            break
    silent = problem(f"No answer within {visit.seconds:g} seconds.", "Check the server, and the network to it.")
    return found[0] if found else silent


def of_error(error: Exception) -> Finding:
    if isinstance(error, InputError):
        return problem(f"{error.place}: {error.cause}.", error.remedy)
    if isinstance(error, VigilError):
        said = str(error)
        detail, _, remedy = said.partition("\n") if "\n" in said else said.partition(". ")
        return problem(f"{detail.rstrip('.')}.", " ".join(remedy.split()) or "Check its setting, and that it is there.")
    return problem(f"The check broke off with {type(error).__name__}.", "Check its setting, and reinstall vigil.")
