"""Where a model stands by its ledger, and what about it someone should look at."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from compliance.gate.results import Verdict
from compliance.records.deployments import Deployment, current
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.snapshot import snapshot
from compliance.records.staleness import successor
from compliance.records.standing import as_counted
from compliance.records.version_order import VersionOrder, order_of
from compliance.records.version_standing import Standing, standing_of
from evidence.records import Record

ConcernKind = Literal[
    "stop",
    "delivery",
    "damaged",
    "field",
    "monitoring",
    "in use",
    "alerts",
    "fail",
    "invalid",
    "inconclusive",
    "stale",
    "root cause",
    "signature",
    "plan",
    "account",
    "review",
    "owner",
]
"""The most pressing first."""


class Concern(Record):
    kind: ConcernKind
    text: str
    at: datetime | None = None
    model: str | None = None
    audit: str | None = None
    alert: int | None = None
    proposal: str | None = None
    foreseen: bool = Field(default=False, description="Whether it came of time passing, and of no event.")


class AuditRow(Record):
    audit: str
    model: str
    version: str
    verdict: Verdict
    time: datetime
    plan: int
    change: str | None
    reason: str | None = Field(description="Why the audit was repeated.")

    @classmethod
    def of(cls, decision: Decision) -> Self:
        return cls(
            audit=decision.audit,
            model=decision.version.model,
            version=decision.version.version,
            verdict=decision.verdict,
            time=decision.at,
            plan=decision.plan,
            change=decision.version.change,
            reason=decision.reason,
        )


class ModelRow(Record):
    model: str
    intended_use: str | None = None
    plan: int | None = Field(default=None, description="The number of the plan in force.")
    audits: int = Field(default=0, description="Before release and in use.")
    latest: AuditRow | None = Field(default=None, description="The last audit of the newest version.")
    standing: Standing | None = Field(default=None, description="That of the newest version.")
    monitored: AuditRow | None = Field(default=None, description="The monitoring audit of the latest window.")
    obstacle: str | None = Field(default=None, description="Why `latest`, if a pass, is not cleared for release.")
    in_use: tuple[str, ...] = ()
    concerns: tuple[Concern, ...] = ()

    @property
    def is_damaged(self) -> bool:
        return any(each.kind == "damaged" for each in self.concerns)

    def as_of(self, moment: datetime) -> Self:
        """Without the concerns whose time has not come."""
        begun = [each for each in self.concerns if not (each.foreseen and each.at and each.at > moment)]
        return self if len(begun) == len(self.concerns) else self.model_copy(update={"concerns": tuple(begun)})


def model_row_of(history: History) -> ModelRow:
    history = snapshot(history)
    newest = newest_version(history)
    standing = standing_of(history, newest.version.version) if newest else None
    approval = history.approvals[-1] if history.approvals else None
    monitored = history.looks(history.field_decisions[-1].version.version) if history.field_decisions else []
    return ModelRow(
        model=history.model,
        intended_use=approval.plan.intended_use if approval else None,
        plan=approval.number if approval else None,
        audits=len(history.decisions) + len(history.field_decisions),
        monitored=AuditRow.of(monitored[-1]) if monitored else None,
        latest=AuditRow.of(newest) if newest else None,
        standing=standing,
        obstacle=standing.reason if standing and newest and newest.verdict == "pass" else None,
        in_use=tuple(history.in_use_since()),
        concerns=(*_uncleared_in_use(history), *_before_release(history)),
    )


def newest_version(history: History) -> Decision | None:
    """The last audit of the highest version, which a fix to an older line does not displace by arriving later."""
    order, newest = order_of(history), None
    for *_, latest in history.attempts.values():
        if not _precedes(order, latest, newest):
            newest = latest
    return newest


def _precedes(order: VersionOrder, one: Decision, other: Decision | None) -> bool:
    return other is not None and order.precedes(
        (one.version.version, one.fingerprint), (other.version.version, other.fingerprint)
    )


def _uncleared_in_use(history: History) -> Iterator[Concern]:
    running = {each.version: each for each in history.deployments if each.end is None}
    for version, since in history.in_use_since().items():
        if lacking := _lacks(history, running[version]):
            audit = latest.audit if (latest := as_counted(history).latest(version)) else None
            text = f"Version {version} is in use, although {lacking}."
            yield Concern(kind="in use", text=text, at=since, model=history.model, audit=audit)


def _before_release(history: History) -> Iterator[Concern]:
    """A result waits until a higher version follows it, and a pass until such a version is cleared."""

    def concern(kind: ConcernKind, decision: Decision, text: str) -> Concern:
        words = f"Version {decision.version.version} {text}"
        return Concern(kind=kind, text=words, at=decision.at, model=history.model, audit=decision.audit)

    order, counted, in_use = order_of(history), as_counted(history), history.in_use_since()
    last_first = [attempts[-1] for attempts in reversed(history.attempts.values())]
    highest: Decision | None = None
    unreleased: set[str] = set()
    for latest in last_first:
        if not _precedes(order, latest, highest):
            highest, counts = latest, counted.attempts[latest.version.version][-1]
            unreleased |= set() if latest.version.version in in_use else {latest.audit}
            if counts.verdict != "pass" and not (_is_settled(history, counts) or _is_settled(history, latest)):
                yield concern(counts.verdict, counts, f"{_NO_PASS[counts.verdict]}.")
    cleared: Decision | None = None
    for passed in (each for each in last_first if each.verdict == "pass"):
        if _precedes(order, passed, cleared):
            continue
        standing = standing_of(history, passed.version.version)
        if standing.state == "cleared":
            cleared = passed
        elif standing.state in _AWAITED:
            kind, words = _AWAITED[standing.state]
            yield concern(kind, passed, f"{words}.")
        elif standing.state == "stale" and passed.audit in unreleased and not successor(history, passed):
            yield concern("stale", passed, f"is not cleared for release: {standing.reason}.")


_AWAITED: dict[str, tuple[ConcernKind, str]] = {
    "second person": ("signature", "passes only after overrulings or labelling, and awaits a second officer"),
    "root cause": ("root cause", "passed after a failed attempt, whose root cause is not yet signed"),
    "signature": ("signature", "passed, and awaits an officer's approval"),
}
_NO_PASS = {
    "fail": "failed its audit",
    "invalid": "could not be judged: its results are not fit to decide on",
    "inconclusive": "has not passed: the evidence cannot settle every criterion",
}


def _lacks(history: History, use: Deployment) -> str | None:
    decision = history.latest(use.version)
    if decision is None:
        return None if history.approvals[-1].plan.monitors_only else "it has not been audited"
    if decision.verdict == "pass" and history.is_other_in_use(use.version):
        return "what passed is not what was released under that number"
    return standing_of(history, use.version, baselines=use is current(history.deployments)).reason


def _is_settled(history: History, decision: Decision) -> bool:
    """Whether an officer has said what becomes of it."""
    rulings = [
        each.meaning != "approved"
        for each in history.signatures.get(decision.audit, ())
        if each.meaning in {"approved", "rejected"} or each.subject == "disposition"
    ]
    return bool(rulings) and rulings[-1]
