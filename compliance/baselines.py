"""Which versions a candidate is compared with."""

import re
from dataclasses import dataclass, replace

from compliance.events import Decision
from compliance.history import History
from compliance.plan import Plan, Role
from compliance.standing import as_counted
from evidence.versions import Version, natural_key

_NUMBERED = re.compile(r"v?[0-9]+([._-][0-9]+)*", re.IGNORECASE)


@dataclass(frozen=True)
class Choice:
    version: str
    chosen_as: str
    decision: Decision | None = None
    """Absent for a version that the plan or an alias names but that was never audited."""
    problem: str | None = None


def choose(plan: Plan, history: History, candidate: Version, aliased: str | None = None) -> dict[Role, Choice]:
    """The baselines that the plan's criteria ask for. A role is left out when no version can fill it."""
    history = as_counted(history)
    original = _original(plan, history, candidate)
    previous = _in_use(history, candidate, aliased) or _last_passed(history, candidate)
    previous = previous or _stand_in(plan, history, original)
    chosen: dict[Role, Choice | None] = {"previous": previous, "original": original}
    if itself := _former_self(plan, history, candidate):
        chosen = {role: choice or itself for role, choice in chosen.items()}
    wanted = {criterion.no_worse_than for criterion in plan.criteria}
    return {role: choice for role, choice in chosen.items() if choice and role in wanted}


def is_original(plan: Plan, history: History, candidate: Version) -> bool:
    """Whether it is the original or, where the plan names none, would become so by passing."""
    history = as_counted(history)
    if plan.original is None and not any(decision.verdict == "pass" for decision in history.decisions):
        # Whatever follows a version that reached patients is a change to it.
        return all(use.version == candidate.version for use in history.uses)
    return _original(plan, history, candidate) is None


def _former_self(plan: Plan, history: History, candidate: Version) -> Choice | None:
    """An endpoint's first pass, for a re-audit that would otherwise pass a changed model for want of a baseline."""
    causes = {each.cause for each in history.reaudits.values() if each.version == candidate.version}
    unguarded = any(each.no_worse_than and each.decides and not plan.is_anchored(each) for each in plan.criteria)
    if not (candidate.endpoint and ("change" in causes or (causes and unguarded))):
        return None
    first = next(iter(_passes(history, candidate)), None)
    return Choice(candidate.version, "this version when it first passed", first) if first else None


def _passes(history: History, version: Version) -> list[Decision]:
    attempts = history.attempts.get(version.version, ())
    return [each for each in attempts if each.verdict == "pass" and each.fingerprint == version.fingerprint]


def _stand_in(plan: Plan, history: History, original: Choice | None) -> Choice | None:
    """Without one, a version could dodge the comparison by being the first audited, or by a low number."""
    standing = (
        _standing(history, original.version, original.decision.fingerprint) if original and original.decision else None
    )
    if original is None or standing is None or standing.verdict != "fail":
        return original
    if all(plan.is_anchored(criterion) for criterion in plan.criteria if criterion.no_worse_than == "previous"):
        return None
    return replace(original, problem="no version has passed, the original failed, and there is no absolute limit")


def _original(plan: Plan, history: History, candidate: Version) -> Choice | None:
    if plan.original is None:
        first = next((decision for decision in history.decisions if decision.verdict == "pass"), None)
        choice = Choice(first.version.version, "the first version that passed", first) if first else None
    elif attempts := history.attempts.get(plan.original):
        # Bytes swapped in later under that number are not the original.
        first = next((decision for decision in attempts if decision.verdict != "invalid"), attempts[-1])
        first = next((decision for decision in attempts if decision.verdict == "pass"), first)
        choice = Choice(plan.original, "the original that the plan names", first)
    else:
        choice = Choice(plan.original, "the original that the plan names")
    if choice and choice.version == candidate.version and choice.decision and choice.decision.verdict == "invalid":
        return None  # the original itself, sent again after a damaged upload
    return None if choice is None or _is_candidate(choice, candidate) else choice


def _in_use(history: History, candidate: Version, aliased: str | None) -> Choice | None:
    recorded = [(use.version, use.fingerprint, "the version in use") for use in reversed(history.in_use())]
    if aliased:
        recorded.append((aliased, None, "the version in use, by the registry's alias"))
    # Where several are in use, a routine re-audit would otherwise fail the older for not matching its successor.
    routine = _passes(history, candidate) and any(e.version == candidate.version for e in history.reaudits.values())
    for version, fingerprint, why in recorded:
        if routine and _precedes(candidate.version, version, history):
            continue
        choice = Choice(version, why, _standing(history, version, fingerprint))
        if choice.decision is None:
            # A backlog is audited oldest first, and the alias may point at a version still to come.
            usable = _precedes(version, candidate.version, history)
        else:
            usable = choice.decision.verdict in {"pass", "inconclusive"}
        if usable and not _is_candidate(choice, candidate):
            return choice
    return None


def _last_passed(history: History, candidate: Version) -> Choice | None:
    standing = {(d.version.version, d.fingerprint): d for d in history.decisions if d.verdict != "invalid"}
    best = None
    for (version, _), decision in standing.items():
        choice = Choice(version, "the latest earlier version that passed", decision)
        earlier = version == candidate.version or _precedes(version, candidate.version, history)
        eligible = decision.verdict == "pass" and earlier and not _is_candidate(choice, candidate)
        if eligible and (best is None or not _precedes(version, best.version, history)):
            best = choice
    return best


def _standing(history: History, version: str, fingerprint: str | None) -> Decision | None:
    """The last word on these bytes, or on the version's latest. An invalid audit says nothing about the model."""
    attempts = history.attempts.get(version, [])
    if not attempts:
        return None
    same = [decision for decision in attempts if decision.fingerprint == (fingerprint or attempts[-1].fingerprint)]
    return next((decision for decision in reversed(same) if decision.verdict != "invalid"), same[-1] if same else None)


def _is_candidate(choice: Choice, candidate: Version) -> bool:
    same_bytes = choice.decision is None or choice.decision.fingerprint == candidate.fingerprint
    return choice.version == candidate.version and same_bytes


def _precedes(first: str, second: str, history: History) -> bool:
    """Numbers tell the order of registration. For other names, such as commit hashes, the ledger does."""
    if _NUMBERED.fullmatch(first) and _NUMBERED.fullmatch(second):
        return natural_key(first.lstrip("vV")) < natural_key(second.lstrip("vV"))

    def first_audited(version: str) -> float:
        attempts = history.attempts.get(version)
        return history.entries[attempts[0].audit].position if attempts else float("inf")

    return first != second and first_audited(first) <= first_audited(second)
