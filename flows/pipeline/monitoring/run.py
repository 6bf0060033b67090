"""The audit of one window of a version's production data, as a subject of the pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cache, partial

from compliance.estimators.catalogue import ESTIMATORS, Estimators
from compliance.gate.results import Check, CriterionResult
from compliance.plan.monitoring import Monitoring, MonitoringWindow, Period, Signal
from compliance.records import field_recovery, field_signals, field_waiting, stop_rules
from compliance.records.bundle import Bundle, Manifest
from compliance.records.cases import cases_of, read_steps
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.withholding.monitoring import rounded_predictions
from compliance.reports.field_plots import pictures
from evidence.errors import InputError, suggest
from evidence.records import digest
from evidence.records.calls import Transcript
from evidence.records.field_rows import FieldRows
from evidence.stores import journal
from evidence.stores.database import now
from evidence.stores.leases import Lease
from flows.audits.field.arrival import corrected_lags, settled_lag
from flows.audits.field.scope import Scope
from flows.installation import Installation
from flows.lookup import known_history
from flows.pipeline.data_checks import check_production_data
from flows.pipeline.decide import DecisionInputs, Draft, decision_on, qualifications_of, software
from flows.pipeline.inputs import FrozenInputs
from flows.pipeline.monitoring.alerts import Announcement
from flows.pipeline.monitoring.events import with_closed_windows
from flows.pipeline.monitoring.insights import insights
from flows.pipeline.monitoring.measure import (
    Observed,
    batches_read,
    observe_exchanges,
    observe_predictions,
    scope_of,
)
from flows.pipeline.monitoring.requests import check_day, unmonitored
from flows.pipeline.monitoring.schedule import due
from flows.pipeline.observer import Observer
from flows.pipeline.stages import decide, evaluate, run_pipeline
from flows.pipeline.transcripts import FIELD_JOURNAL, erase_abandoned, keep_private
from flows.production_data import open_rows
from flows.production_data.basis import Basis, basis_of
from flows.production_data.catalogue import monitoring_of
from flows.production_data.rows import StoredRows


def monitor(
    installation: Installation, model: str, version: str, until: date | None = None, observer: Observer | None = None
) -> Decision:
    """Audit the window that ends today, or on `until`. If that was done on the same data, its answer stands."""
    intake = partial(take_in, installation, model, version, until)
    decision = run_pipeline(installation, lease_name(model), intake, observer or Observer())
    assert decision
    return decision


def monitor_if_due(installation: Installation, model: str, version: str, observer: Observer) -> Decision | None:
    """Audit the window that ends today, unless another process has done so while this one waited for the lease."""

    def intake() -> WindowAudit | Decision | None:
        is_due = version in due(installation, installation.history(model), now())
        return take_in(installation, model, version) if is_due else None

    return run_pipeline(installation, lease_name(model), intake, observer)


def lease_name(model: str) -> str:
    return f"field {model}"


def judge_field(installation: Installation, lease: Lease, history: History, number: str, until: date) -> Decision:
    """A window's decision and its alert, without the dossier."""
    return decide(installation, lease, take_in(installation, history.model, number, until), Observer())


class WindowAudit:
    """One window of production data. `data` is a digest of all that its verdict depends on."""

    def __init__(
        self, installation: Installation, history: History, basis: Basis, rows: StoredRows, until: date, data: str
    ) -> None:
        self._installation, self._history, self._basis = installation, history, basis
        self._rows, self._data = rows, data
        self._monitoring, self._earlier = _monitoring(history), history.looks(basis.version.version)
        self._inputs = FrozenInputs(installation, history.approvals[-1], basis.version)
        # The same after a kill, so that a judge's journalled replies are found again.
        self._audit = f"{now():%Y%m%d}-{installation.pseudonyms.of(f'{data} {len(self._earlier)}')[:10]}"
        scope = scope_of(self._monitoring, basis.threshold, until, rows.holdings.first)
        if basis.scored and scope.scores == "any":  # its scores run as they did when it was audited
            scope = replace(scope, lower_is_riskier=monitoring_of(history.plan_of(basis.scored)).lower_is_riskier)
        scope = with_closed_windows(scope, rows)
        self._scope = replace(scope, secret=installation.pseudonyms.of(f"monitoring of {history.model}"))
        self._check_data = cache(partial(check_production_data, self._monitoring, rows, self._scope.recent))
        self._observed: dict[int, Observed] = {}
        """By the days that outcomes were given to arrive."""

    def measure(self, observer: Observer) -> DecisionInputs:
        return self._measure(self._scope, observer)

    def draft(self, bundle: Bundle, observer: Observer) -> Draft:
        latest = bundle.assessment
        scope, bundle = self._earlier_failure(bundle, observer) or (self._scope, bundle)
        earlier = [] if scope is self._scope else [field_signals.of_earlier_days(latest, bundle.titles)]
        bundle = self._described(bundle, scope, earlier)
        decision = decision_on(self._installation, bundle, kind="field", origin="field")
        announcement = Announcement(self._history, decision, bundle.titles)
        keep = partial(self._keep_private, self._observed[scope.lag].transcripts)
        # A judge's journalled replies quote the exchanges.
        erase = partial(journal.erase, audit=self._audit)
        return Draft(decision, bundle, keep_private=keep, also=erase, afterwards=announcement.record)

    def _measure(self, scope: Scope, observer: Observer) -> DecisionInputs:
        plan = self._inputs.plan.in_the_field()
        if plan.has("chat"):
            observe = partial(observe_exchanges, self._installation, self._audit, self._inputs, self._rows, scope)
        else:
            observe = partial(observe_predictions, self._installation, self._history, self._basis, self._rows, scope)
        self._observed[scope.lag] = observer.stage("Measure production data", observe)
        measurements = {"field": self._observed[scope.lag].measurement}
        manifest = Manifest(
            estimators=ESTIMATORS,
            audit=self._audit,
            version=self._basis.version,
            threshold=None if self._monitoring.scores in {"flag", "text", "outputs"} else scope.threshold,
            seed=plan.seed,
            software=software(),
            # The same rows are rounded the same way, or auditing them again and again would average the rounding out.
            rounding=digest(scope.secret, measurements["field"].rows),
        )
        return DecisionInputs(
            manifest=manifest,
            approval=self._history.approvals[-1],
            plan=plan,
            measurements=measurements,
            check_data=self._check_data,
            qualifications=qualifications_of(self._history, self._inputs.judge, measurements),
        )

    def _earlier_failure(self, latest: Bundle, observer: Observer) -> tuple[Scope, Bundle] | None:
        """Outcomes that come after their days have left the window would never be judged. They can fail, not pass."""
        rulings, found = _on_outcomes(latest), None
        # Another criterion's failure must not hide that of a stop rule.
        worst, gravest = _gravity(rulings), max((1 + each.criterion.stops for each in rulings), default=0)
        if worst == gravest:
            return None
        is_settled = all(each.outcome != "inconclusive" for each in rulings)
        lags = [] if is_settled else [settled_lag(self._rows, self._scope)]
        lags += corrected_lags(self._rows, self._scope)
        for lag in dict.fromkeys(each for each in lags if each != self._scope.lag):
            scope = replace(self._scope, lag=lag)
            earlier = evaluate(self._measure(scope, observer), observer)
            if (gravity := _gravity(_on_outcomes(earlier))) > worst:
                worst, found = gravity, (scope, earlier)
            if worst == gravest:
                break
        return found

    def _described(self, bundle: Bundle, scope: Scope, told: Sequence[Signal]) -> Bundle:
        """The bundle with its plots, and with the record of the window."""
        plan, monitoring = self._inputs.plan.in_the_field(), self._monitoring
        measurement, assessment = bundle.measurements["field"], bundle.assessment
        window = Period.ending(scope.until, monitoring.window)
        key, sampling = bundle.manifest.rounding or "", Estimators(plan.confidence, plan.seed)
        plots = pictures(measurement, monitoring, window, scope.first_monday, sampling, key=key, secret=scope.secret)
        explained = field_waiting.explain(plan, measurement, assessment, window, self._earlier)
        signals = [*field_signals.signals(measurement, monitoring, window, plan.confidence, key), *explained]
        predictions = rounded_predictions(measurement, key)
        signals += _of_expectations(bundle.checks) if predictions else ()
        more = insights(bundle, self._observed[scope.lag].compared)
        signals = sorted([*told, *signals, *more.signals], key=lambda each: not each.alerts)
        batches = batches_read(self._installation, self._basis.version, scope, scope.earliest)
        with self._installation.database.reading() as connection:
            case = stop_rules.open_case(self._history, self._basis.version.version, cases_of(read_steps(connection)))
        stopped = stop_rules.is_new_stop(assessment, window, self._earlier, followed_up=bool(case))
        eased = field_recovery.last_eased(self._history.approvals)
        described = MonitoringWindow(
            window=window,
            outcomes=Period.ending(scope.judged[1], monitoring.window) if monitoring.has_outcomes else None,
            predictions=predictions,
            units={metric.name: metric.unit for metric in measurement.metrics if metric.by_group},
            reference=self._observed[scope.lag].reference,
            facts=self._observed[scope.lag].facts or {},
            data=self._data,
            batches=len(self._rows.batches),
            simulated=any(each.simulated for each in batches),
            signals=tuple(signals),
            estimates=more.estimates,
            waiting=field_waiting.waiting(assessment, explained),
            alerted=stopped or field_signals.is_news(assessment, signals, window, self._earlier),
            recovered=field_recovery.recovered(assessment, signals, window, self._earlier, eased),
        )
        return replace(
            bundle,
            manifest=bundle.manifest.model_copy(update={"look": described}),
            measurements={"field": measurement.model_copy(update={"exhibits": (*more.exhibits, *plots)})},
        )

    def _keep_private(self, transcripts: Mapping[str, Transcript]) -> None:
        if transcripts:
            with self._installation.database.writing() as connection:
                journal.begin(connection, self._audit, FIELD_JOURNAL)  # so that they are found after a kill
            keep_private(self._installation, self._audit, transcripts)


def take_in(installation: Installation, model: str, number: str, until: date | None = None) -> WindowAudit | Decision:
    """The window to audit, or the decision that the same data already have."""
    erase_abandoned(installation)
    history, until = known_history(installation, model), until or now().date()
    _monitoring(history)
    check_day(until, "--until")
    rows = open_rows(installation, history.model, number)
    _check_known(installation, history, number, rows)
    basis = basis_of(installation, history, number)
    data = _digest(history, basis, rows, until)
    for each in reversed(history.looks(number)):
        if each.look and each.look.data == data and not each.outage and _has_evidence(installation, history, each):
            return each
    return WindowAudit(installation, history, basis, rows, until, data)


def _of_expectations(checks: Sequence[Check]) -> Iterator[Signal]:
    """A signal for each of the plan's own that is not met, so that one which has long failed hides no other."""
    for check in checks:
        if check.expectation is not None and check.invalidates:
            text = f"{check.detail[0].upper()}{check.detail[1:]}."
            yield Signal(key="expectation " + digest(check.name), text=text, alerts=True)


def _on_outcomes(bundle: Bundle) -> list[CriterionResult]:
    """The results of the deciding criteria that rest on the window's outcomes."""
    metrics = {each.name for each in bundle.measurements["field"].metrics if field_waiting.rests_on_outcomes(each)}
    results = bundle.assessment.rulings
    return [each for each in results if each.criterion.decides and each.criterion.metric in metrics]


def _gravity(rulings: Sequence[CriterionResult]) -> int:
    """2 if a stop rule fails, 1 if another criterion does, or else 0."""
    return max((1 + each.criterion.stops for each in rulings if each.outcome == "fail"), default=0)


def _monitoring(history: History) -> Monitoring:
    if (monitoring := history.approvals[-1].plan.monitoring) is None:
        raise unmonitored(history.model)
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
