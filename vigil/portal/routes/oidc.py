"""Single sign-on: away to the identity provider, and back."""

import hmac
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, HTTPException, Request, Response

from evidence.errors import InputError
from flows.installation import Installation
from vigil.accounts import Refused, federation
from vigil.accounts.directory import hashed
from vigil.accounts.limits import admit_attempt
from vigil.accounts.provider import CALLBACK, Handshake, Provider
from vigil.portal.access import PUBLIC, Address, TheInstallation, cookie, local_path, set_cookie
from vigil.portal.asking import Reader
from vigil.portal.errors import explain
from vigil.portal.routes.login import let_in
from vigil.portal.views import redirect

router = APIRouter()

_HANDSHAKE, _SECONDS_AWAY = "vigil_handshake", 600
_SIGNING = "/account/signing-password"


@router.get("/login/oidc", dependencies=[PUBLIC])
def begin(request: Request, installation: TheInstallation, address: Address, next: str = "/") -> Response:
    return _send_away(request, installation, address, local_path(next))


@router.get(_SIGNING)
def log_in_afresh(request: Request, installation: TheInstallation, person: Reader, address: Address) -> Response:
    if person.via != "oidc":
        return redirect("/account", "You sign with the password that you log in with.")
    return _send_away(request, installation, address, _SIGNING)


@router.get(CALLBACK, dependencies=[PUBLIC])
def come_back(
    request: Request, installation: TheInstallation, address: Address, state: str = "", code: str = ""
) -> Response:
    provider, person = _provider(request), request.state.person
    held = dict(parse_qsl(cookie(request, _HANDSHAKE) or ""))
    handshake = Handshake(**{name: held.get(name, "") for name in Handshake.model_fields})
    if not state or not hmac.compare_digest(hashed(state), hashed(handshake.state)):
        raise Refused("Single sign-on", "this login took too long, or began in another browser", "Try again.")
    try:
        if not code:
            raise Refused("Single sign-on", "the provider did not let you in", "Try again, or ask whoever runs it.")
        admit_attempt(installation, address)
        if held.get("next") == _SIGNING and person:
            response: Response = redirect(
                federation.signing_link(installation, provider, code, handshake, person.username, address).path
            )
        else:
            secret = federation.log_in(installation, provider, code, handshake, address)
            response = let_in(request, installation, secret, held.get("next", "/"))
    except InputError as error:
        response = explain(request, error)
    set_cookie(request, response, _HANDSHAKE, None)
    return response


def _send_away(request: Request, installation: Installation, address: str, next: str) -> Response:
    provider = _provider(request)
    admit_attempt(installation, address)
    url, handshake = provider.begin(fresh=next == _SIGNING)
    response = redirect(url)
    set_cookie(request, response, _HANDSHAKE, urlencode(handshake.model_dump() | {"next": next}), _SECONDS_AWAY)
    return response


def _provider(request: Request) -> Provider:
    provider: Provider | None = request.app.state.provider
    if provider is None:
        raise HTTPException(404, "Single sign-on is not set up here.")
    return provider
