"""Single sign-on: away to the identity provider, and back."""

import hmac
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, HTTPException, Request, Response

from evidence.errors import InputError
from flows.steps.accounts import Refused, federation
from flows.steps.accounts.directory import hashed
from flows.steps.accounts.limits import admit_attempt
from flows.steps.accounts.provider import CALLBACK, Handshake, Provider
from flows.steps.site import Site
from vigil.portal.access import PUBLIC, Address, TheSite, cookie, local_path, set_cookie
from vigil.portal.asking import Reader
from vigil.portal.errors import explain
from vigil.portal.routes.login import let_in
from vigil.portal.views import redirect

router = APIRouter()

_HANDSHAKE, _SECONDS_AWAY = "vigil_handshake", 600
_SIGNING = "/account/signing-password"


@router.get("/login/oidc", dependencies=[PUBLIC])
def begin(request: Request, site: TheSite, address: Address, next: str = "/") -> Response:
    return _send_away(request, site, address, local_path(next))


@router.get(_SIGNING)
def log_in_afresh(request: Request, site: TheSite, person: Reader, address: Address) -> Response:
    if person.via != "oidc":
        return redirect("/account", "You sign with the password that you log in with.")
    return _send_away(request, site, address, _SIGNING)


@router.get(CALLBACK, dependencies=[PUBLIC])
def come_back(request: Request, site: TheSite, address: Address, state: str = "", code: str = "") -> Response:
    provider, person = _provider(request), request.state.person
    held = dict(parse_qsl(cookie(request, _HANDSHAKE) or ""))
    handshake = Handshake(**{name: held.get(name, "") for name in Handshake.model_fields})
    if not state or not hmac.compare_digest(hashed(state), hashed(handshake.state)):
        raise Refused("Single sign-on", "this login took too long, or began in another browser", "Try again.")
    try:
        if not code:
            raise Refused("Single sign-on", "the provider did not let you in", "Try again, or ask whoever runs it.")
        admit_attempt(site, address)
        if held.get("next") == _SIGNING and person:
            response: Response = redirect(
                federation.signing_link(site, provider, code, handshake, person.username, address).path
            )
        else:
            secret = federation.log_in(site, provider, code, handshake, address)
            response = let_in(request, site, secret, held.get("next", "/"))
    except InputError as error:
        response = explain(request, error)
    set_cookie(request, response, _HANDSHAKE, None)
    return response


def _send_away(request: Request, site: Site, address: str, next: str) -> Response:
    provider = _provider(request)
    admit_attempt(site, address)
    url, handshake = provider.begin(fresh=next == _SIGNING)
    response = redirect(url)
    set_cookie(request, response, _HANDSHAKE, urlencode(handshake.model_dump() | {"next": next}), _SECONDS_AWAY)
    return response


def _provider(request: Request) -> Provider:
    provider: Provider | None = request.app.state.provider
    if provider is None:
        raise HTTPException(404, "Single sign-on is not set up here.")
    return provider
