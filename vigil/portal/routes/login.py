"""Logging in and out, and setting a password through a one-time link."""

from fastapi import APIRouter, Request, Response

from evidence.errors import InputError, NotFound
from flows.installation import Installation
from flows.people import any_accounts
from vigil.accounts import links, owners, passwords
from vigil.accounts.sessions import log_out
from vigil.portal.access import PUBLIC_FORM, SESSION, VISITOR, Address, TheInstallation, greet, local_path, set_cookie
from vigil.portal.asking import READ, Typed, typed_twice
from vigil.portal.errors import status_of
from vigil.portal.views import page, redirect

router = APIRouter()


@router.get("/login", dependencies=[PUBLIC_FORM])
def login_page(request: Request, installation: TheInstallation, next: str = "/") -> Response:
    return redirect(local_path(next)) if request.state.person else _login_form(request, installation, next)


@router.post("/login", dependencies=[PUBLIC_FORM])
def log_in(
    request: Request,
    installation: TheInstallation,
    address: Address,
    username: Typed = "",
    password: Typed = "",
    next: Typed = "/",
) -> Response:
    try:
        opened = owners.log_in(installation, username, password, address)
    except InputError as error:
        return _login_form(request, installation, next, error, username)
    if isinstance(opened, links.Link):
        return redirect(opened.path, "Your password has expired. Choose a new one.")
    return let_in(request, installation, opened, next)


@router.post("/logout", dependencies=[READ])
def leave(request: Request, installation: TheInstallation) -> Response:
    log_out(installation, request.state.session)
    response = redirect("/login", "You are logged out.")
    set_cookie(request, response, SESSION, None)
    return response


@router.get("/invitations/{secret}", dependencies=[PUBLIC_FORM])
def invitation_page(request: Request, installation: TheInstallation, secret: str) -> Response:
    """Looking does not use the link up, since mail scanners look."""
    return _password_form(request, installation, secret)


@router.post("/invitations/{secret}", dependencies=[PUBLIC_FORM])
def accept_invitation(
    request: Request,
    installation: TheInstallation,
    address: Address,
    secret: str,
    password: Typed = "",
    again: Typed = "",
) -> Response:
    try:
        opened = owners.use_link(installation, secret, typed_twice(password, again), address)
    except InputError as error:
        return _password_form(request, installation, secret, error)
    if opened is None:
        return redirect("/account", "Your signing password is set.")
    return let_in(request, installation, opened, "/", "Your password is set.")


def let_in(request: Request, installation: Installation, secret: str, next: str, notice: str | None = None) -> Response:
    if request.state.session:
        log_out(installation, request.state.session)
    response = redirect(local_path(next), notice)
    set_cookie(request, response, SESSION, secret)
    return response


def _login_form(
    request: Request, installation: Installation, next: str, error: InputError | None = None, username: str = ""
) -> Response:
    context = {
        "provider": request.app.state.provider,
        "any_accounts": any_accounts(installation),
        "username": username[:64],
    }
    return _form(request, "accounts/login.html", error, next=local_path(next), **context)


def _password_form(
    request: Request, installation: Installation, secret: str, error: InputError | None = None
) -> Response:
    try:
        with installation.database.reading() as connection:
            account = links.holder(connection, secret)
    except NotFound as dead:
        return page(request, "error.html", 404, title="This link no longer works", problem=dead)
    return _form(request, "accounts/invitation.html", error, account=account, shortest=passwords.SHORTEST)


def _form(request: Request, template: str, error: InputError | None, **context: object) -> Response:
    visitor = greet(request)
    response = page(request, template, status_of(error) if error else 200, error=error, **context)
    set_cookie(request, response, VISITOR, visitor)
    return response
