"""Stop rules: whether a version's use should go on, by its monitoring audits and their follow-up cases."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Literal

from pydantic import Field

from compliance.gate import wording
from compliance.gate.results import Assessment, Verdict
from compliance.plan.monitoring import Period
from compliance.records.cases import Case
from compliance.records.events import Decision
from compliance.records.field_recovery import is_latest
from compliance.records.field_signals import OF_EARLIER_DAYS, known_problems
from compliance.records.history import History
from evidence.records import Record, digest

Answer = Literal["go on", "stop", "undecided", "unknown"]


class UseStatus(Record):
    """Whether a version's use should go on."""

    model: str
    version: str
    answer: Answer = Field(description="`undecided`: a stop rule is inconclusive. `unknown`: no audit can tell.")
    reason: str
    audit: str | None = Field(description="The latest monitoring audit.")
    verdict: Verdict | None = Field(description="Of that audit, by all its criteria.")
    window: Period | None
    case: int | None = Field(description="The open follow-up case of a stop rule.")


def open_case(history: History, version: str, cases: Iterable[Case]) -> Case | None:
    """The first open case that follows up a stop of this version."""
    stops = {each.audit for each in history.looks(version) if each.assessment.stops}
    return next((each for each in cases if each.source.audit in stops and not each.closed_at), None)


def is_new_stop(found: Assessment, window: Period, earlier: Sequence[Decision], *, followed_up: bool) -> bool:
    """Whether a stop rule fails that people do not know of, or fails again after its case was closed."""
    failing = {digest(each.criterion) for each in found.stops}
    if not is_latest(window, earlier):
        return False
    if followed_up:
        known = known_problems(window, earlier)
        return bool(failing - {each.partition(" ")[0] for each in known})
    before = [each for each in earlier if each.verdict != "invalid"][-1:]
    return bool(failing - {digest(ruling.criterion) for each in before for ruling in each.assessment.stops})


def use_status(
    history: History, version: str, cases: Iterable[Case], last_row: date | None, today: date
) -> UseStatus | None:
    """`None` if no stop rule applies. `last_row` is the day of the latest prediction that has arrived."""
    latest, case = next(reversed(history.looks(version)), None), open_case(history, version, cases)
    answer: Answer
    if latest and latest.assessment.stops:
        answer, reason = "stop", f"A stop rule fails: {_rules(latest, 'fail')}."
    elif case:
        answer, reason = "stop", f"A stop rule failed, and an officer has yet to close follow-up case {case.case}."
    elif not any(each.stops for each in history.approvals[-1].plan.in_the_field().criteria):
        return None
    elif blind := _why_unknown(history, version, last_row, today):
        answer, reason = "unknown", blind
    elif latest and (unsettled := _unsettled(latest)):
        answer, reason = "undecided", f"A stop rule is not shown to hold: {unsettled}."
    else:
        answer, reason = "go on", "Every stop rule passes."
    return UseStatus(
        model=history.model,
        version=version,
        answer=answer,
        reason=reason,
        audit=latest.audit if latest else None,
        verdict=latest.verdict if latest else None,
        window=latest.look.window if latest and latest.look else None,
        case=case.case if case else None,
    )


def _why_unknown(history: History, version: str, last_row: date | None, today: date) -> str | None:
    approval, latest = history.approvals[-1], next(reversed(history.looks(version)), None)
    monitoring = approval.plan.monitoring
    assert monitoring, "it has a stop rule"
    if version not in history.in_use_since():
        return "It is not recorded as in use, so nothing monitors it."
    if latest is None or latest.look is None:
        return "Its production data have not been audited."
    if why := latest.assessment.invalid.get("field"):
        return f"Its latest monitoring audit is invalid: {why}."
    if last_row is None or today - last_row > timedelta(monitoring.silence):
        allowed = wording.days(monitoring.silence)
        return f"Its feed has been silent for longer than the {allowed} that the plan allows."
    if today - latest.look.window.until > timedelta(monitoring.every + 1):
        return f"An audit is overdue: none covers the days after {latest.look.window.until}."
    if latest.plan != approval.number:
        return f"It has not been audited under plan {approval.number}."
    if latest.audit not in history.seals:
        return "The dossier of its latest monitoring audit has not been filed yet."
    return "Its latest monitoring audit read rows that were marked as generated." if latest.look.simulated else None


def _unsettled(decision: Decision) -> str:
    """A pass on earlier days, which were judged for another criterion's failure, says nothing of the latest."""
    signals = decision.look.signals if decision.look else ()
    of_latest = [name for each in signals if each.key == OF_EARLIER_DAYS for name in each.names]
    return _rules(decision, "inconclusive") or wording.listing(of_latest)


def _rules(decision: Decision, outcome: str) -> str:
    ours = [each for each in decision.assessment.rulings if each.criterion.stops and each.outcome == outcome]
    return wording.listing([f"{each.criterion.metric} {wording.requirement(each)}" for each in ours])
