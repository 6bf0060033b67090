"""One's own account, the admin's pages on everyone's, and an officer's confirmation of one."""

from typing import Annotated
from urllib.parse import urlsplit

import segno
from fastapi import APIRouter, Form, Response

from evidence.errors import InputError
from flows.installation import Installation
from vigil.accounts import (
    ROLES,
    administration,
    confirmation,
    directory,
    first_officer,
    owners,
    passwords,
    second_factor,
    tokens,
    totp,
)
from vigil.accounts.credentials import own_username
from vigil.accounts.links import Link
from vigil.portal.access import ENROL, ENROLLING, Address, TheInstallation
from vigil.portal.asking import ADMINISTER, READ, SIGN, Admin, InQuery, Officer, Reader, Typed, typed_twice
from vigil.portal.errors import status_of
from vigil.portal.forms import FormRoute
from vigil.portal.views import View, redirect
from vigil.queries.paging import Search

router = APIRouter(route_class=FormRoute)


@router.get("/account")
def own_account(view: View, person: Reader) -> Response:
    return view.page(
        "accounts/own.html",
        account=directory.account_named(view.installation, person.username),
        policy=view.request.app.state.policy,
        shortest=passwords.SHORTEST,
        tokens=tokens.list_tokens(view.installation, person.username),
        token_roles=tokens.roles_open_to(person),
        days=tokens.DAYS,
        most_days=tokens.MOST_DAYS,
    )


@router.post("/account/password")
def change_password(
    view: View, person: Reader, address: Address, old: Typed = "", new: Typed = "", again: Typed = ""
) -> Response:
    try:
        owners.change_password(view.installation, view.request.state.session, old, typed_twice(new, again), address)
    except InputError as error:
        return own_account(view.refusing(error, status_of(error)), person)
    return redirect("/account", "Your password is changed, and your other sessions have ended.")


@router.post("/account/email")
def change_email(view: View, person: Reader, address: Address, password: Typed = "", email: Typed = "") -> Response:
    try:
        owners.change_email(view.installation, person.username, password, email, address)
    except InputError as error:
        return own_account(view.refusing(error, status_of(error)), person)
    return redirect("/account", "Your e-mail address is changed.")


@router.get(ENROL, dependencies=[ENROLLING])
def enrolment_form(view: View) -> Response:
    session = view.request.state.session
    key, account = (
        second_factor.offered_key(view.installation, session),
        directory.account_named(view.installation, session.person.username),
    )
    host = urlsplit(view.installation.settings.public_url or str(view.request.base_url)).hostname or ""
    picture = segno.make_qr(totp.app_address(key, account.username, host)).png_data_uri(scale=5)
    return view.page("accounts/enrol.html", key=key, picture=picture, replaces=bool(account.totp_key))


@router.post(ENROL, dependencies=[ENROLLING])
def enrol(view: View, address: Address, password: Typed = "", code: Typed = "", old_code: Typed = "") -> Response:
    session = view.request.state.session
    try:
        second_factor.enrol(view.installation, session, password, code, old_code, address)
    except InputError as error:
        return enrolment_form(view.refusing(error, status_of(error)))
    notice = "Your second factor is set up. Each login now asks for a code, and your other sessions have ended."
    return redirect("/" if session.must_enrol else "/account", notice)


@router.post(f"{ENROL}/remove")
def remove_second_factor(
    view: View, person: Reader, address: Address, password: Typed = "", code: Typed = ""
) -> Response:
    try:
        second_factor.remove(view.installation, person.username, password, code, address)
    except InputError as error:
        return own_account(view.refusing(error, status_of(error)), person)
    return redirect("/account", "Your second factor is removed.")


@router.post("/account/tokens")
def create_token(
    view: View, person: Reader, label: Typed = "", role: Typed = "viewer", days: Annotated[int, Form()] = tokens.DAYS
) -> Response:
    try:
        secret = tokens.create_token(view.installation, person.username, label, role, days, by=person.username)
    except InputError as error:
        return own_account(view.refusing(error, status_of(error)), person)
    return view.page("accounts/new_token.html", secret=secret, label=label, role=role, days=days)


@router.post("/account/tokens/{token}/revoke")
def revoke_own_token(installation: TheInstallation, person: Reader, token: str) -> Response:
    tokens.revoke_token(installation, token, by=person.username, owner=person.username)
    return redirect("/account", "The token is revoked.")


_LIST = "/admin/accounts"


@router.get(_LIST, dependencies=[ADMINISTER])
def list_accounts(view: View, search: InQuery[Search]) -> Response:
    every = directory.all_accounts(view.installation)
    listing = search.of([each for each in every if search.finds(each.name, each.username, each.role, each.state)])
    typed, mails = (
        dict.fromkeys(("username", "name", "role", "email"), ""),
        bool(view.installation.settings.mail_url),
    )
    return view.page("accounts/list.html", listing=listing, search=search, roles=ROLES, typed=typed, mails=mails)


@router.post(_LIST)
def add_account(
    view: View, admin: Admin, username: Typed = "", name: Typed = "", role: Typed = "", email: Typed = ""
) -> Response:
    try:
        link = administration.add_account(view.installation, username, name, role, email, by=admin.username)
    except InputError as error:
        typed = {"username": username, "name": name, "role": role, "email": email}
        return list_accounts(view.refusing(error, status_of(error), typed=typed), Search())
    return _hand_over(view, username, link)


@router.get(_LIST + "/{username}", dependencies=[ADMINISTER])
def one_account(view: View, username: str) -> Response:
    account = directory.account_named(view.installation, username)
    provider = view.request.app.state.provider
    return view.page(
        "accounts/account.html",
        account=account,
        tokens=tokens.list_tokens(view.installation, username),
        roles=ROLES,
        email=account.email,
        provider_gives_role=bool(account.issuer and provider and provider.roles),
        mails=bool(account.email and view.installation.settings.mail_url),
    )


@router.post(_LIST + "/{username}/role")
def set_role(installation: TheInstallation, admin: Admin, username: str, role: Typed = "") -> Response:
    administration.set_role(installation, username, role, by=admin.username)
    return _back(installation, username, f"The role is now {role}.")


@router.post(_LIST + "/{username}/email")
def set_email(view: View, admin: Admin, username: str, email: Typed = "") -> Response:
    try:
        administration.set_email(view.installation, username, email, by=admin.username)
    except InputError as error:
        return one_account(view.refusing(error, email=email), username)
    return _back(view.installation, username, "The address is set. For a new link, reset the password.")


@router.post(_LIST + "/{username}/disable")
def disable(installation: TheInstallation, admin: Admin, username: str) -> Response:
    administration.disable(installation, username, by=admin.username)
    return _back(installation, username, "The account is disabled. Its sessions and tokens have ended.")


@router.post(_LIST + "/{username}/enable")
def enable(installation: TheInstallation, admin: Admin, username: str) -> Response:
    administration.enable(installation, username, by=admin.username)
    return _back(installation, username, "The account is enabled and unlocked.")


@router.post(_LIST + "/{username}/reset")
def reset(view: View, admin: Admin, username: str, lost_phone: Annotated[bool, Form()] = False) -> Response:
    if link := administration.reset(view.installation, username, by=admin.username, second_factor=lost_phone):
        return _hand_over(view, username, link)
    return _back(
        view.installation, username, "The signing password is removed. Its owner can set another after logging in."
    )


@router.post(_LIST + "/{username}/tokens/{token}/revoke")
def revoke_token(installation: TheInstallation, admin: Admin, username: str, token: str) -> Response:
    tokens.revoke_token(installation, token, by=admin.username, owner=username)
    return _back(installation, username, "The token is revoked.")


def _back(installation: Installation, username: str, notice: str) -> Response:
    return redirect(f"{_LIST}/{directory.account_named(installation, username).username}", notice)


def _hand_over(view: View, username: str, link: Link) -> Response:
    if link.mailed_to:
        return _back(view.installation, username, f"A link to set the password was e-mailed to {link.mailed_to}.")
    url = (view.installation.settings.public_url or str(view.request.base_url).rstrip("/")) + link.path
    return view.page(
        "accounts/new_link.html",
        account=directory.account_named(view.installation, username),
        url=url,
        until=link.expires_at,
    )


@router.get("/confirmations/{account}", dependencies=[SIGN])
def confirmation_form(view: View, account: str) -> Response:
    return view.page("accounts/confirm.html", asked=confirmation.request_of(view.installation, account))


@router.post("/confirmations/{account}")
def confirm_account(
    view: View,
    person: Officer,
    account: str,
    position: Annotated[int, Form()] = 0,
    username: Typed = "",
    password: Typed = "",
) -> Response:
    try:
        officer = own_username(view.installation, person, username)
        confirmation.confirm(view.installation, account, position, officer=officer, password=password)
    except InputError as error:
        return confirmation_form(view.refusing(error), account)
    return redirect("/proposals", "The account is confirmed.")


@router.get("/first-officer/{secret}", dependencies=[READ])
def first_officer_form(view: View, secret: str) -> Response:
    first_officer.check_link(view.installation, secret)
    return view.page("accounts/first_officer.html")


@router.post("/first-officer/{secret}")
def confirm_first_officer(
    view: View, person: Reader, secret: str, username: Typed = "", password: Typed = ""
) -> Response:
    try:
        username = own_username(view.installation, person, username)
        first_officer.use_link(view.installation, secret, username=username, password=password)
    except InputError as error:
        return first_officer_form(view.refusing(error), secret)
    return redirect("/proposals", "Your account is confirmed. Check the other accounts in the audit trail.")
