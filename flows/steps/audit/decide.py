"""Judging the observations, and recording the decision together with its alert."""

import platform
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from compliance.alerts import notices
from compliance.baselines import is_original
from compliance.bundle import Bundle, Manifest, pack
from compliance.change_control.modifications import declare
from compliance.estimators import ESTIMATORS
from compliance.gate import Baseline, assess
from compliance.history import Decision, History
from compliance.judging.qualification import Qualification
from compliance.plan import Plan, Role
from compliance.results import Check, without_small_counts
from compliance.standing import changed_unannounced
from evidence.advisory import ADVISORY
from evidence.calls import OUTAGE
from evidence.measurements import Measurement
from evidence.stores import outbox
from evidence.stores.database import now
from evidence.stores.leases import Lease
from evidence.versions import Version
from flows.audits.catalogue import CATALOGUE
from flows.steps.agent.second_opinion import disagreement_notice
from flows.steps.audit import runs
from flows.steps.audit.measure import Sitting
from flows.steps.audit.runs import Run
from flows.steps.audit.transcripts import keep_private
from flows.steps.site import Site

_LIBRARIES = (
    "clinical-vigil numpy pandas scikit-learn skops xgboost xgboost-cpu lightgbm onnxruntime httpx2 "
    "great-expectations prefect weasyprint pyhanko"
)


def check_quality(sitting: Sitting, measurements: Mapping[str, Measurement]) -> tuple[Check, ...]:
    from compliance import quality  # seconds to import

    inputs, plan = sitting.inputs, sitting.inputs.plan
    checks = quality.check_inputs(inputs.test, inputs.training) if plan.data else []
    for measurement in measurements.values():
        checks += quality.check_observations(measurement, plan.max_error_rate)
    return tuple(checks)


def draft_decision(
    site: Site,
    history: History,
    run: Run,
    sitting: Sitting,
    measurements: Mapping[str, Measurement],
    baselines: Mapping[Role, Baseline],
    checks: tuple[Check, ...],
) -> tuple[Decision, Bundle]:
    """Nothing is recorded yet."""
    approval = history.approval(run.plan)
    plan, candidate = approval.plan, run.version
    qualifications = qualifications_of(history, sitting.inputs.judge, measurements)
    original = is_original(plan, history, candidate)
    if changed_unannounced(history, candidate.version, run.audit, run.reason):
        # What was declared was declared of the model before it changed.
        original, candidate = False, candidate.model_copy(update={"modification": None})
    declaration = declare(plan.modifications, candidate, original=original)
    assessment = assess(plan, measurements, baselines, checks, qualifications, declaration)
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
    transcripts = sitting.public_transcripts
    bundle = Bundle(manifest, approval, measurements, baselines, checks, assessment, qualifications, transcripts)
    earlier = history.latest(candidate.version)
    decision = Decision(
        audit=run.audit,
        kind="re-audit" if earlier and earlier.fingerprint == candidate.fingerprint else "release",
        at=now(),
        version=candidate,
        fingerprint=candidate.fingerprint,
        origin=run.origin,
        plan=run.plan,
        reason=run.reason,
        assessment=without_small_counts(assessment.model_copy(update={"groups": {}})),
        baselines={role: baseline.version for role, baseline in baselines.items()},
        outage=assessment.verdict == "invalid" and any(is_outage(plan, each) for each in measurements.values()),
        test_data=sitting.inputs.test.digest if plan.data else None,
        name=file_name(candidate, run.audit),
        evidence=site.keep(pack(bundle)),
    )
    return decision, bundle


def decide(
    site: Site,
    lease: Lease,
    history: History,
    run: Run,
    sitting: Sitting,
    measurements: Mapping[str, Measurement],
    baselines: Mapping[Role, Baseline],
    checks: tuple[Check, ...],
) -> Decision:
    decision, _ = draft_decision(site, history, run, sitting, measurements, baselines, checks)
    candidate, earlier = run.version, history.latest(run.version.version)
    keep_private(site, run.audit, sitting.private_transcripts)
    if sitting.memory:
        sitting.memory.save(run.audit)
    replaced = earlier is not None and earlier.fingerprint != decision.fingerprint
    with site.database.writing() as connection:
        lease.confirm(connection)
        decision.append(connection, candidate.model, subject=run.audit)
        if decision.verdict != "pass" or replaced:
            notice = notices.of_decision(decision, site.vault.location(decision.dossier_key), replaced=replaced)
            outbox.raise_once(connection, f"audit {run.audit}", candidate.model, notice)
        if doubt := disagreement_notice(run.audit, candidate, measurements):
            outbox.raise_once(connection, f"second auditor {run.audit}", candidate.model, doubt)
        for other in runs.under_way(connection, model=candidate.model):
            overtaken = other.version.version == candidate.version and other.at < run.at
            if overtaken and other.audit not in history.entries:
                runs.end(connection, other.audit)
    return decision


def qualifications_of(
    history: History, judge: str | None, measurements: Mapping[str, Measurement]
) -> tuple[Qualification, ...]:
    """The latest measure of this judge on each task that it was given, good or bad."""
    tasks = {task for measurement in measurements.values() for task in measurement.judged.values()}
    return tuple({q.task: q for q in history.qualifications if q.judge == judge and q.task in tasks}.values())


def is_outage(plan: Plan, measurement: Measurement) -> bool:
    """Whether an outage is what tipped this audit over its allowance."""
    if measurement.audit in ADVISORY:
        return False
    missing, allowed = measurement.missing, plan.max_error_rate * measurement.planned
    return sum(missing.values()) > allowed >= sum(n for reason, n in missing.items() if OUTAGE not in reason)


def file_name(candidate: Version, audit: str) -> str:
    return f"{slug(candidate.model)}/{slug(candidate.model)}-{slug(candidate.version)}-{audit}"


def slug(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9._]+", "-", plain)[:60].strip("-._") or "x"


def software() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES.split():
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
