"""HTTP that sends only what the plan says, only where it says, and takes back only so much."""

import json
import re
import ssl
from collections.abc import Callable, Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx2
from pydantic import JsonValue

from evidence.errors import InputError

BODY_LIMIT = 8 << 20

_KEPT = ("retry-after", "retry-after-ms", "date")


class Guard(httpx2.AsyncBaseTransport):
    """Replaces each request's headers, and strips each response of all that a client would act on.

    Left alone, a client follows proxy variables, returns cookies and reads a body of any size.
    """

    def __init__(self, headers: Callable[[], Mapping[str, str]], *, plain_http: bool = False) -> None:
        self._headers = headers
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
        # Reading the authorities takes as long as twenty calls. A context that has none trusts nobody.
        verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain_http else True
        self._transport = httpx2.AsyncHTTPTransport(verify=verify, limits=limits)

    def client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(transport=self, follow_redirects=False, trust_env=False, timeout=None)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        plain = {
            "host": request.url.netloc.decode(),
            "user-agent": "vigil",
            "accept": "application/json",
            "content-type": "application/json",
            "content-length": str(len(request.content)),
        }
        request.headers = httpx2.Headers({**plain, **self._headers()})
        response = await self._transport.handle_async_request(request)
        body = bytearray()
        try:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > BODY_LIMIT:
                    break
        finally:
            await response.aclose()
        kept = [(name, value) for name, value in response.headers.raw if name.lower().decode() in _KEPT]
        return httpx2.Response(response.status_code, headers=kept, content=bytes(body))

    async def aclose(self) -> None:
        await self._transport.aclose()


class Wire:
    """Posts JSON to one address."""

    def __init__(self, url: str, headers: Callable[[], Mapping[str, str]]) -> None:
        self._url = httpx2.URL(checked(url))
        self._guard = Guard(headers, plain_http=url.startswith("http://"))

    async def post(self, body: JsonValue) -> httpx2.Response | str:
        """The response, whatever its status, or why there is none."""
        request = httpx2.Request("POST", self._url, content=json.dumps(body).encode())
        try:
            # A client or an SDK would add only what the guard takes away again, and is slow.
            return await self._guard.handle_async_request(request)
        except Exception as error:  # resolvers, sockets and decoders each raise their own kinds
            return f"the endpoint {why_unreached(error)}"

    async def close(self) -> None:
        await self._guard.aclose()


def checked(url: str) -> str:
    try:
        httpx2.URL(url)
    except httpx2.InvalidURL:
        raise InputError(url, "no host can have this name or number", "Correct the address in the plan.") from None
    return url


def why_unreached(error: BaseException | None) -> str:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return "has a certificate that is not trusted" if error else "could not be reached"


def retry_after(headers: httpx2.Headers, date: float) -> float | None:
    """The seconds that a server asks to be left alone. `date` is the time on our own clock."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", given := headers.get(name, "").strip()):
            return float(given) * unit
    # Measured against the server's own clock, where it shows it.
    until = _moment(headers.get("retry-after", ""))
    return None if until is None else max(0.0, until - (_moment(headers.get("date", "")) or date))


def _moment(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
