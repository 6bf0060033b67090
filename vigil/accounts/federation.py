"""Single sign-on: the OpenID Connect code flow, by Authlib, and the accounts of those whom it vouches for."""

import re
import time
from dataclasses import dataclass
from itertools import count
from typing import Any, Self
from urllib.parse import urlsplit

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.httpx_client import OAuth2Client
from sqlalchemy import Connection

from evidence.errors import InputError, ServiceError
from evidence.records import Record
from evidence.settings import Settings
from evidence.stores.database import now
from flows.installation import Installation
from vigil.accounts import confirmation, directory
from vigil.accounts.credentials import Refused
from vigil.accounts.directory import Account, namesake
from vigil.accounts.events import AccountChange, FailedAttempt, Login
from vigil.accounts.links import Link, link_at_hand
from vigil.accounts.policy import enter_stray
from vigil.accounts.roles import ROLES, Role, role_named
from vigil.accounts.sessions import end_sessions, open_session
from vigil.accounts.tokens import revoke_all

CALLBACK = "/login/oidc/callback"
FRESH_SECONDS = 300


class Handshake(Record):
    """What the browser holds while it is away at the provider."""

    state: str
    nonce: str
    code_verifier: str


@dataclass(frozen=True)
class ProviderIdentity:
    """Who the provider says has logged in. Issuer and subject identify them; the rest fills in a new account."""

    issuer: str
    subject: str
    username: str
    name: str
    role: Role | None
    fresh: bool
    """Whether the provider says that it asked for credentials a moment ago."""


class _Client(OAuth2Mixin[Any], OpenIDMixin, BaseApp[Any]):
    client_cls = OAuth2Client


class Provider:
    """The configured OpenID Connect provider, reached with PKCE, state and nonce."""

    def __init__(self, settings: Settings, issuer: str) -> None:
        _require_tls(issuer)
        for name, value in {"OIDC_CLIENT_ID": settings.oidc_client_id, "PUBLIC_URL": settings.public_url}.items():
            if not value:
                raise InputError(f"VIGIL_{name}", "single sign-on needs this setting", "Set it.")
        self.label = settings.oidc_name
        self.roles = _role_mapping(settings.oidc_roles)
        self._claim = settings.oidc_role_claim
        self._issuer, self._callback = issuer, f"{settings.public_url}{CALLBACK}"
        self._client = _Client(
            FrameworkIntegration("oidc"),
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret,
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                # Without `openid` there is no nonce.
                "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes.split()])),
                "code_challenge_method": "S256",
                "timeout": 10,
            },
        )

    @classmethod
    def configured(cls, settings: Settings) -> Self | None:
        return cls(settings, settings.oidc_issuer) if settings.oidc_issuer else None

    def begin(self, *, fresh: bool) -> tuple[str, Handshake]:
        """Where to send the browser."""
        again = {"prompt": "login", "max_age": FRESH_SECONDS} if fresh else {}
        try:
            begun = self._client.create_authorization_url(self._callback, **again)
        except (httpx2.HTTPError, AuthlibBaseError, ValueError, RuntimeError):
            raise _out_of_reach() from None
        return begun.pop("url"), Handshake(**begun)

    def finish(self, code: str, handshake: Handshake) -> ProviderIdentity:
        try:
            token = self._client.fetch_access_token(self._callback, code=code, code_verifier=handshake.code_verifier)
            claims: dict[str, Any] = self._client.parse_id_token(token, handshake.nonce) or {}
        except (httpx2.HTTPError, ValueError, RuntimeError):
            raise _out_of_reach() from None
        except AuthlibBaseError:
            claims = {}
        subject = claims.get("sub") if handshake.nonce else None  # Authlib would skip an empty nonce
        usable = isinstance(subject, str) and 0 < len(subject) <= 255 and subject.isprintable()
        if not usable or claims["iss"].rstrip("/") != self._issuer.rstrip("/"):
            remedy = "Try again. If it goes on, have the VIGIL_OIDC settings and the server's clock checked."
            raise Refused("Single sign-on", "the provider's answer could not be verified", remedy)
        username = str(claims.get("preferred_username") or claims.get("email") or subject)
        return ProviderIdentity(
            issuer=claims["iss"],
            subject=claims["sub"],
            username=username,
            name=str(claims.get("name") or username),
            role=self._role(claims),
            fresh=time.time() - (claims.get("auth_time") or 0) <= FRESH_SECONDS,
        )

    def _role(self, claims: dict[str, Any]) -> Role | None:
        """Of several, the last in ROLES: so someone who is both is an admin, and cannot sign."""
        found: Any = claims
        for key in [self._claim] if self._claim in claims else self._claim.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        values = found if isinstance(found, list) else [found]
        roles = [role for value, role in self.roles.items() if value in values]
        return max(roles, key=ROLES.index, default=None)


def _role_mapping(text: str) -> dict[str, Role]:
    mapping = {}
    for pair in filter(str.strip, text.split(";")):
        value, _, role = pair.rpartition("=")  # a directory's group names hold commas and equals signs
        if not value.strip():
            raise InputError("VIGIL_OIDC_ROLES", "this is not a mapping", "Write it like quality=officer;ml=engineer.")
        mapping[value.strip()] = role_named(role.strip(), "VIGIL_OIDC_ROLES")
    return mapping


def _require_tls(issuer: str) -> None:
    try:
        parts = urlsplit(issuer)
        local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        if local or (parts.scheme == "https" and parts.hostname):
            return
    except ValueError:
        pass
    raise InputError("VIGIL_OIDC_ISSUER", "this is not an https address", "Copy the issuer from the provider.")


def _out_of_reach() -> ServiceError:
    return ServiceError("The identity provider gave no usable answer.\nCheck VIGIL_OIDC_ISSUER and the provider.")


MOST_WAITING = 100  # a public provider vouches for anyone, and accounts are never deleted


def log_in(installation: Installation, provider: Provider, code: str, handshake: Handshake, address: str) -> str:
    """Finish a single sign-on, and give the secret of a new session."""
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
    """A link with which someone who is logged in sets a signing password. It takes a fresh login."""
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
