"""What follows once a model has differed from its version's `expected` outputs. No other file or number undoes it."""

from collections.abc import Hashable, Iterable

from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.snapshot import once
from evidence.records.versions import Version


def of_same_model(decisions: Iterable[Decision], version: Version, outputs: str | None = None) -> list[Decision]:
    """The audits of this model, and before the first of them, those of its weights when fed or read otherwise.

    So a new `preprocess`, `activation` or `output` sheds no past, and a bad one that is tried later costs none.
    Nor does another file, if it gives the same `outputs`.
    """
    found, is_new = [], True
    for each in decisions:
        same = each.version.is_same_model(version) or (outputs is not None and each.outputs == outputs)
        if same or (is_new and each.version.has_same_weights(version)):
            found.append(each)
        is_new = is_new and not same
    return found


def audits_of_model(history: History, version: Version) -> list[Decision]:
    """`of_same_model` in a whole history. Comparing two endpoints takes hashing, so only the likely ones are."""
    return of_same_model(_by_source(history).get(_source(version), ()), version)


@once
def _by_source(history: History) -> dict[Hashable, list[Decision]]:
    found: dict[Hashable, list[Decision]] = {}
    for decision in history.decisions:
        found.setdefault(_source(decision.version), []).append(decision)
    return found


def _source(version: Version) -> Hashable:
    """Versions with the same weights agree in this."""
    file = version.artifact or version.predictions
    return file.sha256 if file else (version.endpoint, frozenset(version.components.items()))


def standing_difference(history: History, version: Version) -> Decision | None:
    """The audit in which this model last differed, unless one since has shown sameness."""
    for decision in reversed(audits_of_model(history, version)):
        if differed(decision) or shown(decision):
            return decision if differed(decision) else None
    return None


def contradiction(history: History, decision: Decision) -> Decision | None:
    """The audit that shows that this one's figures may not be of the makers' model: itself, or a later one."""
    if shown(decision):
        return None
    version = decision.version
    for other in reversed(history.decisions):
        # Under another number, an address may by then have served another model.
        same = other.version.version == version.version or not version.endpoint
        if same and differed(other) and other.version.is_same_model(version):
            return other
        if other.audit == decision.audit:
            break
    return None


def is_unexplained(attempt: Decision, decision: Decision, earlier: Iterable[Decision]) -> bool:
    """Whether an attempt differed from outputs that the decision's model has never matched, but were swapped."""
    if not differed(attempt):
        return False
    ours = decision.version
    is_ours = ours.is_same_model if attempt.version.is_same_model(ours) else ours.has_same_weights
    return not any(
        shown(each) and each.version.expected == attempt.version.expected and is_ours(each.version)
        for each in (*earlier, decision)
    )


def differed(decision: Decision) -> bool:
    return bool(decision.sameness and decision.sameness.outcome == "differs" and decision.version.expected)


def shown(decision: Decision) -> bool:
    return bool(decision.sameness and decision.sameness.outcome == "shown")
