"""The clause table, and what one audit's evidence lets a dossier say about each row."""

from collections.abc import Collection
from datetime import date
from functools import cache
from importlib.resources import files
from typing import Literal

import yaml

from compliance.plan import Framework
from evidence.records import Record

Status = Literal["law", "final guidance", "draft guidance"]

_UNSIGNED = "Not signed at issue; any signatures are on the last page."
_LOWERED = {
    "valid": "Some results are invalid.",
    "signature": _UNSIGNED,
    "both-baselines": "Not compared with both versions.",
    "traced": "The plan does not tie a list of modifications to all four parts.",
}
_NO_FIELD_DATA = "No production data were audited."


class Clause(Record):
    id: str
    framework: Framework
    citation: str
    status: Status = "law"
    asks: str
    evidence: tuple[str, ...] = ()
    """Kinds of evidence, an audit's name, or `audits` for all of them."""
    cover: Literal["direct", "partial"] = "partial"
    only_with: str | None = None
    read: bool = True
    binds: tuple[str, ...] = ("manufacturer",)
    """The roles whose dossiers list it."""


class _Heading(Record):
    title: str
    note: str = ""
    applies_from: date | None = None
    until_then: str = ""


class ClauseTable(Record):
    format: int
    as_of: date
    frameworks: dict[Framework, _Heading]
    clauses: tuple[Clause, ...]


class Coverage(Record):
    id: str
    citation: str
    status: Status
    asks: str
    read: bool
    cover: Literal["direct", "partial", "none", "outside"]
    evidence: tuple[str, ...]
    notes: tuple[str, ...]


class FrameworkMap(Record):
    title: str
    note: str
    clauses: tuple[Coverage, ...]


@cache
def clause_table() -> ClauseTable:
    return ClauseTable.model_validate(yaml.safe_load((files("compliance.reports") / "clauses.yaml").read_bytes()))


def map_clauses(
    frameworks: Collection[Framework],
    audits: Collection[str],
    facts: Collection[str],
    today: date,
    role: str = "manufacturer",
    *,
    field: bool = False,
) -> tuple[FrameworkMap, ...]:
    """`audits` are those with valid results, and `facts` the other kinds of evidence and the conditions met."""
    table = clause_table()
    rows = [row for row in table.clauses if role in row.binds]
    if field:  # a monitoring audit is no test before release, though it too has a plan and a gate
        rows = [row for row in rows if "field" in row.evidence or not {"plan", "gate", "audits"} & {*row.evidence}]
    return tuple(
        FrameworkMap(
            title=heading.title,
            note=f"{heading.until_then if today < (heading.applies_from or today) else ''} {heading.note}".strip(),
            clauses=tuple(_coverage(row, audits, facts) for row in rows if row.framework == name),
        )
        for name, heading in table.frameworks.items()
        if name in frameworks and any(row.framework == name for row in rows)
    )


def _coverage(clause: Clause, audits: Collection[str], facts: Collection[str]) -> Coverage:
    wanted = [kind for each in clause.evidence for kind in ([*audits, "subgroups"] if each == "audits" else [each])]
    found = tuple(kind for kind in wanted if kind in audits or kind in facts)
    notes = [_NO_FIELD_DATA] if "field" in wanted and "field" not in found else []
    cover: Literal["direct", "partial", "none", "outside"] = clause.cover if found else "none" if wanted else "outside"
    if cover == "direct":
        unmet = [condition for condition in dict.fromkeys(("valid", clause.only_with)) if condition not in facts]
        notes += [_LOWERED[condition] for condition in unmet if condition]
        cover = "partial" if any(unmet) else cover
    if "signature" in wanted and _UNSIGNED not in notes:
        notes.append(_UNSIGNED)
    described = clause.model_dump(include={"id", "citation", "status", "asks", "read"})
    return Coverage(**described, cover=cover, evidence=found, notes=tuple(notes))
