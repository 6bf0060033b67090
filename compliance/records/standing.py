"""Which of a version's decisions count, where one follows from another: by a review, or by a routine re-audit."""

from compliance.records.events import AFTER_OUTAGE, COMPARED_AGAIN, Decision, Signature
from compliance.records.history import History
from compliance.records.review import eases
from compliance.records.snapshot import once

UNCONFIRMED = (
    "it passes only after overrulings or labelling, and no second person has signed a root cause or an approval"
)
CHANGED = "its endpoint has changed since it was audited"


def awaits_second_person(history: History, decision: Decision) -> bool:
    """Whether a review has eased the verdict, and nobody but its own authors stands behind that."""
    if not (decision.review and decision.review.eases):
        return False
    signed = history.signatures.get(decision.audit, [])
    if (ruling := last_ruling(history, decision)) and ruling.meaning == "rejected":
        return True
    return not any(
        each.by not in decision.review.by and (each.meaning == "approved" or each.subject != "dossier")
        for each in signed
    )


def as_counted(history: History) -> History:
    """With one decision for each sitting: its last review that counts, or else the measured one."""
    return _after_reviews(history) or history


@once
def _after_reviews(history: History) -> History | None:
    if not any(decision.review for decision in history.decisions):
        return None
    counting: dict[str, Decision] = {}
    for decision in history.decisions:
        sitting = decision.review.of if decision.review else decision.audit
        # A review that is harsher than the one which counts needs nobody's support.
        if not awaits_second_person(history, decision) or eases(counting[sitting].verdict, [decision.verdict]):
            counting[sitting] = decision
    return history.with_decisions(counting.values())


def changed_since(history: History, decision: Decision) -> bool:
    """Whether the probe has seen another model behind this version's name, and these observations predate that."""
    started = history.reaudits.values()
    changes = [each.at for each in started if each.cause == "change" and each.version == decision.version.version]
    if not changes:
        return False
    while earlier := history.decision(decision.review.of if decision.review else decision.rows_of or ""):
        decision = earlier
    return decision.at < changes[-1]


def changed_unannounced(history: History, version: str, audit: str, reason: str | None) -> bool:
    """Whether the probe has seen a change, and vigil itself began this audit and every other since."""
    earlier = [(each.audit, each.reason) for each in history.attempts.get(version, ()) if not each.review]
    for sitting, why in reversed([*earlier, (audit, reason)]):
        started = history.reaudits.get(sitting)
        if started and started.cause == "change":
            return True
        if not started and why not in {AFTER_OUTAGE, COMPARED_AGAIN}:
            return False
    return False


def is_routine(history: History, version: str, audit: str, reason: str | None) -> bool:
    """Whether vigil began this audit to keep watch on a version in use, or to try such an audit again."""
    earlier = [(each.audit, each.reason) for each in history.attempts.get(version, ())]
    first = next((sitting for sitting, why in reversed([*earlier, (audit, reason)]) if why != AFTER_OUTAGE), None)
    return first in history.reaudits


def keeps_approval(history: History, decision: Decision) -> bool:
    """Whether only routine re-audits, none of which found anything, lie between this pass and an approved one."""
    attempts = history.attempts[decision.version.version]
    attempts = attempts[: [each.audit for each in attempts].index(decision.audit) + 1]
    routine: set[str] = set()
    approved = False
    for before, attempt in zip([None, *attempts], attempts, strict=False):
        if before and before.fingerprint == attempt.fingerprint:
            started = history.reaudits.get(attempt.audit)
            retry = started is None and before.outage and before.audit in routine
            if retry or (started and started.cause == "schedule"):
                routine.add(attempt.audit)
        if ruling := last_ruling(history, attempt):
            approved = ruling.meaning == "approved"
        elif attempt.audit not in routine or attempt.verdict not in {"pass", "invalid"}:
            approved = False
    return approved


def last_ruling(history: History, decision: Decision) -> Signature | None:
    signed = history.signatures.get(decision.audit, [])
    return next((each for each in reversed(signed) if each.meaning in {"approved", "rejected"}), None)
