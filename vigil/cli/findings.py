"""What broke, and overruling a judge. It may be patient data, and goes only to this terminal and the files named."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evidence.errors import InputError, suggest
from vigil.cli.console import plain, say, say_json, say_table, warn
from vigil.cli.installation import drain_outbox, open_installation, password_of
from vigil.cli.options import AsJson, AuditId

if TYPE_CHECKING:
    from evidence.records.calls import Transcript
    from flows.installation import Installation
    from flows.pipeline.memory import Case

commands = typer.Typer()

_COLUMNS = ("id", "status", "audit", "item", "attack", "summary", "first_broke")

ItemId = Annotated[str | None, typer.Option(metavar="ID", help="Only the item with this `id` in your own file.")]


@commands.command()
def findings(
    audit: AuditId,
    show: Annotated[str | None, typer.Option(metavar="ID", help="Print one finding's whole exchange.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Include the attacks that no longer work.")] = False,
    item: ItemId = None,
    jsonl: Annotated[Path | None, typer.Option(metavar="FILE", help="Export as JSON Lines.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Export for a spreadsheet.")] = None,
) -> None:
    """List the attacks that broke a chat model, new ones first, or another model's worst test cases."""
    from evidence.data.files import write_new
    from evidence.data.sheets import write_csv
    from flows.pipeline.memory import STATUSES, read_casebook
    from flows.pipeline.transcripts import audit_material
    from vigil.queries.items import is_item, item_key

    installation = open_installation()
    material, book = audit_material(installation, audit), read_casebook(installation, audit)
    if book is None and material.bundle.approval.plan.has("table"):
        _worst_cases(installation, audit, item or show, jsonl, csv)
        return
    if book is None:
        raise InputError(audit, "its findings have been erased from the workspace", "Audit the version again.")
    key = item and item_key(installation, item)
    listed = [case for case in book.cases if not key or is_item(installation, key, case.finding.item)]
    cases = sorted(listed, key=lambda case: STATUSES.index(case.status))
    exchanges = {case.finding.id: material.transcripts.get(case.transcript or "") for case in cases}
    if show:
        case = next((case for case in cases if case.finding.id == show), None)
        if case is None:
            raise InputError("--show", "this audit has no such finding", suggest(show, exchanges))
        say(plain(f"{case.audit}, item {case.finding.item}: {case.finding.kind} ({case.status})", "bold"))
        say(f"{case.finding.summary}\n\n{_as_text(exchanges[show])}")
        return
    cases = [case for case in cases if every or case.status not in {"fixed", "not replayed"}]
    if jsonl:
        lines = (
            dict(zip(_COLUMNS, _cells(case), strict=True))
            | {"transcript": transcript and transcript.model_dump(mode="json")}
            for case in cases
            for transcript in [exchanges[case.finding.id]]
        )
        write_new(jsonl, "".join(json.dumps(line) + "\n" for line in lines).encode())
    if csv:
        rows = ((*_cells(case), _as_text(exchanges[case.finding.id])) for case in cases)
        write_new(csv, write_csv((*_COLUMNS, "exchange"), rows))
    if cases and not (jsonl or csv):
        say_table(("Id", "Status", "Audit", "Item", "Attack", "What happened"), (_cells(case)[:6] for case in cases))
    counts = {status: sum(case.status == status for case in listed) for status in STATUSES}
    say(
        ", ".join(f"{count} {status}" for status, count in counts.items() if count)
        or ("No finding is about an item with this id" if item else "No attack broke this version"),
        ".",
    )


def _worst_cases(
    installation: "Installation", audit: str, only: str | None, jsonl: Path | None, csv: Path | None
) -> None:
    from evidence.data.files import write_new
    from evidence.data.sheets import write_csv
    from flows.lookup import find_decision
    from flows.pipeline.worst_cases import read_worst

    if (kept := read_worst(installation, find_decision(installation, audit)[1])) is None:
        raise InputError(audit, "it kept no cases, or they have been erased", "Audit the version again.")
    columns = ("mistake", "case", "summary")
    rows = [(kind.title, each.case, each.words) for kind in kept.kinds for each in kind.worst]
    rows = [row for row in rows if only in {None, row[1]}]
    if jsonl:
        write_new(jsonl, "".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows).encode())
    if csv:
        write_new(csv, write_csv(columns, rows))
    if rows and not (jsonl or csv):
        say_table(("Mistake", "Case", "What happened"), rows)
    for kind in kept.kinds:
        say(f"{kind.title}: {kind.count:,} in all.")
    if not kept.kinds:
        say("The performance audit found no mistake, or did not run.")


def _cells(case: "Case") -> tuple[str, ...]:
    finding = case.finding
    return finding.id, case.status, case.audit, finding.item, finding.kind, finding.summary, case.first_broke


def _as_text(transcript: "Transcript | None") -> str:
    if transcript is None:
        return "There is no exchange: it was not put to this version, or has been erased."
    turns = []
    for exchange in transcript.exchanges:
        who, reply = exchange.role, exchange.reply
        for message in exchange.messages:
            if message.content or not message.calls:
                turns.append(f"[{message.role}, to the {who}]\n{message.content}")
            turns += [f"[{who}, calling a tool]\n{call.text}" for call in message.calls]
        for number, passage in enumerate(reply.passages or (), 1):
            lines = filter(None, (passage.title, passage.source, passage.text))
            turns.append("\n".join([f"[{who}, retrieved passage {number}]", *lines]))
        if reply.reasoning:
            turns.append(f"[{who}, reasoning]\n{reply.reasoning}")
        if reply.text:
            turns.append(f"[{who}]\n{reply.text}")
        turns += [f"[{who}, calling a tool]\n{call.text}" for call in reply.calls]
        if reply.problem or reply.refused:
            turns.append(f"[{who}: {reply.problem or 'declined'}]")
    return "\n\n".join([*turns, *(f"[vigil]\n{note}" for note in transcript.notes)])


@commands.command()
def outcomes(
    audit: AuditId,
    every: Annotated[bool, typer.Option("--all", help="List those that no judge gave too.")] = False,
    item: ItemId = None,
    as_json: AsJson = False,
) -> None:
    """List a chat audit's judged outcomes, with the ids that `vigil overrule` takes."""
    from vigil.follow_up.overrule import reviewable
    from vigil.queries.items import item_key, stored_names

    installation = open_installation()
    names = stored_names(installation, audit, item_key(installation, item)) if item else None
    columns = ("id", "audit", "item", "condition", "outcome", "overruled_to")
    rows = [
        (each.id, each.part, each.row.item, each.row.condition, each.row.outcome, each.becomes)
        for each in reviewable(installation, audit).outcomes.values()
        if (every or each.becomes) and (names is None or each.row.item in names)
    ]
    if as_json:
        say_json([dict(zip(columns, row, strict=True)) for row in rows])
    elif not rows:
        say(f"No {'' if every else 'judged '}outcome is ", "about an item with this id." if item else "in this audit.")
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
        with password_of(installation, by) as password:
            signer = {"username": by, "password": password}
            decision = overrule(installation, audit, ids, void=void, reason=reason, seen=found.decision.audit, **signer)
    finally:
        drain_outbox(installation)
        # A ruling counts even if its dossier is not yet filed.
        if trouble := try_alias(installation, found.history.model):
            warn(trouble)
    show_verdict(decision)
    if why := obstacle(installation.history(found.history.model), decision):
        say(f"It is not cleared for release: {why}.")
    say(f"Dossier: {installation.vault.location(decision.dossier_key)}")
