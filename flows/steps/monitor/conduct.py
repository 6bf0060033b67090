"""One field audit from start to end. Run it again after any failure, and it carries on from what is stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from compliance import field_signals
from compliance.alerts import notices
from compliance.bundle import Bundle, Manifest
from compliance.estimators import ESTIMATORS, Estimators
from compliance.events import Decision
from compliance.field_pictures import pictures
from compliance.gate import assess
from compliance.history import History
from compliance.monitoring import Look, Monitoring, Period
from evidence.calls import Transcript
from evidence.errors import InputError, suggest
from evidence.field_rows import FieldRows
from evidence.records import digest
from evidence.stores import journal, outbox
from evidence.stores.database import now
from evidence.stores.leases import Lease
from evidence.versions import Version
from flows.steps.audit.inputs import FrozenInputs
from flows.steps.audit.publish import file_dossier, publish_in_order, seal_dossier
from flows.steps.audit.transcripts import keep_private
from flows.steps.custody.keys import sealer_of
from flows.steps.decisions import decision_on, qualifications_of, software
from flows.steps.field_data import open_rows
from flows.steps.follow_up.delivery import deliver_alerts
from flows.steps.lookup import known_history
from flows.steps.monitor.measure import batches_read, observe_exchanges, observe_predictions, scope_of, scored_before
from flows.steps.monitor.schedule import JOURNAL_PART, erase_abandoned
from flows.steps.site import Site

_EARLIEST = date(1990, 1, 1)


@dataclass(frozen=True)
class _Run:
    audit: str
    version: Version
    rows: FieldRows
    until: date
    data: str
    """A digest of all that the verdict depends on."""


def monitor(site: Site, model: str, version: str, until: date | None = None) -> Decision:
    """Audit the window that ends today, or on `until`. If that was done on the same data, its answer stands."""
    try:
        with site.leases.hold(lease_name(model)) as lease:
            return audit_and_file(site, lease, model, version, until)
    finally:
        deliver_alerts(site)


def lease_name(model: str) -> str:
    return f"field {model}"


def audit_and_file(site: Site, lease: Lease, model: str, version: str, until: date | None = None) -> Decision:
    erase_abandoned(site)
    decision = judge_field(site, lease, known_history(site, model), version, until or now().date())
    history = site.history(model)
    publish_in_order(history, history.field_decisions, decision.audit, lambda each: _publish(site, lease, each))
    return decision


def judge_field(site: Site, lease: Lease, history: History, number: str, until: date) -> Decision:
    """Record the decision together with its alert, unless the same data have one."""
    monitoring = _monitoring(history)
    if not _EARLIEST <= until <= now().date():
        cause = f"{until} is not a day from {_EARLIEST.year} up to today"
        raise InputError("--until", cause, "Give a day that has begun.")
    rows = open_rows(site, history.model, number)
    version = _version(site, history, number, rows)
    data, earlier = _digest(history, version, rows, until), history.looks(number)
    for each in reversed(earlier):
        if each.look and each.look.data == data and not each.outage and _has_evidence(site, history, each):
            return each

    sealer_of(site)  # an unusable certificate should stop the audit before any work is done
    # The same after a kill, so that a judge's journalled replies are found again.
    audit = f"{now():%Y%m%d}-{site.pseudonyms.of(f'{data} {len(earlier)}')[:10]}"
    bundle, transcripts = _examine(site, history, monitoring, _Run(audit, version, rows, until, data))
    decision = decision_on(site, bundle, kind="field", origin="field")
    if transcripts:
        with site.database.writing() as connection:
            journal.begin(connection, audit, JOURNAL_PART)  # so that they are found after a kill, with no judge too
        keep_private(site, audit, transcripts)
    with site.database.writing() as connection:
        lease.confirm(connection)
        decision.append(connection, history.model, subject=audit)
        journal.erase(connection, audit)  # a judge's replies quote the exchanges
        if decision.look and decision.look.alerted:
            notice = notices.of_field_audit(decision, site.vault.location(decision.dossier_key), monitoring.owner)
            outbox.raise_once(connection, f"audit {audit}", history.model, notice)
    return decision


def _examine(
    site: Site, history: History, monitoring: Monitoring, run: _Run
) -> tuple[Bundle, Mapping[str, Transcript]]:
    """The evidence with its verdict, and the exchanges that were read, which stay out of it."""
    from compliance.quality import check_observations  # seconds to import

    approval, version = history.approvals[-1], run.version
    plan, inputs = approval.plan.in_the_field(), FrozenInputs(site, approval, version)
    scope, window = scope_of(plan, monitoring, version, run.until), Period.ending(run.until, monitoring.window)
    if plan.kind == "chat":
        observed = observe_exchanges(site, run.audit, inputs, run.rows, scope)
    else:
        observed = observe_predictions(site, history, inputs, version, run.rows, scope)
    measurement = observed.measurement
    drawn = pictures(measurement, monitoring, window, scope.first_monday, Estimators(plan.confidence, plan.seed))
    measurements = {"field": measurement.model_copy(update={"exhibits": tuple(drawn)})}
    checks = tuple(check_observations(measurement, plan.max_error_rate))
    qualifications = qualifications_of(history, inputs.judge, measurements)
    assessment = assess(plan, measurements, {}, checks, qualifications)

    signals = field_signals.signals(measurement, monitoring, window, plan.confidence)
    batches = batches_read(site, version, scope, min(scope.followed[0], scope.judged[0]))
    look = Look(
        window=window,
        outcomes=Period.ending(scope.judged[1], monitoring.window) if monitoring.label else None,
        predictions=int(sum(measurement.rows[0].sums["daily"])),
        reference=observed.reference,
        data=run.data,
        batches=len(run.rows.batches),
        simulated=any(each.simulated for each in batches),
        signals=tuple(signals),
        alerted=field_signals.is_news(assessment, signals, window, history.looks(version.version)),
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
    return Bundle(manifest, approval, measurements, {}, checks, assessment, qualifications), observed.transcripts


def _publish(site: Site, lease: Lease, decision: Decision) -> None:
    history = site.history(decision.version.model)
    file_dossier(site, lease, history, decision, seal_dossier(site, history, decision))


def _monitoring(history: History) -> Monitoring:
    if (monitoring := history.approvals[-1].plan.monitoring) is None:
        remedy = "Add `monitoring: {criteria: [...]}` to the plan, and approve it again."
        raise InputError(history.model, "its plan says nothing about monitoring real use", remedy)
    return monitoring


def _version(site: Site, history: History, number: str, rows: FieldRows) -> Version:
    """What was released under this number, else what was last audited. Of a vendor's model there is only the name."""
    released = next((use.fingerprint for use in history.in_use() if use.version == number), None)
    if attempts := history.attempts.get(number):
        return next((each for each in reversed(attempts) if each.fingerprint == released), attempts[-1]).version
    known = [*history.attempts, *(use.version for use in history.uses)]
    if rows.batches or number in known or number in (each.version for each in site.listings(history.model)):
        return Version(model=history.model, version=number)
    remedy = (
        suggest(number, known)
        if known
        else "Take its predictions in with `vigil ingest`, or record it with `vigil release`."
    )
    raise InputError(f"{history.model} version {number}", "no such version was audited, released or given data", remedy)


def _digest(history: History, version: Version, rows: FieldRows, until: date) -> str:
    plan, scored = history.approvals[-1].number, scored_before(history, version)
    judges = [digest(each) for each in history.qualifications]
    return digest(plan, version, until.isoformat(), list(rows.batches), scored and scored.audit, judges)


def _has_evidence(site: Site, history: History, decision: Decision) -> bool:
    return decision.audit in history.seals or site.is_kept(decision.evidence)
