"""What an admin, or the operator at the command line, does to accounts. Neither ever handles a password."""

from sqlalchemy import Connection

from evidence.errors import InputError
from evidence.stores import outbox
from evidence.versions import clean_name
from flows.steps.accounts import directory
from flows.steps.accounts.directory import USERNAME, Account, clean_email
from flows.steps.accounts.events import AccountChange
from flows.steps.accounts.links import Link, link_for
from flows.steps.accounts.roles import role_named
from flows.steps.accounts.sessions import end_sessions
from flows.steps.accounts.tokens import revoke_all
from flows.steps.site import Site


def invite(site: Site, username: str, name: str, role: str, by: str) -> str:
    """Add an account that has no e-mail address, and give the path of its one-time link."""
    return add_account(site, username, name, role, by=by).path


def add_account(site: Site, username: str, name: str, role: str, email: str | None = None, *, by: str) -> Link:
    if not USERNAME.fullmatch(username := username.strip().lower()):
        remedy = "Use up to 64 of a to z, 0 to 9 and . _ @ -, starting with a letter or digit."
        raise InputError("Username", "this is not a username", remedy, found=username)
    try:
        name = clean_name(name)
    except ValueError:
        raise InputError("Name", "this is not a name", "Give the person's full name, on one line.") from None
    account = Account(username=username, name=name, role=role_named(role), email=clean_email(email))
    with site.database.reading() as connection:
        _require_unused(connection, username)
    link = link_for(site, account)  # between the transactions, since a mail server may be slow
    with site.database.writing() as connection:
        _require_unused(connection, username)
        directory.insert(connection, account)
        link.store(connection, account)
        facts = account.model_dump(include={"name", "role", "email"})
        AccountChange(action="created", account=username, by=by, link=link.delivery, **facts).enter(connection)
    return link


def set_role(site: Site, username: str, role: str, *, by: str) -> None:
    new = role_named(role)
    with site.database.writing() as connection:
        account = directory.named(connection, username)
        if account.role == new:
            return
        if account.issuer and site.settings.text("OIDC_ROLES"):
            raise InputError(account.username, "the identity provider decides this role", "Change it there.")
        _require_another_admin(connection, account)
        if account.username == by:
            raise InputError(account.username, "nobody changes their own role", "Ask another admin.")
        directory.update(connection, account, role=new)
        change = AccountChange(action="role", account=account.username, by=by, role=new, former_role=account.role)
        change.enter(connection)


def disable(site: Site, username: str, *, by: str) -> None:
    with site.database.writing() as connection:
        account = directory.named(connection, username)
        if account.disabled:
            return
        _require_another_admin(connection, account)
        directory.update(connection, account, disabled=True)
        AccountChange(action="disabled", account=account.username, by=by).enter(connection)
        _shut_out(connection, account, by)


def enable(site: Site, username: str, *, by: str) -> None:
    """Also lifts a lock."""
    with site.database.writing() as connection:
        account = directory.named(connection, username)
        if account.disabled or account.locked:
            directory.update(connection, account, disabled=False, failures=0, locked_until=None)
            AccountChange(action="enabled", account=account.username, by=by).enter(connection)


def reset(site: Site, username: str, *, by: str) -> Link | None:
    """End the password and all that it opened. With single sign-on there is no link: a fresh login takes its place."""
    account = directory.account_named(site, username)
    if account.disabled:
        raise InputError(account.username, "the account is disabled", "Enable it first.")
    link = None if account.issuer else link_for(site, account)
    change = AccountChange(action="reset", account=account.username, by=by)
    with site.database.writing() as connection:
        directory.update(connection, account, password_hash=None, password_set_at=None, failures=0, locked_until=None)
        if link:
            change = change.model_copy(update={"link": link.delivery, "email": link.mailed_to})
        entry = change.enter(connection)
        _shut_out(connection, account, by)
        if link:
            link.store(connection, account)
        if change.link == "shown" and account.password_hash:
            body = f"{change.describe()}\nWhoever holds it can act as {account.name}. Check that it reached them."
            notice = outbox.Notice(f"The password of {account.username} was reset", body)
            outbox.raise_once(connection, f"reset:{entry.position}", entry.model, notice)
    return link


def _shut_out(connection: Connection, account: Account, by: str) -> None:
    directory.update(connection, account, link_hash=None, link_expires_at=None)
    end_sessions(connection, account)
    revoke_all(connection, account, by)


def _require_unused(connection: Connection, username: str) -> None:
    if directory.find(connection, username):
        raise InputError(username, "this username is taken, and none is ever given to a second person", "Pick another.")


def _require_another_admin(connection: Connection, leaving: Account) -> None:
    """An admin who has yet to take up an invitation is no successor."""
    admins = [each for each in directory.matching(connection, role="admin") if each.state in ("active", "locked")]
    if admins == [leaving]:
        raise InputError(leaving.username, "this is the last admin", "Make someone else an admin first.")
