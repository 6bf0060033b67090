"""Signing at a terminal. The password is asked for, or read from standard input, and is never an argument."""

import getpass
import sys
from typing import Annotated

import typer

from vigil.cli.console import open_site, say

commands = typer.Typer()


def ask_password(username: str) -> str:
    return getpass.getpass(f"Password of {username}: ") if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")


@commands.command()
def sign(
    audit: Annotated[str, typer.Argument(help="The audit's id, as `vigil history` lists it.")],
    by: Annotated[str, typer.Option(metavar="USER", help="The officer's username.")],
    meaning: Annotated[str, typer.Option(help="reviewed, approved, rejected, root-cause or disposition.")],
    statement: Annotated[str | None, typer.Option(help="Printed with the signature; the last three need one.")] = None,
) -> None:
    """Sign a sealed dossier. No signature changes a verdict."""
    from flows.steps.clearance import point_alias
    from flows.steps.signing import check_signable, sign
    from vigil.cli.results import drain_outbox

    site = open_site()
    version = check_signable(site, audit, meaning, statement).version
    say(f"Signing the dossier of {version.model} version {version.version}. This binds you as ink would.")
    try:
        signature = sign(site, audit, meaning, username=by, password=ask_password(by), statement=statement)
    finally:
        drain_outbox(site)  # a lockout is an alert
    say(f"{signature.describe()}\n{site.vault.location(signature.file.key)}")
    point_alias(site, version.model)
