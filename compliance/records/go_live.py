"""Each time that a version went into use, and where it stood just then. What was signed later does not count."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from compliance.records.events import AliasSeen, Decision, Use
from compliance.records.history import History
from compliance.records.staleness import FED_OTHERWISE
from compliance.records.version_standing import standing_of
from evidence.records.entries import Entry


@dataclass(frozen=True)
class GoLive:
    event: Use | AliasSeen
    position: int
    fingerprint: str | None
    audit: Decision | None
    """The audit of these bytes that counted then."""
    obstacle: str | None
    """Why it was not cleared."""
    unaudited_by_plan: bool
    """Whether the plan was for monitoring alone, and asked for no audit."""


def go_lives(history: History, entries: Sequence[Entry], version: str, accounts_from: int | None) -> Iterator[GoLive]:
    """`accounts_from` is the position of the first account. A release and an alias of the same bytes count once."""
    ours = [each for each in history.deployments if each.version == version]
    for number, deployment in enumerate(ours):
        running = [each for each in ours[:number] if each.end is None or each.end >= deployment.start]
        if any(each.fingerprint == deployment.fingerprint for each in running):
            continue
        then = History.of(history.model, (each for each in entries if each.position <= deployment.start))
        event = then.aliased[-1] if deployment.by_alias else then.uses[-1]
        then = then.before(deployment.start)
        changed = (latest := then.latest(version)) is not None and latest.fingerprint != deployment.fingerprint
        accounts = accounts_from is not None and accounts_from < deployment.start
        standing = standing_of(then, version, changed=changed, accounts=accounts)
        # That obstacle comes of an upgrade of vigil, and a release that met any obstacle had to give a reason.
        arose_later = standing.reason == FED_OTHERWISE and isinstance(event, Use) and event.reason is None
        yield GoLive(
            event=event,
            position=deployment.start,
            fingerprint=deployment.fingerprint,
            audit=None if changed else then.decision(standing.audit or ""),
            obstacle=None if arose_later else standing.reason,
            unaudited_by_plan=latest is None and then.approvals[-1].plan.monitors_only,
        )
