"""Overruling a judge, and voiding a probe, at a terminal."""

from typing import Annotated

import typer

from vigil.cli.console import say, say_json, say_table, warn
from vigil.cli.installation import drain_outbox, open_installation
from vigil.cli.options import AsJson, AuditId
from vigil.cli.passwords import ask_password

commands = typer.Typer()


@commands.command()
def outcomes(
    audit: AuditId,
    every: Annotated[bool, typer.Option("--all", help="List those that no judge gave too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List a chat audit's judged outcomes, with the ids that `vigil overrule` takes."""
    from vigil.follow_up.overrule import reviewable

    columns = ("id", "audit", "item", "condition", "outcome", "overruled_to")
    rows = [
        (each.id, each.part, each.row.item, each.row.condition, each.row.outcome, each.becomes)
        for each in reviewable(open_installation(), audit).outcomes.values()
        if every or each.becomes
    ]
    if as_json:
        say_json([dict(zip(columns, row, strict=True)) for row in rows])
    else:
        titles = ("Id", "Audit", "Item", "Condition", "Outcome", "If overruled")
        say_table(titles, ([cell or "" for cell in row] for row in rows))


@commands.command()
def overrule(
    audit: AuditId,
    ids: Annotated[list[str], typer.Argument(metavar="OUTCOME...", help="As `vigil outcomes` lists them.")],
    by: Annotated[str, typer.Option(metavar="USER", help="The username of a clinician who is an officer.")],
    reason: Annotated[str, typer.Option(help="Printed in the dossier: leave out anything about a patient.")],
    void: Annotated[bool, typer.Option("--void", help="The probe is faulty: count it as missing.")] = False,
) -> None:
    """Sign that a judge erred, or that a probe is faulty, and file a new dossier with both verdicts."""
    from compliance.records.signatures import obstacle
    from flows.pipeline.clearance import try_alias
    from vigil.cli.results import show_verdict
    from vigil.follow_up.overrule import check_overruling, overrule

    installation = open_installation()
    found = check_overruling(installation, audit, ids, void=void, reason=reason)
    for each in map(found.outcome, ids):
        becomes = "void" if void else each.becomes
        say(f"{each.id} ({each.part}, {each.row.condition}): {each.row.outcome} becomes {becomes}.")
    say("You sign that you have read these exchanges, and rule so. This binds you as ink would.")
    try:
        signer = {"username": by, "password": ask_password(by)}
        decision = overrule(installation, audit, ids, void=void, reason=reason, seen=found.decision.audit, **signer)
    finally:
        drain_outbox(installation)  # a lockout is an alert
        # A ruling counts even if its dossier is not yet filed.
        if trouble := try_alias(installation, found.history.model):
            warn(trouble)
    show_verdict(decision)
    if why := obstacle(installation.history(found.history.model), decision):
        say(f"It is not cleared for release: {why}.")
    say(f"Dossier: {installation.vault.location(decision.dossier_key)}")
