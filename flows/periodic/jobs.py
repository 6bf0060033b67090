"""What the plans' schedules ask for, of every model. The service and the Prefect deployment both call these."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from evidence.stores import ledger
from flows.installation import Installation

T = TypeVar("T")


def reaudit_due(installation: Installation) -> None:
    from flows.periodic.reaudit import keep_watch
    from flows.pipeline.release_audit import run_audit  # with these comes all that audits and draws

    _each_model(installation, lambda model: keep_watch(installation, model, run_audit))


def report_due(installation: Installation) -> None:
    from flows.periodic.report import report_if_due

    _each_model(installation, lambda model: report_if_due(installation, model))


def _each_model(installation: Installation, work: Callable[[str], object]) -> None:
    with installation.database.reading() as connection:
        models = ledger.models(connection)
    each_in_turn(models, lambda model: installation.history(model).approvals and work(model))


def each_in_turn(every: Iterable[T], work: Callable[[T], object]) -> None:
    """One's trouble holds up no other, and is raised once all have had their turn."""
    errors = []
    for each in every:
        try:
            work(each)
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]
