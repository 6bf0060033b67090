"""Browser sessions. Each request reads the account afresh, so a change to it acts at once."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, select

from evidence.stores.database import now
from evidence.stores.schema.accounts import accounts, sessions
from flows.installation import Installation
from vigil.accounts.directory import Account, hashed, new_secret
from vigil.accounts.events import Login, Logout
from vigil.accounts.policy import LoginPolicy
from vigil.accounts.roles import Person

_NOTED_EVERY = timedelta(minutes=1)  # so most requests write nothing, and an idle session ends up to this much early


@dataclass(frozen=True)
class BrowserSession:
    hash: str
    person: Person
    seen_at: datetime
    must_enrol: bool
    """Whether it serves only to set up a second factor."""

    @property
    def stale(self) -> bool:
        return now() - self.seen_at >= _NOTED_EVERY


def open_session(installation: Installation, connection: Connection, login: Login) -> str:
    """Record a login, and give the secret for its cookie."""
    secret, at = new_secret(), login.at.isoformat()
    oldest = login.at - LoginPolicy.of(installation.settings).longest_session
    connection.execute(sessions.delete().where(sessions.c.opened_at <= oldest.isoformat()))
    connection.execute(sessions.insert().values(hash=hashed(secret), username=login.by, opened_at=at, seen_at=at))
    login.enter(connection)
    return secret


def session_for(installation: Installation, secret: str) -> BrowserSession | None:
    policy, key = LoginPolicy.of(installation.settings), hashed(secret)
    live = (
        select(sessions.c.seen_at, accounts)
        .join_from(sessions, accounts)
        .where(sessions.c.hash == key)
        .where(sessions.c.seen_at > (now() - policy.idle).isoformat())
        .where(sessions.c.opened_at > (now() - policy.longest_session).isoformat())
    )
    with installation.database.reading() as connection:
        row = dict(connection.execute(live).mappings().first() or {})
    if not row:
        return None
    seen_at = datetime.fromisoformat(row.pop("seen_at"))
    account = Account(**row)
    return BrowserSession(key, account.person, seen_at, policy.must_enrol(account)) if account.person else None


def keep_alive(installation: Installation, session: BrowserSession) -> None:
    with installation.database.writing() as connection:
        connection.execute(sessions.update().filter_by(hash=session.hash).values(seen_at=now().isoformat()))


def log_out(installation: Installation, session: BrowserSession) -> None:
    with installation.database.writing() as connection:
        if connection.execute(sessions.delete().filter_by(hash=session.hash)).rowcount:
            Logout(by=session.person.username).enter(connection)


def end_sessions(connection: Connection, account: Account, *, but: BrowserSession | None = None) -> None:
    others = sessions.c.hash != (but.hash if but else "")
    connection.execute(sessions.delete().filter_by(username=account.username).where(others))
