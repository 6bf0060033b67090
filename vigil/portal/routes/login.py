"""Logging in and out, by password or single sign-on, and setting a password through a one-time link."""

import hmac
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, HTTPException, Request, Response

from evidence.errors import InputError, NotFound
from flows.people import any_accounts
from vigil.accounts import Refused, federation, links, owners, passwords
from vigil.accounts.directory import hashed
from vigil.accounts.policy import admit_attempt
from vigil.accounts.provider import CALLBACK, Handshake, Provider
from vigil.accounts.sessions import log_out
from vigil.portal.access import (
    ENROLLING,
    PUBLIC,
    PUBLIC_FORM,
    SESSION,
    VISITOR,
    Address,
    cookie,
    greet,
    local_path,
    set_cookie,
)
from vigil.portal.asking import Reader, Typed, typed_twice
from vigil.portal.errors import explain, status_of
from vigil.portal.forms import FormRoute
from vigil.portal.views import PageView, View, redirect

router = APIRouter(route_class=FormRoute)


@router.get("/login", dependencies=[PUBLIC_FORM])
def login_page(view: View, next: str = "/") -> Response:
    return redirect(local_path(next)) if view.request.state.person else _login_form(view, next)


@router.post("/login", dependencies=[PUBLIC_FORM])
def log_in(
    view: View, address: Address, username: Typed = "", password: Typed = "", code: Typed = "", next: Typed = "/"
) -> Response:
    try:
        opened = owners.log_in(view.installation, username, password, address, code)
    except InputError as error:
        return _login_form(view.refusing(error, status_of(error), username=username[:64]), next)
    if isinstance(opened, links.Link):
        return redirect(opened.path, "Your password has expired. Choose a new one.")
    return let_in(view, opened, next)


@router.post("/logout", dependencies=[ENROLLING])
def leave(view: View) -> Response:
    log_out(view.installation, view.request.state.session)
    response = redirect("/login", "You are logged out.")
    set_cookie(view.request, response, SESSION, None)
    return response


@router.get("/invitations/{secret}", dependencies=[PUBLIC_FORM])
def invitation_page(view: View, secret: str) -> Response:
    """The form behind a one-time link. Looking does not use the link up, since mail scanners look."""
    try:
        with view.installation.database.reading() as connection:
            account = links.holder(connection, secret)
    except NotFound as dead:
        return PageView(view.request, 404).page("error.html", title="This link no longer works", problem=dead)
    return _visitors_form(view, "accounts/invitation.html", account=account, shortest=passwords.SHORTEST)


@router.post("/invitations/{secret}", dependencies=[PUBLIC_FORM])
def accept_invitation(
    view: View, address: Address, secret: str, password: Typed = "", again: Typed = "", code: Typed = ""
) -> Response:
    try:
        opened = owners.use_link(view.installation, secret, typed_twice(password, again), address, code)
    except InputError as error:
        return invitation_page(view.refusing(error, status_of(error)), secret)
    if opened is None:
        return redirect("/account", "Your signing password is set.")
    return let_in(view, opened, "/", "Your password is set.")


def let_in(view: View, secret: str, next: str, notice: str | None = None) -> Response:
    if view.request.state.session:
        log_out(view.installation, view.request.state.session)
    response = redirect(local_path(next), notice)
    set_cookie(view.request, response, SESSION, secret)
    return response


def _login_form(view: View, next: str) -> Response:
    offered = {"provider": view.request.app.state.provider, "any_accounts": any_accounts(view.installation)}
    return _visitors_form(view, "accounts/login.html", next=local_path(next), username="", **offered)


def _visitors_form(view: View, template: str, **context: object) -> Response:
    visitor = greet(view.request)
    response = view.page(template, **context)
    set_cookie(view.request, response, VISITOR, visitor)
    return response


_HANDSHAKE, _SECONDS_AWAY = "vigil_handshake", 600
_SIGNING = "/account/signing-password"


@router.get("/login/oidc", dependencies=[PUBLIC])
def begin_sign_on(view: View, address: Address, next: str = "/") -> Response:
    return _send_away(view, address, local_path(next))


@router.get(_SIGNING)
def log_in_afresh(view: View, person: Reader, address: Address) -> Response:
    if person.via != "oidc":
        return redirect("/account", "You sign with the password that you log in with.")
    return _send_away(view, address, _SIGNING)


@router.get(CALLBACK, dependencies=[PUBLIC])
def come_back(view: View, address: Address, state: str = "", code: str = "") -> Response:
    provider, person = _provider(view.request), view.request.state.person
    held = dict(parse_qsl(cookie(view.request, _HANDSHAKE) or ""))
    handshake = Handshake(**{name: held.get(name, "") for name in Handshake.model_fields})
    if not state or not hmac.compare_digest(hashed(state), hashed(handshake.state)):
        raise Refused("Single sign-on", "this login took too long, or began in another browser", "Try again.")
    try:
        if not code:
            raise Refused("Single sign-on", "the provider did not let you in", "Try again, or ask whoever runs it.")
        admit_attempt(view.installation, address)
        if held.get("next") == _SIGNING and person:
            response: Response = redirect(
                federation.signing_link(view.installation, provider, code, handshake, person.username, address).path
            )
        else:
            secret = federation.log_in(view.installation, provider, code, handshake, address)
            response = let_in(view, secret, held.get("next", "/"))
    except InputError as error:
        response = explain(view.request, error)
    set_cookie(view.request, response, _HANDSHAKE, None)
    return response


def _send_away(view: View, address: str, next: str) -> Response:
    provider = _provider(view.request)
    admit_attempt(view.installation, address)
    url, handshake = provider.begin(fresh=next == _SIGNING)
    response = redirect(url)
    set_cookie(view.request, response, _HANDSHAKE, urlencode(handshake.model_dump() | {"next": next}), _SECONDS_AWAY)
    return response


def _provider(request: Request) -> Provider:
    provider: Provider | None = request.app.state.provider
    if provider is None:
        raise HTTPException(404, "Single sign-on is not set up here.")
    return provider
