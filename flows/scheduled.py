"""The plans' schedules as a Prefect flow. Run it as often as you like: the ledger says what is due."""

from dataclasses import replace

from prefect import flow

from evidence.errors import CrashError, VigilError
from evidence.settings import Settings
from flows.steps.periodic_jobs import reaudit_due, report_due
from flows.steps.site import Site


@flow(name="vigil-schedule", persist_result=False)
def schedule_flow() -> None:
    """Probe the endpoints in use, audit again what is due, and file the periodic reports that are due."""
    # The service sends the alerts. A worker that knew fewer addresses would close them too early.
    site = Site(replace(Settings.from_environment(), alert_urls=()))
    try:
        try:
            reaudit_due(site)
        finally:
            report_due(site)
    except VigilError:
        raise
    except Exception as error:  # Prefect stores the message, which may quote patient data
        raise CrashError(f"{type(error).__name__} in the scheduled work") from None
