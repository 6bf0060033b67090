"""What needs attention in real use. Silence writes no ledger entry, so its concern is dated to when it will begin."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta

from compliance.plan.monitoring import FEW, NOT_DUE, Monitoring
from compliance.records.events import Decision
from compliance.records.history import History
from flows.installation import Installation
from flows.production_data.catalogue import Holdings, live_parts
from vigil.queries.standings import Concern, ConcernKind

_NO_PASS: dict[str, tuple[ConcernKind, str]] = {
    "fail": ("field", "failed its latest field audit"),
    "invalid": ("monitoring", "could not be judged in use: its field data are absent or not fit to decide on"),
    "inconclusive": ("inconclusive", "has not passed in use: the field data cannot settle every criterion"),
}


def field_concerns(installation: Installation, history: History) -> Iterator[Concern]:
    monitoring = history.approvals[-1].plan.monitoring if history.approvals else None
    if monitoring is None:
        return
    for version, since in history.in_use_since().items():
        yield from _findings(history, history.looks(version))
        yield from _silences(installation, history, monitoring, version, since)
    # A version can be in use with nothing on record.
    for last in history.field_decisions[-1:]:
        looks = history.looks(last.version.version)
        if last.version.version not in {each.version for each in history.uses} | {e.version for e in history.aliased}:
            yield from _findings(history, looks)


def _findings(history: History, looks: list[Decision]) -> Iterator[Concern]:
    for latest in looks[-1:]:
        # Waiting for outcomes or cases ends by itself, or in an alert. Lost outcomes do neither.
        if latest.verdict != "pass" and not (latest.look and latest.look.waiting in {NOT_DUE, FEW}):
            kind, words = _NO_PASS[latest.verdict]
            text = f"Version {latest.version.version} {words}."
            yield Concern(kind=kind, text=text, at=latest.at, model=history.model, audit=latest.audit)


def _silences(
    installation: Installation, history: History, monitoring: Monitoring, version: str, since: datetime
) -> Iterator[Concern]:
    def after(day: date, days: int, words: str) -> Concern:
        begins = datetime.combine(day + timedelta(days + 1), time(), UTC)
        text = f"Version {version} is in use, but {words}."
        return Concern(kind="monitoring", text=text, at=begins, model=history.model, foreseen=True)

    watched = max(since, next(each.at for each in history.approvals if each.plan.monitoring)).date()
    with installation.database.reading() as connection:
        last = Holdings.of(live_parts(connection, history.model, version)).last
    if last:
        yield after(last, monitoring.silence, f"its latest prediction on record is from {_day(last)}")
    else:
        yield after(watched, monitoring.silence, "no prediction of it has arrived")
    if audited := next((each.look.window.until for each in reversed(history.looks(version)) if each.look), None):
        yield after(audited, monitoring.every + 1, f"no field audit covers the days after {_day(audited)}")
    elif last:
        yield after(watched, max(monitoring.silence, monitoring.every) + 1, "its field data have never been audited")


def _day(day: date) -> str:
    return f"{day.day} {day:%B %Y}"
