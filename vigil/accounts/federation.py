"""Single sign-on: the accounts of those whom the identity provider vouches for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from sqlalchemy import Connection

from evidence.stores.database import now
from flows.installation import Installation
from vigil.accounts import confirmation, directory
from vigil.accounts.credentials import Refused
from vigil.accounts.directory import Account, namesake
from vigil.accounts.events import AccountChange, FailedAttempt, Login
from vigil.accounts.links import Link, link_at_hand
from vigil.accounts.policy import enter_stray
from vigil.accounts.provider import Handshake, Provider, ProviderIdentity
from vigil.accounts.sessions import end_sessions, open_session
from vigil.accounts.tokens import revoke_all

MOST_WAITING = 100  # a public provider vouches for anyone, and accounts are never deleted


def log_in(installation: Installation, provider: Provider, code: str, handshake: Handshake, address: str) -> str:
    """Finish a single sign-on, and give the secret of a new session."""
    identity = _verified(installation, provider, code, handshake, address)
    with _admitted(installation, provider, identity, address) as (connection, account):
        return open_session(installation, connection, Login(by=account.username, via="oidc", address=address))


def signing_link(
    installation: Installation, provider: Provider, code: str, handshake: Handshake, username: str, address: str
) -> Link:
    """A link with which someone who is logged in sets a signing password. It takes a fresh login."""
    identity = _verified(installation, provider, code, handshake, address)
    account = directory.account_named(installation, username)
    if (account.issuer, account.subject) != (identity.issuer, identity.subject):
        cause = "someone else logged in at the provider"
        raise _refusal(installation, username, cause, "Log in there as yourself.", address)
    with _admitted(installation, provider, identity, address) as (connection, account):
        if identity.fresh:
            return link_at_hand(connection, account)
    remedy = "The provider must honour `prompt=login`, and put `auth_time` in its ID tokens."
    raise _refusal(installation, username, "the provider did not confirm a fresh login", remedy, address)


@contextmanager
def _admitted(
    installation: Installation, provider: Provider, identity: ProviderIdentity, address: str
) -> Iterator[tuple[Connection, Account]]:
    """Bring the person's account into line with what the provider says, and refuse them unless it is open."""
    if unknown := identity.role_unknown:
        raise _refusal(installation, _suspend(installation, identity), unknown.cause, unknown.remedy, address)
    with installation.database.writing() as connection:
        account = _account_of(connection, identity, provider_gives_roles=bool(provider.roles))
        if account and account.person:
            directory.update(connection, account, provider_login_at=now())
            yield connection, account
            return
    cause = "the account is disabled" if account and account.disabled else "no role in vigil has been given"
    raise _refusal(installation, account.username if account else None, cause, "Ask an admin.", address)


def _suspend(installation: Installation, identity: ProviderIdentity) -> str | None:
    """Stop the person's sessions, tokens and signing until a login shows their role. Gives their username, if any.

    An absent claim may be a fault at the provider, or how it says "in no group". So nothing works, and nothing is lost.
    """
    with installation.database.writing() as connection:
        for account in directory.matching(connection, issuer=identity.issuer, subject=identity.subject):
            directory.update(connection, account, provider_login_at=None)
            end_sessions(connection, account)
            return account.username
    return None


def _verified(
    installation: Installation, provider: Provider, code: str, handshake: Handshake, address: str
) -> ProviderIdentity:
    try:
        return provider.finish(code, handshake)
    except Refused as refused:
        raise _refusal(installation, None, refused.cause, refused.remedy, address) from None


def _refusal(installation: Installation, username: str | None, cause: str, remedy: str, address: str) -> Refused:
    with installation.database.writing() as connection:
        enter_stray(connection, FailedAttempt(account=username, purpose="single sign-on", cause=cause, address=address))
    return Refused("Single sign-on", cause, remedy)


def _account_of(connection: Connection, identity: ProviderIdentity, *, provider_gives_roles: bool) -> Account | None:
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
