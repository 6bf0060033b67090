"""Which versions in use are due an audit of their production data."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from compliance.records.history import History
from evidence.stores.database import now
from flows.installation import Installation
from flows.pipeline.clearance import note_alias
from flows.pipeline.transcripts import erase_private


def versions_due(installation: Installation, model: str) -> list[str]:
    """The versions of one model that are due, once its alias has been noted and its expired exchanges erased."""
    note_alias(installation, installation.history(model))
    history = installation.history(model)
    _erase_exchanges(installation, history)
    return list(due(installation, history, now()))


def due(installation: Installation, history: History, at: datetime) -> Iterator[str]:
    """The versions that the ledger shows to be due at this time."""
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
