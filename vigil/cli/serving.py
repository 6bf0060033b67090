"""The service, and its alerts."""

from typing import TYPE_CHECKING, Annotated

import typer

from evidence.errors import InputError
from vigil.cli.console import open_site, say, say_json

if TYPE_CHECKING:
    from evidence.outbox import Alert
    from flows.steps.site import Site

commands = typer.Typer()

_FIELDS = (
    *("id", "model", "audit", "title", "body", "raised_at", "delivered_at", "escalated_at", "resolved_at"),
    *("acknowledged_at", "acknowledged_by", "note"),
)


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8470,
    every: Annotated[float, typer.Option(min=0.1, max=86400, metavar="SECONDS", help="The pause between polls.")] = 15,
) -> None:
    """Watch the registry, run audits, send alerts and serve the portal, until stopped."""
    from flows.steps.accounts import any_accounts
    from vigil import service

    site = open_site()

    def ready(address: str) -> None:
        say(f"The portal is at {address}. Stop with Ctrl-C.")
        if not any_accounts(site):
            say("Nobody can log in yet. With the same settings, make the first account:")
            say('  vigil account add USERNAME --name "FULL NAME" --role admin')

    service.serve(site, host, port, ready=ready, every=every)


@commands.command()
def alerts(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    acknowledge: Annotated[int | None, typer.Option(metavar="ID", help="Acknowledge this alert.")] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who does; a username, once there are any.")] = None,
    note: Annotated[str | None, typer.Option(help="What is being done about it; kept in the ledger.")] = None,
) -> None:
    """List every alert, oldest first, and what became of it; or acknowledge one."""
    from evidence import outbox

    if len({acknowledge is None, by is None, note is None}) > 1:
        raise InputError("--acknowledge", "it goes together with --by and --note", "Give all three, or none.")
    site = open_site()
    if acknowledge is not None:
        shown = [_acknowledge(site, acknowledge, by or "", note or "")]
    else:
        with site.database.reading() as connection:
            shown = outbox.listed(connection)
    if as_json:
        say_json([{name: getattr(alert, name) for name in _FIELDS} for alert in shown])
        return
    for alert in shown:
        answer = f"{alert.acknowledged_at} by {alert.acknowledged_by}: {alert.note}" if alert.acknowledged_at else "no."
        say(f"{alert.title}\n{alert.body}\nRaised: {alert.raised_at}. Delivered: {alert.delivered_at or 'no'}.")
        say(f"Alert {alert.id}. Acknowledged: {answer}\n")
    if acknowledge is None:
        say(f"{len(shown)} in all.")


def _acknowledge(site: "Site", alert_id: int, by: str, note: str) -> "Alert":
    from flows.steps.accounts import Permission, any_accounts, confirm_identity
    from flows.steps.alerts import acknowledge
    from vigil.cli.signing import password_of

    if not any_accounts(site):
        return acknowledge(site, alert_id, by, note)
    with password_of(site, by) as password:
        person = confirm_identity(site, by, password, needs=Permission.ACKNOWLEDGE, purpose="acknowledge an alert")
    return acknowledge(site, alert_id, person, note)
