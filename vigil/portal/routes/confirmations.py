"""An officer confirming that an account is in its owner's hands. It takes both credentials, as a signature does."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from evidence.errors import InputError
from flows.installation import Installation
from vigil.accounts import confirmation
from vigil.accounts.credentials import own_username
from vigil.portal.access import TheInstallation
from vigil.portal.asking import Officer, Typed
from vigil.portal.views import form_page, redirect

router = APIRouter()


@router.get("/confirmations/{account}")
def confirmation_form(request: Request, installation: TheInstallation, _: Officer, account: str) -> Response:
    return _form(request, installation, account)


@router.post("/confirmations/{account}")
def confirm_account(
    request: Request,
    installation: TheInstallation,
    person: Officer,
    account: str,
    position: Annotated[int, Form()] = 0,
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        confirmation.confirm(
            installation, account, position, officer=own_username(installation, person, username), password=password
        )
    except InputError as error:
        return _form(request, installation, account, error)
    return redirect("/proposals", "The account is confirmed.")


def _form(request: Request, installation: Installation, account: str, error: InputError | None = None) -> Response:
    return form_page(request, "accounts/confirm.html", error, asked=confirmation.request_of(installation, account))
