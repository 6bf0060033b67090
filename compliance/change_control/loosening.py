"""Limits that were loosened after a version had not passed.

Every later plan is compared with the one under which that happened, so small steps add up. Any limit counts, and not
only the one that was missed: a lower specificity buys sensitivity.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from operator import attrgetter

from compliance.change_control.amendments import demand, file_name, form, is_image, successors
from compliance.change_control.modifications import key
from compliance.criterion import Criterion
from compliance.events import Approval, Decision
from compliance.plan import Plan
from evidence.records import Record

_LOOSER_WHEN_HIGHER = {"min_group", "max_error_rate", "monitoring.silence", "monitoring.every"}
_MOVES_THE_MARK = ("original", "in_use_alias", "seed", "agents.attacker")
"""These have no looser side, but a change gives a version that did not pass another draw."""
_OF_DATA = ("label", "positive", "negative", "threshold", "threshold_range", "patient", "missing_values")
_OF_MONITORING = (
    *("window", "reference", "threshold", "outcomes_within", "ignore_overdue", "features", "subgroups", "categorical"),
    *("scores", "lower_is_riskier", "label", "positive", "negative", "patient", "version_column", "sample"),
)
_ENDINGS = {"fail": "failed", "inconclusive": "was inconclusive", "invalid": "had an invalid audit"}


class Loosening(Record):
    plan: int
    """The first that had it."""
    what: str
    after: str
    """The result that it followed."""


def loosenings(approvals: Sequence[Approval], decisions: Sequence[Decision]) -> tuple[Loosening, ...]:
    """Oldest first. One that was undone stays, since versions may have passed by it."""
    found: dict[tuple[int, str], Loosening] = {}
    for (number, old), in_use in product(enumerate(approvals[:-1], 1), (False, True)):
        setbacks = [e for e in decisions if e.plan == number and e.verdict != "pass" and bool(e.look) == in_use]
        if not setbacks:
            continue
        worst = min(reversed(setbacks), key=lambda each: list(_ENDINGS).index(each.verdict))
        after = f"version {worst.version.version} {_ENDINGS[worst.verdict]}{' in use' * in_use} under plan {number}"
        missed = {
            ruling.criterion.metric
            for setback in setbacks
            for ruling in setback.assessment.rulings
            if ruling.criterion.decides and ruling.outcome in {"fail", "inconclusive"}
        }
        known: set[str] = set()
        for later, new in enumerate(approvals[number:], number + 1):
            if in_use:
                judged = _of_monitoring(old.plan, new.plan, missed)
            else:  # an invalid audit says nothing of the model, so only the rules of validity can be bent to suit it
                judged = iter(()) if worst.verdict == "invalid" else _of_judging(old, new, missed)
            # A pass can be overruled after its plan was amended, and the amendment did not follow from that.
            follows = any(not each.review or each.at <= new.at for each in setbacks)
            for what in (*judged, *_of_validity(old.plan, new.plan, setbacks)):
                if follows and what not in known:
                    found.setdefault((later, what), Loosening(plan=later, what=what, after=after))
                known.add(what)
    return tuple(sorted(found.values(), key=lambda each: each.plan))


def _of_validity(old: Plan, new: Plan, setbacks: Sequence[Decision]) -> Iterator[str]:
    yield from _of_number(old, new, "max_error_rate")
    for audit in old.audits or ():
        if audit not in (new.audits or ()) and any(audit in each.assessment.invalid for each in setbacks):
            yield f"the {audit} audit was removed"


def _of_judging(old: Approval, new: Approval, missed: set[str]) -> Iterator[str]:
    before, after, audits = old.plan, new.plan, {metric.partition(".")[0] for metric in missed}
    yield from _of_criteria(before, after, missed)
    yield from _of_files(old, new, audits)
    yield from _of_gate(before, after)
    for name in (*_MOVES_THE_MARK, *(f"data.{each}" for each in _OF_DATA if before.data and after.data)):
        if attrgetter(name)(before) != attrgetter(name)(after):
            yield f"{name} was changed"
    for audit in sorted(audits):
        was, now = ((plan.audits or {}).get(audit) or {} for plan in (before, after))
        yield from (f"audits.{audit}.{name} was changed" for name in was if now.get(name, was[name]) != was[name])
        if audit in before.plugins and after.plugins.get(audit, before.plugins[audit]) != before.plugins[audit]:
            yield f"the package behind the {audit} audit was changed"
    if before.release.signature and not after.release.signature:
        yield "a release no longer needs a signature"
    if before.data and after.data and (most := before.data.max_uses) and (after.data.max_uses or most + 1) > most:
        yield "data.max_uses was raised or removed"
    if (days := before.schedule.reaudit) and (after.schedule.reaudit or days + 1) > days:
        yield "schedule.reaudit was lengthened or removed"
    if before.schedule.probe and not after.schedule.probe:
        yield "the daily probe was turned off"
    yield from _of_modifications(before, after)


def _of_monitoring(old: Plan, new: Plan, missed: set[str]) -> Iterator[str]:
    if missed:
        yield from _of_criteria(old.in_the_field(), new.in_the_field(), missed)
    elif old.monitoring and not new.monitoring:
        yield "monitoring was removed"
    if old.monitoring and new.monitoring:
        yield from _of_gate(old, new)
        for name in ("monitoring.silence", "monitoring.every", "monitoring.false_alarms"):
            yield from _of_number(old, new, name)
        for name in _OF_MONITORING:
            if getattr(old.monitoring, name) != getattr(new.monitoring, name):
                yield f"monitoring.{name} was changed"


def _of_gate(old: Plan, new: Plan) -> Iterator[str]:
    """What a version is judged by, before its release and in use alike."""
    for name in ("min_group", "confidence", "judging.at_least"):
        yield from _of_number(old, new, name)
    if old.agents.judge != new.agents.judge:
        yield "agents.judge was changed"
    if new.judging.waiver and not old.judging.waiver:
        yield "the judge's qualification was waived"


def _of_criteria(old: Plan, new: Plan, missed: set[str]) -> Iterator[str]:
    pairs = zip(old.criteria, successors(old.criteria, new.criteria)[0], strict=True)
    for before, after in sorted(pairs, key=lambda pair: pair[0].metric not in missed):
        if before.decides and not any(_asks_as_much(each, before) for each in new.criteria):
            if after:
                yield f"{before.metric} went from “{demand(before)}” to “{demand(after)}”"
            else:
                yield f"{before.metric} “{demand(before)}” was removed"


def _asks_as_much(new: Criterion, old: Criterion) -> bool:
    sign = 1 if old.at_least is None else -1
    return (
        form(new) == form(old)
        and new.decides
        and sign * new.limit("lower") <= sign * old.limit("lower")
        and old.each in {None, new.each}
        and new.judge_on in {"interval", old.judge_on}
    )


def _of_number(old: Plan, new: Plan, name: str) -> Iterator[str]:
    before, after = attrgetter(name)(old), attrgetter(name)(new)
    if before != after and (after > before) == (name in _LOOSER_WHEN_HIGHER):
        yield f"{name} went from {before:g} to {after:g}"


def _of_files(old: Approval, new: Approval, audits: set[str]) -> Iterator[str]:
    """By contents, so that a file may be moved or renamed."""
    before, after = old.plan.data, new.plan.data
    if before and after:
        if old.files.get(f"file:{before.test}") != new.files.get(f"file:{after.test}"):
            yield "the test data were changed"
        if audits - {"performance"} and old.files.get(f"file:{before.train}") != new.files.get(f"file:{after.train}"):
            yield "the training data were changed"
        return
    kept = set(new.files.values())
    for name, hashed in old.files.items():
        if hashed not in kept:
            yield "images were changed or removed" if is_image(name) else f"{file_name(name)} was changed or removed"


def _of_modifications(old: Plan, new: Plan) -> Iterator[str]:
    permitted = {key(each.id): each.description for each in old.modifications}
    if permitted and not new.modifications:
        yield "the list of permitted modifications was removed"
    for each in new.modifications if permitted else ():
        if permitted.get(key(each.id)) != each.description:
            yield f"modification {each.id} was {'reworded' if key(each.id) in permitted else 'added'}"
