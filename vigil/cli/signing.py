"""Signing at a terminal. The password is asked for, or read from standard input, and is never an argument."""

import getpass
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from vigil.cli.console import open_site, say, warn

if TYPE_CHECKING:
    from flows.steps.site import Site

commands = typer.Typer()


def ask_password(username: str) -> str:
    return getpass.getpass(f"Password of {username}: ") if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")


@contextmanager
def password_of(site: "Site", username: str) -> Iterator[str]:
    """Ask for it. A refusal may lock the account, and that alert goes out even with no service running."""
    from flows.steps.accounts import Refused
    from vigil.cli.results import drain_outbox

    try:
        yield ask_password(username)
    except Refused:
        drain_outbox(site)
        raise


@commands.command()
def sign(
    audit: Annotated[str, typer.Argument(help="The audit's id, as `vigil history` lists it.")],
    by: Annotated[str, typer.Option(metavar="USER", help="The officer's username.")],
    meaning: Annotated[str, typer.Option(help="reviewed, approved, rejected, root-cause or disposition.")],
    statement: Annotated[str | None, typer.Option(help="Printed with the signature; the last three need one.")] = None,
) -> None:
    """Sign a sealed dossier. No signature changes a verdict."""
    from flows.steps.clearance import try_alias
    from flows.steps.signing import check_signable, sign

    site = open_site()
    version = check_signable(site, audit, meaning, statement).version
    say(f"Signing the dossier of {version.model} version {version.version}. This binds you as ink would.")
    with password_of(site, by) as password:
        signature = sign(site, audit, meaning, username=by, password=password, statement=statement)
    say(f"{signature.describe()}\n{site.vault.location(signature.file.key)}")
    if trouble := try_alias(site, version.model):
        warn(trouble)
