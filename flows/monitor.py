"""The field audits as a Prefect flow, for a schedule to start. Prefect is given no data, and no error's message."""

from prefect import flow

from flows.pipeline.monitoring.schedule import monitor_due
from flows.scheduled import on_worker


@flow(name="vigil-monitor", persist_result=False, result_serializer="json")
def monitor_flow() -> None:
    """Audit the real use of each version that is in use and due, and file the sealed dossiers."""
    on_worker("field", monitor_due)
