"""An endpoint's keys and tokens. They exist only here and in the headers of its requests."""

import asyncio
import math
import os
from contextlib import suppress
from pathlib import Path

import httpx2

from evidence.errors import InputError
from evidence.records.endpoints import Endpoint, OAuth
from registry.runtimes.remote.limits import Clock
from registry.runtimes.remote.transport import Transport, why_unreached

SHORTEST_SECRET = 8
"""A placeholder such as `test` or `none` is also a word, and blanking it would change what a model said."""

_LONGEST_SECRET = 16_384


class NoTokenError(Exception):
    """The token service gave no token. The message holds nothing that it said but its status."""


class Credentials:
    """The headers that sign an endpoint's requests, shared by its clients within one event loop."""

    def __init__(self, endpoint: Endpoint, clock: Clock) -> None:
        self._endpoint, self._clock = endpoint, clock
        self._secrets: list[str] = []
        self._headers = {name.lower(): value for name, value in endpoint.headers.items()}
        self._headers |= {name.lower(): self._read(variable) for name, variable in endpoint.headers_env.items()}
        if endpoint.api_key_env:
            key = self._read(endpoint.api_key_env)
            self._headers |= {"api-key": key} if endpoint.api_version else {"authorization": f"Bearer {key}"}
        self._client_secret = self._read(endpoint.oauth.client_secret_env) if endpoint.oauth else ""
        self.proxy = self._read_proxy(endpoint.proxy_env) if endpoint.proxy_env else None
        self._token: str | None = None
        self._renew_at = -math.inf
        self._fetching, self._fetches = asyncio.Lock(), 0
        self._failure: str | None = None
        if endpoint.token_file and not self._reread(endpoint.token_file):
            cause = f"the plan takes the token for {endpoint.url} from this file, which is unreadable or holds none"
            raise InputError(endpoint.token_file, cause, "Put the token in it, alone on one line.")

    def headers(self) -> dict[str, str]:
        return self._headers

    async def token(self) -> str | None:
        """Bring the headers up to date, and return the token in them if it is of a kind that changes."""
        if self._endpoint.token_file:
            self._reread(self._endpoint.token_file)
        elif self._endpoint.oauth and self._clock.now() >= self._renew_at:
            await self._renew(self._endpoint.oauth)
        return self._token

    def expire(self, token: str) -> None:
        """Have a token that the endpoint refused renewed, unless another call has replaced it already."""
        if token == self._token:
            self._renew_at = -math.inf

    def scrub(self, text: str) -> str:
        """The text with `[key]` in place of each secret."""
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text

    def _read(self, variable: str) -> str:
        if variable.startswith("VIGIL_SEAL_"):
            cause = f"the plan would send this variable to {self._endpoint.url}, but it belongs to the seal"
            raise InputError(variable, cause, "Name a variable that holds the endpoint's own key.")
        value = os.environ.get(variable, "").strip()
        if not _fits_a_header(value):
            cause = f"the plan takes a key for {self._endpoint.url} from this variable, which holds none"
            raise InputError(variable, cause, "Set it, as one line of ASCII, in the environment that vigil runs in.")
        self._hide(value)
        self._hide(value.rpartition(" ")[2])  # a header's secret may follow a scheme's name
        return value

    def _read_proxy(self, variable: str) -> httpx2.Proxy:
        with suppress(ValueError, httpx2.InvalidURL):
            proxy = httpx2.Proxy(os.environ.get(variable, "").strip())
            if proxy.url.scheme in ("http", "https") and proxy.url.host:
                self._hide(proxy.auth[1] if proxy.auth else "")
                return proxy
        cause = f"the plan takes the proxy for {self._endpoint.url} from this variable, which holds no such address"
        remedy = "Set it like http://proxy.example.org:3128, with any login as `user:password@` before the host."
        raise InputError(variable, cause, remedy)

    def _hide(self, secret: str) -> None:
        if len(secret) >= SHORTEST_SECRET and secret not in self._secrets:
            self._secrets = sorted([*self._secrets, secret], key=len, reverse=True)

    def _use(self, token: str) -> None:
        self._hide(token)
        self._token, self._headers["authorization"] = token, f"Bearer {token}"

    def _reread(self, path: str) -> bool:
        """While the file is being replaced, the last token stands."""
        with suppress(OSError, UnicodeError):
            if (file := Path(path)).is_file() and file.stat().st_size <= _LONGEST_SECRET:
                token = file.read_text("utf-8-sig").strip()
                if _fits_a_header(token):
                    self._use(token)
                    return True
        return False

    async def _renew(self, oauth: OAuth) -> None:
        """Calls that wait for one fetch share what comes of it, a failure too."""
        fetches = self._fetches
        async with self._fetching:
            if fetches == self._fetches:
                self._failure = await self._fetch(oauth)
                self._fetches += 1
            if self._failure:
                raise NoTokenError(self._failure)

    async def _fetch(self, oauth: OAuth) -> str | None:
        """Take a new token, or say why there is none."""
        from authlib.integrations.httpx_client import AsyncOAuth2Client  # slow to import

        client = AsyncOAuth2Client(
            oauth.client_id,
            self._client_secret,
            token_endpoint_auth_method="client_secret_post" if oauth.secret_in == "form" else "client_secret_basic",
            scope=oauth.scope,
            headers={"user-agent": "vigil"},
            **Transport(oauth.token_url, proxy=self.proxy).client_options(),
        )
        client.register_compliance_hook("access_token_response", _standard_grant)
        try:
            async with asyncio.timeout(self._endpoint.timeout), client:
                grant = await client.fetch_token(
                    oauth.token_url, grant_type="client_credentials", audience=oauth.audience
                )
            token, lifetime = grant["access_token"], grant["expires_in"] or math.inf
        except httpx2.HTTPStatusError as error:
            return f"the token service answered HTTP {error.response.status_code}"
        except (httpx2.TransportError, TimeoutError) as error:
            return f"the token service {why_unreached(error)}"
        except (ValueError, LookupError, TypeError, RecursionError, OverflowError):
            token = None
        if not (isinstance(token, str) and _fits_a_header(token)):
            return "the token service gave no token"
        self._use(token)
        # Renewed early, so that it does not run out on the way.
        self._renew_at = self._clock.now() + lifetime - min(60, lifetime / 10)
        return None


def _standard_grant(response: httpx2.Response) -> httpx2.Response:
    """The token and its lifetime alone. Authlib would take `"error": null` for an error, and a redirect for a grant."""
    grant = response.raise_for_status().json()
    token = grant["access_token"]
    return httpx2.Response(200, json={"access_token": token, "expires_in": float(grant.get("expires_in") or 0)})


def _fits_a_header(value: str) -> bool:
    return 0 < len(value) <= _LONGEST_SECRET and value.isascii() and value.isprintable() and value == value.strip()
