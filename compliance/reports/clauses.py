"""The clause table, the evidence that one dossier holds, and so what it may say about each row."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from functools import cache
from importlib.resources import files
from itertools import dropwhile, pairwise, zip_longest
from typing import Literal

import yaml

from compliance.gate.results import Assessment
from compliance.plan import Framework, Plan
from compliance.plan.modifications import is_stated, states_practice
from compliance.records.bundle import Bundle
from evidence.records import Record
from evidence.records.metrics import Estimate

Status = Literal["law", "final guidance", "draft guidance", "standard", "voluntary guidance"]
Cover = Literal["direct", "partial", "none", "outside"]

_LOWERED = {
    "valid": "Some results are invalid.",
    "both-baselines": "Not compared with both versions.",
    "traced": "Not every change is tied to all four parts.",
}
_PROTECTED = re.compile(r"(?<![a-z])(race|ethnicity|colou?r|nationality|sex|gender|age|disability)(?![a-z])")
"""In a column's name. One that is named otherwise is not cited, which claims less."""
_UNSETTLED = "When it first binds is unsettled."


class Clause(Record):
    id: str
    framework: str
    citation: str
    status: Status = "law"
    asks: str
    evidence: tuple[str, ...] = ()
    """Kinds of evidence, an audit's name, or `audits` for all of them."""
    cover: Literal["direct", "partial"] = "partial"
    only_with: str | None = None
    read: bool = True
    unsettled: bool = False
    """Whether it is in doubt that its heading's `applies_from` holds for it."""
    binds: tuple[str, ...] = ("manufacturer",)
    """The roles whose dossiers list it."""


class _Evidence(Record):
    name: str
    anchor: str | None = None
    if_absent: str | None = None


class _Heading(Record):
    title: str
    note: str = ""
    applies_from: date | None = None
    until_then: str = ""
    shown_with: tuple[Framework, ...] = ()


class ClauseTable(Record):
    format: int
    as_of: date
    evidence: dict[str, _Evidence]
    frameworks: dict[str, _Heading]
    clauses: tuple[Clause, ...]


class Place(Record):
    """A part of the dossier, by the id of the element with which it begins."""

    name: str
    anchor: str


class Coverage(Record):
    id: str
    citation: str
    status: Status
    asks: str
    read: bool
    cover: Cover
    evidence: tuple[str, ...]
    places: tuple[Place, ...] = ()
    """Where each of `evidence` is. Earlier releases did not record it."""
    notes: tuple[str, ...]


class FrameworkMap(Record):
    title: str
    note: str
    clauses: tuple[Coverage, ...]

    @property
    def covered(self) -> list[Coverage]:
        return [row for row in self.clauses if row.evidence]

    @property
    def the_rest(self) -> str:
        """The other rows' citations, each without the words that it shares with the one before."""
        cited = [row.citation.split() for row in self.clauses if not row.evidence]
        ends = (dropwhile(lambda pair: pair[0] == pair[1], zip_longest(*both)) for both in pairwise([[], *cited]))
        return "; ".join(" ".join(word for _, word in end if word) for end in ends)


@cache
def clause_table() -> ClauseTable:
    return ClauseTable.model_validate(yaml.safe_load((files("compliance.reports") / "clauses.yaml").read_bytes()))


def map_clauses(bundle: Bundle, shown: Assessment, versions: int, today: date) -> tuple[FrameworkMap, ...]:
    """`shown` is the assessment as the dossier prints it, and `versions` how many its history has."""
    table, plan, audits = clause_table(), bundle.plan, _with_results(bundle.plan, shown)
    facts = _of_monitoring(bundle, shown, audits) if bundle.manifest.look else _of_release(bundle, shown, audits)
    facts |= {"seal": True, "valid": not shown.invalid, "version-history": versions > 1 and not bundle.manifest.look}
    held = {*audits, *(fact for fact, holds in facts.items() if holds)}
    before_release, maps = [] if bundle.manifest.look else audits, []
    for name, heading in table.frameworks.items():
        rows = [row for row in table.clauses if row.framework == name and plan.role in row.binds]
        if rows and {name, *heading.shown_with} & {*plan.frameworks}:
            early = today < (heading.applies_from or today)
            note = f"{heading.until_then if early else ''} {heading.note}".strip()
            covers = tuple(_coverage(row, before_release, held, early=early) for row in rows)
            maps.append(FrameworkMap(title=heading.title, note=note, clauses=covers))
    return tuple(maps)


def _with_results(plan: Plan, shown: Assessment) -> list[str]:
    # vigil cannot know what a plug-in measures, and so which provision that bears on.
    uncounted = {*shown.invalid, *plan.advisory, *plan.plugins}
    measured = {name.partition(".")[0] for name, each in shown.metrics.items() if each.value is not None}
    return [name for name in plan.audits or () if name in measured - uncounted]


def _of_release(bundle: Bundle, shown: Assessment, audits: Collection[str]) -> dict[str, bool]:
    plan, changes = bundle.plan, bundle.plan.modifications
    judged = [
        ruling.criterion
        for ruling in shown.rulings
        if ruling.criterion.metric.partition(".")[0] in audits and _any(each.estimate for each in ruling.comparisons)
    ]
    columns = _grouped_by(shown, "performance", [*filter(plan.uses, audits)])  # an unused audit has no tables
    baselines = {criterion.no_worse_than for criterion in judged} - {None}
    return {
        "gate": bool(judged),
        "rationale": any(criterion.rationale for criterion in plan.criteria),
        "with-baseline": bool(baselines),
        "both-baselines": baselines == {"previous", "original"},
        "data-practice": states_practice(plan.data),
        "data-quality": _checked_data(bundle),
        "subgroups": bool(columns),
        "protected-groups": any(map(_PROTECTED.search, columns)),
        "modifications": bool(changes),
        "trace-table": any(each.criteria or each.data or each.retraining or each.update for each in changes),
        "traced": all(
            each.criteria
            and (each.data or states_practice(plan.data))
            and (each.retraining or is_stated(plan.retraining))
            and (each.update or is_stated(plan.update))
            for each in changes
        ),
        "retraining": is_stated(plan.retraining),
        "own-retraining": any(each.retraining for each in changes),
        "update": is_stated(plan.update),
        "own-update": any(each.update for each in changes),
        "impact": is_stated(plan.impact),
    }


def _of_monitoring(bundle: Bundle, shown: Assessment, audits: Collection[str]) -> dict[str, bool]:
    columns = _grouped_by(shown, "field", audits)
    return {
        "field-plan": True,
        "field-quality": "field" in audits and _checked_data(bundle),
        "field-subgroups": bool(columns),
        "protected-groups": any(map(_PROTECTED.search, columns)),
    }


def _checked_data(bundle: Bundle) -> bool:
    """Against the plan's own expectations or the training data. That a table has labels says little of it."""
    ran = (check for check in bundle.checks if check.audit is None and check.status in {"passed", "failed"})
    return any(check.expectation is not None or "training" in check.name for check in ran)


def _grouped_by(shown: Assessment, audit: str, audits: Collection[str]) -> set[str]:
    groups = shown.groups.get(audit, ()) if audit in audits else ()
    return {group.column.casefold() for group in groups if _any(group.metrics.values())}


def _any(figures: Iterable[Estimate]) -> bool:
    return any(each.value is not None for each in figures)


def _coverage(clause: Clause, audits: Sequence[str], held: Collection[str], *, early: bool) -> Coverage:
    kinds = clause_table().evidence
    wanted = {
        kind: kinds.get(kind) or _Evidence(name=kind, anchor=f"audit-{kind}")
        for each in clause.evidence
        for kind in (audits if each == "audits" else [each])
    }
    found = {
        kind: Place(name=each.name, anchor=each.anchor) for kind, each in wanted.items() if each.anchor and kind in held
    }
    conditions = ("valid", clause.only_with) if found and clause.cover == "direct" else ()
    unmet = [_LOWERED[each] for each in conditions if each and each not in held]
    absent = [each.if_absent for kind, each in wanted.items() if each.if_absent and kind not in found]
    cover: Cover = "partial" if unmet else clause.cover if found else "none" if clause.evidence else "outside"
    return Coverage(
        **clause.model_dump(include={"id", "citation", "status", "asks", "read"}),
        cover=cover,
        evidence=tuple(found),
        places=tuple(found.values()),
        notes=(*unmet, *absent, *([_UNSETTLED] if clause.unsettled and early else [])),
    )
