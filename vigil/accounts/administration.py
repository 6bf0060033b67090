"""What an admin, or the operator at the command line, does to accounts. Neither ever handles a password.

With `operator`, a link is confirmed at once, as long as there has never been an officer to do it.
"""

from sqlalchemy import Connection

from evidence.errors import InputError
from evidence.records.versions import clean_name
from flows.installation import Installation
from vigil.accounts import confirmation, directory
from vigil.accounts.directory import USERNAME, Account, clean_email, namesake
from vigil.accounts.events import AccountChange
from vigil.accounts.links import Link, link_for
from vigil.accounts.roles import role_named
from vigil.accounts.sessions import end_sessions
from vigil.accounts.succession import pass_cases_on
from vigil.accounts.tokens import revoke_all


def invite(installation: Installation, username: str, name: str, role: str, by: str) -> str:
    """As the operator, add an account that has no e-mail address, and give the path of its one-time link."""
    return add_account(installation, username, name, role, by=by, operator=True).path


def add_account(
    installation: Installation,
    username: str,
    name: str,
    role: str,
    email: str | None = None,
    *,
    by: str,
    operator: bool = False,
) -> Link:
    if not USERNAME.fullmatch(username := username.strip().lower()):
        remedy = "Use up to 64 of a to z, 0 to 9 and . _ @ -, starting with a letter or digit."
        raise InputError("Username", "this is not a username", remedy, found=username)
    try:
        name = clean_name(name)
    except ValueError:
        raise InputError("Name", "this is not a name", "Give the person's full name, on one line.") from None
    account = Account(username=username, name=name, role=role_named(role), email=clean_email(email), unconfirmed=True)
    with installation.database.reading() as connection:
        _require_unused(connection, account)
    link = link_for(installation, account)  # between the transactions, since a mail server may be slow
    with installation.database.writing() as connection:
        _require_unused(connection, account)
        directory.insert(connection, account)
        link.store(connection, account)
        facts = account.model_dump(include={"name", "role", "email"})
        change = AccountChange(action="created", account=username, by=by, link=link.delivery, **facts)
        vouched = operator and not directory.ever_had_an_officer(connection)
        if account.role == "officer" and not vouched:
            confirmation.announce(connection, change)
        else:
            change.report(connection)
        if vouched:
            confirmation.record(connection, account, by)
    return link


def set_role(installation: Installation, username: str, role: str, *, by: str) -> None:
    new = role_named(role)
    with installation.database.writing() as connection:
        account = directory.named(connection, username)
        if account.role == new:
            return
        if account.issuer and installation.settings.oidc_roles:
            raise InputError(account.username, "the identity provider decides this role", "Change it there.")
        _require_another_admin(connection, account)
        if account.username == by:
            raise InputError(account.username, "nobody changes their own role", "Ask another admin.")
        confirmation.change_role(connection, account, new, by)


def set_email(installation: Installation, username: str, email: str, *, by: str) -> None:
    """Correct an address. A link that went to the old one stops working."""
    new = clean_email(email)
    with installation.database.writing() as connection:
        account = directory.named(connection, username)
        if account.issuer:
            raise InputError(
                account.username, "it logs in by single sign-on, and gets no links", "Nothing needs doing."
            )
        if account.username == by:
            raise InputError(account.username, "changing your own takes your password", "Use your account's page.")
        if account.email == new:
            return
        directory.update(connection, account, email=new, link_hash=None, link_expires_at=None)
        change = AccountChange(action="email", account=account.username, by=by, email=new)
        advice = f"Links to set the password now go there. Check that the address is that of {account.name}."
        change.alert(connection, f"The e-mail address of {account.username} was changed", advice)


def disable(installation: Installation, username: str, *, by: str) -> None:
    with installation.database.writing() as connection:
        account = directory.named(connection, username)
        if account.disabled:
            return
        _require_another_admin(connection, account)
        directory.update(connection, account, disabled=True)
        if not account.confirmed:
            confirmation.revoke(connection, account)  # which calls a recovery off
        AccountChange(action="disabled", account=account.username, by=by).report(connection)
        _shut_out(connection, account, by)
        pass_cases_on(connection, account.username, by)


def enable(installation: Installation, username: str, *, by: str) -> None:
    """Open a disabled account again, and lift any lock."""
    with installation.database.writing() as connection:
        account = directory.named(connection, username)
        if account.disabled or account.locked:
            directory.update(connection, account, disabled=False, **directory.UNLOCKED)
            AccountChange(action="enabled", account=account.username, by=by).report(connection)


def reset(
    installation: Installation, username: str, *, by: str, operator: bool = False, second_factor: bool = False
) -> Link | None:
    """End the password and all that it opened. With single sign-on there is no link: a fresh login takes its place.

    The second factor stays, unless that is lost. It never goes alone: whoever has the phone may have the password too.
    """
    account = directory.account_named(installation, username)
    if account.disabled:
        raise InputError(account.username, "the account is disabled", "Enable it first.")
    if not operator and not account.issuer:
        with installation.database.reading() as connection:
            _require_another_admin(connection, directory.named(connection, username))
    link = None if account.issuer else link_for(installation, account)
    change = AccountChange(action="reset", account=account.username, by=by)
    with installation.database.writing() as connection:
        account = directory.named(connection, username)
        if link or account.role == "officer":
            confirmation.revoke(connection, account)
        directory.update(connection, account, password_hash=None, password_set_at=None, **directory.UNLOCKED)
        if link:
            change = change.model_copy(update={"link": link.delivery, "email": link.mailed_to})
        if account.password_hash and (change.link == "shown" or account.role == "officer"):
            advice = f"Whoever sets the next one can log in as {account.name}. Check that it is they who do."
            change.alert(connection, f"The password of {account.username} was reset", advice)
        else:
            change.report(connection)
        if second_factor and account.totp_key:
            directory.update(connection, account, totp_key=None)
            advice = f"Check that {account.name} asked for this, and that it is they who set up the next one."
            removal = AccountChange(action="no second factor", account=account.username, by=by)
            removal.alert(connection, f"The second factor of {account.username} was removed", advice)
        _shut_out(connection, account, by)
        if link:
            link.store(connection, account)
        if link and operator and not directory.ever_had_an_officer(connection):
            confirmation.record(connection, account, by)
    return link


def _shut_out(connection: Connection, account: Account, by: str) -> None:
    directory.update(connection, account, link_hash=None, link_expires_at=None)
    end_sessions(connection, account)
    revoke_all(connection, account, by)


def _require_unused(connection: Connection, new: Account) -> None:
    if directory.find(connection, new.username):
        cause = "this username is taken, and none is ever given to a second person"
        raise InputError(new.username, cause, "Pick another.")
    if other := namesake(connection, new.name):
        cause = f"it reads like that of the account {other.username}, and a signature must name one person"
        remedy = "For the same person, reset or enable that account. For another, add a middle name or a department."
        raise InputError("Name", cause, remedy)


def _require_another_admin(connection: Connection, leaving: Account) -> None:
    """An admin who has yet to take up an invitation, or to be confirmed, is no successor."""
    admins = (each for each in directory.matching(connection, role="admin") if each.confirmed)
    if [each for each in admins if each.state in ("active", "locked")] == [leaving]:
        raise InputError(leaving.username, "this is the last admin", "Make someone else an admin first.")
