"""Accounts and tokens. Whoever can run these can reach the database, so they ask for no login, and alert."""

from typing import TYPE_CHECKING, Annotated

import typer

from vigil.cli.console import say, say_table, warn
from vigil.cli.installation import drain_outbox, open_installation, password_of
from vigil.cli.options import login_name

if TYPE_CHECKING:
    from flows.installation import Installation
    from vigil.accounts.directory import Account
    from vigil.accounts.links import Link

commands = typer.Typer()
account = typer.Typer(help="The people who may use the portal.", no_args_is_help=True)
token = typer.Typer(help="API tokens, for pipelines.", no_args_is_help=True)
commands.add_typer(account, name="account")
commands.add_typer(token, name="token")

_ROLES = "viewer, engineer, officer or admin."


@account.command()
def add(
    username: str,
    name: Annotated[str, typer.Option(help="The full name, as printed beside signatures.")],
    role: Annotated[str, typer.Option(help=_ROLES)],
    email: Annotated[str | None, typer.Option(help="Where the link goes, if VIGIL_MAIL_URL is set.")] = None,
) -> None:
    """Add a person, who chooses a password through a one-time link."""
    from flows.people import any_accounts
    from vigil.accounts.administration import add_account

    installation = open_installation()
    first = not any_accounts(installation)
    _hand_over(installation, add_account(installation, username, name, role, email, by=_operator(), operator=True))
    _say_what_is_owed(installation, username)
    if first:
        warn("From now on a plan takes two people: its author runs `vigil plan submit`, and an officer approves it.")
    if first and role == "admin":
        _vouch_for_first_officer(installation)


@account.command("list")
def list_accounts() -> None:
    """List every account."""
    from vigil.accounts.directory import all_accounts

    say_table(
        ("Username", "Name", "Role", "Logs in with", "State"),
        (
            (each.username, each.name, each.role or "", each.issuer or _factors(each), each.state)
            for each in all_accounts(open_installation())
        ),
    )


@account.command()
def role(username: str, role: Annotated[str, typer.Argument(help=_ROLES)]) -> None:
    """Change a role, at once."""
    from vigil.accounts.administration import set_role

    installation = open_installation()
    set_role(installation, username, role, by=_operator())
    say(f"{username} has the role {role}.")
    _say_what_is_owed(installation, username)


@account.command()
def confirm(
    username: str,
    by: Annotated[str | None, typer.Option(metavar="USER", help="The officer who has asked its owner.")] = None,
) -> None:
    """Confirm that an account is in its owner's hands. Once there is an officer, it takes one."""
    from vigil.accounts import confirmation

    installation = open_installation()
    request = confirmation.request_of(installation, username)
    for change in request.changes:
        say(f"{change.at:%Y-%m-%d %H:%M} UTC: {change.describe()}")
    if by is not None:
        say(f"You declare that {request.account.name} told you that this is their only account, and theirs alone.")
        with password_of(installation, by) as password:
            confirmation.confirm(installation, username, request.position, officer=by, password=password)
    elif until := confirmation.confirm_as_operator(installation, username, by=_operator()):
        say(f"No officer can confirm {username}, so your word takes effect on {until:%Y-%m-%d at %H:%M} UTC.")
        drain_outbox(installation)
        return
    say(f"{username} is confirmed.")


@account.command()
def disable(username: str) -> None:
    """Shut an account, with its sessions and tokens. None is ever deleted."""
    from vigil.accounts import administration

    installation = open_installation()
    administration.disable(installation, username, by=_operator())
    say(f"{username} is disabled.")
    drain_outbox(installation)


@account.command()
def enable(username: str) -> None:
    """Open a disabled or locked account again."""
    from vigil.accounts import administration

    installation = open_installation()
    administration.enable(installation, username, by=_operator())
    say(f"{username} is enabled and unlocked.")
    drain_outbox(installation)


@account.command()
def reset(
    username: str,
    second_factor: Annotated[bool, typer.Option("--second-factor", help="Remove that too, for a lost phone.")] = False,
) -> None:
    """End an account's password, sessions and tokens, and make a new one-time link."""
    from vigil.accounts import administration

    installation = open_installation()
    if link := administration.reset(installation, username, by=_operator(), operator=True, second_factor=second_factor):
        _hand_over(installation, link)
    else:
        say(f"The signing password of {username} is removed. They can set another in the portal.")
    _say_what_is_owed(installation, username)


@token.command()
def create(
    username: str,
    label: Annotated[str, typer.Option(help="What it is for.")],
    role: Annotated[str, typer.Option(help="viewer or engineer.")] = "viewer",
    days: Annotated[int, typer.Option(help="How long it lasts.")] = 90,
) -> None:
    """Print a new token that acts for this person. It is shown only once."""
    from vigil.accounts.tokens import create_token

    installation = open_installation()
    say(create_token(installation, username, label, role, days, by=_operator()))
    warn("Keep it now: vigil has no copy. Send it as `Authorization: Bearer TOKEN`, or set VIGIL_TOKEN.")
    drain_outbox(installation)


@token.command("list")
def list_tokens() -> None:
    """List every token, newest first."""
    from vigil.accounts import tokens

    say_table(
        ("Id", "Owner", "Label", "Role", "Expires", "State"),
        (
            (each.id, each.username, each.label, each.role, each.expires_at.date(), each.state)
            for each in tokens.list_tokens(open_installation())
        ),
    )


@token.command()
def revoke(identifier: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """End a token, at once."""
    from vigil.accounts.tokens import revoke_token

    installation = open_installation()
    revoke_token(installation, identifier, by=_operator())
    say(f"The token {identifier} is revoked.")
    drain_outbox(installation)


def _factors(account: "Account") -> str:
    return "password and code" if account.totp_key else "password"


def _operator() -> str:
    """No username has a space, so the ledger cannot mistake this for an account."""
    return f"{login_name()} (command line)"


def _say_what_is_owed(installation: "Installation", username: str) -> None:
    from vigil.accounts.directory import account_named

    changed = account_named(installation, username)
    if not changed.confirmed and changed.role != "viewer":
        command = f"vigil account confirm {changed.username} --by OFFICER"
        warn(f"Its owner can only read until they have a password and are confirmed, in the portal or by `{command}`.")
    drain_outbox(installation)


def _vouch_for_first_officer(installation: "Installation") -> None:
    from flows.alerts.delivery import portal_address
    from vigil.accounts.first_officer import make_link

    link = (portal_address(installation) or "http://127.0.0.1:8470") + make_link(installation, by=_operator())
    warn("Give this second link to the first officer, and never to the admin. It confirms the account that they get:")
    warn(link)


def _hand_over(installation: "Installation", link: "Link") -> None:
    from flows.alerts.delivery import portal_address

    until = f"It works once, until {link.expires_at:%Y-%m-%d %H:%M} UTC."
    if link.mailed_to:
        say(f"A link to choose the password was e-mailed to {link.mailed_to}. {until}")
        return
    portal = portal_address(installation)
    say((portal or "http://127.0.0.1:8470") + link.path)
    warn(f"Give this link to the account's owner alone, who chooses the password there. {until}")
    if not portal:
        warn("If `vigil serve` listens elsewhere, change the start of the link, or set VIGIL_PUBLIC_URL.")
