"""Looking for signs that the monitoring has stopped, or soon will."""

from datetime import timedelta

from compliance.alerts import service_notices
from evidence.errors import InputError
from evidence.settings import Settings
from evidence.stores import marks
from evidence.stores.database import now
from flows.alerts import incidents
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
    except InputError as error:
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
