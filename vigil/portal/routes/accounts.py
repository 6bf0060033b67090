"""One's own account, and the admin's pages."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from evidence.errors import InputError
from flows.steps.accounts import ROLES, Permission, Person, administration, directory, owners, passwords, tokens
from flows.steps.accounts.directory import Account
from flows.steps.accounts.links import Link
from flows.steps.browse.paging import Search
from flows.steps.site import Site
from vigil.portal.access import Address, TheSite, needs
from vigil.portal.errors import status_of
from vigil.portal.routes.login import Text, typed_twice
from vigil.portal.views import page, redirect

router = APIRouter(include_in_schema=False)

Owner = Annotated[Person, needs(Permission.READ)]
Admin = Annotated[Person, needs(Permission.ADMINISTER)]
_LIST = "/admin/accounts"


@router.get("/account")
def own_account(request: Request, site: TheSite, person: Owner) -> Response:
    return _own_page(request, site, person)


@router.post("/account/password")
def change_password(
    request: Request, site: TheSite, person: Owner, address: Address, old: Text = "", new: Text = "", again: Text = ""
) -> Response:
    try:
        owners.change_password(site, request.state.session, old, typed_twice(new, again), address)
    except InputError as error:
        return _own_page(request, site, person, error)
    return redirect("/account", "Your password is changed, and your other sessions have ended.")


@router.post("/account/email")
def change_email(
    request: Request, site: TheSite, person: Owner, address: Address, password: Text = "", email: Text = ""
) -> Response:
    try:
        owners.change_email(site, person.username, password, email, address)
    except InputError as error:
        return _own_page(request, site, person, error)
    return redirect("/account", "Your e-mail address is changed.")


@router.post("/account/tokens")
def create_token(
    request: Request,
    site: TheSite,
    person: Owner,
    label: Text = "",
    role: Text = "viewer",
    days: Annotated[int, Form()] = tokens.DAYS,
) -> Response:
    try:
        secret = tokens.create_token(site, person.username, label, role, days, by=person.username)
    except InputError as error:
        return _own_page(request, site, person, error)
    return page(request, "accounts/new_token.html", secret=secret, label=label, role=role, days=days)


@router.post("/account/tokens/{token}/revoke")
def revoke_own_token(site: TheSite, person: Owner, token: str) -> Response:
    tokens.revoke_token(site, token, by=person.username, owner=person.username)
    return redirect("/account", "The token is revoked.")


@router.get(_LIST)
def list_accounts(request: Request, site: TheSite, _: Admin, search: Annotated[Search, Query()]) -> Response:
    return _list_page(request, site, search, dict.fromkeys(("username", "name", "role", "email"), ""))


@router.post(_LIST)
def add_account(
    request: Request,
    site: TheSite,
    admin: Admin,
    username: Text = "",
    name: Text = "",
    role: Text = "",
    email: Text = "",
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
    account = _account(site, username)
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
def set_role(site: TheSite, admin: Admin, username: str, role: Text = "") -> Response:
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


def _account(site: Site, username: str) -> Account:
    with site.database.reading() as connection:
        return directory.named(connection, username)


def _back(site: Site, username: str, notice: str) -> Response:
    return redirect(f"{_LIST}/{_account(site, username).username}", notice)


def _hand_over(request: Request, site: Site, username: str, link: Link) -> Response:
    if link.mailed_to:
        return _back(site, username, f"A link to set the password was e-mailed to {link.mailed_to}.")
    url = (site.settings.public_url or str(request.base_url).rstrip("/")) + link.path
    return page(request, "accounts/new_link.html", account=_account(site, username), url=url, until=link.expires_at)


def _own_page(request: Request, site: Site, person: Person, error: InputError | None = None) -> Response:
    return page(
        request,
        "accounts/own.html",
        status_of(error) if error else 200,
        error=error,
        account=_account(site, person.username),
        policy=request.app.state.policy,
        shortest=passwords.SHORTEST,
        tokens=tokens.list_tokens(site, person.username),
        token_roles=tokens.roles_open_to(person),
        days=tokens.DAYS,
        most_days=tokens.MOST_DAYS,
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
