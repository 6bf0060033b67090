"""Which versions in use are due a field audit. The ledger says, so any number of schedulers never double up."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from compliance.events import Decision
from compliance.history import History
from evidence.stores import journal, ledger
from evidence.stores.database import now
from flows.steps.audit.transcripts import erase_private
from flows.steps.follow_up.delivery import deliver_alerts
from flows.steps.site import Site
from flows.steps.watching.alias_use import note_alias

JOURNAL_PART = "field"


def monitor_due(site: Site) -> list[Decision]:
    """One version's trouble holds up no other, and is raised once all have had their turn."""
    with site.database.reading() as connection:
        models = ledger.models(connection)
    decisions: list[Decision] = []
    troubles: list[Exception] = []
    try:
        erase_abandoned(site)
    except Exception as error:
        troubles.append(error)
    for model in models:
        try:
            note_alias(site, site.history(model))
            history = site.history(model)
            _erase_exchanges(site, history)
            versions = list(due(site, history, now()))
        except Exception as error:
            troubles.append(error)
            continue
        for version in versions:
            try:
                decisions += _audit(site, model, version)
            except Exception as error:
                troubles.append(error)
    if decisions or troubles:
        deliver_alerts(site)
    if troubles:
        raise troubles[0]
    return decisions


def due(site: Site, history: History, at: datetime) -> Iterator[str]:
    approval = history.approvals[-1] if history.approvals else None
    if approval is None or (monitoring := approval.plan.monitoring) is None:
        return
    in_use = history.in_use_since()
    first_watched = next(each.at for each in history.approvals if each.plan.monitoring)
    for version, since in in_use.items():
        last = next(reversed(history.looks(version)), None)
        if last and last.look:
            waited = (at.date() - last.look.window.until).days >= monitoring.every
            unfiled = last.audit not in history.seals and site.is_kept(last.evidence)
            if waited or last.plan != approval.number or unfiled:
                yield version
        # A feed that is still being connected gets as long as one that has stopped.
        elif at - max(since, first_watched) > timedelta(monitoring.silence) or _has_data(site, history, version):
            yield version


def erase_abandoned(site: Site) -> None:
    """The private text of field audits that were killed. An id begins with its day, and only that day resumes it."""
    with site.database.reading() as connection:
        abandoned = [each for each in journal.audits(connection, JOURNAL_PART) if each < f"{now():%Y%m%d}"]
    for audit in abandoned:
        with site.database.writing() as connection:
            if audit in journal.audits(connection, JOURNAL_PART):  # or it ran past midnight, and has just been decided
                erase_private(site, audit)
                journal.erase(connection, audit)


def _audit(site: Site, model: str, version: str) -> list[Decision]:
    from flows.steps.monitor.conduct import audit_and_file, lease_name  # seconds to import

    with site.leases.hold(lease_name(model)) as lease:
        if version not in due(site, site.history(model), now()):  # another scheduler got here first
            return []
        return [audit_and_file(site, lease, model, version)]


def _has_data(site: Site, history: History, version: str) -> bool:
    from flows.steps.field_data import open_rows

    return bool(open_rows(site, history.model, version).batches)


def _erase_exchanges(site: Site, history: History) -> None:
    """An audit's copies of exchanges go no later than the oldest row that they could have come from."""
    for decision in history.field_decisions:
        monitoring = history.approvals[-1].plan.monitoring or history.plan_of(decision).monitoring
        age = (now().date() - decision.look.window.since).days if decision.look else 0
        if monitoring and monitoring.scores == "text" and age > monitoring.retention:
            erase_private(site, decision.audit)
