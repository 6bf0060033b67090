"""What was decided about a model's versions, and which are in use."""

from typing import TYPE_CHECKING, Annotated

import typer

from evidence.errors import InputError
from vigil.cli.console import EXIT_CODES, outcome, say, say_json, say_table, warn
from vigil.cli.installation import drain_outbox, identified, open_installation
from vigil.cli.options import AsJson, Name, ProvenBy
from vigil.cli.result_files import Judged, Junit, Markdown, WritesResult

if TYPE_CHECKING:
    from compliance.records.events import Use
    from compliance.records.history import History
    from flows.installation import Installation

commands = typer.Typer()

Reason = Annotated[str | None, typer.Option(help="Why; kept in the ledger.")]


@commands.command()
def history(
    model: Name,
    as_json: AsJson = False,
    field: Annotated[bool, typer.Option("--field", help="List the post-market monitoring audits instead.")] = False,
) -> None:
    """List the audits of a model's versions, oldest first."""
    from flows.lookup import known_history
    from vigil.cli.results import report

    installation = open_installation()
    if as_json:
        past = installation.history(model)
        say_json(
            [report(installation, past, decision) for decision in (past.field_decisions if field else past.decisions)]
        )
        return
    past = known_history(installation, model)
    in_use = {(use.version, use.fingerprint) for use in past.in_use()}
    say_table(
        ("Version", "Verdict", "Audit", "Time (UTC)", "Plan", "Note"),
        (
            (
                each.version.version + (" (in use)" if (each.version.version, each.fingerprint) in in_use else ""),
                *(outcome(each.verdict), each.audit, f"{each.at:%Y-%m-%d %H:%M}", each.plan),
                str(each.look.window) if each.look else each.reason or each.version.change or "",
            )
            for each in (past.field_decisions if field else past.decisions)
        ),
    )
    if past.field_decisions and not field:
        say("Add `--field` for the post-market monitoring audits.")


@commands.command(cls=WritesResult)
def status(
    model: Name,
    version: Name,
    in_use: Annotated[
        bool, typer.Option("--in-use", help="Ask whether its use should go on, by the stop rules.")
    ] = False,
    as_json: AsJson = False,
    junit: Junit = None,
    markdown: Markdown = None,
) -> None:
    """Exit with the verdict on a version's latest bytes, or with 2 if there is none."""
    from flows.lookup import known_history
    from flows.pipeline.status import standing
    from vigil.cli.results import report, show_verdict

    installation = open_installation()
    past = known_history(installation, model)
    if in_use and (junit or markdown):
        raise InputError("--in-use", "it has no verdict to write to a file", "Use --json, or the exit code.")
    if in_use:
        raise typer.Exit(_say_whether_to_go_on(installation, past, version, as_json))
    decision = standing(installation, past, version)
    if as_json:
        say_json(report(installation, past, decision))
    else:
        show_verdict(decision)
    raise Judged(decision)


def _say_whether_to_go_on(installation: "Installation", past: "History", version: str, as_json: bool) -> int:
    from flows.pipeline.monitoring.status import status_in_use

    with installation.database.reading() as connection:
        use = status_in_use(connection, past, version)
    if use is None:
        remedy = "Add `action: stop` to a criterion under `monitoring`, and approve the plan again."
        raise InputError(past.model, "its plan has no stop rule", remedy)
    if as_json:
        say_json(use.model_dump(mode="json"))
    else:
        say(f"{use.model} version {use.version}: {use.answer}. {use.reason}")
        if use.audit:
            say(f"Latest monitoring audit: {use.verdict}, from {use.window} (audit {use.audit}).")
    return EXIT_CODES[{"go on": "pass", "stop": "fail", "undecided": "inconclusive", "unknown": "invalid"}[use.answer]]


@commands.command()
def release(model: Name, version: Name, by: ProvenBy = None, reason: Reason = None) -> None:
    """Record that a version is in use. One that has not passed needs a reason, and raises an alert."""
    from vigil.accounts import Permission
    from vigil.release import release

    installation = open_installation()
    who = identified(installation, by, needs=Permission.SUBMIT, purpose="record a release")
    use = release(installation, model, version, by=who, reason=reason)
    say(f"{model} version {version} is recorded as in use.")
    _after_change_of_use(installation, model, use)
    drain_outbox(installation)


@commands.command()
def withdraw(model: Name, version: Name, by: ProvenBy = None, reason: Reason = None) -> None:
    """Record that a version is no longer in use."""
    from vigil.accounts import Permission
    from vigil.release import withdraw

    installation = open_installation()
    who = identified(installation, by, needs=Permission.SUBMIT, purpose="record a withdrawal")
    use = withdraw(installation, model, version, by=who, reason=reason)
    say(f"{model} version {version} is recorded as withdrawn.")
    _after_change_of_use(installation, model, use)


def _after_change_of_use(installation: "Installation", model: str, use: "Use") -> None:
    from compliance.records.staleness import due_for_comparison
    from vigil.release import follow_in_registry

    if stale := [
        version for version, each in due_for_comparison(installation.history(model)).items() if each.verdict == "pass"
    ]:
        say(f"Not cleared until compared again, by `vigil audit`, `watch`, `due` or `serve`: {', '.join(stale)}.")
    for warning in follow_in_registry(installation, model, use):
        warn(warning)
