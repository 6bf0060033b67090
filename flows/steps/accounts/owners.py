"""What people do with their own accounts."""

from sqlalchemy import Connection

from evidence.stores.database import now
from flows.steps.accounts import confirmation, directory, passwords
from flows.steps.accounts.credentials import LOGIN, Refused, check, password_expired
from flows.steps.accounts.directory import Account, clean_email
from flows.steps.accounts.events import AccountChange, Login
from flows.steps.accounts.limits import admit_attempt
from flows.steps.accounts.links import Link, holder, link_at_hand
from flows.steps.accounts.sessions import Session, end_sessions, open_session
from flows.steps.site import Site


def log_in(site: Site, username: str, password: str, address: str) -> str | Link:
    """The secret of a new session. An expired password opens only a link to replace it."""
    admit_attempt(site, address)
    account = check(site, username, password, purpose=LOGIN, address=address)
    with site.database.writing() as connection:
        _require_unchanged(connection, account)
        if password_expired(site, account):
            return link_at_hand(connection, account)
        return open_session(site, connection, Login(by=account.username, via="password", address=address))


def use_link(site: Site, secret: str, password: str, address: str) -> str | None:
    """Set a password, and give the secret of a new session unless the account logs in through the provider."""
    admit_attempt(site, address)
    with site.database.reading() as connection:
        account = holder(connection, secret)
    new = passwords.hash_new(password, account)
    with site.database.writing() as connection:
        account = holder(connection, secret)  # of two who use it at once, one is too late
        _set_password(connection, account, new)
        if account.issuer:
            if account.role == "officer":  # whoever runs the provider can log in as anyone
                confirmation.revoke(connection, account)
            return None
        end_sessions(connection, account)
        return open_session(site, connection, Login(by=account.username, via="link", address=address))


def change_password(site: Site, session: Session, old: str, new: str, address: str) -> None:
    admit_attempt(site, address)
    account = check(site, session.person.username, old, purpose="change of password", address=address)
    new_hash = passwords.hash_new(new, account)
    with site.database.writing() as connection:
        _require_unchanged(connection, account)
        _set_password(connection, account, new_hash)
        end_sessions(connection, account, but=session)


def change_email(site: Site, username: str, password: str, email: str, address: str) -> None:
    """Resets go there, so only the owner can change it."""
    new = clean_email(email)
    admit_attempt(site, address)
    account = check(site, username, password, purpose="change of e-mail address", address=address)
    with site.database.writing() as connection:
        directory.update(connection, account, email=new)
        AccountChange(action="email", account=account.username, by=account.username, email=new).enter(connection)


def _set_password(connection: Connection, account: Account, new_hash: str) -> None:
    cleared = {"failures": 0, "locked_until": None, "link_hash": None, "link_expires_at": None}
    directory.update(connection, account, password_hash=new_hash, password_set_at=now(), **cleared)
    AccountChange(action="password", account=account.username, by=account.username).enter(connection)


def _require_unchanged(connection: Connection, checked: Account) -> None:
    current = directory.named(connection, checked.username)
    if current.disabled or current.password_hash != checked.password_hash:
        raise Refused(checked.username, "the account was reset or disabled just now", "Ask an admin.")
