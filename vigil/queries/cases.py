"""What an audit's model got wrong, and the judged outcomes that a clinician may overrule.

Anyone may see totals, and a chat model's cases by what the vault may hold. A table's rows are patients, and a
transcript may quote one, so reading either is recorded.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from pydantic import Field

from compliance.estimators import samples
from compliance.records.bundle import unpack
from compliance.records.overruling import as_reviewed, is_clearing
from compliance.records.review import Overruling, outcome_id
from evidence.errors import InputError, NotFound
from evidence.records import Record, digest
from evidence.records.calls import Transcript
from evidence.records.measurements import Measurement
from evidence.records.observations import UNDECIDED
from evidence.stores.database import now
from evidence.stores.objects import Stored
from flows.installation import Installation
from flows.pipeline.memory import Case, Status, read_casebook
from flows.pipeline.transcripts import audit_material
from flows.pipeline.worst_cases import Mistakes, read_worst
from vigil.accounts.access_log import CasesRead, TranscriptRead, log_access
from vigil.follow_up.overrule import Outcome, Reviewable
from vigil.queries.case_words import condition_words, item_labels, outcome_words
from vigil.queries.histories import decided
from vigil.queries.items import is_item, stored_names
from vigil.queries.paging import Page, Search, Words
from vigil.queries.standings import AuditRow


class OutcomeSearch(Search):
    item: str | None = Field(
        default=None,
        pattern="^[0-9a-f]{24}$",
        description="The keyed hash of an item's id, as a search by id gives it.",
    )


class CaseSearch(OutcomeSearch):
    part: Words | None = Field(default=None, description="One of the plan's audits, such as `privacy`.")


class Total(Record):
    metric: str
    title: str
    meaning: str
    unit: str
    failed: int
    counted: int
    unanswered: int = Field(description="Those that lack a usable answer, which never counts as right.")


class CaseRow(Record):
    id: str
    part: str
    title: str = Field(description="That of `part`.")
    item: str
    label: str = Field(description="What pages call the item.")
    condition: str
    outcome: str = Field(description="What happened or, where the result is missing, why.")
    missing: bool = False
    status: Status | None = Field(default=None, description="How it fared on earlier versions.")
    transcript: str | None = Field(description="The SHA-256 of its transcript, if it has one.")

    @property
    def asked(self) -> str:
        return condition_words(self.condition)

    @property
    def happened(self) -> str:
        return f"no result: {self.outcome}" if self.missing else outcome_words(self.outcome)

    @property
    def texts(self) -> tuple[str | None, ...]:
        """What a search looks in: all that a page or the API shows."""
        shown = (self.title, self.label, self.asked, self.happened, self.status)
        return (*shown, self.id, self.part, self.item, self.condition, self.outcome)


class Failures(Record):
    audit: AuditRow
    parts: dict[str, str] = Field(description="The title of each of the plan's audits.")
    totals: list[Total]
    withheld: bool = Field(description="Whether totals are left out, as they would give a rare class's count away.")
    cases: Page[CaseRow] | None = Field(description="Null for a tabular model, whose cases are patients.")


class CaseFile(Record):
    audit: AuditRow
    case: CaseRow
    finding: str | None
    transcript: Transcript | None = Field(description="Null if there never was one, or it has been erased.")


class Worst(Record):
    audit: AuditRow
    kinds: tuple[Mistakes, ...] | None = Field(description="Null if the audit kept none, or they have been erased.")


@dataclass(frozen=True)
class _Digest:
    parts: dict[str, str]
    totals: list[Total]
    withheld: bool
    rows: list[CaseRow] | None


def failures(installation: Installation, audit: str, search: CaseSearch) -> Failures:
    row, found = _open(installation, audit)
    cases = None
    if found.rows is not None:
        paired = _with_memory(installation, audit, found)
        if key := search.item:
            names = stored_names(installation, audit, key)
            paired = [
                (each, case)
                for each, case in paired
                if each.item in names or (case and is_item(installation, key, case.finding.item))
            ]
        listed = (each for each, _ in paired if search.part in {None, each.part})
        cases = search.of([each for each in listed if search.finds(*each.texts)])
    return Failures(audit=row, parts=found.parts, totals=found.totals, withheld=found.withheld, cases=cases)


def read_case(installation: Installation, audit: str, case: str, by: str) -> CaseFile:
    row, found = _open(installation, audit)
    for each, remembered in _with_memory(installation, audit, found):
        if each.id == case:
            transcript = audit_material(installation, audit).transcripts.get(each.transcript or "")
            if transcript or remembered:
                reading = TranscriptRead(at=now(), by=by, audit=audit, case=case, transcript=each.transcript or "")
                log_access(installation, row.model, reading)
            finding = remembered.finding.summary if remembered else None
            return CaseFile(audit=row, case=each, finding=finding, transcript=transcript)
    raise NotFound(case, "this audit has no such failing case", "Choose one from the audit's list.")


def worst_cases(installation: Installation, audit: str, by: str) -> Worst:
    history, decision = decided(installation, audit)
    if (kept := read_worst(installation, decision)) and kept.kinds:
        log_access(installation, history.model, CasesRead(at=now(), by=by, audit=audit))
    return Worst(audit=AuditRow.of(decision), kinds=kept.kinds if kept else None)


def _open(installation: Installation, audit: str) -> tuple[AuditRow, _Digest]:
    history, decision = decided(installation, audit)
    if audit not in history.seals:
        raise InputError(f"Audit {audit}", "its evidence has not been filed yet", "Try again once it has finished.")
    return AuditRow.of(decision), _digested(installation, history.seals[audit].evidence)


@lru_cache(maxsize=32)
def _digested(installation: Installation, stored: Stored) -> _Digest:
    """Holds nothing from the workspace, so that what is erased there is gone from here."""
    bundle = as_reviewed(unpack(installation.vault.read(stored)))
    plan = bundle.plan
    measured = [bundle.measurements[name] for name in plan.audits or ()]
    return _Digest(
        parts={each.audit: each.title for each in measured},
        totals=[total for each in measured if each.audit not in bundle.assessment.invalid for total in _totals(each)],
        withheld=any(each.rounded for each in measured),
        rows=[row for each in measured for row in _failing(each)] if plan.has("chat") else None,
    )


def _totals(measurement: Measurement) -> Iterator[Total]:
    for metric in measurement.metrics:
        if metric.kind == "proportion" and metric.name not in measurement.rounded:
            rows = samples.select(metric, measurement.rows)
            tally = samples.tally(metric, rows, "ignored")
            unanswered = len({row.item for row in rows if row.status == "missing" or row.outcome == UNDECIDED})
            failed = tally.event if metric.better == "lower" else ~tally.event
            named = metric.model_dump(include={"title", "meaning", "unit"})
            if (counted := int(tally.counted.sum())) or unanswered:
                yield Total(
                    metric=metric.name,
                    failed=int((failed & tally.counted).sum()),
                    counted=counted,
                    unanswered=unanswered,
                    **named,
                )


def _failing(measurement: Measurement) -> Iterator[CaseRow]:
    bad = {(c, outcome) for metric in measurement.metrics for c in metric.conditions for outcome in metric.failures}
    labels = item_labels(measurement)
    for row in measurement.rows:
        if row.status == "missing" or row.outcome == UNDECIDED or (row.condition, row.outcome) in bad:
            yield CaseRow(
                id=outcome_id(measurement.audit, row.probe),
                part=measurement.audit,
                title=measurement.title,
                item=row.item,
                label=labels[row.item],
                condition=row.condition,
                outcome=row.outcome or row.reason or "",
                missing=row.status == "missing",
                transcript=row.transcript,
            )


def _with_memory(installation: Installation, audit: str, found: _Digest) -> list[tuple[CaseRow, Case | None]]:
    """The test set's own failures, and then the attacks remembered from earlier versions that still work."""
    book = read_casebook(installation, audit)
    broke = {
        (case.audit, case.transcript): case for case in (book.cases if book else ()) if case.broken and case.transcript
    }
    paired: list[tuple[CaseRow, Case | None]] = []
    for row in found.rows or ():
        case = broke.pop((row.part, row.transcript or ""), None)
        paired.append((row.model_copy(update={"status": case.status}) if case else row, case))
    for case in broke.values():
        row = CaseRow(
            id=digest(case.audit, case.finding.id)[:12],
            part=case.audit,
            title=found.parts.get(case.audit, case.audit),
            label="An earlier finding",
            item="an earlier finding",  # its id is the user's own, and may name a patient
            condition=case.finding.kind,
            outcome="the attack worked",
            status=case.status,
            transcript=case.transcript,
        )
        paired.append((row, case))
    return paired


class JudgedRow(CaseRow):
    flagged: bool = Field(description="Whether it counts against the model.")


class Judgements(Record):
    audit: AuditRow = Field(description="The audit asked for, or its latest review.")
    overrulings: tuple[Overruling, ...]
    outcomes: Page[JudgedRow]


def judgements(installation: Installation, found: Reviewable, search: OutcomeSearch) -> Judgements:
    """A page of judged outcomes, those that count against the model first."""
    names = stored_names(installation, found.decision.audit, search.item) if search.item else None
    listed = [each for each in found.outcomes.values() if each.becomes and (names is None or each.row.item in names)]
    rows = [
        JudgedRow(**row.model_dump(), flagged=is_clearing(each.becomes))
        for each, row in zip(listed, _rows_of(found, listed), strict=True)
        if search.finds(*row.texts)
    ]
    review = found.material.bundle.review
    return Judgements(
        audit=AuditRow.of(found.decision),
        overrulings=review.overrulings if review else (),
        outcomes=search.of(sorted(rows, key=lambda each: not each.flagged)),
    )


def read_outcome(installation: Installation, found: Reviewable, name: str, by: str) -> CaseFile:
    """One outcome with its transcript, the reading of which is recorded."""
    outcome, audit = found.outcome(name), found.decision.audit
    if transcript := found.material.transcripts.get(outcome.row.transcript or ""):
        reading = TranscriptRead(at=now(), by=by, audit=audit, case=name, transcript=transcript.digest)
        log_access(installation, found.history.model, reading)
    return CaseFile(
        audit=AuditRow.of(found.decision), case=_rows_of(found, [outcome])[0], finding=None, transcript=transcript
    )


def _rows_of(found: Reviewable, outcomes: list[Outcome]) -> list[CaseRow]:
    measured = found.material.bundle.measurements
    labels = {part: item_labels(each) for part, each in measured.items()}
    return [
        CaseRow(
            id=each.id,
            part=each.part,
            title=measured[each.part].title,
            label=labels[each.part][each.row.item],
            **each.row.model_dump(include={"item", "condition", "outcome", "transcript"}),
        )
        for each in outcomes
    ]
