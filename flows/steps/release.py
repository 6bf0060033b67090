"""Recording what is in use. vigil deploys nothing: this is what `previous` is compared with."""

from compliance.alerts import notices
from compliance.events import Use
from compliance.history import History
from evidence.errors import InputError, ServiceError
from evidence.stores import outbox
from evidence.stores.database import now
from flows.steps.accounts import Permission, Person
from flows.steps.lookup import known_history
from flows.steps.people import actor, stated_reason
from flows.steps.site import Site
from flows.steps.status import present_fingerprint, why_not_cleared
from flows.steps.watching.alias_use import note_alias


def release(site: Site, model: str, version: str, *, by: Person | str, reason: str | None = None) -> Use:
    who = actor(site, by, Permission.SUBMIT)
    reason = stated_reason(reason)
    note_alias(site, known_history(site, model))  # so that an earlier move of the alias does not seem the later
    history = site.history(model)
    lacking, fingerprint = why_not_cleared(site, history, version), present_fingerprint(site, history, version)
    if lacking and reason is None:
        remedy = "To record its release all the same, give --reason. That raises an alert and changes no verdict."
        raise InputError(f"{model} version {version}", f"it has no pass that counts: {lacking}", remedy)
    use = Use(action="release", version=version, fingerprint=fingerprint, at=now(), by=who, reason=reason)
    with site.database.writing() as connection:
        latest = History.read(connection, model)
        if (latest.deployments, latest.decisions) != (history.deployments, history.decisions):
            raise ServiceError("Another release or verdict was recorded meanwhile.\nRun the command again.")
        entry = use.append(connection, model)
        if lacking:
            outbox.raise_once(connection, f"release {entry.position}", model, notices.of_release(model, use, lacking))
    return use


def withdraw(site: Site, model: str, version: str, *, by: Person | str, reason: str | None = None) -> Use:
    who = actor(site, by, Permission.SUBMIT)
    in_use = [use.version for use in known_history(site, model).in_use()]
    if version not in in_use:
        remedy = f"In use: {', '.join(in_use)}." if in_use else "No version is; `vigil release` records one."
        raise InputError(f"{model} version {version}", "it is not recorded as in use", remedy)
    use = Use(action="withdraw", version=version, at=now(), by=who, reason=stated_reason(reason))
    with site.database.writing() as connection:
        use.append(connection, model)
    return use
