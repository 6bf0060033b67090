"""The versions that were in use in a period while they were not cleared for release."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta

from compliance.plan.monitoring import Period
from compliance.records.go_live import go_lives
from compliance.records.history import History
from compliance.records.staleness import FED_OTHERWISE
from compliance.records.version_standing import standing_of
from evidence.records.entries import Entry


def uncleared(
    model: str, entries: Sequence[Entry], versions: Iterable[str], period: Period, accounts_from: int | None
) -> dict[str, str]:
    """By version, why not: when the period began, when it went into use, or when the period ended."""

    def position_on(day: date) -> int:
        return max((each.position for each in entries if each.at.date() <= day), default=0)

    first, last = position_on(period.since - timedelta(1)), position_on(period.until)
    before, after = (History.of(model, (e for e in entries if e.position <= end)) for end in (first, last))

    def obstacle(then: History, position: int, version: str) -> str | None:
        if not then.approvals or (then.approvals[-1].plan.monitors_only and not then.latest(version)):
            return None
        accounts = accounts_from is not None and accounts_from <= position
        reason = standing_of(then, version, accounts=accounts, baselines=False).reason
        return None if reason == FED_OTHERWISE else reason  # that comes of an upgrade, perhaps long after the period

    def obstacles(version: str) -> Iterator[str | None]:
        if version in before.in_use_since():
            yield obstacle(before, first, version)
        starts = list(go_lives(after, entries, version, accounts_from))
        yield from (each.obstacle for each in starts if each.position > first and not each.unaudited_by_plan)
        if version in after.in_use_since() or not starts:  # or only its predictions show its use
            yield obstacle(after, last, version)

    return {version: why for version in versions if (why := next(filter(None, obstacles(version)), None))}
