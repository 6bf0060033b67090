"""Recording what is in use. vigil deploys nothing: this is what `previous` is compared with."""

from collections.abc import Iterator
from typing import Literal

from compliance.alerts import notices
from compliance.records.events import Use
from compliance.records.history import History
from evidence.errors import InputError, ServiceError
from evidence.records.versions import clean_name
from evidence.stores import outbox
from evidence.stores.database import now
from flows.installation import Installation
from flows.lookup import known_history
from flows.people import stated_reason
from flows.pipeline.clearance import note_alias, try_alias
from flows.pipeline.status import present_fingerprint, why_not_cleared
from vigil.accounts import Permission, Person, actor, confirm_identity

Action = Literal["release", "withdraw"]

_MOVE_IT = "Move or delete the alias in the registry. vigil never does, since a deployment may follow it."


def release(
    installation: Installation,
    model: str,
    version: str,
    *,
    by: Person | str,
    reason: str | None = None,
    signed_as: str | None = None,
) -> Use:
    who, reason = actor(installation, by, Permission.SUBMIT), stated_reason(reason)
    try:
        version = clean_name(version)
    except ValueError:
        raise InputError("Version", "this is not a version's name", "Give 1 to 200 printable characters.") from None
    history = _with_alias_noted(installation, model)
    lacking = why_not_cleared(installation, history, version)
    if not lacking and history.failure_in_use(version) and version not in history.in_use_since():
        lacking = "it failed in use, and has not passed monitoring since"
    if lacking and reason is None:
        asked = "a reason" if signed_as else "--reason"
        remedy = f"To record its release all the same, give {asked}. That raises an alert and changes no verdict."
        raise InputError(f"{model} version {version}", f"it has no pass that counts: {lacking}", remedy)
    facts = {"by": who, "reason": reason, "signed_as": signed_as}
    fingerprint = present_fingerprint(installation, history, version)
    use = Use.model_validate(
        {"action": "release", "version": version, "fingerprint": fingerprint, "at": now(), **facts}
    )
    with installation.database.writing() as connection:
        latest = History.read(connection, model)
        if _bearing_on_release(latest) != _bearing_on_release(history):
            raise ServiceError("Another release, verdict, signature or plan was recorded meanwhile.\nTry again.")
        entry = use.append(connection, model)
        if lacking:
            outbox.raise_once(connection, f"release {entry.position}", model, notices.of_release(model, use, lacking))
    return use


def withdraw(
    installation: Installation,
    model: str,
    version: str,
    *,
    by: Person | str,
    reason: str | None = None,
    signed_as: str | None = None,
) -> Use:
    who, history = actor(installation, by, Permission.SUBMIT), _with_alias_noted(installation, model)
    place, in_use = f"{model} version {version}", [use.version for use in history.in_use()]
    if version not in in_use:
        if marking := alias_on(history, version):
            raise InputError(place, f"it is in use only by the registry's alias “{marking}”", _MOVE_IT)
        remedy = f"In use: {', '.join(in_use)}." if in_use else "No version is; `vigil release` records one."
        raise InputError(place, "it is not recorded as in use", remedy)
    use = Use(action="withdraw", version=version, at=now(), by=who, reason=stated_reason(reason), signed_as=signed_as)
    with installation.database.writing() as connection:
        use.append(connection, model)
    return use


def sign_use(
    installation: Installation, model: str, version: str, action: Action, reason: str, *, username: str, password: str
) -> Use:
    """A release or a withdrawal as an electronic signature, which takes both credentials again."""
    purpose = "record a release" if action == "release" else "record a withdrawal"
    signer = confirm_identity(installation, username, password, needs=Permission.SUBMIT, purpose=purpose)
    record = release if action == "release" else withdraw
    return record(
        installation, model, version, by=signer, reason=stated_reason(reason, "Reason"), signed_as=signer.name
    )


def follow_in_registry(installation: Installation, model: str, use: Use) -> Iterator[str]:
    """Bring `release.alias` up to date, and warn of whatever in the registry does not agree with this change."""
    if use.action == "withdraw" and (marking := alias_on(installation.history(model), use.version)):
        yield f"It still counts as in use, since the registry's alias “{marking}” marks it. {_MOVE_IT}"
    if trouble := try_alias(installation, model):
        yield trouble


def alias_on(history: History, version: str) -> str | None:
    """The plan's `in_use_alias`, if that was last seen on this version."""
    return next((each.alias for each in history.aliased[-1:] if each.version == version), None)


def _bearing_on_release(history: History) -> tuple[object, ...]:
    return history.deployments, history.decisions, history.signatures, history.approvals, history.reaudits


def _with_alias_noted(installation: Installation, model: str) -> History:
    """So that an earlier move of the alias does not seem the later."""
    note_alias(installation, known_history(installation, model))
    return installation.history(model)
