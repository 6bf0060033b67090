"""The changes that a plan permits, the protocol behind them, and where a version stands against that list.

A version's declaration is its maker's word. vigil checks that it is on the list, and cannot check that it is true.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from compliance.plan.criterion import Criterion
from evidence.errors import suggest
from evidence.records import Record
from evidence.records.data_spec import DataSpec, Names
from evidence.records.versions import Name, Version, respell

Prose = Annotated[str, Field(min_length=1, max_length=3000)]

NEEDS_DECISION = "It needs a regulatory decision on whether the change takes a new submission."


class Modification(Record):
    id: Name
    description: Prose
    rationale: Prose | None = None
    kind: Literal["performance", "inputs", "use"] | None = None
    automatic: bool | None = None
    scope: Prose | None = None
    frequency: Prose | None = None
    data: Prose | None = None
    """Like `retraining` and `update`: what holds for this change, beyond the plan's section of that name."""
    retraining: Prose | None = None
    criteria: Names = ()
    """The ids of those that test this change. The others guard what it was not meant to change, and apply too."""
    update: Prose | None = None


class Retraining(Record):
    objective: Prose | None = None
    may_change: Prose | None = None
    triggers: Prose | None = None


class Update(Record):
    rollout: Prose | None = None
    user_notice: Prose | None = None
    labelling: Prose | None = None
    rollback: Prose | None = None


class Impact(Record):
    benefits: Prose | None = None
    risks: Prose | None = None
    mitigations: Prose | None = None
    interactions: Prose | None = None
    cumulative: Prose | None = None


class Declaration(Record):
    """Where a version stands against a plan that lists its modifications."""

    standing: Literal["listed", "original", "undeclared", "unlisted"]
    modification: str | None = None

    @property
    def bars_a_pass(self) -> bool:
        return self.standing in {"undeclared", "unlisted"}

    @property
    def words(self) -> str:
        """What is said of the version, with no subject."""
        return {
            "listed": f"declares modification {self.modification}, which the plan lists",
            "original": "counts as the original, and so is no modification",
            "undeclared": "declares none of the modifications that the plan permits",
            "unlisted": f"declares modification “{self.modification}”, which the plan does not list",
        }[self.standing]


def declare(modifications: Sequence[Modification], version: Version, *, original: bool) -> Declaration | None:
    if not modifications:
        return None
    if not (stated := " ".join((version.modification or "").split())):
        return Declaration(standing="original" if original else "undeclared")
    if listed := next((each for each in modifications if key(each.id) == key(stated)), None):
        return Declaration(standing="listed", modification=listed.id)
    return Declaration(standing="unlisted", modification=stated[:60])


def objection(declaration: Declaration | None) -> str | None:
    """Why the version cannot pass, whatever was measured."""
    if declaration is None or not declaration.bars_a_pass:
        return None
    return f"This version {declaration.words}, so it cannot pass. {NEEDS_DECISION}"


def traced(modification: Modification, criteria: Sequence[Criterion]) -> list[Criterion]:
    return [each for each in criteria if each.id and key(each.id) in map(key, modification.criteria)]


def check_ids(modifications: Sequence[Modification], criteria: Sequence[Criterion]) -> None:
    """Raise `ValueError` unless each id leads to exactly one thing."""
    if not modifications:
        return
    known = [each.id for each in criteria if each.id]
    for what, ids in (("modifications", [each.id for each in modifications]), ("criteria", known)):
        counts = Counter(map(key, ids))
        if twice := next((each for each in ids if counts[key(each)] > 1), None):
            raise ValueError(f"two {what} have the id `{twice}`. Give each its own.")
    for modification in modifications:
        for name in modification.criteria:
            if key(name) not in map(key, known):
                remedy = suggest(name, known) if known else "Give the criterion that `id`."
                cause = f"modification `{modification.id}` names the criterion `{name}`, and none has that id"
                raise ValueError(f"{cause}. {remedy}")


def tied_only_to(criteria: Sequence[Criterion], modifications: Sequence[Modification]) -> tuple[Modification, ...]:
    """The modifications, naming no criterion but these, so that a plan with only these is still a valid one."""
    known = {key(each.id) for each in criteria if each.id}
    return tuple(
        each.model_copy(update={"criteria": tuple(name for name in each.criteria if key(name) in known)})
        for each in modifications
    )


def is_stated(section: Record) -> bool:
    return any(value for _, value in section)


def states_practice(data: DataSpec | None) -> bool:
    return data is not None and any((data.source, data.reference_standard, data.sequestration))


def key(name: str) -> str:
    return " ".join(respell(name).casefold().split())
