"""What the ledger says about accounts. None of it holds a secret, or a name that only a stranger typed."""

from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy import Connection

from compliance.records.events import Event
from evidence.stores import outbox
from evidence.stores.database import now
from evidence.stores.ledger import NO_MODEL, Entry
from flows.people import ACCOUNT_CHANGE
from vigil.accounts.directory import USERNAME, ever_had_an_officer
from vigil.accounts.roles import Role


class InstallationEvent(Event):
    """A ledger entry that concerns no model."""

    at: datetime = Field(default_factory=now)

    def enter(self, connection: Connection) -> Entry:
        return self.append(connection, NO_MODEL)


class Login(InstallationEvent):
    KIND = "login"

    by: str
    via: Literal["password", "oidc", "link"]
    address: str | None = None

    def describe(self) -> str:
        how = {"password": "a password", "oidc": "single sign-on", "link": "a one-time link"}[self.via]
        return f"{self.by} logged in with {how}{_from(self.address)}."


class Logout(InstallationEvent):
    KIND = "logout"

    by: str

    def describe(self) -> str:
        return f"{self.by} logged out."


class FailedAttempt(InstallationEvent):
    KIND = "failed attempt"

    account: str | None = None
    purpose: str
    cause: str
    address: str | None = None
    last_this_hour: bool = False
    """Further attempts that guess at no usable account are left out until the hour is over."""

    def describe(self) -> str:
        who = f" as {self.account}" if self.account else ""
        rest = "; more of this sort are left out for up to an hour" if self.last_this_hour else ""
        return f"An attempt{who}{_from(self.address)} failed ({self.purpose}): {self.cause}{rest}."


class Change(InstallationEvent):
    """Something that was done to an account or its tokens."""

    account: str
    by: str | None = None

    def alert(self, connection: Connection, title: str, advice: str) -> None:
        """Enter it, and tell people of it."""
        entry = self.enter(connection)
        notice = outbox.Notice(title, f"{self.describe()}\n{advice}")
        outbox.raise_once(connection, f"account:{entry.position}", entry.model, notice)

    def report(self, connection: Connection) -> None:
        """Enter it. What the operator does takes no login and could be anyone's work, so after set-up it alerts."""
        if self.by and not USERNAME.fullmatch(self.by) and ever_had_an_officer(connection):
            advice = "The command line takes no login. Find out who did this, and that the account's owner knows."
            self.alert(connection, f"The account {self.account} was changed from the command line", advice)
        else:
            self.enter(connection)


Action = Literal[
    "created",
    "role",
    "disabled",
    "enabled",
    "reset",
    "locked",
    "password",
    "email",
    "confirmed",
    "recovered",
    "second factor",
    "no second factor",
]


class AccountChange(Change):
    KIND = ACCOUNT_CHANGE

    action: Action
    name: str | None = None
    role: Role | None = None
    former_role: Role | None = None
    link: Literal["mailed", "shown"] | None = None
    """Whether the link to set a password went to the owner alone, or through the hands of `by`."""
    email: str | None = None
    issuer: str | None = None
    subject: str | None = None
    takes_effect: datetime | None = None

    def describe(self) -> str:
        by, account, role = self.by or "The identity provider", self.account, self.role or "none"
        whose = "their e-mail address" if by == account else f"the e-mail address of {account}"
        what = {
            "created": f"{by} created the account {account} for {self.name}, with the role {role}",
            "role": f"{by} changed the role of {account} from {self.former_role or 'none'} to {role}",
            "disabled": f"{by} disabled the account {account}",
            "enabled": f"{by} enabled and unlocked the account {account}",
            "reset": f"{by} reset the password of {account}",
            "locked": f"The account {account} was locked after too many wrong passwords or codes",
            "password": f"{account} set a new password",
            "second factor": f"{account} set up a second factor",
            "no second factor": f"{by} removed the second factor of {account}",
            "email": f"{by} changed {whose} to {self.email or 'none'}",
            "confirmed": f"{by} confirmed that the account {account}, with the role {role}, is in its owner's hands",
            "recovered": f"{by} confirmed the account {account} for want of an officer, "
            f"with effect from {self.takes_effect or self.at:%Y-%m-%d %H:%M} UTC",
        }[self.action]
        link = {None: "", "mailed": f"; the link was e-mailed to {self.email}", "shown": f"; {by} was shown the link"}
        return f"{what}{link[self.link]}."


class TokenChange(Change):
    KIND = "token"

    action: Literal["created", "revoked"]
    by: str
    token: str
    """Its public id."""
    label: str
    role: Role
    expires_at: datetime

    def describe(self) -> str:
        return f"{self.by} {self.action} the {self.role} token {self.token} ({self.label}) of {self.account}."


def _from(address: str | None) -> str:
    return f" from {address}" if address else ""
