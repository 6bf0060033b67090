"""An audit's outcomes, good and bad, for a clinician who may overrule one."""

from pydantic import Field

from compliance.records.overruling import is_clearing
from compliance.records.review import Overruling
from evidence.records import Record
from evidence.stores.database import now
from flows.installation import Installation
from vigil.follow_up.overrule import Outcome, Reviewable
from vigil.queries.access_log import Reading
from vigil.queries.cases import CaseFile, CaseRow
from vigil.queries.paging import Page, Search
from vigil.queries.standings import AuditRow


class JudgedRow(CaseRow):
    flagged: bool = Field(description="Whether it counts against the model.")


class Judgements(Record):
    audit: AuditRow = Field(description="The audit asked for, or its latest review.")
    overrulings: tuple[Overruling, ...]
    outcomes: Page[JudgedRow]


def judgements(found: Reviewable, search: Search) -> Judgements:
    """Those that count against the model first."""
    rows = [
        JudgedRow(**row_of(each).model_dump(), flagged=is_clearing(each.becomes))
        for each in found.outcomes.values()
        if each.becomes and search.finds(each.id, each.part, each.row.item, each.row.condition, each.row.outcome)
    ]
    review = found.material.bundle.review
    return Judgements(
        audit=AuditRow.of(found.decision),
        overrulings=review.overrulings if review else (),
        outcomes=search.of(sorted(rows, key=lambda each: not each.flagged)),
    )


def read_outcome(installation: Installation, found: Reviewable, name: str, by: str) -> CaseFile:
    """With its transcript, the reading of which is recorded."""
    outcome, audit = found.outcome(name), found.decision.audit
    if transcript := found.material.transcripts.get(outcome.row.transcript or ""):
        reading = Reading(at=now(), by=by, audit=audit, case=name, transcript=transcript.digest)
        with installation.database.writing() as connection:
            reading.append(connection, found.history.model)
    return CaseFile(audit=AuditRow.of(found.decision), case=row_of(outcome), finding=None, transcript=transcript)


def row_of(outcome: Outcome) -> CaseRow:
    seen = outcome.row.model_dump(include={"item", "condition", "outcome", "transcript"})
    return CaseRow(id=outcome.id, part=outcome.part, **seen)
