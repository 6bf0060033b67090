"""Who is asking, and whether they may. Every route declares exactly one rule:

def audit(person: Annotated[Person, needs(Permission.READ)], installation: TheInstallation): ...

@router.get("/healthz", dependencies=[PUBLIC])
"""

import hmac
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute, RouteContext, iter_route_contexts
from starlette.concurrency import run_in_threadpool

from flows.installation import Installation
from vigil.accounts import Permission, Person
from vigil.accounts.directory import hashed, new_secret
from vigil.accounts.sessions import BrowserSession, keep_alive, session_for
from vigil.accounts.tokens import bearer_of

BODY_LIMIT = 64 * 1024
CSRF_FIELD, CSRF_HEADER = "csrf", "X-CSRF-Token"
SESSION, VISITOR = "vigil_session", "vigil_visitor"
STATIC, ENROL = "/static", "/account/second-factor"


@dataclass(frozen=True)
class Rule:
    """Who may use a route, and how large a body they may send."""

    permission: Permission | None
    """None lets anyone in."""
    body_limit: int = BODY_LIMIT
    csrf: bool = True
    keeps_alive: bool = True
    file_limit: int | None = None
    """For the files of a form together."""
    before_enrolment: bool = False
    """Whether it is open to a session that must first set up a second factor."""

    def admit(self, request: Request) -> None:
        """Check all that needs no body. The guard calls this before one is read, which FastAPI does ahead of us."""
        person: Person | None = request.state.person
        if self.permission is None:
            return
        if person is None:
            cause = "This needs a login, or an API token that is still valid."
            raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
        if (session := request.state.session) and session.must_enrol and not self.before_enrolment:
            status = 403 if for_programs(request) else 303
            raise HTTPException(status, "This account must set up a second factor first.", {"Location": ENROL})
        if not person.may(self.permission):
            cause, remedy = person.refusal(self.permission)
            raise HTTPException(403, f"{cause.capitalize()}. {remedy}")

    async def __call__(self, request: Request) -> Person | None:
        self.admit(request)
        person: Person | None = request.state.person
        session: BrowserSession | None = request.state.session
        by_token = person is not None and person.via == "token"  # which no browser sends by itself
        if self.csrf and not by_token and request.method not in ("GET", "HEAD"):
            await _require_own_form(request)
        if session and session.stale and self.permission and self.keeps_alive:
            await run_in_threadpool(keep_alive, request.app.state.installation, session)
        return person


def needs(permission: Permission, *, body_limit: int = BODY_LIMIT, keeps_alive: bool = True) -> Any:
    """A route's rule. `keeps_alive=False` is for what a page fetches by itself, which must not prolong a session."""
    return Depends(Rule(permission, body_limit, keeps_alive=keeps_alive))


def uploading(permission: Permission, limit: int) -> Any:
    """The rule of a route that takes a form with files, of `limit` bytes in all. See `uploads.py`."""
    return Depends(Rule(permission, limit + BODY_LIMIT, file_limit=limit))


PUBLIC = Depends(Rule(None, csrf=False))
"""For a route that does nothing on the strength of a cookie."""
PUBLIC_FORM = Depends(Rule(None))
ENROLLING = Depends(Rule(Permission.READ, before_enrolment=True))


async def _installation(request: Request) -> Installation:
    installation: Installation = request.app.state.installation
    return installation


async def _address(request: Request) -> str:
    """Behind a proxy this comes from a header, so it is cut to what an address can be."""
    host = request.client.host if request.client else "unknown"
    return "".join(each for each in host[:45] if each.isascii() and (each.isalnum() or each in ".:"))


TheInstallation = Annotated[Installation, Depends(_installation)]
Address = Annotated[str, Depends(_address)]


def for_programs(request: Request) -> bool:
    """Whether this address takes tokens and answers in JSON."""
    path: str = request.scope["path"]
    return path.startswith(("/api/", "/hooks/")) or path in ("/api", "/metrics", "/healthz")


def identify(request: Request) -> None:
    """Fill in `request.state`: `person`, `session`, and `csrf` for the forms."""
    installation, state = request.app.state.installation, request.state
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and for_programs(request):
        state.person = bearer_of(installation, token.strip())
    elif (secret := cookie(request, SESSION)) and (session := session_for(installation, secret)):
        state.person, state.session, state.csrf = session.person, session, _csrf(secret)
    elif visitor := cookie(request, VISITOR):
        state.csrf = _csrf(visitor)


def is_form(request: Request) -> bool:
    """Whether this is a page's form, other than the one that only verifies a file."""
    rule = rule_of(request)
    changes = rule.body_limit <= BODY_LIMIT or rule.file_limit is not None
    return request.method == "POST" and not for_programs(request) and changes


def declared_size(request: Request) -> int:
    declared = request.headers.get("Content-Length", "")
    return int(declared[:19]) if declared.isdecimal() else 0


def from_another_site(request: Request) -> bool:
    return request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")


def lapsed(request: Request) -> bool:
    """Whether this browser had a session that has ended."""
    return bool(cookie(request, SESSION)) and not request.state.person


def rule_of(request: Request) -> Rule:
    rule: Rule = request.app.state.rules.get(id(request.scope.get("route")), Rule(None))
    return rule


def greet(request: Request) -> str:
    """Give the forms of someone who is not logged in a CSRF token. The result belongs in the VISITOR cookie."""
    visitor = cookie(request, VISITOR) or new_secret()
    request.state.csrf = request.state.csrf or _csrf(visitor)
    return visitor


def over_https(request: Request) -> bool:
    public_url = request.app.state.installation.settings.public_url or ""
    return public_url.startswith("https:") or request.scope["scheme"] == "https"


def cookie(request: Request, name: str) -> str | None:
    return request.cookies.get(_cookie_name(request, name))


def set_cookie(request: Request, response: Response, name: str, value: str | None, seconds: int | None = None) -> None:
    """Set a cookie, or with `None` remove it. It is lax, so that a link in an alert opens in the session."""
    age, secure = seconds if value else 0, over_https(request)
    response.set_cookie(_cookie_name(request, name), value or "", age, secure=secure, httponly=True, samesite="lax")


def local_path(wanted: str) -> str:
    """Where to go after a login: never to another site. Browsers read a backslash as a slash, and skip tabs."""
    plain = wanted.isascii() and wanted.isprintable() and "\\" not in wanted and len(wanted) <= 2000
    return wanted if plain and wanted.startswith("/") and not wanted.startswith("//") else "/"


def rules_of(app: FastAPI) -> list[tuple[RouteContext, Rule]]:
    """Each route with its rule. A route that has none, or two, stops the app from starting."""
    ruled = []
    for route in iter_route_contexts(app.routes):
        if route.path == STATIC:
            continue
        rules = set(_rules_in(route.dependant)) if isinstance(route.original_route, APIRoute) else set()
        if len(rules) != 1:
            raise TypeError(f"The route {route.path} has {len(rules)} access rules, and must have one.")
        ruled.append((route, rules.pop()))
    return ruled


def _rules_in(dependant: Dependant) -> Iterator[Rule]:
    for each in dependant.dependencies:
        if isinstance(each.call, Rule):
            yield each.call
        yield from _rules_in(each)


def _cookie_name(request: Request, name: str) -> str:
    """With the prefix, browsers let no sibling domain set it."""
    return f"__Host-{name}" if over_https(request) else name


def _csrf(secret: str) -> str:
    return hashed(f"csrf {secret}")


async def _require_own_form(request: Request) -> None:
    given: object = request.headers.get(CSRF_HEADER)
    if not given and not for_programs(request):  # whose body may be patient data, which Starlette would spool
        given = (await request.form()).get(CSRF_FIELD)
    expected: str = request.state.csrf
    ours = expected and isinstance(given, str) and hmac.compare_digest(hashed(given), hashed(expected))
    if not ours or from_another_site(request):
        raise HTTPException(403, "The form is out of date or came from another site. Reload its page, and try again.")
