"""Verdicts that have been overtaken. A pass is a statement about a model as it was run, and about its baselines."""

from compliance.gate.results import CriterionResult
from compliance.plan import Role
from compliance.records.baselines import Choice, choose
from compliance.records.deployments import current
from compliance.records.differences import contradiction
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.standing import as_counted, changed_since
from compliance.records.version_order import order_of

ROLLBACK = "To roll back to it, first withdraw version {}. `vigil audit --again` compares the two."
FED_OTHERWISE = "it passed under an earlier release of vigil, which may not have fed it as it was trained"


def may_have_been_misfed(history: History, decision: Decision) -> bool:
    """Whether vigil ran the model on a table before it fed cells as they were learned, and recorded `sameness`."""
    was_run = decision.version.artifact or decision.version.endpoint
    return decision.sameness is None and bool(was_run and history.plan_of(decision).data)


def uncompared(history: History, decision: Decision) -> Choice | None:
    """A baseline that this version has now, and that this decision did not compare it with."""
    plans = [history.plan_of(decision)]
    if not _is_in_use(history, decision):  # one that is yet to be released also owes what an amendment has brought
        plans.append(history.approvals[-1].plan)
    for plan in plans:
        roles = {each.no_worse_than for each in plan.criteria if each.no_worse_than and each.decides}
        for role, choice in choose(plan, history, decision.version).items() if roles else ():
            if role in roles and choice.binding and not _was_compared(history, decision, role, choice):
                return choice
    return None


def successor(history: History, decision: Decision) -> str | None:
    """The version in use, if it replaced this one. Compared with it, this one would fail for being the older."""
    newest, version = current(history.deployments), decision.version.version
    if newest is None or newest.version == version or all(each.version != version for each in history.deployments):
        return None
    earlier = order_of(history).precedes((version, decision.fingerprint), (newest.version, newest.fingerprint))
    return newest.version if earlier or _is_in_use(history, decision) else None


def is_stale(history: History, decision: Decision) -> bool:
    """Whether auditing the version again could give another verdict. A fail is never taken back so."""
    if changed_since(history, decision) or contradiction(history, decision):
        return False  # its rows are another model's, and a whole audit is owed
    if decision.verdict == "pass" and may_have_been_misfed(history, decision):
        # An address may by now serve another model, so a person says when to ask it again.
        return decision.version.endpoint is None
    if decision.verdict == "pass":
        return uncompared(history, decision) is not None
    if decision.verdict != "inconclusive" or all(each.outcome != "inconclusive" for each in _comparisons(decision)):
        return False
    return uncompared(history, decision) is not None or _has_its_baseline_now(history, decision)


def due_for_comparison(history: History) -> dict[str, Decision]:
    """By version, the stale verdicts that vigil takes up unasked.

    A version that a later one has replaced is left alone: it would fail for being the older, and alert for nothing.
    """
    counted, order = as_counted(history), order_of(history)
    newest = current(history.deployments) or next(reversed(history.deployments), None)
    running = {each.version for each in history.deployments if each.end is None}

    def is_replaced(decision: Decision) -> bool:
        version = decision.version.version
        if newest is None or version == newest.version or _unmeasured(decision):
            return False
        earlier = order.precedes((version, decision.fingerprint), (newest.version, newest.fingerprint))
        return earlier or version in running

    latest = {version: attempts[-1] for version, attempts in counted.attempts.items()}
    return {version: each for version, each in latest.items() if not is_replaced(each) and is_stale(history, each)}


def _is_in_use(history: History, decision: Decision) -> bool:
    return any(each.end is None and each.version == decision.version.version for each in history.deployments)


def _comparisons(decision: Decision) -> list[CriterionResult]:
    return [each for each in decision.assessment.rulings if each.criterion.no_worse_than and each.criterion.decides]


def _unmeasured(decision: Decision) -> set[str]:
    """The baselines that gave no figure to compare with."""
    return {
        ruling.baseline
        for ruling in _comparisons(decision)
        if ruling.baseline and ruling.outcome == "inconclusive"
        if not ruling.comparisons or ruling.comparisons[0].estimate.value is None
    }


def _incomplete(decision: Decision) -> set[str]:
    """The baselines of comparisons that missing rows may have left undecided."""
    undecided = [each for each in _comparisons(decision) if each.outcome == "inconclusive" and each.comparisons]
    return {each.baseline for each in undecided if each.baseline and each.comparisons[0].worst}


def _has_its_baseline_now(history: History, decision: Decision) -> bool:
    position = history.entries[decision.audit].position
    return any(
        history.entries[each.audit].position > position and not (each.outage or each.is_comparison)
        for version in _unmeasured(decision) | _incomplete(decision)
        for each in history.attempts.get(version, ())
    )


def _was_compared(history: History, decision: Decision, role: Role, choice: Choice) -> bool:
    if decision.baselines.get(role) != choice.version:
        return False
    differed = choice.decision and contradiction(history, choice.decision)
    if differed and history.entries[differed.audit].position > history.entries[decision.audit].position:
        return False  # the figures that it was compared with may not be that version's
    fingerprint = decision.baseline_fingerprints.get(role)
    if not decision.baseline_fingerprints:  # then it was what that number stood for at the time
        then = history.before(history.entries[decision.audit].position).latest(choice.version)
        fingerprint = then.fingerprint if then else None
    return None in {fingerprint, choice.fingerprint} or fingerprint == choice.fingerprint
