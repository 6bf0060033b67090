"""Which versions in use are due a field audit. The ledger says, so any number of schedulers never double up."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from compliance.records.events import Decision
from compliance.records.history import History
from evidence.stores import ledger
from evidence.stores.database import now
from flows.alerts.delivery import deliver_alerts
from flows.installation import Installation
from flows.pipeline.alias_use import note_alias
from flows.pipeline.observer import Observer
from flows.pipeline.transcripts import erase_abandoned, erase_private


def monitor_due(installation: Installation) -> list[Decision]:
    """One version's trouble holds up no other, and is raised once all have had their turn."""
    with installation.database.reading() as connection:
        models = ledger.models(connection)
    decisions: list[Decision] = []
    troubles: list[Exception] = []
    try:
        erase_abandoned(installation)
    except Exception as error:
        troubles.append(error)
    for model in models:
        try:
            note_alias(installation, installation.history(model))
            history = installation.history(model)
            _erase_exchanges(installation, history)
            versions = list(due(installation, history, now()))
        except Exception as error:
            troubles.append(error)
            continue
        for version in versions:
            try:
                decisions += _audit(installation, model, version)
            except Exception as error:
                troubles.append(error)
    if decisions or troubles:
        deliver_alerts(installation)
    if troubles:
        raise troubles[0]
    return decisions


def due(installation: Installation, history: History, at: datetime) -> Iterator[str]:
    approval = history.approvals[-1] if history.approvals else None
    if approval is None or (monitoring := approval.plan.monitoring) is None:
        return
    in_use = history.in_use_since()
    first_watched = next(each.at for each in history.approvals if each.plan.monitoring)
    for version, since in in_use.items():
        last = next(reversed(history.looks(version)), None)
        if last and last.look:
            waited = (at.date() - last.look.window.until).days >= monitoring.every
            unfiled = last.audit not in history.seals and installation.is_kept(last.evidence)
            if waited or last.plan != approval.number or unfiled:
                yield version
        # A feed that is still being connected gets as long as one that has stopped.
        elif at - max(since, first_watched) > timedelta(monitoring.silence) or _has_data(
            installation, history, version
        ):
            yield version


def _audit(installation: Installation, model: str, version: str) -> list[Decision]:
    return list(filter(None, [monitor_if_due(installation, model, version, Observer())]))


def monitor_if_due(installation: Installation, model: str, version: str, observer: Observer) -> Decision | None:
    """Audit the window that ends today, unless another process has done so while this one waited for the lease."""
    from flows.pipeline.monitoring.run import WindowAudit, lease_name, take_in  # seconds to import
    from flows.pipeline.stages import run_pipeline

    def intake() -> WindowAudit | Decision | None:
        is_due = version in due(installation, installation.history(model), now())
        return take_in(installation, model, version) if is_due else None

    return run_pipeline(installation, lease_name(model), intake, observer)


def _has_data(installation: Installation, history: History, version: str) -> bool:
    from flows.production_data import open_rows

    return bool(open_rows(installation, history.model, version).batches)


def _erase_exchanges(installation: Installation, history: History) -> None:
    """An audit's copies of exchanges go no later than the oldest row that they could have come from."""
    for decision in history.field_decisions:
        monitoring = history.approvals[-1].plan.monitoring or history.plan_of(decision).monitoring
        age = (now().date() - decision.look.window.since).days if decision.look else 0
        if monitoring and monitoring.scores == "text" and age > monitoring.retention:
            erase_private(installation, decision.audit)
