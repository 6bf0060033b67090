"""Which version was in use, and when. Releases, withdrawals and moves of the registry's alias make one timeline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from compliance.records.events import AliasSeen, Use


@dataclass(frozen=True)
class Deployment:
    """One stretch of a version's use, between two positions in the ledger."""

    version: str
    fingerprint: str | None
    """Absent if vigil had never seen the version."""
    by_alias: bool
    start: int
    end: int | None = None


def after(
    deployments: Sequence[Deployment], event: Use | AliasSeen, position: int, audited: str | None
) -> list[Deployment]:
    """The timeline with one more event. `audited` is the version's fingerprint at its latest audit so far."""
    by_alias = isinstance(event, AliasSeen)

    def ends(each: Deployment) -> bool:
        return each.end is None and each.by_alias == by_alias and (by_alias or each.version == event.version)

    timeline = [replace(each, end=position) if ends(each) else each for each in deployments]
    if event.version and (isinstance(event, AliasSeen) or event.action == "release"):
        timeline.append(Deployment(event.version, event.fingerprint or audited, by_alias, position))
    return timeline


def before(deployments: Sequence[Deployment], position: int) -> list[Deployment]:
    """The timeline as it stood just before this position."""
    begun = [each for each in deployments if each.start < position]
    return [replace(each, end=None) if each.end is not None and each.end >= position else each for each in begun]


def current(deployments: Sequence[Deployment]) -> Deployment | None:
    """The version in use. Where several are, it is the one that was put into use last."""
    return next((each for each in reversed(deployments) if each.end is None), None)
