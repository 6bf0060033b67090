"""The identity provider: the OpenID Connect code flow, by Authlib, and what its claims say of a person."""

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
class ProviderIdentity:
    """Who the provider says has logged in. Issuer and subject identify them; the rest fills in a new account."""

    issuer: str
    subject: str
    username: str
    name: str
    role: Role | None
    role_unknown: Refused | None
    """Why, if the provider is to give the role and left its claim out. An empty claim is known, and means no role."""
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
            raise _unverified()
        held, too_many = self._held(claims), self._claim in (claims.get("_claim_names") or ())
        thin = not claims.get("name") or (self.roles and held is None and not too_many)
        userinfo = self._userinfo(token, claims["sub"]) if thin else {}
        held = self._held(userinfo) if held is None else held
        # Of several, the last in ROLES: so someone who is both is an admin, and cannot sign.
        role = max((role for value, role in self.roles.items() if value in (held or ())), key=ROLES.index, default=None)
        profile = userinfo | {name: value for name, value in claims.items() if value}
        username = str(profile.get("preferred_username") or profile.get("email") or subject)
        return ProviderIdentity(
            issuer=claims["iss"],
            subject=claims["sub"],
            username=username,
            name=str(profile.get("name") or username),
            role=role,
            role_unknown=self._absence(too_many=too_many) if self.roles and held is None else None,
            fresh=time.time() - (claims.get("auth_time") or 0) <= FRESH_SECONDS,
        )

    def _userinfo(self, token: dict[str, Any], subject: str) -> dict[str, Any]:
        """The claims at the userinfo endpoint: none, if the provider has no such endpoint or closes it to vigil."""
        if not self._client.server_metadata.get("userinfo_endpoint"):
            return {}
        try:
            userinfo = self._client.userinfo(token=token)
        except httpx2.HTTPStatusError as error:
            if error.response.status_code in (400, 401, 403):
                return {}
            raise _out_of_reach() from None
        except (httpx2.HTTPError, ValueError, TypeError, RuntimeError):
            raise _out_of_reach() from None
        except AuthlibBaseError:
            raise _unverified() from None
        if userinfo.get("sub") != subject:  # OpenID Connect Core 5.3.2
            raise _unverified()
        return dict(userinfo)

    def _held(self, claims: dict[str, Any]) -> list[object] | None:
        """The values of the claim that gives roles, if it is there."""
        found: Any = claims
        for key in [self._claim] if self._claim in claims else self._claim.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        return found if found is None or isinstance(found, list) else [found]

    def _absence(self, *, too_many: bool) -> Refused:
        if too_many:  # Entra ID, above 200 groups
            cause = f"the provider left out the claim `{self._claim}`, as it would hold too many values"
            remedy = "Have it send only the groups that are assigned to vigil, or application roles."
        else:
            cause = f"the provider sent no claim `{self._claim}`, so the role is unknown"
            remedy = "Ask whoever runs it whether you are in a group for vigil, and whether it releases that claim."
        return Refused("Single sign-on", cause, remedy)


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


def _unverified() -> Refused:
    remedy = "Try again. If it goes on, have the VIGIL_OIDC settings and the server's clock checked."
    return Refused("Single sign-on", "the provider's answer could not be verified", remedy)


def _out_of_reach() -> ServiceError:
    return ServiceError("The identity provider gave no usable answer.\nCheck VIGIL_OIDC_ISSUER and the provider.")
