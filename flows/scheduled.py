"""The plans' schedules as a Prefect flow. Run it as often as you like: the ledger says what is due."""

from collections.abc import Callable

from prefect import flow

from evidence.errors import CrashError, VigilError
from flows.installation import Installation
from flows.periodic.jobs import each_in_turn, reaudit_due, report_due
from flows.workers.handover import check_scheduled, worker_installation


@flow(name="vigil-schedule", persist_result=False, result_serializer="json")
def schedule_flow() -> None:
    """Probe the endpoints in use, audit again what is due, and file the periodic reports that are due."""
    on_worker("schedule", reaudit_due, report_due)


def on_worker(name: str, *jobs: Callable[[Installation], object]) -> None:
    try:
        installation = worker_installation()
        check_scheduled(installation)
        # During a long audit, each hour's run would otherwise take up one more worker, only to wait.
        if not installation.leases.is_held(lease := f"scheduled {name}"):
            with installation.leases.hold(lease):
                each_in_turn(jobs, lambda job: job(installation))
    except VigilError:
        raise
    except Exception as error:  # Prefect stores the message, which may quote patient data
        raise CrashError(f"{type(error).__name__} in the scheduled work") from None
