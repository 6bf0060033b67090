"""What may be signed on a dossier, and when a pass is cleared for release. No signature changes a verdict."""

from dataclasses import dataclass
from typing import Literal

from compliance.records.differences import audits_of_model, contradiction, is_unexplained
from compliance.records.events import Decision, Meaning, Subject
from compliance.records.history import History
from compliance.records.staleness import FED_OTHERWISE, may_have_been_misfed, uncompared
from compliance.records.standing import (
    CHANGED,
    UNCONFIRMED,
    as_counted,
    awaits_second_person,
    changed_since,
    keeps_approval,
    last_ruling,
)

ObstacleKind = Literal["rejected", "stale", "second person", "root cause", "signature"]


@dataclass(frozen=True)
class Act:
    """One thing that an officer can put a name to."""

    key: str
    subject: Subject
    meaning: Meaning
    label: str
    declares: str
    asks_for: str | None = None
    """The statement that must come with it."""


REVIEW = Act("reviewed", "dossier", "reviewed", "Reviewed", "I have read this dossier.")
APPROVE = Act("approved", "dossier", "approved", "Approved", "I approve this version for release.")
REJECT = Act("rejected", "dossier", "rejected", "Rejected", "This version is not to be released.", "the reason")
ROOT_CAUSE = Act(
    "root-cause",
    "root cause",
    "reviewed",
    "Root cause",
    "I have reviewed why an earlier attempt failed, and why this one may count.",
    "the root cause of the failed attempt",
)
DISPOSITION = Act(
    "disposition",
    "disposition",
    "reviewed",
    "Disposition",
    "I have decided what follows from this inconclusive result, which stays inconclusive.",
    "what is to be done, and why",
)
ACTS = {act.key: act for act in (REVIEW, APPROVE, REJECT, ROOT_CAUSE, DISPOSITION)}


def refusal(history: History, decision: Decision, act: Act) -> str | None:
    """Why this cannot be signed now."""
    if decision.audit not in history.seals:
        return "its dossier has not been sealed yet"
    if decision.look and act not in (REVIEW, DISPOSITION):
        return "it is a monitoring audit, which decides no release"
    if act in (APPROVE, ROOT_CAUSE) and decision.verdict != "pass":
        return f"its verdict is {decision.verdict}, and no signature makes that a pass"
    if act is DISPOSITION and decision.verdict != "inconclusive":
        return f"a disposition is for an inconclusive result, and this verdict is {decision.verdict}"
    if act is ROOT_CAUSE and not failed_before(history, decision):
        return "no failed attempt came before it"
    if act in (APPROVE, ROOT_CAUSE, DISPOSITION) and _is_superseded(history, decision):
        return "a later audit of this version has taken its place"
    if act is APPROVE and (why := overtaken(history, decision)):
        return why
    if act is APPROVE and lacks_root_cause(history, decision):
        return "it follows a failed attempt, whose root cause must be signed first"
    return None


def obstacle(history: History, decision: Decision, *, accounts: bool = True, baselines: bool = True) -> str | None:
    """Why a pass is not cleared for release. `baselines` is off for an older version that is merely still in use."""
    found = find_obstacle(history, decision, accounts=accounts, baselines=baselines)
    return found[1] if found else None


def find_obstacle(
    history: History, decision: Decision, *, accounts: bool, baselines: bool
) -> tuple[ObstacleKind, str] | None:
    """The first thing that stands against a pass: its kind, and its words."""
    if decision.verdict != "pass" or decision.look:
        return None
    if (ruling := last_ruling(history, decision)) and ruling.meaning == "rejected":
        return "rejected", f"it passed, but {ruling.name} signed it as rejected"
    if why := overtaken(history, decision, baselines=baselines):
        return "stale", why
    if awaits_second_person(history, decision):
        return "second person", UNCONFIRMED
    if lacks_root_cause(history, decision, accounts=accounts):
        return "root cause", "it passed after a failed attempt, and no root cause has been recorded"
    if _rejection_stands(history, decision):
        return (
            "signature",
            "it passed, but an earlier attempt was signed as rejected, so it needs an officer's approval",
        )
    if ruling or keeps_approval(history, decision):
        return None
    if any(plan.release.signature for plan in (history.approval(decision.plan).plan, history.approvals[-1].plan)):
        return "signature", "it passed, and its plan requires an officer's approval, which has not been signed"
    return None


def overtaken(history: History, decision: Decision, *, baselines: bool = True) -> str | None:
    """What has happened since a pass that no signature can answer, but only another audit."""
    if changed_since(history, decision):
        return CHANGED
    if differed := contradiction(history, decision):
        return f"it passed, but as version {differed.version.version} the same model differed from its makers' outputs"
    position = history.entries[decision.audit].position
    for later in as_counted(history).decisions:
        same = later.fingerprint == decision.fingerprint and later.version.version != decision.version.version
        if same and later.verdict == "fail" and history.entries[later.audit].position > position:
            return f"it passed, but the same model has since failed as version {later.version.version}"
    if baselines and (baseline := uncompared(history, decision)):
        return f"it passed, but has not been compared with version {baseline.version}, {baseline.chosen_as}"
    return FED_OTHERWISE if may_have_been_misfed(history, decision) else None


def failed_before(history: History, decision: Decision) -> list[Decision]:
    """The earlier attempts that a root cause answers for."""
    if decision.look:
        return []
    earlier = _earlier(history, decision)
    return [
        each
        for each in earlier
        if each.verdict == "fail"
        or _was_only_repeated(each, decision, earlier)
        or is_unexplained(each, decision, earlier)
    ]


def _earlier(history: History, decision: Decision) -> list[Decision]:
    """The attempts at this version number, and at the same model under any other."""
    position, alike = history.entries[decision.audit].position, _alike(history, decision)
    return [
        each
        for each in history.decisions
        if (each.version.version == decision.version.version or each.audit in alike)
        and history.entries[each.audit].position < position
    ]


def _alike(history: History, decision: Decision) -> set[str]:
    """The audits of the same model."""
    twins = [
        each
        for each in (decision, *history.decisions)
        if each.fingerprint == decision.fingerprint or each.gave_same_outputs(decision)
    ]
    return {each.audit for each in (*twins, *audits_of_model(history, decision.version))}


def _was_only_repeated(attempt: Decision, decision: Decision, earlier: list[Decision]) -> bool:
    """Whether complete figures were inconclusive, and the first pass came of asking again with nothing changed."""
    if attempt.verdict != "inconclusive" or decision.rows_of:
        return False
    # A review asks nothing again, unless it is the labelling of a second sitting.
    if (review := decision.review) and not (review.labelled and attempt.review and attempt.review.of != review.of):
        return False
    alike = [each for each in earlier if (each.fingerprint, each.plan) == (decision.fingerprint, decision.plan)]
    undecided = any(
        result.outcome == "inconclusive" and result.criterion.decides and not result.reason
        for result in attempt.assessment.rulings
        if result.comparisons and result.comparisons[0].worst is None and result.comparisons[0].estimate.n
    )
    first_pass = attempt in alike and all(each.verdict != "pass" for each in alike)
    return undecided and first_pass and attempt.baselines == decision.baselines


def lacks_root_cause(history: History, decision: Decision, *, accounts: bool = True) -> bool:
    """Whether the same model has failed, under any number, with no root cause since. One answers for all before it.

    Where officers can sign, other bytes under a number that has failed need one too.
    """
    failed, alike = {each.audit for each in failed_before(history, decision)}, _alike(history, decision)
    for attempt in (decision, *reversed(_earlier(history, decision))):
        same = attempt.audit in alike
        if (attempt.verdict == "fail" or attempt.audit in failed) and (same or accounts):
            return True
        signed = any(each.subject == "root cause" for each in history.signatures.get(attempt.audit, ()))
        if same and (signed or attempt.audit in history.root_causes):
            return False
    return False


def _rejection_stands(history: History, decision: Decision) -> bool:
    """A new dossier starts unsigned, but shakes no rejection off: only a later approval of these very bytes does."""
    rulings = [
        ruling
        for attempt in (*_earlier(history, decision), decision)
        if (ruling := last_ruling(history, attempt))
        and (ruling.meaning == "rejected" or attempt.fingerprint == decision.fingerprint)
    ]
    # Times are whole seconds, and in a tie the rejection stands.
    return bool(rulings) and max((each.at, each.meaning == "rejected") for each in rulings)[1]


def _is_superseded(history: History, decision: Decision) -> bool:
    return history.repeats(decision)[-1].audit != decision.audit
