"""Refusing amended test data whose dossiers, beside an earlier plan's, would give a rare class's count away.

One set's dossiers show a total that holds the rare class, and the other's show the rest of that total. If the rest is
unchanged, the difference is the hidden count. A plan is refused whenever that difference is from 1 to 9, right or
wrong. The rule thus goes by what the dossiers show, and an approval tells their reader nothing more.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from compliance.records.events import Approval
from evidence.data.cohorts import Cohort
from evidence.errors import InputError, IntegrityError
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.tasks.base import Flags
from flows.pipeline.grids.past import set_of
from flows.pipeline.inputs import ApprovedInputs
from flows.pipeline.rare_classes import RareClasses


@dataclass(frozen=True)
class _Total:
    """Cases that include a rare class's, and whose number a dossier shows."""

    headings: Sequence[str]
    """The classes that it is the sum of, or none if it is the whole set."""
    needs: set[str]
    """Those that the other set must show for the rest of the total to be known."""

    def cases(self, test: RareClasses) -> Flags:
        parts = [_side(test, heading, inside=True) for heading in self.headings]
        return np.logical_or.reduce(parts) if parts else np.ones_like(test.classes[0].cases)


def check_amended_classes(
    draft: Approval, test: Cohort | None, earlier: Sequence[Approval], kept: Callable[[str, str], bytes]
) -> None:
    """`kept` reads the workspace. Every earlier plan counts, since an audit under it may still be running."""
    if not (test and draft.plan.task and draft.plan.data) or draft.plan.monitors_only:
        return
    if not (now := RareClasses.of(test, draft.plan.task)).classes:
        return
    sets = {_as_read(each): each for each in earlier if not each.plan.monitors_only}
    if _as_read(draft) in sets:  # it was set beside the others when it, or they, came
        return
    read = [(each, then) for each in sets.values() if (then := _classes_of(each, kept)) is not None and then.classes]
    if any(set_of(each) == set_of(draft) and then.sizes() == now.sizes() for each, then in read):
        return  # its dossiers would show no count that is new
    for approval, then in read:
        for hiding, other, where in ((then, now, f"plan {approval.number}"), (now, then, "this plan")):
            for heading, total in _given_away(hiding, other, same_meaning=_meaning(approval) == _meaning(draft)):
                few, many = ("in", "outside") if hiding.rare[heading] else ("outside", "in")
                rest = " or ".join(f"“{each}”" for each in total.headings if each != heading)
                raise InputError(
                    draft.plan.data.test,
                    f"under {SMALLEST_COUNT} test patients of {where} are {few} “{heading}”, and this plan is "
                    f"otherwise so like plan {approval.number} that the two plans' dossiers would give their number",
                    f"Also add, or leave out, {SMALLEST_COUNT} or more patients who are "
                    f"{f'in {rest} and ' * bool(rest)}{many} “{heading}”. Give no numbers in the amendment's reason.",
                )


def _as_read(approval: Approval) -> tuple[str, str]:
    task = approval.plan.task
    return set_of(approval), task.spec.model_dump_json(exclude=set(task.OWN_KEYS)) if task else ""


def _classes_of(approval: Approval, kept: Callable[[str, str], bytes]) -> RareClasses | None:
    if task := approval.plan.task:
        with suppress(InputError, IntegrityError):  # approving a plan is the remedy for a lost copy
            return RareClasses.of(ApprovedInputs(approval, kept).test_as_written, task)
    return None


def _meaning(approval: Approval) -> dict[str, object]:
    """The keys by which a class may be other cases than before, under the same heading."""
    return approval.plan.data.model_dump(include={"label", "positive"}) if approval.plan.data else {}


def _given_away(hiding: RareClasses, other: RareClasses, *, same_meaning: bool) -> Iterator[tuple[str, _Total]]:
    # A class with a new name or meaning may be any part of a total, and so may all that is outside it.
    known = {*other.hidden, *(hiding.sizes() if same_meaning else ())}
    new = [side for each in other.classes if each.heading not in known for side in (each.cases, ~each.cases)]
    for heading, inside in hiding.rare.items():
        ours, theirs = _side(hiding, heading, inside), _side(other, heading, inside)
        for total in _totals(hiding, heading):
            before, after = total.cases(hiding), total.cases(other)
            if not before[ours].all():
                continue
            is_shown = total.needs.isdisjoint(other.hidden) and after[theirs].all()
            rests = [*new, after & ~theirs] if is_shown else new
            differences = [each for rest in rests for each in _less(hiding, before, other, rest)]
            # Between two hidden counts, only the step from 1 to 9 leaves no doubt.
            widest_step = heading in other.rare and SMALLEST_COUNT - 2 in _less(other, after, hiding, before)
            if widest_step or any(0 < each < SMALLEST_COUNT for each in differences):
                yield heading, total


def _less(test: RareClasses, cases: Flags, other: RareClasses, theirs: Flags) -> tuple[int, int]:
    """The difference in cases, and in patients. A dossier shows both, and a few patients may have many cases."""
    return int(cases.sum() - theirs.sum()), test.holders(cases) - other.holders(theirs)


def _totals(test: RareClasses, heading: str) -> Iterator[_Total]:
    """Each shown class, which may be a wider finding, the classes hidden together, and the whole set.

    The whole set is last, since patients who are added to a part are added to it too.
    """
    for each in (each.heading for each in test.classes if each.heading not in test.hidden):
        yield _Total([each], {heading, each})
    if test.rare[heading] and (partners := set(test.pool) - {heading}):
        yield _Total(test.pool, partners)
    yield _Total((), {heading})


def _side(test: RareClasses, heading: str, inside: bool) -> Flags:
    """The cases in a class, or outside it. There are neither if the plan has no such class."""
    found = (each.cases == inside for each in test.classes if each.heading == heading)
    return next(found, np.zeros_like(test.classes[0].cases))
