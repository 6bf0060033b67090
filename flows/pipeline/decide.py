"""Judging the observations, and recording the decision together with its alert."""

from collections.abc import Mapping
from dataclasses import dataclass

from compliance.alerts import notices
from compliance.estimators.catalogue import ESTIMATORS
from compliance.gate.results import Check
from compliance.gate.verdict import Baseline, assess
from compliance.plan import Role
from compliance.plan.modifications import declare
from compliance.records.baselines import is_original
from compliance.records.bundle import Bundle, Manifest
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.standing import changed_unannounced
from evidence.records.advisory import ADVISORY
from evidence.records.measurements import Measurement
from evidence.stores import outbox
from evidence.stores.leases import Lease
from flows.audits.catalogue import CATALOGUE
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.agent_audit import disagreement_notice
from flows.pipeline.decisions import decision_on, qualifications_of, software
from flows.pipeline.measure import Evaluation
from flows.pipeline.memory import copy_casebook
from flows.pipeline.runs import Run
from flows.pipeline.transcripts import keep_private


@dataclass(frozen=True)
class DecisionInputs:
    """All that a verdict rests on."""

    run: Run
    history: History
    sitting: Evaluation
    measurements: Mapping[str, Measurement]
    checks: tuple[Check, ...]
    baselines: Mapping[Role, Baseline]
    rows_of: str | None = None
    """The earlier audit whose observations these are."""


def check_quality(sitting: Evaluation, measurements: Mapping[str, Measurement]) -> tuple[Check, ...]:
    from compliance.gate import quality

    inputs, plan = sitting.inputs, sitting.inputs.plan
    checks = quality.check_inputs(inputs.test, inputs.training) if plan.data else []
    for measurement in measurements.values():
        checks += quality.check_observations(measurement, plan.max_error_rate)
    return tuple(checks)


def draft_decision(installation: Installation, grounds: DecisionInputs) -> tuple[Decision, Bundle]:
    """Nothing is recorded yet."""
    run, history, sitting, measurements = grounds.run, grounds.history, grounds.sitting, grounds.measurements
    approval = history.approval(run.plan)
    plan, candidate = approval.plan, run.version
    qualifications = qualifications_of(history, sitting.inputs.judge, measurements)
    original = is_original(plan, history, candidate)
    if changed_unannounced(history, candidate.version, run.audit, run.reason):
        # What was declared was declared of the model before it changed.
        original, candidate = False, candidate.model_copy(update={"modification": None})
    declaration = declare(plan.modifications, candidate, original=original)
    assessment = assess(plan, measurements, grounds.baselines, grounds.checks, qualifications, declaration)
    manifest = Manifest(
        estimators=ESTIMATORS,
        audit=run.audit,
        version=candidate,
        threshold=sitting.threshold,
        seed=plan.seed,
        not_run=tuple(
            name
            for name, audit in CATALOGUE.items()
            if plan.kind == audit.KIND and name not in measurements and name not in ADVISORY
        ),
        software=software(),
        original=original,
    )
    bundle = Bundle(
        manifest,
        approval,
        measurements,
        grounds.baselines,
        grounds.checks,
        assessment,
        qualifications,
        sitting.public_transcripts,
    )
    earlier = history.latest(candidate.version)
    decision = decision_on(
        installation,
        bundle,
        kind="re-audit" if earlier and earlier.fingerprint == candidate.fingerprint else "release",
        origin=run.origin,
        reason=run.reason,
        test_data=sitting.inputs.test.digest if plan.data else None,
    )
    fingerprints = {role: each.fingerprint for role, each in grounds.baselines.items() if each.fingerprint}
    return decision.model_copy(update={"baseline_fingerprints": fingerprints, "rows_of": grounds.rows_of}), bundle


def decide(installation: Installation, lease: Lease, grounds: DecisionInputs) -> Decision:
    decision, _ = draft_decision(installation, grounds)
    run, history, sitting = grounds.run, grounds.history, grounds.sitting
    candidate, earlier = run.version, history.latest(run.version.version)
    keep_private(installation, run.audit, sitting.private_transcripts)
    if grounds.rows_of:
        copy_casebook(installation, grounds.rows_of, run.audit)
    elif sitting.memory:
        sitting.memory.save(run.audit)
    replaced = earlier is not None and earlier.fingerprint != decision.fingerprint
    with installation.database.writing() as connection:
        lease.confirm(connection)
        decision.append(connection, candidate.model, subject=run.audit)
        if decision.verdict != "pass" or replaced:
            notice = notices.of_decision(decision, installation.vault.location(decision.dossier_key), replaced=replaced)
            outbox.raise_once(connection, f"audit {run.audit}", candidate.model, notice)
        if doubt := disagreement_notice(run.audit, candidate, grounds.measurements):
            outbox.raise_once(connection, f"second auditor {run.audit}", candidate.model, doubt)
        for other in runs.under_way(connection, model=candidate.model):
            overtaken = other.version.version == candidate.version and other.at < run.at
            if overtaken and other.audit not in history.entries:
                runs.end(connection, other.audit)
    return decision
