"""Auditing one version, or each that the registry gets."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from evidence.errors import InputError, ServiceError
from vigil.cli.console import CRASH, explain, say, say_json, warn
from vigil.cli.installation import drain_outbox, open_installation
from vigil.cli.options import AsJson, Submitted
from vigil.cli.result_files import Judged, Junit, Markdown, WritesResult

if TYPE_CHECKING:
    from flows.installation import Installation
    from vigil.service.polling import Watcher

commands = typer.Typer()


@commands.command(cls=WritesResult)
def audit(
    version: Submitted,
    as_json: AsJson = False,
    again: Annotated[bool, typer.Option("--again", help="Audit it anew, even if it has a verdict.")] = False,
    reason: Annotated[str | None, typer.Option(help="Why it is audited again; printed in the dossier.")] = None,
    junit: Junit = None,
    markdown: Markdown = None,
) -> None:
    """Audit a version now, resume its unfinished audit, or repeat its verdict."""
    from compliance.records.signatures import obstacle
    from flows.orchestration import one_off_runner
    from flows.people import any_accounts
    from flows.pipeline.clearance import tag_verdict, try_alias
    from flows.pipeline.intake import enqueue, fetch
    from flows.pipeline.runs import IN_REGISTRY
    from vigil.cli.progress import ProgressBars
    from vigil.cli.results import report, show_decision

    if reason is not None and not again:
        raise InputError("--reason", "a reason is for a repeated audit", "Add --again, or leave --reason out.")
    installation = open_installation()
    with fetch(installation, version) as submission:
        model, number = submission.version.model, submission.version.version
        history = installation.history(model)
        audit_id = enqueue(installation, submission, history, again=again, reason=reason)
    if audit_id in history.seals:
        warn("This version has been audited already; --again audits it anew.")
    else:
        with one_off_runner(installation, ProgressBars()) as runner:
            runner.audit(model, number, audit_id)
        history = installation.history(model)
    drain_outbox(installation)
    if (decision := history.decision(audit_id)) is None:
        raise ServiceError("Another process audited this version first, or refused it.\nRun the command again.")
    if why := obstacle(installation.history(model), decision, accounts=any_accounts(installation)):
        warn(f"It is not cleared for release: {why}. `vigil status` says what to do.")
    if trouble := try_alias(installation, model):
        warn(trouble)
    if version.startswith(IN_REGISTRY):
        tag_verdict(
            installation,
            next(each for each in installation.registry.versions(model) if each.version == number),
            decision,
        )
    if as_json:
        say_json(report(installation, history, decision))
    else:
        show_decision(installation, decision)
    raise Judged(decision)


@commands.command()
def watch(
    once: Annotated[bool, typer.Option("--once", help="Stop when every version has been dealt with.")] = False,
    every: Annotated[float, typer.Option(min=0.1, metavar="SECONDS", help="The pause between polls.")] = 15,
) -> None:
    """Audit each new version in the registry, oldest first."""
    from flows.orchestration import Orchestrator, deployment_of, dispatcher_for
    from vigil.cli.progress import ProgressBars
    from vigil.integrity.anchors import anchor_ledger
    from vigil.service.polling import Watcher

    installation = open_installation()
    with Orchestrator(installation, ProgressBars()) as runner:
        deployment = deployment_of(installation)
        run_audit = dispatcher_for(installation, deployment) if deployment else runner.audit
        watcher = Watcher(installation, run_audit, patient=not once, reminding=once)
        if once:
            while (complete := poll(installation, watcher)) and watcher.waiting:
                time.sleep(min(every, 2))
            raise typer.Exit(0 if complete else CRASH)
        say("Watching the registry. Stop with Ctrl-C.")
        while True:
            try:
                poll(installation, watcher)
                anchor_ledger(installation)
            except ServiceError as error:
                explain(error)
            if runner.server_died:  # Prefect keeps the first address that it is given, so no other can take its place
                raise ServiceError("Prefect's temporary server has stopped.\nRun the command again.")
            time.sleep(every)


def poll(installation: "Installation", watcher: "Watcher") -> bool:
    """Report one poll as it goes, and say whether every version was dealt with."""
    from flows.alerts.incidents import in_words
    from vigil.cli.results import show_verdict

    complete = True
    try:
        for result in watcher.poll():
            listing, error = result.listing, result.error
            complete &= result.dealt_with
            if result.decision:
                show_verdict(result.decision)
                for name, why in result.decision.assessment.invalid.items():
                    warn(f"The {name} audit is invalid: {why}.")
            elif error:
                warn(f"{listing.model} version {listing.version} needs attention. {in_words(error)}")
    finally:
        drain_outbox(installation)
    return complete
