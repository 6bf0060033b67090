"""What people do with their own accounts."""

from sqlalchemy import Connection

from evidence.stores.database import now
from flows.installation import Installation
from vigil.accounts import confirmation, directory, passwords
from vigil.accounts.credentials import LOGIN, check, check_code, password_expired, require_unchanged
from vigil.accounts.directory import Account, clean_email
from vigil.accounts.events import AccountChange, Login
from vigil.accounts.links import Link, holder, link_at_hand
from vigil.accounts.policy import admit_attempt
from vigil.accounts.sessions import BrowserSession, end_sessions, open_session


def log_in(installation: Installation, username: str, password: str, address: str, code: str = "") -> str | Link:
    """Log in by password, and give the secret of a new session. An expired password opens only a link to replace it."""
    admit_attempt(installation, address)
    account = check(installation, username, password, code, purpose=LOGIN, address=address)
    with installation.database.writing() as connection:
        require_unchanged(connection, account)
        if password_expired(installation, account):
            return link_at_hand(connection, account)
        return open_session(installation, connection, Login(by=account.username, via="password", address=address))


def use_link(installation: Installation, secret: str, password: str, address: str, code: str = "") -> str | None:
    """Set a password, and give the secret of a new session unless the account logs in through the provider."""
    admit_attempt(installation, address)
    with installation.database.reading() as connection:
        account = holder(connection, secret)
    new = passwords.hash_new(password, account)
    check_code(installation, account.username, code, purpose="use of a link", address=address)
    with installation.database.writing() as connection:
        checked, account = account, holder(connection, secret)  # of two who use it at once, one is too late
        require_unchanged(connection, checked)
        _set_password(connection, account, new)
        if account.issuer:
            if account.role == "officer":  # whoever runs the provider can log in as anyone
                confirmation.revoke(connection, account)
            return None
        end_sessions(connection, account)
        return open_session(installation, connection, Login(by=account.username, via="link", address=address))


def change_password(installation: Installation, session: BrowserSession, old: str, new: str, address: str) -> None:
    admit_attempt(installation, address)
    account = check(installation, session.person.username, old, None, purpose="change of password", address=address)
    new_hash = passwords.hash_new(new, account)
    with installation.database.writing() as connection:
        require_unchanged(connection, account)
        _set_password(connection, account, new_hash)
        end_sessions(connection, account, but=session)


def change_email(installation: Installation, username: str, password: str, email: str, address: str) -> None:
    """Change one's e-mail address. Resets go there, so it takes the password."""
    new = clean_email(email)
    admit_attempt(installation, address)
    account = check(installation, username, password, None, purpose="change of e-mail address", address=address)
    with installation.database.writing() as connection:
        directory.update(connection, account, email=new)
        AccountChange(action="email", account=account.username, by=account.username, email=new).enter(connection)


def _set_password(connection: Connection, account: Account, new_hash: str) -> None:
    cleared = {"failures": 0, "locked_until": None, "link_hash": None, "link_expires_at": None}
    directory.update(connection, account, password_hash=new_hash, password_set_at=now(), **cleared)
    AccountChange(action="password", account=account.username, by=account.username).enter(connection)
