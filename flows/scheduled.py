"""Probes, re-audits and periodic reports, as Prefect flows. Registered deployments name this module."""

from collections.abc import Callable

from prefect import flow

from flows.installation import Installation
from flows.jobs import Runner, each_in_turn, reaudit_due, report_due
from flows.pipeline.observer import Observer
from flows.stage_tasks import UNSTORED, run_stages
from flows.workers.handover import check_scheduled


@flow(name="vigil-probe", flow_run_name="{model} version {version}", **UNSTORED)
def probe_flow(model: str, version: str, audit: str) -> None:
    """Ask whether the endpoint of a version in use has changed."""
    run_stages(lambda *given: Runner(*given).probe(model, version, audit))


@flow(name="vigil-report", flow_run_name="{model}", **UNSTORED)
def report_flow(model: str) -> None:
    """File a model's periodic report."""
    run_stages(lambda *given: Runner(*given).report(model))


@flow(name="vigil-schedule", **UNSTORED)
def schedule_flow() -> None:
    """Probe the endpoints in use, audit again what is due, and file the periodic reports that are due."""
    on_worker("schedule", reaudit_due, report_due)


def on_worker(name: str, *jobs: Callable[[Installation, Runner], object]) -> None:
    """The body of a flow that does on a worker whatever is due of these jobs."""

    def work(installation: Installation, observer: Observer) -> None:
        check_scheduled(installation)
        # During a long audit, each further run would otherwise take up one more worker, only to wait.
        if not installation.leases.is_held(lease := f"scheduled {name}"):
            with installation.leases.hold(lease):
                each_in_turn(jobs, lambda job: job(installation, Runner(installation, observer)))

    run_stages(work)
