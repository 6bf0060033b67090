"""Checking what is configured, and saying what to mend. Nothing is made, migrated or recorded."""

from collections.abc import Iterator, Mapping
from functools import partial

from evidence.errors import InputError
from evidence.settings import Settings
from vigil.doctor import approvals, machine, services, stores
from vigil.doctor.findings import Check, Finding, Visit, attempt, of_error

__all__ = ["Finding", "examine"]


def examine(
    environment: Mapping[str, str], *, seconds: float = 10, test_alert: bool = False
) -> Iterator[tuple[str, Finding]]:
    """Each subject with what was found, as soon as that is known."""
    usable, refused = dict(environment), []
    while True:
        try:
            visit = Visit(Settings.from_environment(usable), seconds)
            break
        except InputError as error:
            refused.append(error)
            if usable.pop(error.place, None) is None:
                yield "settings", of_error(error)
                return  # with a default in place of a bad path, some other installation would be examined
    try:
        for subject, check in _checks(visit, environment, refused, test_alert):
            yield subject, attempt(check, visit)
    finally:
        if visit.installation:
            visit.installation.database.engine.dispose()


def _checks(
    visit: Visit, environment: Mapping[str, str], refused: list[InputError], test_alert: bool
) -> Iterator[tuple[str, Check]]:
    """Each is run before the next is asked for, so the plans are known by the time that their endpoints are."""
    settings = visit.settings
    yield "home", stores.home
    yield "database", stores.database
    yield "vault", stores.vault
    yield "workspace", stores.workspace
    if settings.field_database_url:
        yield "field database", stores.field_database
    yield "registry", services.registry
    yield "Prefect", partial(services.prefect, environment)
    if settings.deployment:
        yield "work pool", partial(services.work_pool, environment)
    for kind, urls in (("alert", settings.alert_urls), ("escalation", settings.escalation_urls)):
        for number, url in enumerate(urls, 1):
            yield f"{kind} address {number}", partial(services.alert_address, kind, number, url, test_alert)
    yield "alerts", services.alerts
    yield "monitoring", services.monitoring
    yield "certificate", machine.certificate
    if settings.timestamp_url:
        yield "timestamps", services.timestamps
    if settings.mail_url:
        yield "mail", services.mail
    if any(name.startswith("VIGIL_OIDC_") and value.strip() for name, value in environment.items()):
        yield "single sign-on", services.single_sign_on
    yield "plans", stores.plans
    for plan in visit.plans:
        yield f"{plan.model}, plan", partial(approvals.frozen, plan.model)
        if visit.listings is not None and not plan.monitors_only:
            yield f"{plan.model}, registry", partial(services.newest_version, plan.model)
        for number, endpoint in enumerate(plan.endpoints, 1):
            yield f"{plan.model}, endpoint {number}", partial(services.endpoint, endpoint)
    yield "Pango", machine.pango
    yield "OpenMP", machine.openmp
    yield "bubblewrap", machine.sandbox
    yield "values", partial(machine.values, refused)
    yield "variables", machine.variables
