"""The days on which a version was in use and was not watched."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from itertools import groupby, zip_longest
from typing import Literal

from compliance.plan.monitoring import Period
from compliance.records.events import AliasSeen, Decision, Use
from evidence.records import Record

Cause = Literal[
    "no field audit", "only invalid field audits", "audited only afterwards", "no data", "the service was in trouble"
]

IN_TIME = timedelta(7)
"""How soon after its window's end a field audit must have run. A later one looks back, and nobody was watching."""


class Trouble(Record):
    """A trouble of the monitoring itself, from its alert to its end."""

    title: str
    since: datetime
    until: datetime | None = None


class Gap(Record):
    version: str
    period: Period
    days: int
    causes: tuple[Cause, ...]


def days_of(period: Period) -> list[date]:
    return [period.since + timedelta(n) for n in range((period.until - period.since).days + 1)]


def days_in_use(uses: Iterable[Use], aliased: Sequence[AliasSeen], period: Period) -> dict[str, set[date]]:
    """By version. The day of a release counts, and so does that of a withdrawal. An alias's move is both."""
    since: dict[str, date] = {}
    spans: list[tuple[str, date, date]] = []
    for use in uses:
        if use.action == "release":
            since.setdefault(use.version, use.at.date())
        elif use.version in since:
            spans.append((use.version, since.pop(use.version), use.at.date()))
    spans += [(version, first, date.max) for version, first in since.items()]
    for seen, moved in zip_longest(aliased, aliased[1:]):
        if seen.version:
            spans.append((seen.version, seen.at.date(), moved.at.date() if moved else date.max))
    found: dict[str, set[date]] = {}
    for version, first, last in spans:
        if days := {day for day in days_of(period) if first <= day <= last}:
            found.setdefault(version, set()).update(days)
    return found


def gaps(
    in_use: Mapping[str, Collection[date]],
    field_audits: Sequence[Decision],
    silent: Mapping[str, Collection[date]],
    troubles: Sequence[Trouble],
    today: date,
) -> Iterator[Gap]:
    """`silent` gives each version's days that are known to have brought no prediction."""
    for version, days in in_use.items():
        covers: dict[date, set[str]] = {}
        for each in field_audits:
            if each.look and each.version.version == version:
                late = each.at.date() > each.look.window.until + IN_TIME
                cover = "invalid" if each.verdict == "invalid" else "late" if late else "timely"
                for day in days_of(each.look.window):
                    # It saw only a part of the day on which it ran, which is all that can be asked while that lasts.
                    if day < each.at.date() or day == today:
                        covers.setdefault(day, set()).add(cover)
        listed = [
            (day, _causes(day, covers.get(day, set()), silent.get(version, ()), troubles)) for day in sorted(days)
        ]
        # Days that follow each other keep the same distance from their place in the list.
        runs = groupby(enumerate(listed), key=lambda each: (each[1][0] - timedelta(each[0]), each[1][1]))
        for (_, causes), run in runs:
            if causes:
                span = [day for _, (day, _) in run]
                yield Gap(version=version, period=Period(since=span[0], until=span[-1]), days=len(span), causes=causes)


def _causes(day: date, covers: set[str], silent: Collection[date], troubles: Sequence[Trouble]) -> tuple[Cause, ...]:
    found: dict[Cause, bool] = {
        "no field audit": not covers,
        "only invalid field audits": covers == {"invalid"},
        "audited only afterwards": "late" in covers and "timely" not in covers,
        "no data": day in silent,
        "the service was in trouble": any(
            each.since.date() <= day <= (each.until.date() if each.until else day) for each in troubles
        ),
    }
    return tuple(cause for cause, holds in found.items() if holds)
