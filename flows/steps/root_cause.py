"""Recording why a failed attempt may be set aside, where there are no accounts and so nobody to sign it."""

from compliance.events import RootCause
from compliance.signatures import ROOT_CAUSE
from evidence.stores.database import now
from flows.steps.accounts import Permission
from flows.steps.people import actor, stated_reason
from flows.steps.signing import check_signable
from flows.steps.site import Site


def record_root_cause(site: Site, audit: str, *, by: str, statement: str | None) -> RootCause:
    model = check_signable(site, audit, ROOT_CAUSE.key, statement).version.model
    stated = stated_reason(statement, "Statement") or ""
    cause = RootCause(audit=audit, at=now(), by=actor(site, by, Permission.SIGN), statement=stated)
    with site.database.writing() as connection:
        cause.append(connection, model, subject=audit)
    return cause
