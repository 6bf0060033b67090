"""Accounts of people whom an identity provider vouches for."""

import re
from itertools import count

from sqlalchemy import Connection

from evidence.stores.database import now
from flows.installation import Installation
from vigil.accounts import confirmation, directory
from vigil.accounts.credentials import Refused
from vigil.accounts.directory import Account
from vigil.accounts.events import AccountChange, FailedAttempt, Login
from vigil.accounts.limits import enter_stray
from vigil.accounts.links import Link, link_at_hand
from vigil.accounts.names import namesake
from vigil.accounts.provider import Handshake, Identity, Provider
from vigil.accounts.sessions import end_sessions, open_session
from vigil.accounts.tokens import revoke_all

MOST_WAITING = 100  # a public provider vouches for anyone, and accounts are never deleted


def log_in(installation: Installation, provider: Provider, code: str, handshake: Handshake, address: str) -> str:
    """The secret of a new session."""
    identity = _verified(installation, provider, code, handshake, address)
    with installation.database.writing() as connection:
        account = _account_of(connection, identity, provider_gives_roles=bool(provider.roles))
        if account and account.person:
            directory.update(connection, account, provider_login_at=now())
            return open_session(installation, connection, Login(by=account.username, via="oidc", address=address))
    cause = "the account is disabled" if account and account.disabled else "no role in vigil has been given"
    raise _refusal(installation, account.username if account else None, cause, "Ask an admin.", address)


def signing_link(
    installation: Installation, provider: Provider, code: str, handshake: Handshake, username: str, address: str
) -> Link:
    """For someone who is logged in to set a signing password. An unattended browser must not be enough."""
    identity = _verified(installation, provider, code, handshake, address)
    with installation.database.writing() as connection:
        account = directory.named(connection, username)
        same = (account.issuer, account.subject) == (identity.issuer, identity.subject)
        if same and identity.fresh:
            return link_at_hand(connection, account)
    if not same:
        raise _refusal(
            installation, username, "someone else logged in at the provider", "Log in there as yourself.", address
        )
    remedy = "The provider must honour `prompt=login`, and put `auth_time` in its ID tokens."
    raise _refusal(installation, username, "the provider did not confirm a fresh login", remedy, address)


def _verified(
    installation: Installation, provider: Provider, code: str, handshake: Handshake, address: str
) -> Identity:
    try:
        return provider.finish(code, handshake)
    except Refused as refused:
        raise _refusal(installation, None, refused.cause, refused.remedy, address) from None


def _refusal(installation: Installation, username: str | None, cause: str, remedy: str, address: str) -> Refused:
    with installation.database.writing() as connection:
        enter_stray(connection, FailedAttempt(account=username, purpose="single sign-on", cause=cause, address=address))
    return Refused("Single sign-on", cause, remedy)


def _account_of(connection: Connection, identity: Identity, *, provider_gives_roles: bool) -> Account | None:
    for account in directory.matching(connection, issuer=identity.issuer, subject=identity.subject):
        if provider_gives_roles and account.role != identity.role:
            confirmation.change_role(connection, account, identity.role, None)
            if identity.role is None:
                end_sessions(connection, account)
                revoke_all(connection, account, "The identity provider")
        return directory.named(connection, account.username)
    if identity.role is None and (
        provider_gives_roles or len(directory.matching(connection, role=None, disabled=False)) >= MOST_WAITING
    ):
        return None
    username = _free_username(connection, identity.username)
    name = " ".join("".join(each if each.isprintable() else " " for each in identity.name[:200]).split()) or username
    while namesake(connection, name):  # people can often choose their own name at the provider
        name = f"{name} ({username})"
    account = Account(
        username=username,
        name=name,
        role=identity.role,
        issuer=identity.issuer,
        subject=identity.subject,
        unconfirmed=identity.role in (None, "officer"),
    )
    directory.insert(connection, account)
    facts = account.model_dump(include={"name", "role", "issuer", "subject"})
    change = AccountChange(action="created", account=username, **facts)
    if account.role == "officer":
        confirmation.announce(connection, change)
    else:
        change.enter(connection)
    return account


def _free_username(connection: Connection, wished: str) -> str:
    """A name that is taken gets a number: matching it to that account would let the provider's users take ours."""
    stem = re.sub(r"[^a-z0-9._@-]", "", wished.lower()).lstrip("._@-")[:56] or "user"
    candidates = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(each for each in candidates if directory.find(connection, each) is None)
