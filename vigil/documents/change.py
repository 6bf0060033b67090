"""A version that went into use, as the ledger knows it, and where it stands in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

from compliance.gate import wording
from compliance.plan import Plan
from compliance.plan.modifications import Modification
from compliance.plan.monitoring import Period
from compliance.records.events import AliasSeen, Decision, Use
from compliance.records.go_live import GoLive, go_lives
from compliance.records.history import History
from compliance.records.version_standing import Standing, standing_of
from compliance.reports.documents.cells import sentence
from compliance.reports.documents.content import (
    day,
    moment,
)
from evidence.stores import ledger
from flows.installation import Installation
from flows.people import first_account
from flows.periodic.facts import days_with_data
from vigil.documents.reservations import eased, failed_warnings, problems_in_use, withdrawal


@dataclass(frozen=True)
class Change:
    """One version, as the ledger knows it."""

    history: History
    version: str
    starts: Sequence[GoLive]
    standing: Standing
    """Now."""
    predicted_earlier: date | None
    """A day on which it had made predictions, although its use was recorded only later."""
    problems_in_use: Sequence[str]

    @cached_property
    def audits(self) -> list[Decision]:
        """What counted at each go-live or, where nothing did, the last audit of those bytes since."""
        found = [start.audit or self._audited_since(start) for start in self.starts]
        return list({each.audit: each for each in found if each}.values())

    def _audited_since(self, start: GoLive) -> Decision | None:
        attempts = reversed(self.history.attempts.get(self.version, ()))
        return next((each for each in attempts if each.fingerprint == start.fingerprint), None)

    @property
    def audit(self) -> Decision | None:
        """That of the bytes which went into use last."""
        return self.starts[-1].audit or self._audited_since(self.starts[-1])

    @property
    def plan(self) -> Plan:
        if self.audit:
            return self.history.plan_of(self.audit)
        return self.history.approval(sum(at < self.starts[-1].position for at in self.history.approval_positions)).plan

    @property
    def modification(self) -> Modification | None:
        declared = self.audit.assessment.declaration if self.audit else None
        name = declared.modification if declared and declared.standing == "listed" else None
        return next((each for each in self.plan.modifications if each.id == name), None)

    @property
    def uncleared(self) -> list[GoLive]:
        return [each for each in self.starts if each.obstacle and not each.unaudited_by_plan]

    @property
    def moves(self) -> list[Use | AliasSeen]:
        """Its releases and withdrawals, and the alias's moves to it and away."""
        aliased = self.history.aliased
        before = [None, *(each.version for each in aliased)]
        moved = [each for each, was in zip(aliased, before, strict=False) if self.version in {each.version, was}]
        used = [each for each in self.history.uses if each.version == self.version]
        every: list[Use | AliasSeen] = [*used, *moved]
        return sorted(every, key=lambda each: each.at)

    @property
    def in_use(self) -> bool:
        return self.version in self.history.in_use_since()

    @property
    def withdrawn(self) -> bool:
        return any(isinstance(each, Use) and each.action == "withdraw" for each in self.moves)


def read_change(installation: Installation, model: str, version: str) -> Change:
    with installation.database.reading() as connection:
        entries = list(ledger.entries(connection, model=model))
        accounts_from = first_account(connection)
    history = History.of(model, entries)
    starts = list(go_lives(history, entries, version, accounts_from))
    now = standing_of(history, version, accounts=accounts_from is not None, baselines=False)
    earlier = _predicted_before(installation, history, version, starts[0])
    return Change(history, version, starts, now, earlier, list(problems_in_use(installation, history, version)))


def _predicted_before(installation: Installation, history: History, version: str, start: GoLive) -> date | None:
    """The first day that shows it. Where the rows have been erased, a monitoring audit's window still does."""
    eve = start.event.at.date() - timedelta(1)
    fed = days_with_data(installation, history.model, Period(since=date(1970, 1, 1), until=eve)).get(version, set())
    looks = (each.look for each in history.looks(version) if each.look and each.look.predictions)
    return min((*fed, *(each.window.until for each in looks if each.window.until <= eve)), default=None)


def headline(change: Change) -> str:
    if change.uncleared:
        how = "into" if change.uncleared[0] is change.starts[0] else "back into"
        began = f"Went {how} use without being cleared for release"
    elif any(each.unaudited_by_plan for each in change.starts):
        began = "Went into use without an audit"
    elif change.predicted_earlier:
        began = "Made predictions before its release was recorded"
    else:
        began = "Cleared for release before it went into use"
    if change.in_use and change.withdrawn:
        return f"{began}; once withdrawn, and in use now"
    if change.in_use:
        return f"{began}; problems since" if any(troubles_since(change)) else began
    return f"{began}; since withdrawn" if change.withdrawn else f"{began}; no longer in use"


def lead(change: Change) -> Iterator[str]:
    for start in change.uncleared[:3]:
        yield f"Where it stood on going into use, on {day(start.event.at)}: {start.obstacle}."
    yield from _of_earlier_use(change)
    if change.uncleared and change.standing.state == "cleared":
        yield f"Audit {change.standing.audit} clears it now."
    if any(each.unaudited_by_plan for each in change.starts):
        yield "Its plan was for monitoring alone, and asked for none."
    elif not change.uncleared and (audit := change.starts[0].audit):
        after = f", after {audit.review.after}" if audit.review else ""
        yield f"It met the deciding criteria of plan {audit.plan} in audit {audit.audit}{after}."


def _of_earlier_use(change: Change) -> Iterator[str]:
    if early := change.predicted_earlier:
        audits = change.history.attempts.get(change.version, ())
        which = "its use was recorded" if any(e.at.date() <= early for e in audits) else "it had been audited"
        yield f"It had made predictions by {day(early)}, before {which}. vigil cannot tell if they were used in care."


def _of_its_audits(change: Change) -> Iterator[str]:
    for audit in change.audits:
        yield from eased(change.history, audit)
        yield from failed_warnings(change.history, audit)


def troubles_since(change: Change) -> Iterator[str]:
    reason = change.standing.reason
    if reason and change.standing.audit and reason != change.starts[-1].obstacle:
        yield f"It is not cleared now: {reason}."
    yield from change.problems_in_use


def caveats(change: Change) -> Iterator[str]:
    yield from _of_its_audits(change)
    if any(isinstance(each.event, AliasSeen) for each in change.starts):
        yield "The day of a move of the registry's alias is that on which vigil saw it. Use may have begun earlier."
    if any(each.look and each.look.simulated for each in change.history.looks(change.version)):
        yield "Some of its production data are marked as simulated, and say nothing about real patients."
    if len({each.fingerprint for each in change.starts}) > 1:
        yield "Different contents went into use under this number. The description and summaries are of the last."
    if change.audit and not change.starts[-1].audit:
        yield "The results are of an audit that did not count when it went into use."
    yield "To be cleared for release is to meet the organisation's own plan. It is no regulator's clearance."


def listing(change: Change) -> str:
    if change.audit is None:
        return "Not checked, as it was not audited"
    if (declared := change.audit.assessment.declaration) is None:
        return "Not checked, as the plan lists no modifications"
    return f"This version {declared.words}"


def how_it_began(start: GoLive) -> str:
    how = f"recorded by {start.event.by}" if isinstance(start.event, Use) else "as seen from the registry's alias"
    return f"{moment(start.event.at)}, {how}"


def present_use(change: Change) -> str:
    if change.in_use:
        others = [each for each in change.history.in_use_since() if each != change.version]
        return "Recorded as in use" + (f", beside version {wording.listing(others)}" if others else "")
    last = change.moves[-1]
    if isinstance(last, AliasSeen):
        return f"Out of use since the alias was seen to have moved, on {day(last.at)}"
    return withdrawal(last)


def reservations(change: Change, findings: Sequence[str]) -> Iterator[str]:
    """What must come first in a summary that may be copied out alone. `findings` are its dossiers'."""
    declared = change.audit.assessment.declaration if change.audit else None
    if change.uncleared or not all(each.audit for each in change.starts):
        yield "This version went into use without being cleared for release under the plan."
    elif not change.modification and not (declared and declared.standing == "original"):
        yield "This version was not shown to be a modification that the plan lists."
    yield from _of_earlier_use(change)
    if not change.in_use:
        yield f"It is no longer in use. {sentence(present_use(change))}"
    yield from troubles_since(change)
    yield from dict.fromkeys(_of_its_audits(change))
    yield from findings
