"""The admin's pages on everyone's accounts."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from evidence.errors import InputError
from flows.steps.accounts import ROLES, administration, directory, tokens
from flows.steps.accounts.links import Link
from flows.steps.browse.paging import Search
from flows.steps.site import Site
from vigil.portal.access import TheSite
from vigil.portal.asking import Admin, Typed
from vigil.portal.errors import status_of
from vigil.portal.views import page, redirect

router = APIRouter()

_LIST = "/admin/accounts"


@router.get(_LIST)
def list_accounts(request: Request, site: TheSite, _: Admin, search: Annotated[Search, Query()]) -> Response:
    return _list_page(request, site, search, dict.fromkeys(("username", "name", "role", "email"), ""))


@router.post(_LIST)
def add_account(
    request: Request,
    site: TheSite,
    admin: Admin,
    username: Typed = "",
    name: Typed = "",
    role: Typed = "",
    email: Typed = "",
) -> Response:
    try:
        link = administration.add_account(site, username, name, role, email, by=admin.username)
    except InputError as error:
        return _list_page(
            request, site, Search(), {"username": username, "name": name, "role": role, "email": email}, error
        )
    return _hand_over(request, site, username, link)


@router.get(_LIST + "/{username}")
def one_account(request: Request, site: TheSite, _: Admin, username: str) -> Response:
    account = directory.account_named(site, username)
    provider = request.app.state.provider
    return page(
        request,
        "accounts/account.html",
        account=account,
        tokens=tokens.list_tokens(site, username),
        roles=ROLES,
        provider_gives_role=bool(account.issuer and provider and provider.roles),
        mails=bool(account.email and site.settings.text("MAIL_URL")),
    )


@router.post(_LIST + "/{username}/role")
def set_role(site: TheSite, admin: Admin, username: str, role: Typed = "") -> Response:
    administration.set_role(site, username, role, by=admin.username)
    return _back(site, username, f"The role is now {role}.")


@router.post(_LIST + "/{username}/disable")
def disable(site: TheSite, admin: Admin, username: str) -> Response:
    administration.disable(site, username, by=admin.username)
    return _back(site, username, "The account is disabled. Its sessions and tokens have ended.")


@router.post(_LIST + "/{username}/enable")
def enable(site: TheSite, admin: Admin, username: str) -> Response:
    administration.enable(site, username, by=admin.username)
    return _back(site, username, "The account is enabled and unlocked.")


@router.post(_LIST + "/{username}/reset")
def reset(request: Request, site: TheSite, admin: Admin, username: str) -> Response:
    if link := administration.reset(site, username, by=admin.username):
        return _hand_over(request, site, username, link)
    return _back(site, username, "The signing password is removed. Its owner can set another after logging in.")


@router.post(_LIST + "/{username}/tokens/{token}/revoke")
def revoke_token(site: TheSite, admin: Admin, username: str, token: str) -> Response:
    tokens.revoke_token(site, token, by=admin.username, owner=username)
    return _back(site, username, "The token is revoked.")


def _back(site: Site, username: str, notice: str) -> Response:
    return redirect(f"{_LIST}/{directory.account_named(site, username).username}", notice)


def _hand_over(request: Request, site: Site, username: str, link: Link) -> Response:
    if link.mailed_to:
        return _back(site, username, f"A link to set the password was e-mailed to {link.mailed_to}.")
    url = (site.settings.public_url or str(request.base_url).rstrip("/")) + link.path
    return page(
        request,
        "accounts/new_link.html",
        account=directory.account_named(site, username),
        url=url,
        until=link.expires_at,
    )


def _list_page(
    request: Request, site: Site, search: Search, typed: dict[str, str], error: InputError | None = None
) -> Response:
    found = [
        each for each in directory.all_accounts(site) if search.finds(each.name, each.username, each.role, each.state)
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
        mails=bool(site.settings.text("MAIL_URL")),
    )
