"""The plans' schedules as a Prefect flow. Run it as often as you like: the ledger says what is due."""

from collections.abc import Callable

from prefect import flow

from evidence.errors import CrashError, VigilError
from flows.steps.periodic.jobs import each_in_turn, reaudit_due, report_due
from flows.steps.site import Site
from flows.steps.watching.workers import check_scheduled, worker_site


@flow(name="vigil-schedule", persist_result=False, result_serializer="json")
def schedule_flow() -> None:
    """Probe the endpoints in use, audit again what is due, and file the periodic reports that are due."""
    on_worker("schedule", reaudit_due, report_due)


def on_worker(name: str, *jobs: Callable[[Site], object]) -> None:
    try:
        site = worker_site()
        check_scheduled(site)
        # During a long audit, each hour's run would otherwise take up one more worker, only to wait.
        if not site.leases.is_held(lease := f"scheduled {name}"):
            with site.leases.hold(lease):
                each_in_turn(jobs, lambda job: job(site))
    except VigilError:
        raise
    except Exception as error:  # Prefect stores the message, which may quote patient data
        raise CrashError(f"{type(error).__name__} in the scheduled work") from None
