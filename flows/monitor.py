"""Post-market monitoring, as Prefect flows. Registered deployments name this module."""

from datetime import date

from prefect import flow

from compliance.records.events import Decision
from flows.jobs import Runner, monitor_due
from flows.scheduled import on_worker
from flows.stage_tasks import UNSTORED, run_stages, summarise


@flow(name="vigil-window", flow_run_name="{model} version {version} in use", **UNSTORED)
def window_flow(model: str, version: str, until: date | None = None) -> Decision | None:
    """Measure one window of a version's production data, judge it, file the sealed dossier and send any alert."""
    return summarise(run_stages(lambda *given: Runner(*given).monitor(model, version, until)))


@flow(name="vigil-monitor", **UNSTORED)
def monitor_flow() -> None:
    """Audit the production data of each version in use that is due."""
    on_worker("field", monitor_due)
