"""Looking for signs that the monitoring has stopped, or soon will."""

from datetime import timedelta

from compliance.alerts import service_notices
from evidence.errors import InputError
from evidence.settings import Settings
from evidence.stores import marks
from evidence.stores.database import now
from flows.steps.audit import runs
from flows.steps.custody.keys import sealer_of
from flows.steps.site import Site
from flows.steps.watching import dispatches, episodes

CERTIFICATE_NOTICE = timedelta(days=30)


def overdue_after(settings: Settings) -> timedelta:
    return timedelta(hours=settings.number("OVERDUE_HOURS", 6, most=720))


def check_overdue(site: Site) -> None:
    """One episode for each model, since its later versions only wait for the first."""
    with site.database.reading() as connection:
        under_way = sorted(runs.under_way(connection), key=lambda run: run.at, reverse=True)
    late = {run.version.model: run for run in under_way if now() - run.at >= overdue_after(site.settings)}
    for model, run in late.items():
        notice = service_notices.of_overdue(model, run.version.version, run.audit, run.at)
        episodes.report(site, "overdue", notice, subject=run.audit, model=model)
    episodes.end(site, "overdue", but=[run.audit for run in late.values()])


def check_workers(site: Site) -> None:
    """A queue is no trouble while any worker is busy."""
    with site.database.reading() as connection:
        audits = dispatches.outstanding(connection) & {run.audit for run in runs.under_way(connection)}
    if audits and not any(site.leases.is_held(dispatches.lease_of(audit)) for audit in audits):
        episodes.report(site, "workers", service_notices.of_idle_workers(), after=episodes.blip(site.settings))
    else:
        episodes.end(site, "workers")


def check_certificate(site: Site) -> None:
    try:
        sealer = sealer_of(site)
    except InputError as error:
        episodes.report(site, "certificate", service_notices.of_unusable_certificate(str(error)), subject="unusable")
        return
    expires = min(certificate.not_valid_after_utc for certificate in (sealer.certificate, *sealer.issuers))
    with site.database.writing() as connection:
        marks.put(connection, "certificate", expires.isoformat())
    if soon := expires - now() < CERTIFICATE_NOTICE:
        episodes.report(site, "certificate", service_notices.of_certificate(expires), subject=sealer.fingerprint)
    episodes.end(site, "certificate", but=[sealer.fingerprint] if soon else [])
