"""What every request passes before a route sees it, and every response on its way out."""

import time
from collections import Counter
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evidence.settings import Settings
from vigil.portal.access import BODY_LIMIT, STATIC, declared_size, identify, is_form, lapsed, over_https, rule_of
from vigil.portal.errors import explain

REQUESTS_A_MINUTE = 3000
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "camera=(), geolocation=(), microphone=()",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    """Middleware that checks the host, identifies the caller, limits rates and bodies, and adds security headers."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.minute, self.requests = app, 0, Counter[tuple[str, bool]]()
        self.hosts = set(map(_host_in, [*settings.allowed_hosts.replace(",", " ").split(), settings.public_url or ""]))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, static, started = Request(scope), scope["path"].startswith(f"{STATIC}/"), False
        request.state.person, request.state.session, request.state.csrf = None, None, ""

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS | {"Cache-Control": "no-cache" if static else "no-store"})
                if over_https(request):
                    headers["Strict-Transport-Security"] = "max-age=31536000"
            await send(message)

        try:
            self._check_address(request)
            if not static:
                await run_in_threadpool(identify, request)
                self._check_rate(request)
            await self.app(scope, self._limited(request, receive), send_with_headers)
        except Exception as error:
            response = await run_in_threadpool(explain, request, error)
            if not started:  # or else the server drops the connection, which shows a download to be cut short
                await response(scope, receive, send_with_headers)

    def _check_address(self, request: Request) -> None:
        if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
            raise HTTPException(400, "The address holds a NUL character.")
        # Every browser names a host, but a load balancer's health check may not.
        if not self._is_ours(request.headers.get("Host", "localhost")):
            remedy = "Set VIGIL_PUBLIC_URL to the portal's address, or add the name to VIGIL_ALLOWED_HOSTS."
            raise HTTPException(421, f"vigil does not answer to this host name. {remedy}")

    def _check_rate(self, request: Request) -> None:
        """An account's tokens are counted apart, so that a runaway script does not shut its owner out."""
        if not (person := request.state.person):
            return
        minute, second = divmod(int(time.monotonic()), 60)
        if minute != self.minute:
            self.minute, self.requests = minute, Counter()
        self.requests[caller := (person.username, person.via == "token")] += 1
        if self.requests[caller] > REQUESTS_A_MINUTE:
            cause = f"This account is over the limit of {REQUESTS_A_MINUTE:,} requests a minute. Wait, and try again."
            raise HTTPException(429, cause, {"Retry-After": str(60 - second)})

    def _is_ours(self, header: str) -> bool:
        """DNS rebinding takes a name that a stranger can register, so addresses and private names are harmless."""
        if not (host := _host_in(header)):
            return False
        private = "." not in host or host.endswith((".localhost", ".local", ".internal"))
        return private or host in self.hosts or _is_ip(host)

    def _limited(self, request: Request, receive: Receive) -> Receive:
        """By the time that a body is read its route is known, and with that who may send one and how large."""
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            rule = rule_of(request)
            if received > BODY_LIMIT or not (is_form(request) and lapsed(request)):  # which gets its text back
                rule.admit(request)
            # A form with files is read as far as the first, so that it can be drawn again as it was filled in.
            text_first = rule.file_limit is not None and is_form(request) and received <= BODY_LIMIT
            if declared_size(request) > rule.body_limit and not text_first:
                raise _too_large(rule.file_limit or rule.body_limit)
            message = await receive()
            received += len(message.get("body", b""))
            if received > rule.body_limit and not text_first:
                raise _too_large(rule.body_limit)
            return message

        return receive_within_limit


def _too_large(limit: int) -> HTTPException:
    size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
    return HTTPException(413, f"What was sent is over the limit of {size}. Nothing was changed.")


def _host_in(address: str) -> str:
    """The bare name in a URL or a Host header, or nothing if there is none."""
    try:
        return (urlsplit(address if "://" in address else f"//{address}").hostname or "").removesuffix(".")
    except ValueError:
        return ""


def _is_ip(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
