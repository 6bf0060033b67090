"""What the ledger shows of how a plan was kept: its amendments, the reuse of its test cases, and trials."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import shorten

from compliance.gate import wording
from compliance.plan.modifications import NEEDS_DECISION
from compliance.records.change_control.amendments import Difference, differences
from compliance.records.change_control.loosening import Loosening, loosenings
from compliance.records.change_control.reuse import Reuse, count_uses
from compliance.records.events import Approval, Decision, Trial
from compliance.records.history import History
from evidence.records import Record
from evidence.records.metrics import Metric

TRIAL = "This is a trial of a draft plan that nobody has approved. It is unsealed, and no ground for a release."


class Amendment(Record):
    number: int
    reason: str | None = None
    differences: tuple[Difference, ...] = ()
    """From the plan before it."""
    loosenings: tuple[Loosening, ...] = ()

    @property
    def summary(self) -> str | None:
        """How many rows are marked, and the result that they followed."""
        if not self.loosenings:
            return None
        certain = sum(each.effect == "loosened" for each in self.loosenings)
        possible = len(self.loosenings) - certain
        counts = ((certain, "loosens the plan", "loosen the plan"), (possible, "may ease passing", "may ease passing"))
        said = " and ".join(f"1 change {one}" if n == 1 else f"{n} changes {many}" for n, one, many in counts if n)
        after = " and ".join(dict.fromkeys(each.after for each in self.loosenings if each.after))
        return f"{said}, after {after}." if after else f"{said}."

    @property
    def unexplained(self) -> bool:
        return self.reason is None and bool(self.differences)


class ChangeControl(Record):
    """As it stood at one audit."""

    amendments: tuple[Amendment, ...] = ()
    reuse: tuple[Reuse, ...] = ()
    caveats: tuple[str, ...] = ()
    """For page one."""


def amendments(
    approvals: Sequence[Approval], decisions: Sequence[Decision], metrics: Mapping[str, Metric] | None = None
) -> tuple[Amendment, ...]:
    """One for each plan but the first."""
    loosened = loosenings(approvals, decisions, metrics)
    return tuple(
        Amendment(
            number=number,
            reason=new.reason,
            differences=differences(approvals[number - 2], new),
            loosenings=tuple(each for each in loosened if each.plan == number),
        )
        for number, new in enumerate(approvals[1:], 2)
    )


def amendment_of(history: History, plan: Approval, metrics: Mapping[str, Metric] | None = None) -> Amendment | None:
    """What an approved or a proposed plan changes."""
    approvals = [*history.approvals[: plan.number - 1], plan]
    return next(reversed(amendments(approvals, history.decisions + history.field_decisions, metrics)), None)


def change_control(history: History, decision: Decision, metrics: Mapping[str, Metric] | None = None) -> ChangeControl:
    position = history.entries[decision.audit].position
    approvals = history.approvals[: decision.plan]
    so_far, in_use = (
        [each for each in decisions if history.entries[each.audit].position <= position]
        for decisions in (history.decisions, history.field_decisions)
    )
    trials = [trial for place, trial in history.trials.items() if place <= position]
    amended = amendments(approvals, [each for each in so_far + in_use if each.kind != "trial"], metrics)
    if decision.look:
        return ChangeControl(amendments=amended, caveats=(*_of_loosenings(amended), *_of_reasons(amended)))
    reuse = count_uses(approvals[-1], history.approvals, so_far, trials)
    caveats = (
        *([TRIAL] if decision.kind == "trial" else []),
        *_of_declaration(decision, so_far[:-1]),
        *_of_loosenings(amended),
        *_of_reasons(amended[:-1] if decision.kind == "trial" else amended),
        *_of_trials(decision, approvals[-1], trials),
        *(f"The test set is used beyond its limit: {e.words}." for e in reuse if e.limit and e.uses > e.limit),
    )
    return ChangeControl(amendments=amended, reuse=reuse, caveats=caveats)


def change_caveat(decision: Decision) -> str:
    """How far the change was checked, for the last line of page one."""
    declaration = decision.assessment.declaration
    if declaration is None:
        return "The plan lists no permitted modifications, so it was not checked that this change is one."
    if declaration.bars_a_pass:
        return ""
    return f"This version {declaration.words}." + (
        " That is its maker's word: vigil cannot see how it was made." if declaration.modification else ""
    )


def _of_declaration(decision: Decision, earlier: Sequence[Decision]) -> Iterator[str]:
    now = decision.assessment.declaration
    if now and now.bars_a_pass and decision.verdict != "inconclusive":
        yield f"Besides, this version {now.words}. {NEEDS_DECISION}"
    # Under another number too, or registering the same bytes again would hide it.
    same = [
        e for e in earlier if decision.fingerprint == e.fingerprint or decision.version.version == e.version.version
    ]
    for each in reversed(same):
        then = each.assessment.declaration
        if then and then.bars_a_pass and not (now and now.bars_a_pass):
            stated = f"“{then.modification}”, which plan {each.plan} did not list" if then.modification else "none"
            yield (
                f"In audit {each.audit} this model could not pass: as its modification it declared {stated}. "
                "The declaration or the plan has been changed since."
            )
            return


def _of_loosenings(amended: Sequence[Amendment]) -> Iterator[str]:
    def gravity(each: Loosening) -> tuple[bool, bool]:
        return each.after is not None, each.effect == "loosened"

    gravest = {each.number: max(each.loosenings, key=gravity) for each in amended if each.loosenings}
    if not gravest:
        return
    # The gravest is always named, so that a later, smaller one cannot push it off the page.
    named = {max(gravest.values(), key=gravity).plan, max(gravest)}
    for amendment in (each for each in amended if each.number in named):
        first, others = gravest[amendment.number], len(amendment.loosenings) - 1
        how = "was loosened" if first.effect == "loosened" else "may have been made easier to pass"
        after = f" after {first.after}" if first.after else ""
        more = f" “Amendments” marks {others} more." if others else ""
        yield f"The plan {how}{after}: in plan {first.plan}, {shorten(first.what, 200, placeholder=' …')}.{more}"
    if rest := [str(number) for number in gravest if number not in named]:
        yield f"“Amendments” also marks changes in plan{'s' * (len(rest) > 1)} {wording.listing(rest)}."


def _of_reasons(amended: Sequence[Amendment]) -> Iterator[str]:
    if silent := [str(each.number) for each in amended if each.unexplained]:
        yield f"No reason was given for amending the plan (plan{'s' * (len(silent) > 1)} {wording.listing(silent)})."


def _of_trials(decision: Decision, approval: Approval, trials: Sequence[Trial]) -> Iterator[str]:
    seen = [each for each in trials if each.fingerprint == decision.fingerprint and each.plans < approval.number]
    if seen and decision.kind != "trial":
        verdicts = ", ".join(dict.fromkeys(each.verdict for each in seen))
        yield f"This version was tried before the plan was approved ({verdicts}), so the limits may be fitted to it."
