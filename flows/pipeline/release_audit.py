"""The audit of a model version against its plan and its baselines, as a subject of the pipeline."""

from functools import partial

from sqlalchemy import Connection

from compliance.alerts import notices
from compliance.estimators.catalogue import ESTIMATORS
from compliance.gate.sameness import conclude, evidence_in
from compliance.plan.modifications import declare
from compliance.records.baselines import is_original
from compliance.records.bundle import Bundle, Manifest
from compliance.records.events import COMPARED_AGAIN, Decision
from compliance.records.history import History
from compliance.records.standing import changed_unannounced, is_routine
from evidence.errors import InputError
from evidence.records.capabilities import suits
from evidence.records.measurements import Measurement
from evidence.stores import journal
from flows.alerts.recovery import end_unaudited
from flows.audits.catalogue import ADVISORY, audits_for
from flows.audits.performance.rows import outputs_digest
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.agent_audit import disagreement_alerts
from flows.pipeline.clearance import note_alias
from flows.pipeline.compare import as_in_use, check_deployed, gather_baselines, stored_rows
from flows.pipeline.data_checks import checks_of_test_data
from flows.pipeline.data_summary import summarise
from flows.pipeline.decide import DecisionInputs, Draft, decision_on, qualifications_of, software
from flows.pipeline.grids.gathering import is_amended, with_grids
from flows.pipeline.measure import Evaluation
from flows.pipeline.memory import copy_casebook
from flows.pipeline.observer import Observer, Recorder
from flows.pipeline.runs import Run
from flows.pipeline.stages import run_pipeline
from flows.pipeline.transcripts import keep_private
from flows.pipeline.worst_cases import WorstCases, keep_worst
from registry.runtimes.chat.continuity import ModelChanged


def run_audit(installation: Installation, model: str, audit: str, observer: Observer | None = None) -> Decision | None:
    """Carry an enqueued audit to its end. There is no decision if another process has refused or overtaken it."""

    def intake() -> ReleaseAudit | Decision | None:
        with installation.database.reading() as connection:
            run = next(iter(runs.under_way(connection, audit=audit)), None)
        if run:
            note_alias(installation, installation.history(model))
        history = installation.history(model)
        return history.decision(audit) or (ReleaseAudit(installation, history, run) if run else None)

    observer = Recorder(installation, audit, observer or Observer())
    return run_pipeline(installation, runs.lease_of(model), intake, observer)


class ReleaseAudit:
    """One enqueued version, to be measured under the plan that its run names."""

    _evaluation: Evaluation
    _worst: WorstCases | None

    def __init__(self, installation: Installation, history: History, run: Run, *, trial: bool = False) -> None:
        self._trial = trial
        self._installation, self._history, self._run = installation, history, run
        self._approval = history.approval(run.plan)
        self._stored = stored_rows(installation, history, run)

    def measure(self, observer: Observer) -> DecisionInputs:
        try:
            try:
                return self._measure(observer)
            except ModelChanged:
                with self._installation.database.writing() as connection:
                    journal.erase(connection, self._run.audit)
            return self._measure(observer)
        except InputError:
            if self._approval.plan.data:  # the model and the data do not fit; a chat run keeps its journal
                with self._installation.database.writing() as connection:
                    runs.end(connection, self._run.audit)
            raise

    def draft(self, bundle: Bundle, observer: Observer) -> Draft:
        run, version = self._run, bundle.manifest.version
        if not self._trial and is_amended(self._history, self._approval):  # a trial may use no set uncounted
            gather = partial(with_grids, self._installation, self._history, bundle, self._evaluation.inputs.plan.data)
            bundle = observer.stage("Compare test sets", gather)
        earlier = self._history.latest(version.version)
        replaced = earlier is not None and earlier.fingerprint != version.fingerprint
        decision = decision_on(
            self._installation,
            bundle,
            kind="re-audit" if earlier and not replaced else "release",
            origin=run.origin,
            reason=run.reason,
            test_data=self._evaluation.inputs.test.digest if bundle.plan.data else None,
            outputs=outputs_digest(found) if (found := bundle.measurements.get("performance")) else None,
            baseline_fingerprints={role: b.fingerprint for role, b in bundle.baselines.items() if b.fingerprint},
            rows_of=self._stored.audit if self._stored else None,
            sameness=earlier.sameness if self._stored and earlier else conclude(self._evaluation.sameness),
        )
        alerts = {}
        if decision.verdict != "pass" or replaced:
            alerts[f"audit {run.audit}"] = notices.of_decision(decision, bundle.titles, replaced=replaced)
        alerts |= disagreement_alerts(run.audit, version, bundle.measurements)
        ending = partial(end_unaudited, history=self._history, decision=decision)
        return Draft(decision, bundle, alerts, self._keep_private, self._end_overtaken_runs, ending)

    def _measure(self, observer: Observer) -> DecisionInputs:
        installation, history, run, plan = self._installation, self._history, self._run, self._approval.plan
        self._evaluation = Evaluation(installation, self._approval, run.version, run.audit, observer)
        inputs = self._evaluation.inputs
        check_data = observer.stage("Read the test data", partial(checks_of_test_data, inputs)) if plan.data else list
        with self._evaluation:
            measurements = self._measurements(observer)
            self._worst = None if self._stored else self._evaluation.worst_cases()
        check_deployed(installation, history, run.version, measurements)
        gather = partial(gather_baselines, installation, history, run, measurements)
        manifest = self._manifest(measurements)
        return DecisionInputs(
            manifest=manifest,
            approval=self._approval,
            plan=plan,
            measurements=measurements,
            check_data=check_data,
            baselines=observer.stage("Gather baselines", gather),
            qualifications=qualifications_of(history, inputs.judge, measurements),
            declaration=declare(plan.modifications, manifest.version, original=manifest.original),
            sameness=evidence_in(self._stored.material.bundle.checks) if self._stored else self._evaluation.sameness,
            public_transcripts=self._evaluation.public_transcripts,
        )

    def _measurements(self, observer: Observer) -> dict[str, Measurement]:
        evaluation, history, run = self._evaluation, self._history, self._run
        if run.reason == COMPARED_AGAIN or is_routine(history, run.version.version, run.audit, run.reason):
            in_use_at, keys = as_in_use(self._installation, history, run.version)  # an amendment is for later versions
            evaluation.threshold = evaluation.threshold if in_use_at is None else in_use_at
            evaluation.keep(keys)
        if self._stored:
            return self._stored.lend(evaluation)
        measurements = {
            name: observer.stage(f"Measure {name}", partial(evaluation.measure, name))
            for name in self._approval.plan.audits or ()
        }
        if evaluation.memory:
            return observer.stage("Replay past attacks", partial(evaluation.replay, measurements))
        return measurements

    def _manifest(self, measurements: dict[str, Measurement]) -> Manifest:
        run, plan, version = self._run, self._approval.plan, self._run.version
        original = is_original(plan, self._history, version)
        if changed_unannounced(self._history, version.version, run.audit, run.reason):
            # What was declared was declared of the model before it changed.
            original, version = False, version.model_copy(update={"modification": None})
        return Manifest(
            estimators=ESTIMATORS,
            audit=run.audit,
            version=version,
            threshold=self._evaluation.threshold,
            seed=plan.seed,
            not_run=tuple(
                name
                for name, audit in audits_for(plan).items()
                if suits(audit.REQUIRES, plan.capabilities) and name not in measurements and name not in ADVISORY
            ),
            software=software(),
            data=summarise(self._evaluation.inputs, self._features()) if plan.data else None,
            original=original,
        )

    def _features(self) -> tuple[str, ...]:
        if not self._stored:
            return self._evaluation.features
        earlier = self._stored.material.bundle.manifest.data  # no model was opened
        return earlier.features if earlier else ()

    def _keep_private(self) -> None:
        keep_private(self._installation, self._run.audit, self._evaluation.private_transcripts)
        if self._worst:
            keep_worst(self._installation, self._run.audit, self._worst)
        if self._stored:
            copy_casebook(self._installation, self._stored.audit, self._run.audit)
        elif self._evaluation.memory:
            self._evaluation.memory.save(self._run.audit)

    def _end_overtaken_runs(self, connection: Connection) -> None:
        version = self._run.version
        for other in runs.under_way(connection, model=version.model):
            overtaken = other.version.version == version.version and other.at < self._run.at
            if overtaken and other.audit not in self._history.entries:
                runs.end(connection, other.audit)
