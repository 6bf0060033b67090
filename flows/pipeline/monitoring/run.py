"""One field audit from start to end. Run it again after any failure, and it carries on from what is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

from compliance.alerts import notices
from compliance.estimators.catalogue import ESTIMATORS, Estimators
from compliance.gate.judging.qualification import Qualification
from compliance.gate.results import Assessment, Check
from compliance.gate.verdict import assess
from compliance.plan.monitoring import OF_OUTCOMES, Monitoring, MonitoringWindow, Period
from compliance.records import field_signals, field_waiting
from compliance.records.bundle import Bundle, Manifest
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.reports.field_plots import pictures
from evidence.errors import InputError, suggest
from evidence.records import digest
from evidence.records.calls import Transcript
from evidence.records.field_rows import FieldRows
from evidence.stores import journal, outbox
from evidence.stores.database import now
from evidence.stores.leases import Lease
from flows.alerts.delivery import deliver_alerts
from flows.audits.field.arrival import settled_lag
from flows.audits.field.scope import Scope
from flows.installation import Installation
from flows.lookup import known_history
from flows.pipeline.decisions import decision_on, qualifications_of, software
from flows.pipeline.inputs import FrozenInputs
from flows.pipeline.keys import sealer_of
from flows.pipeline.monitoring.measure import (
    USUAL_DELAY,
    Observed,
    batches_read,
    observe_exchanges,
    observe_predictions,
    scope_of,
)
from flows.pipeline.publish import file_dossier, publish_in_order, seal_dossier
from flows.pipeline.transcripts import FIELD_JOURNAL, erase_abandoned, keep_private
from flows.production_data import open_rows
from flows.production_data.basis import Basis, basis_of

_EARLIEST = date(1990, 1, 1)


@dataclass(frozen=True)
class _Run:
    audit: str
    basis: Basis
    rows: FieldRows
    scope: Scope
    data: str
    """A digest of all that the verdict depends on."""


@dataclass(frozen=True)
class _Judged:
    scope: Scope
    observed: Observed
    checks: tuple[Check, ...]
    qualifications: tuple[Qualification, ...]
    assessment: Assessment

    @property
    def on_outcomes(self) -> set[str]:
        """How the deciding criteria that rest on the window's outcomes have ended."""
        rulings = self.assessment.rulings
        return {each.outcome for each in rulings if each.criterion.decides and each.criterion.metric in OF_OUTCOMES}


def monitor(installation: Installation, model: str, version: str, until: date | None = None) -> Decision:
    """Audit the window that ends today, or on `until`. If that was done on the same data, its answer stands."""
    try:
        with installation.leases.hold(lease_name(model)) as lease:
            return audit_and_file(installation, lease, model, version, until)
    finally:
        deliver_alerts(installation)


def lease_name(model: str) -> str:
    return f"field {model}"


def audit_and_file(
    installation: Installation, lease: Lease, model: str, version: str, until: date | None = None
) -> Decision:
    erase_abandoned(installation)
    decision = judge_field(installation, lease, known_history(installation, model), version, until or now().date())
    history = installation.history(model)
    publish_in_order(history, history.field_decisions, decision.audit, lambda each: _publish(installation, lease, each))
    return decision


def judge_field(installation: Installation, lease: Lease, history: History, number: str, until: date) -> Decision:
    """Record the decision together with its alert, unless the same data have one."""
    monitoring = _monitoring(history)
    if not _EARLIEST <= until <= now().date():
        cause = f"{until} is not a day from {_EARLIEST.year} up to today"
        raise InputError("--until", cause, "Give a day that has begun.")
    rows = open_rows(installation, history.model, number)
    _check_known(installation, history, number, rows)
    basis = basis_of(installation, history, number)
    data, earlier = _digest(history, basis, rows, until), history.looks(number)
    for each in reversed(earlier):
        if each.look and each.look.data == data and not each.outage and _has_evidence(installation, history, each):
            return each

    sealer_of(installation)  # an unusable certificate should stop the audit before any work is done
    # The same after a kill, so that a judge's journalled replies are found again.
    audit = f"{now():%Y%m%d}-{installation.pseudonyms.of(f'{data} {len(earlier)}')[:10]}"
    scope = scope_of(monitoring, basis.threshold, until, rows.holdings.first)
    bundle, transcripts = _examine(installation, history, monitoring, _Run(audit, basis, rows, scope, data))
    decision = decision_on(installation, bundle, kind="field", origin="field")
    if transcripts:
        with installation.database.writing() as connection:
            journal.begin(connection, audit, FIELD_JOURNAL)  # so that they are found after a kill, with no judge too
        keep_private(installation, audit, transcripts)
    with installation.database.writing() as connection:
        lease.confirm(connection)
        decision.append(connection, history.model, subject=audit)
        journal.erase(connection, audit)  # a judge's replies quote the exchanges
        if decision.look and decision.look.alerted:
            notice = notices.of_field_audit(
                decision, installation.vault.location(decision.dossier_key), monitoring.owner
            )
            outbox.raise_once(connection, f"audit {audit}", history.model, notice)
    return decision


def _examine(
    installation: Installation, history: History, monitoring: Monitoring, run: _Run
) -> tuple[Bundle, Mapping[str, Transcript]]:
    """The evidence with its verdict, and the exchanges that were read, which stay out of it."""
    approval, version = history.approvals[-1], run.basis.version
    plan, window = approval.plan.in_the_field(), Period.ending(run.scope.until, monitoring.window)
    judged = _judge(installation, history, run, run.scope)
    judged = _earlier_failure(installation, history, monitoring, run, judged) or judged
    scope, observed, assessment = judged.scope, judged.observed, judged.assessment
    measurement, earlier = observed.measurement, history.looks(version.version)
    drawn = pictures(measurement, monitoring, window, scope.first_monday, Estimators(plan.confidence, plan.seed))
    measurements = {"field": measurement.model_copy(update={"exhibits": tuple(drawn)})}

    explained = field_waiting.explain(plan, measurement, assessment, window, earlier)
    signals = [*field_signals.signals(measurement, monitoring, window, plan.confidence), *explained]
    signals.sort(key=lambda each: not each.alerts)
    batches = batches_read(installation, version, scope, scope.earliest)
    look = MonitoringWindow(
        window=window,
        outcomes=Period.ending(scope.judged[1], monitoring.window) if monitoring.label else None,
        predictions=int(sum(measurement.rows[0].sums["daily"])),
        reference=observed.reference,
        data=run.data,
        batches=len(run.rows.batches),
        simulated=any(each.simulated for each in batches),
        signals=tuple(signals),
        waiting=field_waiting.waiting(assessment, explained),
        alerted=field_signals.is_news(assessment, signals, window, earlier),
    )
    manifest = Manifest(
        estimators=ESTIMATORS,
        audit=run.audit,
        version=version,
        threshold=None if monitoring.scores in {"flag", "text"} else scope.threshold,
        seed=plan.seed,
        software=software(),
        look=look,
    )
    bundle = Bundle(manifest, approval, measurements, {}, judged.checks, assessment, judged.qualifications)
    return bundle, observed.transcripts


def _judge(installation: Installation, history: History, run: _Run, scope: Scope) -> _Judged:
    from compliance.gate.quality import check_observations  # seconds to import

    inputs = FrozenInputs(installation, history.approvals[-1], run.basis.version)
    plan = inputs.plan.in_the_field()
    if plan.kind == "chat":
        observed = observe_exchanges(installation, run.audit, inputs, run.rows, scope)
    else:
        observed = observe_predictions(installation, history, run.basis, run.rows, scope)
    measurements = {"field": observed.measurement}
    checks = tuple(check_observations(observed.measurement, plan.max_error_rate))
    qualifications = qualifications_of(history, inputs.judge, measurements)
    return _Judged(scope, observed, checks, qualifications, assess(plan, measurements, {}, checks, qualifications))


def _earlier_failure(
    installation: Installation, history: History, monitoring: Monitoring, run: _Run, latest: _Judged
) -> _Judged | None:
    """Outcomes that come after their days have left the window would never be judged. They can fail, and not pass."""
    if not latest.on_outcomes or "fail" in latest.on_outcomes:
        return None
    lag = run.scope.lag if latest.on_outcomes == {"pass"} else settled_lag(run.rows, run.scope)
    if monitoring.outcomes_within is None and run.rows.corrections:  # the feed's first word is not its last
        lag = max(lag, USUAL_DELAY)
    if lag == run.scope.lag:
        return None
    earlier = _judge(installation, history, run, replace(run.scope, lag=lag))
    return earlier if "fail" in earlier.on_outcomes else None


def _publish(installation: Installation, lease: Lease, decision: Decision) -> None:
    history = installation.history(decision.version.model)
    file_dossier(installation, lease, history, decision, seal_dossier(installation, history, decision))


def _monitoring(history: History) -> Monitoring:
    if (monitoring := history.approvals[-1].plan.monitoring) is None:
        remedy = "Add `monitoring: {criteria: [...]}` to the plan, and approve it again."
        raise InputError(history.model, "its plan says nothing about monitoring real use", remedy)
    return monitoring


def _check_known(installation: Installation, history: History, number: str, rows: FieldRows) -> None:
    known = [*history.attempts, *(use.version for use in history.uses)]
    if rows.batches or number in known or number in (each.version for each in installation.listings(history.model)):
        return
    remedy = (
        suggest(number, known)
        if known
        else "Take its predictions in with `vigil ingest`, or record it with `vigil release`."
    )
    raise InputError(f"{history.model} version {number}", "no such version was audited, released or given data", remedy)


def _digest(history: History, basis: Basis, rows: FieldRows, until: date) -> str:
    reference = basis.test_data and basis.test_data.number, basis.scored and basis.scored.audit
    rules = ESTIMATORS, history.approvals[-1].number, basis.threshold, [digest(each) for each in history.qualifications]
    return digest(rules, basis.version, reference, until.isoformat(), list(rows.batches))


def _has_evidence(installation: Installation, history: History, decision: Decision) -> bool:
    return decision.audit in history.seals or installation.is_kept(decision.evidence)
