"""What the plans' schedules ask for, of every model. The service and the Prefect deployment both call these."""

from collections.abc import Callable

from evidence import ledger
from flows.steps.site import Site


def reaudit_due(site: Site) -> None:
    from flows.steps.conduct import conduct  # with these comes all that audits and draws
    from flows.steps.reaudit import keep_watch

    _each_model(site, lambda model: keep_watch(site, model, conduct))


def report_due(site: Site) -> None:
    from flows.steps.periodic import report_if_due

    _each_model(site, lambda model: report_if_due(site, model))


def _each_model(site: Site, work: Callable[[str], object]) -> None:
    with site.database.reading() as connection:
        models = ledger.models(connection)
    errors = []
    for model in models:
        try:
            if site.history(model).approvals:
                work(model)
        except Exception as error:  # one model's trouble must not hold up the others
            errors.append(error)
    if errors:
        raise errors[0]
