"""One audit from start to end. Run it again after any failure, and it carries on from what is stored."""

from functools import partial

from compliance.records.events import COMPARED_AGAIN, Decision
from compliance.records.history import History
from compliance.records.standing import is_routine
from evidence.errors import InputError, IntegrityError, full_disk_explained
from evidence.records.measurements import Measurement
from evidence.stores import journal
from evidence.stores.leases import Lease
from flows.alerts.delivery import deliver_alerts
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.alias_use import note_alias
from flows.pipeline.compare import gather_baselines, threshold_in_use
from flows.pipeline.comparisons import stored_rows
from flows.pipeline.decide import DecisionInputs, check_quality, decide
from flows.pipeline.keys import sealer_of
from flows.pipeline.measure import Evaluation
from flows.pipeline.observer import Observer
from flows.pipeline.progress import Recorder
from flows.pipeline.publish import file_dossier, publish_in_order, seal_dossier
from flows.pipeline.repeats import check_test_data
from flows.pipeline.runs import Run
from registry.runtimes.chat.continuity import ModelChanged


@full_disk_explained()
def run_audit(installation: Installation, model: str, audit: str, observer: Observer | None = None) -> None:
    observer = Recorder(installation, audit, observer or Observer())
    try:
        with installation.leases.hold(runs.lease_of(model)) as lease:
            with installation.database.reading() as connection:
                run = next(iter(runs.under_way(connection, audit=audit)), None)
            if run:
                note_alias(installation, installation.history(model))
            history = installation.history(model)
            if run and history.decision(audit) is None:
                _judge(installation, lease, history, run, observer)
                history = installation.history(model)
            publish_in_order(
                history, history.decisions, audit, lambda each: _publish(installation, lease, each, observer)
            )
    finally:
        # A regression is announced even while the vault is away.
        observer.stage("Send alerts", partial(deliver_alerts, installation))


def examine(installation: Installation, history: History, run: Run, observer: Observer) -> DecisionInputs:
    """The stages before the gate. A trial of a draft plan goes through them too."""
    approval = history.approval(run.plan)
    stored = stored_rows(installation, history, run)
    with Evaluation(installation, approval, run.version, run.audit, observer) as sitting:
        check_test_data(sitting.inputs)
        if run.reason == COMPARED_AGAIN or is_routine(history, run.version.version, run.audit, run.reason):
            in_use_at = threshold_in_use(installation, history, run.version)  # an amendment is for later versions
            sitting.threshold = sitting.threshold if in_use_at is None else in_use_at
        measurements = stored.lend(sitting) if stored else _measure(sitting, observer)
        checks = observer.stage("Check quality", partial(check_quality, sitting, measurements))
    baselines = observer.stage("Gather baselines", partial(gather_baselines, installation, history, run, measurements))
    return DecisionInputs(run, history, sitting, measurements, checks, baselines, stored.audit if stored else None)


def _measure(sitting: Evaluation, observer: Observer) -> dict[str, Measurement]:
    measurements = {
        name: observer.stage(f"Measure {name}", partial(sitting.measure, name))
        for name in sitting.inputs.plan.audits or ()
    }
    if sitting.memory:
        return observer.stage("Replay past attacks", partial(sitting.replay, measurements))
    return measurements


def _judge(installation: Installation, lease: Lease, history: History, run: Run, observer: Observer) -> None:
    sealer_of(installation)  # an unusable certificate should stop the audit before any call is paid for
    try:
        grounds = _examine_one_model(installation, history, run, observer)
    except InputError:
        if history.approval(run.plan).plan.data:  # the model and the data do not fit; a chat run keeps its journal
            with installation.database.writing() as connection:
                runs.end(connection, run.audit)
        raise
    observer.stage("Decide", partial(decide, installation, lease, grounds))


def _examine_one_model(installation: Installation, history: History, run: Run, observer: Observer) -> DecisionInputs:
    try:
        return examine(installation, history, run, observer)
    except ModelChanged:
        with installation.database.writing() as connection:
            journal.erase(connection, run.audit)
    return examine(installation, history, run, observer)


def _publish(installation: Installation, lease: Lease, decision: Decision, observer: Observer) -> None:
    history = installation.history(decision.version.model)
    try:
        sealed = observer.stage("Seal the dossier", partial(seal_dossier, installation, history, decision))
        observer.stage("File the dossier", partial(file_dossier, installation, lease, history, decision, sealed))
    except IntegrityError as error:
        # No retry brings lost evidence back. Ending the run lets a new audit take its place.
        with installation.database.writing() as connection:
            runs.end(connection, decision.audit)
        raise IntegrityError(f"{error}\nIts dossier cannot be filed. Audit the version again with --again.") from None
