"""The admin's pages on everyone's accounts."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from evidence.errors import InputError
from flows.installation import Installation
from vigil.accounts import ROLES, administration, directory, tokens
from vigil.accounts.links import Link
from vigil.portal.access import TheInstallation
from vigil.portal.asking import Admin, Typed
from vigil.portal.errors import status_of
from vigil.portal.views import page, redirect
from vigil.queries.paging import Search

router = APIRouter()

_LIST = "/admin/accounts"


@router.get(_LIST)
def list_accounts(
    request: Request, installation: TheInstallation, _: Admin, search: Annotated[Search, Query()]
) -> Response:
    return _list_page(request, installation, search, dict.fromkeys(("username", "name", "role", "email"), ""))


@router.post(_LIST)
def add_account(
    request: Request,
    installation: TheInstallation,
    admin: Admin,
    username: Typed = "",
    name: Typed = "",
    role: Typed = "",
    email: Typed = "",
) -> Response:
    try:
        link = administration.add_account(installation, username, name, role, email, by=admin.username)
    except InputError as error:
        return _list_page(
            request, installation, Search(), {"username": username, "name": name, "role": role, "email": email}, error
        )
    return _hand_over(request, installation, username, link)


@router.get(_LIST + "/{username}")
def one_account(request: Request, installation: TheInstallation, _: Admin, username: str) -> Response:
    account = directory.account_named(installation, username)
    provider = request.app.state.provider
    return page(
        request,
        "accounts/account.html",
        account=account,
        tokens=tokens.list_tokens(installation, username),
        roles=ROLES,
        provider_gives_role=bool(account.issuer and provider and provider.roles),
        mails=bool(account.email and installation.settings.text("MAIL_URL")),
    )


@router.post(_LIST + "/{username}/role")
def set_role(installation: TheInstallation, admin: Admin, username: str, role: Typed = "") -> Response:
    administration.set_role(installation, username, role, by=admin.username)
    return _back(installation, username, f"The role is now {role}.")


@router.post(_LIST + "/{username}/disable")
def disable(installation: TheInstallation, admin: Admin, username: str) -> Response:
    administration.disable(installation, username, by=admin.username)
    return _back(installation, username, "The account is disabled. Its sessions and tokens have ended.")


@router.post(_LIST + "/{username}/enable")
def enable(installation: TheInstallation, admin: Admin, username: str) -> Response:
    administration.enable(installation, username, by=admin.username)
    return _back(installation, username, "The account is enabled and unlocked.")


@router.post(_LIST + "/{username}/reset")
def reset(request: Request, installation: TheInstallation, admin: Admin, username: str) -> Response:
    if link := administration.reset(installation, username, by=admin.username):
        return _hand_over(request, installation, username, link)
    return _back(installation, username, "The signing password is removed. Its owner can set another after logging in.")


@router.post(_LIST + "/{username}/tokens/{token}/revoke")
def revoke_token(installation: TheInstallation, admin: Admin, username: str, token: str) -> Response:
    tokens.revoke_token(installation, token, by=admin.username, owner=username)
    return _back(installation, username, "The token is revoked.")


def _back(installation: Installation, username: str, notice: str) -> Response:
    return redirect(f"{_LIST}/{directory.account_named(installation, username).username}", notice)


def _hand_over(request: Request, installation: Installation, username: str, link: Link) -> Response:
    if link.mailed_to:
        return _back(installation, username, f"A link to set the password was e-mailed to {link.mailed_to}.")
    url = (installation.settings.public_url or str(request.base_url).rstrip("/")) + link.path
    return page(
        request,
        "accounts/new_link.html",
        account=directory.account_named(installation, username),
        url=url,
        until=link.expires_at,
    )


def _list_page(
    request: Request, installation: Installation, search: Search, typed: dict[str, str], error: InputError | None = None
) -> Response:
    found = [
        each
        for each in directory.all_accounts(installation)
        if search.finds(each.name, each.username, each.role, each.state)
    ]
    return page(
        request,
        "accounts/list.html",
        status_of(error) if error else 200,
        error=error,
        listing=search.of(found),
        search=search,
        roles=ROLES,
        typed=typed,
        mails=bool(installation.settings.text("MAIL_URL")),
    )
