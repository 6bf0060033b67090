"""What the plans' schedules ask for, of every model. The service and the Prefect deployment both call these."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from evidence.stores import ledger
from flows.steps.site import Site

T = TypeVar("T")


def reaudit_due(site: Site) -> None:
    from flows.steps.audit.conduct import conduct  # with these comes all that audits and draws
    from flows.steps.periodic.reaudit import keep_watch

    _each_model(site, lambda model: keep_watch(site, model, conduct))


def report_due(site: Site) -> None:
    from flows.steps.periodic.report import report_if_due

    _each_model(site, lambda model: report_if_due(site, model))


def _each_model(site: Site, work: Callable[[str], object]) -> None:
    with site.database.reading() as connection:
        models = ledger.models(connection)
    each_in_turn(models, lambda model: site.history(model).approvals and work(model))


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
