"""The work that a registry or the scheduler starts, and finding what is due of it.

The ledger says what is due and a lease decides who does it, so any number of processes may ask.
Most often nothing is, so whatever audits or draws is imported only when it is needed.
"""

from collections.abc import Callable, Iterable
from datetime import date
from functools import partial
from operator import call
from typing import TypeVar

from compliance.records.events import Decision
from evidence.stores import ledger
from flows.installation import Installation
from flows.lookup import find_decision
from flows.pipeline import runs
from flows.pipeline.observer import Observer

T = TypeVar("T")


class Runner:
    """Does one piece of work in this process. Its subclass `Orchestrator` makes each a Prefect flow."""

    def __init__(self, installation: Installation, observer: Observer | None = None) -> None:
        super().__init__()
        self._installation, self._observer = installation, observer or Observer()

    def audit(self, model: str, version: str, audit: str) -> Decision | None:
        """Carry an enqueued audit to its end."""
        self._expect_model(audit)
        from flows.pipeline.release_audit import run_audit

        return run_audit(self._installation, model, audit, self._observer)

    def monitor(self, model: str, version: str, until: date | None = None) -> Decision | None:
        """Audit the window of production data that ends on `until`, or without one today's, if that is due."""
        from flows.pipeline.monitoring.run import monitor, monitor_if_due

        if until:
            return monitor(self._installation, model, version, until, self._observer)
        return monitor_if_due(self._installation, model, version, self._observer)

    def probe(self, model: str, version: str, audit: str) -> None:
        """Ask whether the endpoint of an audited version has changed."""
        from flows.periodic.probe import probe

        _, decision = find_decision(self._installation, audit)
        self._observer.stage("Probe the endpoint", partial(probe, self._installation, decision))

    def report(self, model: str) -> None:
        """File the periodic report that is due."""
        from flows.periodic.report import report_if_due

        self._observer.stage("Write the periodic report", partial(report_if_due, self._installation, model))

    def _expect_model(self, audit: str) -> None:
        """Let the model's process start while this one loads its libraries."""
        with self._installation.database.reading() as connection:
            if any(run.version.artifact for run in runs.under_way(connection, audit=audit)):
                from registry.runtimes.process.child import expect_child

                expect_child()


def monitor_due(installation: Installation, runner: Runner | None = None) -> list[Decision]:
    """Audit the production data of each version in use that is due."""
    from flows.pipeline.monitoring.schedule import versions_due
    from flows.pipeline.transcripts import erase_abandoned

    monitor, decisions = (runner or Runner(installation)).monitor, list[Decision | None]()

    def of_model(model: str) -> None:
        each_in_turn(versions_due(installation, model), lambda version: decisions.append(monitor(model, version)))

    each_in_turn([partial(erase_abandoned, installation), partial(_each_model, installation, of_model)], call)
    return list(filter(None, decisions))


def reaudit_due(installation: Installation, runner: Runner | None = None) -> None:
    """Probe the endpoints in use, and audit or compare again whatever is due."""
    from flows.periodic.reaudit import keep_watch

    runner = runner or Runner(installation)
    _each_model(installation, partial(keep_watch, installation, run_audit=runner.audit, run_probe=runner.probe))


def report_due(installation: Installation, runner: Runner | None = None) -> None:
    """File the periodic reports that are due."""
    from flows.periodic.report import is_due

    report = (runner or Runner(installation)).report
    _each_model(installation, lambda model: report(model) if is_due(installation, model) else None)


def each_in_turn(every: Iterable[T], work: Callable[[T], object]) -> None:
    """Work on each. One's error holds up no other, and is raised once all have had their turn."""
    errors = []
    for each in every:
        try:
            work(each)
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _each_model(installation: Installation, work: Callable[[str], object]) -> None:
    with installation.database.reading() as connection:
        models = ledger.models(connection)
    each_in_turn(models, lambda model: installation.history(model).approvals and work(model))
