"""Refusing amended test data whose dossiers, beside an earlier plan's, would give a rare class's count away.

One set's dossiers show a total that holds the rare class, and the other's show the rest of that total. If the rest is
unchanged, the difference is the hidden count. A plan is refused whenever that difference is from 1 to 9, right or
wrong. The rule thus goes by what the dossiers show, and an approval tells their reader nothing more.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from compliance.gate import wording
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
    for approval in sets.values():
        if (then := _classes_of(approval, kept)) is None or not then.classes:
            continue
        for heading, total in (*_given_away(then, now), *_given_away(now, then)):
            rest = wording.listing([f"“{each}”" for each in total.headings if each != heading])
            raise InputError(
                draft.plan.data.test,
                f"under {SMALLEST_COUNT} patients are in, or outside, “{heading}” here or in the test data of plan "
                f"{approval.number}, and so little else differs that the two plans' dossiers would give their number",
                f"Also add, or leave out, {SMALLEST_COUNT} or more other cases{f' of {rest}' * bool(rest)}. "
                "Give no numbers in the amendment's reason.",
            )


def _as_read(approval: Approval) -> tuple[str, str]:
    task = approval.plan.task
    return set_of(approval), task.spec.model_dump_json(exclude=set(task.OWN_KEYS)) if task else ""


def _classes_of(approval: Approval, kept: Callable[[str, str], bytes]) -> RareClasses | None:
    if task := approval.plan.task:
        with suppress(InputError, IntegrityError):  # approving a plan is the remedy for a lost copy
            return RareClasses.of(ApprovedInputs(approval, kept).test_as_written, task)
    return None


def _given_away(hiding: RareClasses, other: RareClasses) -> Iterator[tuple[str, _Total]]:
    for heading, inside in hiding.rare.items():
        ours, theirs = _side(hiding, heading, inside), _side(other, heading, inside)
        for total in _totals(hiding, heading):
            before, after = total.cases(hiding), total.cases(other)
            if not (before[ours].all() and after[theirs].all()):
                continue
            if total.needs.isdisjoint(other.hidden):
                tells = 0 < before.sum() - (after & ~theirs).sum() < SMALLEST_COUNT
            else:  # between two hidden counts, only the step from 1 to 9 leaves no doubt
                tells = heading in other.rare and after.sum() - before.sum() == SMALLEST_COUNT - 2
            if tells:
                yield heading, total


def _totals(test: RareClasses, heading: str) -> Iterator[_Total]:
    """The whole set, the classes hidden together, and each shown class, which may be a wider finding."""
    yield _Total((), {heading})
    if partners := set(test.pool) - {heading}:
        yield _Total(test.pool, partners)
    for each in (each.heading for each in test.classes if each.heading not in test.hidden):
        yield _Total([each], {heading, each})


def _side(test: RareClasses, heading: str, inside: bool) -> Flags:
    """The cases in a class, or outside it. There are neither if the plan has no such class."""
    found = (each.cases == inside for each in test.classes if each.heading == heading)
    return next(found, np.zeros_like(test.classes[0].cases))
