"""Setting up and removing one's own second factor.

A code is asked for wherever a password opens something: at a login, behind a one-time link and at the terminal.
Setting one up ends the account's other sessions, so every session of an account that has one began with a code.
"""

from sqlalchemy import func

from evidence.errors import InputError
from evidence.stores.database import now
from evidence.stores.schema.accounts import sessions
from flows.installation import Installation
from vigil.accounts import directory, totp
from vigil.accounts.credentials import Refused, check, require_unchanged
from vigil.accounts.events import AccountChange
from vigil.accounts.policy import admit_attempt
from vigil.accounts.sessions import BrowserSession, end_sessions


def offered_key(installation: Installation, session: BrowserSession) -> str:
    """The key for the app. It belongs to this session, and stays the same until it is taken up."""
    if session.person.via == "oidc":
        raise InputError("Second factor", "this account logs in by single sign-on", "Set one up at the provider.")
    offer = sessions.update().filter_by(hash=session.hash).returning(sessions.c.offered_key)
    with installation.database.writing() as connection:
        key: str | None = connection.scalar(
            offer.values(offered_key=func.coalesce(sessions.c.offered_key, totp.new_key()))
        )
    if key is None:
        raise Refused("Second factor", "the session has ended", "Log in again.")
    return key


def enrol(
    installation: Installation, session: BrowserSession, password: str, code: str, old_code: str, address: str
) -> None:
    """Take up the offered key, whose `code` shows that the app has it. `old_code` is from any key that it replaces."""
    admit_attempt(installation, address)
    key, username = offered_key(installation, session), session.person.username
    if (step := totp.step_of(key, code, now())) is None:
        remedy = "Type the code that the app now shows for this key, and check that the phone's clock is right."
        raise InputError("Code", "it does not match the key on this page", remedy)
    account = check(installation, username, password, old_code, purpose="setting up a second factor", address=address)
    with installation.database.writing() as connection:
        require_unchanged(connection, account)
        directory.update(connection, account, totp_key=key, totp_step=step)
        end_sessions(connection, account, but=session)
        connection.execute(sessions.update().filter_by(hash=session.hash).values(offered_key=None))
        AccountChange(action="second factor", account=username, by=username).enter(connection)


def remove(installation: Installation, username: str, password: str, code: str, address: str) -> None:
    if installation.settings.require_second_factor:
        raise InputError("Second factor", "every account here must have one", "Move it to another phone instead.")
    admit_attempt(installation, address)
    account = check(installation, username, password, code, purpose="removing the second factor", address=address)
    with installation.database.writing() as connection:
        require_unchanged(connection, account)
        if account.totp_key:
            directory.update(connection, account, totp_key=None)
            AccountChange(action="no second factor", account=username, by=username).enter(connection)
