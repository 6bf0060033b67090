"""One's own account: its password, e-mail address and tokens."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from evidence.errors import InputError
from flows.installation import Installation
from vigil.accounts import Person, directory, owners, passwords, tokens
from vigil.portal.access import Address, TheInstallation
from vigil.portal.asking import Reader, Typed, typed_twice
from vigil.portal.errors import status_of
from vigil.portal.views import page, redirect

router = APIRouter()


@router.get("/account")
def own_account(request: Request, installation: TheInstallation, person: Reader) -> Response:
    return _own_page(request, installation, person)


@router.post("/account/password")
def change_password(
    request: Request,
    installation: TheInstallation,
    person: Reader,
    address: Address,
    old: Typed = "",
    new: Typed = "",
    again: Typed = "",
) -> Response:
    try:
        owners.change_password(installation, request.state.session, old, typed_twice(new, again), address)
    except InputError as error:
        return _own_page(request, installation, person, error)
    return redirect("/account", "Your password is changed, and your other sessions have ended.")


@router.post("/account/email")
def change_email(
    request: Request,
    installation: TheInstallation,
    person: Reader,
    address: Address,
    password: Typed = "",
    email: Typed = "",
) -> Response:
    try:
        owners.change_email(installation, person.username, password, email, address)
    except InputError as error:
        return _own_page(request, installation, person, error)
    return redirect("/account", "Your e-mail address is changed.")


@router.post("/account/tokens")
def create_token(
    request: Request,
    installation: TheInstallation,
    person: Reader,
    label: Typed = "",
    role: Typed = "viewer",
    days: Annotated[int, Form()] = tokens.DAYS,
) -> Response:
    try:
        secret = tokens.create_token(installation, person.username, label, role, days, by=person.username)
    except InputError as error:
        return _own_page(request, installation, person, error)
    return page(request, "accounts/new_token.html", secret=secret, label=label, role=role, days=days)


@router.post("/account/tokens/{token}/revoke")
def revoke_own_token(installation: TheInstallation, person: Reader, token: str) -> Response:
    tokens.revoke_token(installation, token, by=person.username, owner=person.username)
    return redirect("/account", "The token is revoked.")


def _own_page(
    request: Request, installation: Installation, person: Person, error: InputError | None = None
) -> Response:
    return page(
        request,
        "accounts/own.html",
        status_of(error) if error else 200,
        error=error,
        account=directory.account_named(installation, person.username),
        policy=request.app.state.policy,
        shortest=passwords.SHORTEST,
        tokens=tokens.list_tokens(installation, person.username),
        token_roles=tokens.roles_open_to(person),
        days=tokens.DAYS,
        most_days=tokens.MOST_DAYS,
    )
