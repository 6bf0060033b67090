"""Listing and acknowledging alerts."""

from typing import TYPE_CHECKING, Annotated

import typer

from evidence.errors import InputError
from vigil.cli.console import say, say_json
from vigil.cli.installation import open_installation
from vigil.cli.options import AsJson
from vigil.cli.passwords import identified

if TYPE_CHECKING:
    from evidence.stores.outbox import Alert
    from flows.installation import Installation


commands = typer.Typer()

_FIELDS = (
    *("id", "model", "audit", "title", "body", "raised_at", "delivered_at", "escalated_at", "resolved_at"),
    *("acknowledged_at", "acknowledged_by", "note"),
)


@commands.command()
def alerts(
    as_json: AsJson = False,
    acknowledge: Annotated[int | None, typer.Option(metavar="ID", help="Acknowledge this alert.")] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who does; a username, once there are any.")] = None,
    note: Annotated[str | None, typer.Option(help="What is being done about it; kept in the ledger.")] = None,
) -> None:
    """List every alert, oldest first, and what became of it; or acknowledge one."""
    from evidence.stores import outbox

    if len({acknowledge is None, by is None, note is None}) > 1:
        raise InputError("--acknowledge", "it goes together with --by and --note", "Give all three, or none.")
    installation = open_installation()
    if acknowledge is not None:
        shown = [_acknowledge(installation, acknowledge, by or "", note or "")]
    else:
        with installation.database.reading() as connection:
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


def _acknowledge(installation: "Installation", alert_id: int, by: str, note: str) -> "Alert":
    from vigil.accounts import Permission
    from vigil.follow_up.alerts import acknowledge

    person = identified(installation, by, needs=Permission.ACKNOWLEDGE, purpose="acknowledge an alert")
    return acknowledge(installation, alert_id, person, note)
