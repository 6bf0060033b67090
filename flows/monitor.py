"""The field audits as a Prefect flow, for a schedule to start. Prefect is given no data, and no error's message."""

from dataclasses import replace

from prefect import flow

from evidence.errors import CrashError, VigilError
from evidence.settings import Settings
from flows.steps.monitor_schedule import monitor_due
from flows.steps.site import Site


@flow(name="vigil-monitor", persist_result=False)
def monitor_flow() -> None:
    """Audit the real use of each version that is in use and due, and file the sealed dossiers."""
    # The service sends the alerts. A worker that knew fewer addresses would close them too early.
    site = Site(replace(Settings.from_environment(), alert_urls=()))
    try:
        monitor_due(site)
    except VigilError:
        raise
    except Exception as error:
        raise CrashError(f"{type(error).__name__} in a field audit") from error
