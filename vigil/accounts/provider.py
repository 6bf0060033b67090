"""Talking to an OpenID Connect provider: the code flow with PKCE, state and nonce, by Authlib."""

import time
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.httpx_client import OAuth2Client

from evidence.errors import InputError, ServiceError
from evidence.records import Record
from evidence.settings import Settings
from vigil.accounts.credentials import Refused
from vigil.accounts.roles import ROLES, Role, role_named

CALLBACK = "/login/oidc/callback"
FRESH_SECONDS = 300


class Handshake(Record):
    """What the browser holds while it is away at the provider."""

    state: str
    nonce: str
    code_verifier: str


@dataclass(frozen=True)
class Identity:
    """Issuer and subject say who this is. The rest only fills in a new account."""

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
    def __init__(self, settings: Settings, issuer: str) -> None:
        _require_tls(issuer)
        for name in ("OIDC_CLIENT_ID", "PUBLIC_URL"):
            if not settings.text(name):
                raise InputError(f"VIGIL_{name}", "single sign-on needs this setting", "Set it.")
        self.label = settings.text("OIDC_NAME") or "single sign-on"
        self.roles = _role_mapping(settings.text("OIDC_ROLES") or "")
        self._claim = settings.text("OIDC_ROLE_CLAIM") or "groups"
        self._issuer, self._callback = issuer, f"{settings.public_url}{CALLBACK}"
        scope = settings.text("OIDC_SCOPES") or "openid profile"
        self._client = _Client(
            FrameworkIntegration("oidc"),
            client_id=settings.text("OIDC_CLIENT_ID"),
            client_secret=settings.text("OIDC_CLIENT_SECRET"),
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *scope.split()])),  # without it there is no nonce
                "code_challenge_method": "S256",
                "timeout": 10,
            },
        )

    @classmethod
    def configured(cls, settings: Settings) -> Self | None:
        return cls(settings, issuer) if (issuer := settings.text("OIDC_ISSUER")) else None

    def begin(self, *, fresh: bool) -> tuple[str, Handshake]:
        """Where to send the browser."""
        again = {"prompt": "login", "max_age": FRESH_SECONDS} if fresh else {}
        try:
            begun = self._client.create_authorization_url(self._callback, **again)
        except (httpx2.HTTPError, AuthlibBaseError, ValueError, RuntimeError):
            raise _out_of_reach() from None
        return begun.pop("url"), Handshake(**begun)

    def finish(self, code: str, handshake: Handshake) -> Identity:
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
        return Identity(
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
