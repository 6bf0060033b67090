"""Everything that a dossier says, as data. The PDF is drawn from this alone, and carries it as `dossier.json`."""

from dataclasses import replace
from datetime import date, datetime
from typing import Any, Self

from compliance.gate.judging.qualification import Qualification
from compliance.gate.results import POOLED, Assessment, Check, Verdict
from compliance.gate.sameness import SamenessResult
from compliance.gate.verdict import Baseline
from compliance.plan import Plan, Role
from compliance.plan.monitoring import MonitoringWindow, Period
from compliance.records.bundle import Bundle
from compliance.records.change_control.record import ChangeControl, change_control
from compliance.records.events import Approval, Decision, PlanSigning, Use
from compliance.records.history import History
from compliance.records.overruling import as_reviewed
from compliance.records.review import Review
from compliance.records.withholding import as_published, unrounded
from compliance.records.withholding.figures import WITH_POOLS
from compliance.reports.across_sets import AcrossSets, across_sets
from compliance.reports.caveats import caveats
from compliance.reports.clauses import FrameworkMap, clause_table, map_clauses
from compliance.reports.findings import findings
from compliance.seal.certificates import Sealer
from evidence.records import Record
from evidence.records.data_summary import DataSummary
from evidence.records.measurements import Measurement
from evidence.records.metrics import Estimate
from evidence.records.versions import Version

FORMAT = 2
ATTACHMENT = "dossier.json"


class PastAudit(Record):
    """One audit in the model's history."""

    audit: str
    at: datetime
    version: str
    fingerprint: str
    change: str | None
    plan: int
    reason: str | None
    verdict: Verdict
    metrics: dict[str, Estimate]
    """Those that the current plan sets a limit on."""
    window: Period | None = None


class PlanApproval(Record):
    number: int
    by: str
    at: datetime
    digest: str
    signed: PlanSigning | None = None

    @classmethod
    def of(cls, approval: Approval) -> Self:
        return cls.model_validate(approval, from_attributes=True)


class Dossier(Record):
    format: int = FORMAT
    audit: str
    decided_at: datetime
    issued_at: datetime
    version: Version
    fingerprint: str
    threshold: float | None
    verdict: Verdict
    assessment: Assessment
    findings: tuple[str, ...] = ()
    """Wide gaps between groups and hazards, which no criterion caught."""
    caveats: tuple[str, ...]
    sameness: SamenessResult | None = None
    review: Review | None = None
    change: ChangeControl = ChangeControl()
    trial: bool = False
    look: MonitoringWindow | None = None
    """Only of a monitoring audit, whose `plan` has the monitoring criteria as its `criteria`."""

    plan: Plan
    approvals: tuple[PlanApproval, ...]
    """Up to and including the one in force."""
    plan_files: dict[str, str]
    data: DataSummary | None = None
    measurements: dict[str, Measurement]
    """Without their rows, which are in the evidence bundle."""
    missing: dict[str, dict[str, int]]
    baselines: dict[Role, Baseline]
    checks: tuple[Check, ...]
    qualifications: tuple[Qualification, ...]

    history: tuple[PastAudit, ...]
    """Ends with this audit."""
    across_sets: tuple[AcrossSets, ...] = ()
    uses: tuple[Use, ...]
    test_set_uses: int | None
    alerted: bool
    clauses: tuple[FrameworkMap, ...]
    clauses_as_of: date

    evidence: str
    previous_dossier: str | None
    ledger_position: int
    ledger_hash: str
    sealed_by: str
    certificate: str
    estimators: int
    software: dict[str, str]


def compile_dossier(
    history: History, decision: Decision, bundle: Bundle, sealer: Sealer | None, now: datetime
) -> Dossier:
    """Only a trial has no sealer."""
    metrics = {metric.name: metric for each in bundle.measurements.values() for metric in each.metrics}
    change = change_control(history, decision, metrics)
    plan, entry, look = bundle.plan, history.entries[decision.audit], decision.look
    of_its_kind = history.field_decisions if look else history.decisions
    so_far = [each for each in of_its_kind if history.entries[each.audit].position <= entry.position]
    attempts = [each for each in so_far[:-1] if each.version.version == decision.version.version and not look]
    related = [
        each
        for each in so_far[:-1]
        if each.version.has_same_weights(decision.version)
        or each.gave_same_outputs(decision)
        or each.version.version == decision.version.version
    ]
    seals = [history.seals[each.audit] for each in so_far[:-1] if each.audit in history.seals]
    alerted = decision.verdict != "pass" or any(each.fingerprint != decision.fingerprint for each in attempts[-1:])
    alerted = look.alerted if look else alerted
    quoted = quoted_from(bundle) | {"across_sets": across_sets(bundle)}
    alerted, bundle = alerted or bool(bundle.review), as_reviewed(bundle)
    shown = as_published(bundle)
    told = replace(bundle, assessment=shown)
    return Dossier(
        **quoted,
        decided_at=decision.at,
        issued_at=now,
        verdict=decision.verdict,
        assessment=shown,
        findings=() if look else findings(plan, bundle.measurements, shown, unrounded(bundle, shown)),
        caveats=change.caveats
        + caveats(told, decision, [] if look else related, development=bool(sealer and sealer.development)),
        change=change,
        sameness=decision.sameness,
        trial=decision.kind == "trial",
        approvals=tuple(map(PlanApproval.of, history.approvals[: decision.plan])),
        history=tuple(
            _past(each, plan, shown if each.test_data == decision.test_data else None)
            for each in (*so_far[:-1], decision.model_copy(update={"assessment": shown}))
        ),
        uses=tuple(use for use in history.uses if use.at <= decision.at),
        test_set_uses=sum(each.test_data == decision.test_data for each in so_far) if decision.test_data else None,
        alerted=alerted,
        clauses=map_clauses(bundle, shown, len({each.fingerprint for each in so_far}), now.date()),
        clauses_as_of=clause_table().as_of,
        evidence=decision.evidence,
        previous_dossier=seals[-1].dossier.sha256 if seals else None,
        ledger_position=entry.position,
        ledger_hash=entry.hash,
        sealed_by=sealer.subject if sealer else "",
        certificate=sealer.fingerprint if sealer else "",
    )


def quoted_from(bundle: Bundle) -> dict[str, Any]:
    """The fields that a dossier copies from its bundle, as reviewed. `verify` holds it to each of them."""
    if review := bundle.review:
        review = review.model_copy(update={"measured": as_published(replace(bundle, assessment=review.measured))})
    manifest, bundle = bundle.manifest, as_reviewed(bundle)
    measurements = {name: bundle.measurements[name] for name in bundle.plan.audits or ()}
    return {
        "audit": manifest.audit,
        "version": manifest.version,
        "fingerprint": manifest.version.fingerprint,
        "threshold": manifest.threshold,
        "review": review,
        "look": manifest.look,
        "plan": bundle.plan,
        "plan_files": bundle.approval.files,
        "data": manifest.data,
        "measurements": {name: each.model_copy(update={"rows": ()}) for name, each in measurements.items()},
        "missing": {name: each.missing for name, each in measurements.items()},
        "baselines": {role: each.model_copy(update={"measurements": {}}) for role, each in bundle.baselines.items()},
        "checks": tuple(check.model_copy(update={"evidence": None}) for check in bundle.checks),
        "qualifications": bundle.qualifications,
        "estimators": manifest.estimators,
        "software": manifest.software,
    }


def _past(decision: Decision, plan: Plan, present: Assessment | None) -> PastAudit:
    """`present` is the dossier's own assessment, if it is of the same test data."""
    limited = {criterion.metric for criterion in plan.criteria}
    metrics = {name: estimate for name, estimate in decision.assessment.metrics.items() if name in limited}
    for name, estimate in metrics.items():
        # Earlier releases recorded the gap between single groups.
        if (
            present
            and _is_pooled(present.metrics.get(name, Estimate()))
            and estimate.value is not None
            and not _is_pooled(estimate)
        ):
            metrics[name] = Estimate(reason=POOLED)
    return PastAudit(
        audit=decision.audit,
        at=decision.at,
        version=decision.version.version,
        fingerprint=decision.fingerprint,
        change=decision.version.change,
        plan=decision.plan,
        reason=decision.reason,
        verdict=decision.verdict,
        metrics=metrics,
        window=decision.look.window if decision.look else None,
    )


def _is_pooled(estimate: Estimate) -> bool:
    return estimate.reason == POOLED or (estimate.method or "").endswith(WITH_POOLS)
