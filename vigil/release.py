"""Recording what is in use. vigil deploys nothing: this is what `previous` is compared with."""

from compliance.alerts import notices
from compliance.records.events import Use
from compliance.records.history import History
from evidence.errors import InputError, ServiceError
from evidence.stores import outbox
from evidence.stores.database import now
from flows.installation import Installation
from flows.lookup import known_history
from flows.people import stated_reason
from flows.pipeline.clearance import note_alias
from flows.pipeline.status import present_fingerprint, why_not_cleared
from vigil.accounts import Permission, Person, actor


def release(
    installation: Installation, model: str, version: str, *, by: Person | str, reason: str | None = None
) -> Use:
    who = actor(installation, by, Permission.SUBMIT)
    reason = stated_reason(reason)
    note_alias(
        installation, known_history(installation, model)
    )  # so that an earlier move of the alias does not seem the later
    history = installation.history(model)
    lacking, fingerprint = (
        why_not_cleared(installation, history, version),
        present_fingerprint(installation, history, version),
    )
    if lacking and reason is None:
        remedy = "To record its release all the same, give --reason. That raises an alert and changes no verdict."
        raise InputError(f"{model} version {version}", f"it has no pass that counts: {lacking}", remedy)
    use = Use(action="release", version=version, fingerprint=fingerprint, at=now(), by=who, reason=reason)
    with installation.database.writing() as connection:
        latest = History.read(connection, model)
        if (latest.deployments, latest.decisions) != (history.deployments, history.decisions):
            raise ServiceError("Another release or verdict was recorded meanwhile.\nRun the command again.")
        entry = use.append(connection, model)
        if lacking:
            outbox.raise_once(connection, f"release {entry.position}", model, notices.of_release(model, use, lacking))
    return use


def withdraw(
    installation: Installation, model: str, version: str, *, by: Person | str, reason: str | None = None
) -> Use:
    who = actor(installation, by, Permission.SUBMIT)
    in_use = [use.version for use in known_history(installation, model).in_use()]
    if version not in in_use:
        remedy = f"In use: {', '.join(in_use)}." if in_use else "No version is; `vigil release` records one."
        raise InputError(f"{model} version {version}", "it is not recorded as in use", remedy)
    use = Use(action="withdraw", version=version, at=now(), by=who, reason=stated_reason(reason))
    with installation.database.writing() as connection:
        use.append(connection, model)
    return use
