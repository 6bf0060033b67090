"""Running the service."""

from typing import Annotated

import typer

from vigil.cli.console import say
from vigil.cli.installation import open_installation

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8470,
    every: Annotated[float, typer.Option(min=0.1, max=86400, metavar="SECONDS", help="The pause between polls.")] = 15,
) -> None:
    """Watch the registry, run audits, send alerts and serve the portal, until stopped."""
    from flows.people import any_accounts
    from vigil.service import server

    installation = open_installation()

    def ready(address: str) -> None:
        say(f"The portal is at {address}. Stop with Ctrl-C.")
        if not any_accounts(installation):
            say("Nobody can log in yet. With the same settings, make the first account:")
            say('  vigil account add USERNAME --name "FULL NAME" --role admin')

    server.serve(installation, host, port, ready=ready, every=every)
