"""Which versions a candidate is compared with."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from compliance.plan import Plan, Role
from compliance.records.deployments import Deployment, current
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.snapshot import once
from compliance.records.standing import as_counted
from compliance.records.version_order import Identity, order_of
from evidence.records.versions import Version


@dataclass(frozen=True)
class Choice:
    """A version chosen as a baseline, and why."""

    version: str
    fingerprint: str | None
    chosen_as: str
    decision: Decision | None = None
    """Absent for a version that was never audited."""
    problem: str | None = None
    binding: bool = True
    """Whether a pass that was not compared with it stops being cleared."""

    @property
    def identity(self) -> Identity:
        return self.version, self.fingerprint


def choose(plan: Plan, history: History, candidate: Version, *, routine: bool = False) -> dict[Role, Choice]:
    """The baselines that the plan's criteria ask for. A role is left out only if the candidate is the model's first.

    The version in use keeps the baselines that it had when it was put into use. So does, in a `routine` re-audit, an
    older one that is in use beside it, which would otherwise fail for not matching its successor.
    """
    history = as_counted(history)
    then = _before_its_use(history, candidate, routine)
    original = _original(plan, then, candidate)
    previous = _in_use(then) or _last_passed(then, candidate) or _stand_in(plan, then, original)
    chosen: dict[Role, Choice | None] = {"previous": previous, "original": original}
    found: dict[Role, Choice] = {}
    for role in (role for role in chosen if any(each.no_worse_than == role for each in plan.criteria)):
        if (choice := chosen[role]) is None and (choice := _last_resort(plan, history, then, candidate, role)):
            choice = replace(choice, binding=then is history)
        if choice := choice or _former_self(plan, history, candidate, routine):
            found[role] = choice if then is history else _as_known_now(history, choice)
    return found


def is_original(plan: Plan, history: History, candidate: Version) -> bool:
    """Whether it is the original or, where the plan names none, would become so by passing."""
    history = as_counted(history)
    if plan.original is None and not any(decision.verdict == "pass" for decision in history.decisions):
        # Whatever follows a version that reached patients is a change to it.
        return all(each.version == candidate.version for each in _before_its_use(history, candidate).deployments)
    return _original(plan, history, candidate) is None


def _before_its_use(history: History, candidate: Version, routine: bool = False) -> History:
    """The history up to when the candidate was put into use, if it is in use; else all of it."""
    while True:
        deployments = history.deployments
        running = [each for each in deployments if each.end is None] if routine else [current(deployments)]
        own = [each for each in running if each and _is_candidate(_deployed(history, each, ""), candidate)]
        if not own:
            return history
        history = history.before(own[0].start)  # it may have been both released and given the alias


def _in_use(history: History) -> Choice | None:
    if (deployment := current(history.deployments)) is None:
        return None
    why = "the version in use, by the registry's alias" if deployment.by_alias else "the version in use"
    return _deployed(history, deployment, why)


def _last_passed(history: History, candidate: Version) -> Choice | None:
    return _latest_earlier(history, _passed(history), candidate, "the latest earlier version that passed")


@once
def _passed(history: History) -> dict[Identity, Decision]:
    standing = {(d.version.version, d.fingerprint): d for d in history.decisions if d.verdict != "invalid"}
    return {identity: decision for identity, decision in standing.items() if decision.verdict == "pass"}


def _stand_in(plan: Plan, history: History, original: Choice | None) -> Choice | None:
    """Without one, a version could dodge the comparison by being the first audited, or by a low number."""
    standing = _standing(history, original.identity) if original else None
    if original is None or standing is None or standing.verdict != "fail":
        return original
    if all(plan.is_anchored(criterion) for criterion in plan.criteria if criterion.no_worse_than == "previous"):
        return None
    return replace(original, problem="no version has passed, the original failed, and there is no absolute limit")


def _original(plan: Plan, history: History, candidate: Version) -> Choice | None:
    if plan.original is None:
        first = next((decision for decision in history.decisions if decision.verdict == "pass"), None)
        choice = _audited(first, "the first version that passed") if first else None
    elif attempts := history.attempts.get(plan.original):
        # Bytes swapped in later under that number are not the original.
        first = next((decision for decision in attempts if decision.verdict != "invalid"), attempts[-1])
        first = next((decision for decision in attempts if decision.verdict == "pass"), first)
        choice = _audited(first, "the original that the plan names")
    else:
        choice = Choice(plan.original, None, "the original that the plan names")
    if choice and choice.version == candidate.version and choice.decision and choice.decision.verdict == "invalid":
        return None  # the original itself, sent again after a damaged upload
    return None if choice is None or _is_candidate(choice, candidate) else choice


def _last_resort(plan: Plan, history: History, then: History, candidate: Version, role: Role) -> Choice | None:
    """What keeps a candidate from counting as the first: a version that reached patients, passed late, or may yet."""
    if plan.original == candidate.version:
        return None
    passes = _passes(then, candidate)
    earlier = then.before(then.entries[passes[0].audit].position) if passes else then
    used = [_deployed(history, each, "a version that was in use before it") for each in earlier.deployments]
    if used := [each for each in used if not _is_candidate(each, candidate)]:
        return used[-1 if role == "previous" else 0]
    late = _last_passed(history, candidate) if role == "previous" or not passes else None
    return late or _awaited(history, candidate)


def _awaited(history: History, candidate: Version) -> Choice | None:
    """An earlier version whose audit an outage spoiled. Once it is measured, it may prove the better one."""
    last = {(decision.version.version, decision.fingerprint): decision for decision in history.decisions}
    judged = {(each.version.version, each.fingerprint) for each in history.decisions if each.verdict != "invalid"}
    waiting: dict[Identity, Decision] = {
        identity: decision
        for identity, decision in last.items()
        if decision.outage and identity not in judged and decision.version.version != candidate.version
    }
    choice = _latest_earlier(history, waiting, candidate, "an earlier version, yet to be measured")
    return choice and replace(
        choice,
        problem=f"an outage kept version {choice.version} from being measured; audit it, or name another `original`",
    )


def _former_self(plan: Plan, history: History, candidate: Version, routine: bool) -> Choice | None:
    """An endpoint's first pass, for a re-audit that would otherwise pass a changed model for want of a baseline."""
    if not candidate.endpoint:
        return None
    causes = {each.cause for each in history.reaudits.values() if each.version == candidate.version}
    unguarded = any(each.no_worse_than and each.decides and not plan.is_anchored(each) for each in plan.criteria)
    passes = _passes(history, candidate)
    if not ("change" in causes or (causes and unguarded)):
        # A person's repeat replaces the rows that successors are held to, so it must be as good as those were.
        passes = [each for each in passes if not routine and _asks_the_same(history, each.plan)]
    return replace(_audited(passes[0], "this version when it first passed"), binding=False) if passes else None


def _asks_the_same(history: History, plan: int) -> bool:
    then, now = history.approval(plan), history.approvals[-1]
    return (then.files, then.plan.audits, then.plan.seed) == (now.files, now.plan.audits, now.plan.seed)


def _latest_earlier(
    history: History, among: Mapping[Identity, Decision], candidate: Version, why: str
) -> Choice | None:
    latest = order_of(history).latest_before((candidate.version, candidate.fingerprint), among)
    return _audited(among[latest], why) if latest else None


def _audited(decision: Decision, why: str) -> Choice:
    return Choice(decision.version.version, decision.fingerprint, why, decision)


def _deployed(history: History, deployment: Deployment, why: str) -> Choice:
    return _as_known_now(history, Choice(deployment.version, deployment.fingerprint, why))


def _as_known_now(history: History, choice: Choice) -> Choice:
    """With the version's results, if it has been audited since it was chosen."""
    if choice.decision and choice.decision.verdict != "invalid":
        return choice
    decision = _standing(history, choice.identity)
    return replace(choice, fingerprint=decision.fingerprint, decision=decision) if decision else choice


def _standing(history: History, identity: Identity) -> Decision | None:
    """The last word on these bytes or, if they are unknown, on the first audited. An invalid audit says least."""
    version, fingerprint = identity
    attempts = history.attempts.get(version, [])
    same = [decision for decision in attempts if decision.fingerprint == (fingerprint or attempts[0].fingerprint)]
    return next((decision for decision in reversed(same) if decision.verdict != "invalid"), same[-1] if same else None)


def _passes(history: History, version: Version) -> list[Decision]:
    attempts = history.attempts.get(version.version, ())
    return [each for each in attempts if each.verdict == "pass" and each.fingerprint == version.fingerprint]


def _is_candidate(choice: Choice, candidate: Version) -> bool:
    return choice.version == candidate.version and choice.fingerprint in {None, candidate.fingerprint}
