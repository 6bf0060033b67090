"""The scheduler, and everything that it does at intervals. A new job is one more line in one of the lists."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from compliance.alerts import service_notices
from evidence.errors import VigilError
from evidence.stores import marks
from flows import production_data
from flows.alerts import incidents
from flows.alerts.reminders import send_reminders
from flows.installation import Installation
from flows.jobs import Runner, monitor_due, reaudit_due, report_due
from flows.pipeline.monitoring.requests import run_requested
from flows.production_data.watched import take_new
from flows.workers import handover
from vigil import health
from vigil.drafts.submitting import erase_approved
from vigil.integrity.anchors import anchor_ledger
from vigil.queries.summaries import check_ledger
from vigil.service.log import log
from vigil.service.queue import review_queue

_RETRY = 60


@dataclass(frozen=True)
class Job:
    """Work at an interval. It also runs at every start, so one that must not be repeated asks whether it is due."""

    name: str
    every: float
    """Seconds."""
    work: Callable[[Installation], object]


LIGHT = (
    Job("send reminders", 60, send_reminders),
    Job("look for overdue audits", 60, health.check_overdue),
    Job("look for idle workers", 15, health.check_workers),
    Job("note the ledger's end in the vault", 60, anchor_ledger),
    Job("look for waiting and abandoned versions", 60, review_queue),
    Job("check the ledger's chain", 900, check_ledger),
    Job("erase the drafts that were approved", 3600, erase_approved),
)
"""These run beside the portal, and so also during an audit."""

HEAVY = (
    Job("tell the workers of the stores and the seal", 900, handover.note_shared),
    Job("check the seal's certificate", 3600, health.check_certificate),
)
"""These run in the watcher's process, between polls, as those of `plan_jobs` do."""


def plan_jobs(runner: Runner) -> tuple[Job, ...]:
    """What the plans ask for. `runner` makes a flow of each piece that is due; erasing must not wait for Prefect."""
    return (
        Job("take in new extracts", 60, take_new),
        Job("run the monitoring audits that were asked for", 0, partial(run_requested, monitor=runner.monitor)),
        Job("monitor the versions in use", 900, partial(monitor_due, runner=runner)),
        Job("erase expired production data", 3600, production_data.erase_expired),
        Job("probe and re-audit the versions in use", 900, partial(reaudit_due, runner=runner)),
        Job("write the periodic reports", 3600, partial(report_due, runner=runner)),
    )


def forget_other_jobs(installation: Installation, *more: Job) -> None:
    """End the incidents of jobs that an earlier release knew by other names, since no job would."""
    every = (*LIGHT, *HEAVY, *plan_jobs(Runner(installation)), *more)
    incidents.end(installation, "job", but=[job.name for job in every])


def announcing(address: str) -> Job:
    """The job that lets every process that sends an alert link to this portal."""

    def announce(installation: Installation) -> None:
        with installation.database.writing() as connection:
            marks.put(connection, "portal", address)
            if marks.get(connection, "first start") is None:
                marks.put(connection, "first start")

    return Job("announce the portal", 60, announce)


class Schedule:
    """When each job is next due."""

    def __init__(self, installation: Installation, jobs: Sequence[Job]) -> None:
        self._installation = installation
        self._next = dict.fromkeys(jobs, 0.0)

    def run_due(self) -> None:
        """One job's failure stops no other, and alerts if it lasts."""
        for job, due in self._next.items():
            if time.monotonic() >= due:
                pause = job.every if self._run(job) else min(job.every, _RETRY)
                self._next[job] = time.monotonic() + pause

    def _run(self, job: Job) -> bool:
        try:
            job.work(self._installation)
            incidents.end(self._installation, "job", subject=job.name)
        except Exception as error:
            log.warning("The job “%s” failed. %s", job.name, incidents.in_words(error))
            with suppress(VigilError):
                notice = service_notices.of_job(job.name, incidents.in_words(error))
                incidents.report(
                    self._installation,
                    "job",
                    notice,
                    subject=job.name,
                    after=incidents.blip(self._installation.settings),
                )
            return False
        return True
