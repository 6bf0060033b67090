"""Confirming that an account is in its owner's hands, so that nobody acts as someone else (21 CFR 11.200(a)(3)).

An admin chooses names, addresses and roles, and can see or redirect any link. So an account that has been through an
admin's hands only reads until an officer confirms it. The operator, at the command line, stands in for an officer only
until there is a first one, or where none is left.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection

from evidence.errors import InputError
from evidence.stores import ledger
from evidence.stores.database import now
from flows.installation import Installation
from vigil.accounts import directory
from vigil.accounts.credentials import confirm_identity
from vigil.accounts.directory import Account
from vigil.accounts.events import AccountChange
from vigil.accounts.roles import Permission, Role
from vigil.accounts.succession import pass_cases_on

RECOVERY_WAIT = timedelta(hours=72)
"""Time for the real owner to notice, before the operator's word alone confirms an account."""


@dataclass(frozen=True)
class ConfirmationRequest:
    """An account that awaits confirmation, with the changes that bear on who holds it."""

    account: Account
    changes: tuple[AccountChange, ...]
    position: int
    """Of the last change in the ledger. A confirmation holds only for the account as it was shown."""


def waiting(installation: Installation) -> list[Account]:
    return [
        each
        for each in directory.all_accounts(installation)
        if each.state == "unconfirmed" and not _lacks_password(each)
    ]


def request_of(installation: Installation, username: str) -> ConfirmationRequest:
    with installation.database.reading() as connection:
        return _request(connection, username)


def confirm(installation: Installation, username: str, position: int, *, officer: str, password: str) -> None:
    """Confirm an account as an officer. `position` is that of the request which the officer was shown."""
    purpose = f"confirm the account {directory.account_named(installation, username).username}"
    by = confirm_identity(installation, officer, password, needs=Permission.SIGN, purpose=purpose).username
    with installation.database.writing() as connection:
        request = _request(connection, username)
        if request.position != position:
            raise InputError(request.account.username, "the account has changed since you looked", "Look at it again.")
        if any(change.by == by for change in request.changes):
            raise InputError(by, "you had a hand in this account, so you are no second person", "Ask another officer.")
        record(connection, request.account, by)


def confirm_as_operator(installation: Installation, username: str, *, by: str) -> datetime | None:
    """Confirm an account on the operator's word. Returns when that takes effect, if not at once."""
    with installation.database.writing() as connection:
        request = _request(connection, username)
        account, involved = request.account, {change.by for change in request.changes}
        if not directory.ever_had_an_officer(connection):
            record(connection, account, by)
            return None
        officers = directory.matching(connection, role="officer", disabled=False)
        if able := [each.username for each in officers if _can_sign(each) and each.username not in involved]:
            remedy = f"Give `--by` one of: {', '.join(able)}. If they have left, disable their accounts."
            raise InputError(account.username, "it takes an officer to confirm this account", remedy)
        until = now() + RECOVERY_WAIT
        directory.update(connection, account, unconfirmed_until=until)
        change = AccountChange(action="recovered", account=account.username, by=by, takes_effect=until)
        advice = f"Ask {account.name} whether they chose its password. If not, disable the account before then."
        change.alert(connection, f"The account {account.username} is being recovered with no officer's word", advice)
    return until


def record(connection: Connection, account: Account, by: str) -> None:
    directory.update(connection, account, unconfirmed=False, unconfirmed_until=None)
    AccountChange(action="confirmed", account=account.username, by=by, role=account.role).enter(connection)


def revoke(connection: Connection, account: Account) -> None:
    """End an account's confirmation. Pass the account as it was before the change that ends it."""
    was_officer = account.was_officer or _can_sign(account)
    directory.update(connection, account, unconfirmed=True, unconfirmed_until=None, was_officer=was_officer)


def change_role(connection: Connection, account: Account, role: Role | None, by: str | None) -> None:
    """Give an account a role. A new officer is confirmed anew: the account may be an admin's second one."""
    directory.update(connection, account, role=role, was_officer=account.was_officer or _can_sign(account))
    change = AccountChange(action="role", account=account.username, by=by, role=role, former_role=account.role)
    if role == "officer":
        revoke(connection, account)
        announce(connection, change)
    else:
        change.report(connection)
        pass_cases_on(connection, account.username, by or "The identity provider")


def announce(connection: Connection, change: AccountChange) -> None:
    """Enter a change that leaves an account awaiting confirmation, and tell people of it."""
    advice = "It can only read until an officer has asked its owner and confirmed it, under Approvals in the portal."
    change.alert(connection, f"The account {change.account} awaits confirmation", advice)


def _request(connection: Connection, username: str) -> ConfirmationRequest:
    account = directory.named(connection, username)
    if account.person is None:
        raise InputError(account.username, "the account is disabled or has no role", "Ask an admin.")
    if account.confirmed:
        raise InputError(account.username, "the account is confirmed already", "Nothing needs doing.")
    if _lacks_password(account):
        raise InputError(account.username, "its owner has not chosen a password yet", "Confirm it once they have.")
    changes: list[AccountChange] = []
    position = 0
    for entry in ledger.entries(connection, kind=AccountChange.KIND):
        change = AccountChange.model_validate_json(entry.body)
        if change.account == account.username:
            position = entry.position
            changes.append(change)
            # A promotion leaves the password as it was, so only a new one makes earlier hands harmless.
            if change.action == "reset":
                changes = [each for each in changes if each is change or each.action == "role"]
    return ConfirmationRequest(account, tuple(changes), position)


def _lacks_password(account: Account) -> bool:
    return account.password_hash is None and (account.issuer is None or account.role == "officer")


def _can_sign(account: Account) -> bool:
    return account.role == "officer" and account.confirmed and account.password_hash is not None
