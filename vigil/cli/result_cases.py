"""How a command ended, as the test cases that a pipeline shows. One is red exactly when the exit code is not 0."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from compliance.gate import wording
from compliance.gate.results import CriterionResult
from compliance.plan.modifications import objection
from compliance.records.events import Decision

State = Literal["passed", "failure", "error", "skipped"]

# A pipeline lets what is skipped through, so only what decides nothing may be.
_STATES: dict[str, State] = {
    "pass": "passed",
    "fail": "failure",
    "inconclusive": "failure",
    "invalid": "error",
    "not_applicable": "skipped",
}


@dataclass(frozen=True)
class Case:
    name: str
    """The same from one version to the next, so that a pipeline can follow it."""
    state: State
    outcome: str
    found: str


@dataclass(frozen=True)
class Result:
    subject: str
    overall: Case
    cases: tuple[Case, ...] = ()
    notes: tuple[str, ...] = ()


def of_decision(decision: Decision) -> Result:
    """A decision holds no rows, and its small counts are already withheld."""
    assessment, version = decision.assessment, decision.version
    cases = [_of_ruling(number, ruling) for number, ruling in enumerate(assessment.rulings, 1)]
    cases += [Case(f"The {audit} audit", "error", "invalid", why) for audit, why in assessment.invalid.items()]
    if barred := objection(assessment.declaration):
        cases.append(Case("The declared modification", "failure", "inconclusive", barred))
    scope = "trial of " if decision.kind == "trial" else "real use of " if decision.look else ""
    source = (
        "A trial decides nothing." if decision.kind == "trial" else f"Audit {decision.audit}, plan {decision.plan}."
    )
    overall = Case("Verdict", _STATES[decision.verdict], decision.verdict, source)
    return Result(f"{scope}{version.model} version {version.version}", overall, tuple(cases), tuple(_notes(decision)))


def without_verdict(command: str, why: str) -> Result:
    return Result(command, Case("Verdict", "error", "no verdict", why))


def _of_ruling(number: int, ruling: CriterionResult) -> Case:
    criterion = ruling.criterion
    demand = wording.requirement(ruling.model_copy(update={"baseline": None}))
    found = wording.finding(ruling)
    found += f"; compared with version {ruling.baseline}" if ruling.baseline else ""
    found += f"; not assessed: {wording.group_names(ruling.not_assessed)}" if ruling.not_assessed else ""
    state = _STATES[ruling.outcome] if criterion.decides or ruling.outcome == "pass" else "skipped"
    # Numbered, as some pipelines show only one of two cases that share a name.
    name = f"{number}. {f'{criterion.id}: ' if criterion.id else ''}{criterion.metric} {demand}"
    return Case(name, state, wording.outcome(ruling), found)


def _notes(decision: Decision) -> Iterator[str]:
    if decision.version.simulated or (decision.look and decision.look.simulated):
        yield "This version or its data are marked as simulated."
    if decision.review:
        yield f"This is the verdict after overrulings; as measured, {decision.review.measured}."
    if decision.look:
        yield f"Real use from {decision.look.window}."
        yield from (f"Signal: {signal.text}" for signal in decision.look.signals)
    yield f"The {'report' if decision.kind == 'trial' else 'dossier'} says on page one what this verdict does not show."
