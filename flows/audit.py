"""The audit of a model version, as a Prefect flow. Registered deployments name this module."""

from prefect import flow

from compliance.records.events import Decision
from flows.installation import Installation
from flows.jobs import Runner
from flows.pipeline.observer import Observer
from flows.stage_tasks import UNSTORED, caller, run_stages, summarise
from flows.workers import handover


@flow(name="vigil-audit", flow_run_name="{model} version {version} ({audit})", **UNSTORED)
def audit_flow(model: str, version: str, audit: str) -> Decision | None:
    """Measure a model version, judge it against its plan, file the sealed dossier and send any alert."""

    def work(installation: Installation, observer: Observer) -> Decision | None:
        if caller.get():
            return Runner(installation, observer).audit(model, version, audit)
        return handover.work(installation, model, audit, observer)

    return summarise(run_stages(work))
