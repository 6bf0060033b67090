"""Whether the service itself is working: signs that monitoring has stopped or soon will, and its state in figures."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, func, select

from compliance.alerts import service_notices
from evidence.errors import InputError, ServiceError
from evidence.settings import Settings
from evidence.stores import marks
from evidence.stores.database import now
from evidence.stores.schema import alerts, ledger
from flows.alerts import incidents
from flows.alerts.delivery import unheard
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.keys import sealer_of
from flows.workers import dispatches

CERTIFICATE_NOTICE = timedelta(days=30)


def overdue_after(settings: Settings) -> timedelta:
    return timedelta(hours=settings.overdue_hours)


def check_overdue(installation: Installation) -> None:
    """Report overdue audits: one incident for each model, since its later versions only wait for the first."""
    with installation.database.reading() as connection:
        under_way = sorted(runs.under_way(connection), key=lambda run: run.at, reverse=True)
    late = {run.version.model: run for run in under_way if now() - run.at >= overdue_after(installation.settings)}
    for model, run in late.items():
        notice = service_notices.of_overdue(model, run.version.version, run.audit, run.at)
        incidents.report(installation, "overdue", notice, subject=run.audit, model=model)
    incidents.end(installation, "overdue", but=[run.audit for run in late.values()])


def check_workers(installation: Installation) -> None:
    """A queue is no trouble while any worker is busy."""
    with installation.database.reading() as connection:
        audits = dispatches.outstanding(connection) & {run.audit for run in runs.under_way(connection)}
    if audits and not any(installation.leases.is_held(dispatches.lease_of(audit)) for audit in audits):
        incidents.report(
            installation, "workers", service_notices.of_idle_workers(), after=incidents.blip(installation.settings)
        )
    else:
        incidents.end(installation, "workers")


def check_certificate(installation: Installation) -> None:
    try:
        sealer = sealer_of(installation)
    except (InputError, ServiceError) as error:
        incidents.report(
            installation, "certificate", service_notices.of_unusable_certificate(str(error)), subject="unusable"
        )
        return
    expires = min(certificate.not_valid_after_utc for certificate in (sealer.certificate, *sealer.issuers))
    with installation.database.writing() as connection:
        marks.put(connection, "certificate", expires.isoformat())
    if soon := expires - now() < CERTIFICATE_NOTICE:
        incidents.report(
            installation, "certificate", service_notices.of_certificate(expires), subject=sealer.fingerprint
        )
    incidents.end(installation, "certificate", but=[sealer.fingerprint] if soon else [])


@dataclass(frozen=True)
class ServiceMetrics:
    decisions: int
    dossiers: int
    alerts: int
    undelivered: int
    unacknowledged: int
    under_way: list[datetime]
    """When each unfinished audit was taken in."""
    troubles: Counter[str]
    last_poll: datetime | None
    certificate_expires: datetime | None


def troubles(connection: Connection, settings: Settings) -> Counter[str]:
    """How many there are of each kind. Each alert that has reached nobody is one."""
    return Counter(incidents.lasting(connection)) + Counter(delivery=len(unheard(connection, settings)))


def read_metrics(installation: Installation) -> ServiceMetrics:
    with installation.database.reading() as connection:

        def count(condition: ColumnElement[bool]) -> int:
            return connection.scalar(select(func.count()).where(condition)) or 0

        poll, certificate = marks.get(connection, "poll"), marks.get(connection, "certificate")
        return ServiceMetrics(
            decisions=count(ledger.c.kind == "decision"),
            dossiers=count(ledger.c.kind == "seal"),
            alerts=count(alerts.c.id.is_not(None)),
            undelivered=count(alerts.c.delivered_at.is_(None)),
            unacknowledged=count(alerts.c.acknowledged_at.is_(None)),
            under_way=[run.at for run in runs.under_way(connection)],
            troubles=troubles(connection, installation.settings),
            last_poll=poll.at if poll else None,
            certificate_expires=datetime.fromisoformat(certificate.value) if certificate else None,
        )
