"""One audit from start to end. Run it again after any failure, and it carries on from what is stored."""

from functools import partial

from compliance.events import COMPARED_AGAIN, Decision
from compliance.history import History
from compliance.standing import is_routine
from evidence.errors import InputError, IntegrityError, full_disk_explained
from evidence.measurements import Measurement
from evidence.stores import journal
from evidence.stores.leases import Lease
from flows.steps.audit import runs
from flows.steps.audit.compare import gather_baselines, threshold_in_use
from flows.steps.audit.comparisons import stored_rows
from flows.steps.audit.decide import Grounds, check_quality, decide
from flows.steps.audit.measure import Sitting
from flows.steps.audit.observer import Observer
from flows.steps.audit.progress import Recorder
from flows.steps.audit.publish import file_dossier, publish_in_order, seal_dossier
from flows.steps.audit.runs import Run
from flows.steps.custody.keys import sealer_of
from flows.steps.follow_up.delivery import deliver_alerts
from flows.steps.repeats import check_test_data
from flows.steps.site import Site
from flows.steps.watching.alias_use import note_alias
from registry.chat.continuity import ModelChanged


@full_disk_explained()
def conduct(site: Site, model: str, audit: str, observer: Observer | None = None) -> None:
    observer = Recorder(site, audit, observer or Observer())
    try:
        with site.leases.hold(runs.lease_of(model)) as lease:
            with site.database.reading() as connection:
                run = next(iter(runs.under_way(connection, audit=audit)), None)
            if run:
                note_alias(site, site.history(model))
            history = site.history(model)
            if run and history.decision(audit) is None:
                _judge(site, lease, history, run, observer)
                history = site.history(model)
            publish_in_order(history, history.decisions, audit, lambda each: _publish(site, lease, each, observer))
    finally:
        # A regression is announced even while the vault is away.
        observer.stage("Send alerts", partial(deliver_alerts, site))


def examine(site: Site, history: History, run: Run, observer: Observer) -> Grounds:
    """The stages before the gate. A trial of a draft plan goes through them too."""
    approval = history.approval(run.plan)
    stored = stored_rows(site, history, run)
    with Sitting(site, approval, run.version, run.audit, observer) as sitting:
        check_test_data(sitting.inputs)
        if run.reason == COMPARED_AGAIN or is_routine(history, run.version.version, run.audit, run.reason):
            in_use_at = threshold_in_use(site, history, run.version)  # an amendment is for later versions
            sitting.threshold = sitting.threshold if in_use_at is None else in_use_at
        measurements = stored.lend(sitting) if stored else _measure(sitting, observer)
        checks = observer.stage("Check quality", partial(check_quality, sitting, measurements))
    baselines = observer.stage("Gather baselines", partial(gather_baselines, site, history, run, measurements))
    return Grounds(run, history, sitting, measurements, checks, baselines, stored.audit if stored else None)


def _measure(sitting: Sitting, observer: Observer) -> dict[str, Measurement]:
    measurements = {
        name: observer.stage(f"Measure {name}", partial(sitting.measure, name))
        for name in sitting.inputs.plan.audits or ()
    }
    if sitting.memory:
        return observer.stage("Replay past attacks", partial(sitting.replay, measurements))
    return measurements


def _judge(site: Site, lease: Lease, history: History, run: Run, observer: Observer) -> None:
    sealer_of(site)  # an unusable certificate should stop the audit before any call is paid for
    try:
        grounds = _examine_one_model(site, history, run, observer)
    except InputError:
        if history.approval(run.plan).plan.data:  # the model and the data do not fit; a chat run keeps its journal
            with site.database.writing() as connection:
                runs.end(connection, run.audit)
        raise
    observer.stage("Decide", partial(decide, site, lease, grounds))


def _examine_one_model(site: Site, history: History, run: Run, observer: Observer) -> Grounds:
    try:
        return examine(site, history, run, observer)
    except ModelChanged:
        with site.database.writing() as connection:
            journal.erase(connection, run.audit)
    return examine(site, history, run, observer)


def _publish(site: Site, lease: Lease, decision: Decision, observer: Observer) -> None:
    history = site.history(decision.version.model)
    try:
        sealed = observer.stage("Seal the dossier", partial(seal_dossier, site, history, decision))
        observer.stage("File the dossier", partial(file_dossier, site, lease, history, decision, sealed))
    except IntegrityError as error:
        # No retry brings lost evidence back. Ending the run lets a new audit take its place.
        with site.database.writing() as connection:
            runs.end(connection, decision.audit)
        raise IntegrityError(f"{error}\nIts dossier cannot be filed. Audit the version again with --again.") from None
