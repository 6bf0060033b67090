"""An audit as data, and two of them side by side."""

from datetime import datetime

from pydantic import Field

from compliance.gate import wording
from compliance.gate.results import CriterionResult, Group, Outcome
from compliance.gate.sameness import SamenessResult
from compliance.plan import Criterion
from compliance.records.events import Decision, Meaning, Subject
from compliance.records.history import History
from compliance.records.version_standing import Standing
from compliance.reports.clauses import FrameworkMap
from evidence.errors import InputError, NotFound
from evidence.records import Record
from evidence.records.exhibits import Exhibit
from evidence.records.metrics import Estimate, Metric
from evidence.records.versions import respell
from flows.plan_metrics import metrics_of
from vigil.queries.audits import AuditView, baseline_audit
from vigil.queries.standings import AuditRow, newest_version


class CriterionReport(Record):
    criterion: Criterion
    outcome: Outcome
    requirement: str
    finding: str


class SignatureRow(Record):
    name: str
    by: str
    at: datetime
    meaning: Meaning
    subject: Subject
    statement: str | None


class Details(Record):
    caveats: tuple[str, ...]
    exhibits: dict[str, tuple[Exhibit, ...]] = Field(description="By audit.")
    groups: dict[str, tuple[Group, ...]] = Field(description="By audit, with small counts withheld.")
    clauses: tuple[FrameworkMap, ...]


class AuditReport(AuditRow):
    summary: str
    fingerprint: str
    obstacle: str | None = Field(description="Why a pass is not cleared for release.")
    standing: Standing | None = Field(description="Where its version stands now. Null for a monitoring audit.")
    invalid: dict[str, str] = Field(description="Why each invalid audit is so.")
    sameness: SamenessResult | None = Field(description="Whether a tabular model gave its makers' own outputs.")
    criteria: list[CriterionReport]
    metrics: dict[str, Estimate]
    signatures: list[SignatureRow]
    details: Details | None = Field(description="Null until the dossier is filed, and while it cannot be read.")


class MetricPair(Record):
    name: str
    title: str
    direction: str | None
    left: Estimate | None
    right: Estimate | None
    difference: float | None = Field(description="Right less left. It is no test: it carries no confidence interval.")


class CriterionPair(Record):
    title: str
    criterion: Criterion
    requirement: str
    left: CriterionReport | None
    right: CriterionReport | None


class SideBySide(Record):
    left: AuditRow
    right: AuditRow
    cautions: list[str]
    criteria: list[CriterionPair]
    metrics: list[MetricPair]


def report(view: AuditView) -> AuditReport:
    decision, dossier = view.decision, view.dossier
    signed = view.history.signatures.get(decision.audit, ())
    details = dossier and Details(
        caveats=dossier.caveats,
        exhibits={name: each.exhibits for name, each in dossier.measurements.items()},
        groups=dossier.assessment.groups,
        clauses=dossier.clauses,
    )
    return AuditReport(
        **dict(AuditRow.of(decision)),
        summary=view.summary,
        fingerprint=decision.fingerprint,
        obstacle=view.obstacle,
        standing=view.standing,
        invalid=decision.assessment.invalid,
        sameness=decision.sameness,
        criteria=[_result(ruling) for ruling in decision.assessment.rulings],
        metrics=decision.assessment.metrics,
        signatures=[SignatureRow(**each.model_dump(include=set(SignatureRow.model_fields))) for each in signed],
        details=details,
    )


def side_by_side(history: History, left: str = "", right: str = "") -> SideBySide:
    """Two audits compared, each named by its id or version. By default, the newest version and its baseline."""
    if len(history.decisions) < 2 or (newest := newest_version(history)) is None:
        raise InputError(history.model, "it has fewer than two audits", "Compare once another version is audited.")
    second = _chosen(history, right) if right else newest
    first = _chosen(history, left) if left else _counterpart(history, second)
    metrics = metrics_of(history.approval(first.plan).plan) | metrics_of(history.approval(second.plan).plan)
    ours, theirs = ({each.criterion: each for each in side.assessment.rulings} for side in (first, second))
    criteria = [
        CriterionPair(
            title=metrics[criterion.metric].title,
            criterion=criterion,
            requirement=wording.requirement(ruling.model_copy(update={"baseline": None})),
            left=_result(ours[criterion]) if criterion in ours else None,
            right=_result(theirs[criterion]) if criterion in theirs else None,
        )
        for criterion, ruling in (theirs | ours).items()
    ]
    names = second.assessment.metrics | first.assessment.metrics
    return SideBySide(
        left=AuditRow.of(first),
        right=AuditRow.of(second),
        cautions=_cautions(first, second),
        criteria=criteria,
        metrics=[_pair(name, metrics.get(name), first, second) for name in names],
    )


def _result(ruling: CriterionResult) -> CriterionReport:
    words = {"requirement": wording.requirement(ruling), "finding": wording.finding(ruling)}
    return CriterionReport(criterion=ruling.criterion, outcome=ruling.outcome, **words)


def _chosen(history: History, name: str) -> Decision:
    if (decision := history.decision(name) or history.latest(respell(name))) and not decision.look:
        return decision
    raise NotFound(name, f"{history.model} has no such audit or audited version", "Choose one from the model's page.")


def _counterpart(history: History, decision: Decision) -> Decision:
    if baseline := baseline_audit(history, decision, "previous"):
        return baseline
    place = next(n for n, each in enumerate(history.decisions) if each is decision)
    return history.decisions[place - 1 if place else 1]


def _cautions(first: Decision, second: Decision) -> list[str]:
    differences = {
        "They were audited under different plans, so their tests and limits may differ.": first.plan != second.plan,
        "They were measured on different test data.": first.test_data != second.test_data,
        "Both sides are the very same model.": first.fingerprint == second.fingerprint,
    }
    return [caution for caution, holds in differences.items() if holds]


def _pair(name: str, metric: Metric | None, first: Decision, second: Decision) -> MetricPair:
    left, right = first.assessment.metrics.get(name), second.assessment.metrics.get(name)
    before, after = left.value if left else None, right.value if right else None
    return MetricPair(
        name=name,
        title=metric.title if metric else name,
        direction=wording.direction(metric) if metric else None,
        left=left,
        right=right,
        difference=None if before is None or after is None else after - before,
    )
