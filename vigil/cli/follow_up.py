"""Alerts and their follow-up cases."""

from typing import TYPE_CHECKING, Annotated

import typer

from evidence.errors import InputError
from vigil.cli.console import plain, say, say_json, say_table
from vigil.cli.installation import drain_outbox, identified, open_installation
from vigil.cli.options import AsJson

if TYPE_CHECKING:
    from compliance.records.cases import Action, Case
    from evidence.stores.outbox import Alert
    from flows.installation import Installation
    from vigil.accounts import Person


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
    from compliance.records.events import one_line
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
        answer = (
            f"{alert.acknowledged_at} by {alert.acknowledged_by}: {one_line(alert.note or '')}"
            if alert.acknowledged_at
            else "no."
        )
        say(f"{alert.title}\n{alert.body}\nRaised: {alert.raised_at}. Delivered: {alert.delivered_at or 'no'}.")
        over = f" Over since {alert.resolved_at}." if alert.resolved_at else ""
        say(f"Alert {alert.id}.{over} Acknowledged: {answer}\n")
    if acknowledge is None:
        say(f"{len(shown)} in all.")


def _acknowledge(installation: "Installation", alert_id: int, by: str, note: str) -> "Alert":
    from vigil.accounts import Permission
    from vigil.follow_up.alerts import acknowledge

    person = identified(installation, by, needs=Permission.ACKNOWLEDGE, purpose="acknowledge an alert")
    return acknowledge(installation, alert_id, person, note)


case = typer.Typer(help="Follow an alert up: owner, assessment, action and closure.", no_args_is_help=True)
commands.add_typer(case, name="case")

Number = Annotated[int, typer.Argument(metavar="CASE", help="Its number, as `vigil case list` gives it.")]
Who = Annotated[str, typer.Option(metavar="NAME", help="Who does this; a username, once there are any.")]
Text = Annotated[str, typer.Option(help="Kept for good: leave out anything about a patient.")]


@case.command("list")
def list_cases(as_json: AsJson = False) -> None:
    """List the follow-up cases, the open ones first."""
    from vigil.follow_up.cases import all_cases

    cases = all_cases(open_installation())
    if as_json:
        say_json([each.model_dump(mode="json") for each in cases])
        return
    rows = (
        (each.case, each.source.title, each.owner, each.stage + "; possible incident" * bool(each.incident))
        for each in cases
    )
    say_table(("Case", "Alert", "Owner", "State"), rows)


@case.command()
def show(number: Number, as_json: AsJson = False) -> None:
    """Show a case's steps, and any reporting limits."""
    from vigil.follow_up.cases import find_case

    found = find_case(open_installation(), number)
    if as_json:
        say_json(found.model_dump(mode="json"))
    else:
        _show(found)


@case.command("open")
def open_case(
    alert: Annotated[int, typer.Argument(help="The alert's number, as `vigil alerts` gives it.")],
    by: Who,
    owner: Annotated[str | None, typer.Option(metavar="NAME", show_default="the same as --by")] = None,
) -> None:
    """Open a case for an alert, and acknowledge that."""
    from vigil.follow_up.cases import open_case

    installation = open_installation()
    _show(open_case(installation, alert, _identified(installation, by, "opened"), owner=owner))


@case.command()
def assign(number: Number, by: Who, owner: Annotated[str, typer.Option(metavar="NAME")]) -> None:
    """Hand a case to another owner."""
    _step(number, "assigned", by, owner=owner)


@case.command()
def assess(number: Number, by: Who, text: Text) -> None:
    """Record what happened, why, and what it means for patients."""
    _step(number, "assessed", by, text=text)


@case.command()
def act(number: Number, by: Who, text: Text) -> None:
    """Record what was done, or why nothing needs doing."""
    _step(number, "acted", by, text=text)


@case.command()
def mark(
    number: Number,
    by: Who,
    text: Text,
    aware: Annotated[str, typer.Option(metavar="TIME", help="When anyone first knew, like 2026-03-14T09:30+01:00.")],
) -> None:
    """Mark a case as a possible serious incident, and show the reporting limits. No authority is told."""
    _step(number, "marked", by, text=text, aware_at=aware)


@case.command()
def unmark(number: Number, by: Who, text: Text) -> None:
    """Rule, as an officer, that a case is no serious incident after all."""
    _step(number, "unmarked", by, text=text)


@case.command()
def close(number: Number, by: Who, text: Text) -> None:
    """Close, as an officer, a case that has an assessment and an action."""
    _step(number, "closed", by, text=text)


@case.command()
def reopen(number: Number, by: Who, text: Text) -> None:
    """Open a closed case again."""
    _step(number, "reopened", by, text=text)


def _step(number: int, action: "Action", by: str, **stated: str) -> None:
    from vigil.follow_up.cases import add_step, check_step, find_case

    installation = open_installation()
    check_step(find_case(installation, number), action)
    person = _identified(installation, by, action)
    try:
        _show(add_step(installation, number, action, person, **stated))
    finally:
        drain_outbox(installation)


def _identified(installation: "Installation", by: str, action: "Action") -> "Person | str":
    from vigil.follow_up.cases import permission_for

    return identified(installation, by, needs=permission_for(action), purpose="follow up a case")


def _show(found: "Case") -> None:
    from compliance.records.clocks import COUNTING, NO_REPORT

    say(
        plain(f"Case {found.case}: {found.source.title}", "bold"),
        f"\n{found.stage.capitalize()}. Owner: {found.owner}.",
    )
    for step in found.steps:
        said = f": {step.text}".replace("\n", "\n    ") if step.text else "."  # indented, so no line passes for a step
        say(f"{step.at:%Y-%m-%d %H:%M} UTC, {step.by}. {step.words}{said}")
    if found.incident:
        say()
        rows = ((each.event, each.source, each.limit, each.due_at or each.due or "") for each in found.clocks)
        if found.clocks:
            say_table(("If it is", "Source", "Limit", "Last day"), rows)
        else:
            say("vigil knows no limit for this plan's regulations and role.")
        say(f"\n{NO_REPORT}\n{COUNTING}")
