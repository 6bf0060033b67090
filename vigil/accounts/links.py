"""One-time links, with which the owner of an account sets its password."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import Connection

from compliance.alerts.sending import mailbox
from evidence.errors import InputError, NotFound, ServiceError
from evidence.stores.database import now
from evidence.stores.outbox import Notice
from flows.installation import Installation
from vigil.accounts import directory
from vigil.accounts.directory import Account, hashed, new_secret
from vigil.accounts.policy import LoginPolicy

_MOMENTS = timedelta(minutes=10)


@dataclass(frozen=True)
class Link:
    """A one-time link to set a password."""

    expires_at: datetime
    secret: str = field(default_factory=new_secret, repr=False)
    mailed_to: str | None = None

    @property
    def path(self) -> str:
        return f"/invitations/{self.secret}"

    @property
    def delivery(self) -> Literal["mailed", "shown"]:
        return "mailed" if self.mailed_to else "shown"

    def store(self, connection: Connection, account: Account) -> None:
        """An account has one link at most, so this ends any earlier one."""
        directory.update(connection, account, link_hash=hashed(self.secret), link_expires_at=self.expires_at)


def link_for(installation: Installation, account: Account) -> Link:
    """A link that is not stored yet. Where it can be mailed it has been, and it never falls back to being shown."""
    mail_url = installation.settings.mail_url
    link = Link(now() + LoginPolicy.of(installation.settings).link_life, mailed_to=account.email if mail_url else None)
    if mail_url and link.mailed_to:
        if not installation.settings.public_url:
            raise InputError("VIGIL_PUBLIC_URL", "a mailed link needs the portal's address", "Set it.")
        body = (
            f"Open this link to choose the password of your vigil account, {account.username}:\n\n"
            f"{installation.settings.public_url}{link.path}\n\n"
            f"It works once, until {link.expires_at:%Y-%m-%d %H:%M} UTC. Do not pass it on.\n"
            "If you did not expect it, tell whoever runs vigil for you."
        )
        _mail(mail_url, link.mailed_to, body)
    return link


def link_at_hand(connection: Connection, account: Account) -> Link:
    """A short-lived link for an owner who has this moment proved who they are."""
    link = Link(now() + _MOMENTS)
    link.store(connection, account)
    return link


def holder(connection: Connection, secret: str) -> Account:
    for account in directory.matching(connection, link_hash=hashed(secret)):
        if account.person and account.link_expires_at and account.link_expires_at > now():
            return account
    raise NotFound("Link", "it has been used, has expired or was never given out", "Ask an admin for a new one.")


def _mail(url: str, recipient: str, body: str) -> None:
    if not mailbox(url, recipient).send(Notice("Choose your vigil password", body)):
        raise ServiceError(
            "The e-mail could not be sent, so nothing was changed.\nCheck VIGIL_MAIL_URL and its server."
        )
