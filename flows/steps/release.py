"""Recording what is in use. vigil deploys nothing: this is what `previous` is compared with."""

from compliance.alerts import notices
from compliance.events import Use
from evidence.errors import InputError
from evidence.stores import outbox
from evidence.stores.database import now
from flows.steps.accounts import Permission, Person
from flows.steps.lookup import known_history
from flows.steps.people import actor, stated_reason
from flows.steps.site import Site
from flows.steps.status import standing


def release(site: Site, model: str, version: str, *, by: Person | str, reason: str | None = None) -> Use:
    who = actor(site, by, Permission.SUBMIT)
    history, reason = known_history(site, model), stated_reason(reason)
    try:
        decision = standing(site, history, version)
        verdict, fingerprint, lacking = decision.verdict, decision.fingerprint, f"its verdict is {decision.verdict}"
    except InputError as error:
        verdict, fingerprint, lacking = None, None, error.cause
    unaudited_by_plan = history.approvals[-1].plan.monitors_only and history.latest(version) is None
    lacks_pass = verdict != "pass" and not unaudited_by_plan
    if lacks_pass and reason is None:
        remedy = "To record its release all the same, give --reason. That raises an alert and changes no verdict."
        raise InputError(f"{model} version {version}", f"it has no pass that counts: {lacking}", remedy)
    use = Use(action="release", version=version, fingerprint=fingerprint, at=now(), by=who, reason=reason)
    with site.database.writing() as connection:
        entry = use.append(connection, model)
        if lacks_pass:
            outbox.raise_once(connection, f"release {entry.position}", model, notices.of_release(model, use, verdict))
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
