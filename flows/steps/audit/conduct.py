"""One audit from start to end. Run it again after any failure, and it carries on from what is stored."""

from contextlib import nullcontext, suppress
from functools import partial

from compliance.history import Decision
from evidence.errors import InputError, IntegrityError, full_disk_explained
from evidence.stores.leases import Lease
from flows.steps.audit import runs
from flows.steps.audit.compare import gather_baselines
from flows.steps.audit.decide import check_quality, decide
from flows.steps.audit.measure import Sitting
from flows.steps.audit.observer import Observer
from flows.steps.audit.progress import Recorder
from flows.steps.audit.publish import file_dossier, seal_dossier, sealer_of
from flows.steps.audit.runs import Run
from flows.steps.follow_up.delivery import deliver_alerts
from flows.steps.site import Site


@full_disk_explained()
def conduct(site: Site, model: str, audit: str, observer: Observer | None = None) -> None:
    observer = Recorder(site, audit, observer or Observer())
    try:
        # A model's decisions are made one at a time, since each may be the next one's baseline.
        with site.leases.hold(f"model {model}") as lease:
            with site.database.reading() as connection:
                run = next(iter(runs.under_way(connection, audit=audit)), None)
            if run and site.history(model).decision(audit) is None:
                _judge(site, lease, run, observer)
            history = site.history(model)
            for decision in history.decisions:
                if decision.audit in history.seals:
                    continue
                # Earlier dossiers come first, as each holds the hash of the last. One that is lost holds up none.
                with nullcontext() if decision.audit == audit else suppress(IntegrityError):
                    _publish(site, lease, decision, observer)
    finally:
        # A regression is announced even while the vault is away.
        observer.stage("Send alerts", partial(deliver_alerts, site))


def _judge(site: Site, lease: Lease, run: Run, observer: Observer) -> None:
    history = site.history(run.version.model)
    approval = history.approval(run.plan)
    sealer_of(site)  # an unusable certificate should stop the audit before any call is paid for
    with Sitting(site, approval, run.version, run.audit, observer) as sitting:
        try:
            measurements = {
                name: observer.stage(f"Measure {name}", partial(sitting.measure, name))
                for name in approval.plan.audits or ()
            }
            if sitting.memory:
                measurements = observer.stage("Replay past attacks", partial(sitting.replay, measurements))
            checks = observer.stage("Check quality", partial(check_quality, sitting, measurements))
        except InputError:
            if approval.plan.data:  # the model and the data do not fit; a chat run keeps its journal
                with site.database.writing() as connection:
                    runs.end(connection, run.audit)
            raise
    baselines = observer.stage("Gather baselines", partial(gather_baselines, site, history, run, measurements))
    observer.stage("Decide", partial(decide, site, lease, history, run, sitting, measurements, baselines, checks))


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
