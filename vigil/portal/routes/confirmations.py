"""An officer confirming that an account is in its owner's hands. It takes both credentials, as a signature does."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from evidence.errors import InputError
from flows.steps.accounts import confirmation
from flows.steps.accounts.credentials import own_username
from flows.steps.site import Site
from vigil.portal.access import TheSite
from vigil.portal.asking import Officer, Typed
from vigil.portal.views import form_page, redirect

router = APIRouter()


@router.get("/confirmations/{account}")
def confirmation_form(request: Request, site: TheSite, _: Officer, account: str) -> Response:
    return _form(request, site, account)


@router.post("/confirmations/{account}")
def confirm_account(
    request: Request,
    site: TheSite,
    person: Officer,
    account: str,
    position: Annotated[int, Form()] = 0,
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        confirmation.confirm(site, account, position, officer=own_username(site, person, username), password=password)
    except InputError as error:
        return _form(request, site, account, error)
    return redirect("/proposals", "The account is confirmed.")


def _form(request: Request, site: Site, account: str, error: InputError | None = None) -> Response:
    return form_page(request, "accounts/confirm.html", error, asked=confirmation.request_of(site, account))
