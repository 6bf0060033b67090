"""Checking, trying and approving plans."""

import gc
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evidence.errors import InputError, VigilError
from vigil.cli.console import outcome, plain, say, say_json, show_warnings
from vigil.cli.installation import open_installation, password_of
from vigil.cli.options import AsJson, Submitted
from vigil.cli.plan_review import show_review
from vigil.cli.result_files import Judged, Junit, Markdown, WritesResult

if TYPE_CHECKING:
    from compliance.power.records import PlanningAssumptions
    from vigil.plans.approve import CheckedPlan
    from vigil.plans.design import Design

commands = typer.Typer()
plan = typer.Typer(help="Check, try and approve change-control plans.", no_args_is_help=True)
commands.add_typer(plan, name="plan")

PlanFile = Annotated[Path, typer.Argument(metavar="PLAN", help="The plan's YAML file.")]
Reason = Annotated[str | None, typer.Option(help="Why the plan in force is amended; printed in every later dossier.")]


def _assumption(text: str, default: str, metavar: str = "SHARE") -> Any:
    return typer.Option(help=text, show_default=default, metavar=metavar, rich_help_panel="Planning assumptions")


Expect = Annotated[
    list[str] | None, _assumption("A metric's true value.", "that of the last version to pass", "METRIC=VALUE")
]
Flips = Annotated[float | None, _assumption("The answers that flip each way between equally good versions.", "0.10")]
Correlation = Annotated[float | None, _assumption("Of two versions' scores.", "0.90", "NUMBER")]
Alike = Annotated[float | None, _assumption("The correlation of one patient's or cluster's results.", "0.50", "NUMBER")]
Power = Annotated[float | None, _assumption("The power that the items needed are to give.", "0.80")]
Rows = Annotated[int | None, _assumption("The rows in one monitoring window.", "from field.volume, or 1000", "NUMBER")]
Prevalence = Annotated[float | None, _assumption("The share of those with the outcome.", "the test data's, or 0.10")]


@plan.command()
def check(
    file: PlanFile,
    expect: Expect = None,
    flips: Flips = None,
    correlation: Correlation = None,
    alike: Alike = None,
    power: Power = None,
    rows: Rows = None,
    prevalence: Prevalence = None,
) -> None:
    """Check a plan and its files, and give each criterion's power. Changes nothing."""
    from evidence.settings import Settings
    from vigil.plans.design import assume, peek_amended_classes

    assumed = assume(
        expect or [], flips=flips, correlation=correlation, alike=alike, power=power, rows=rows, prevalence=prevalence
    )
    checked, design = _review(file, assumed)
    if design.amendment:
        peek_amended_classes(Settings.from_environment(), checked)
    say(f"The plan for {checked.plan.model} can be approved.")


@plan.command("try", cls=WritesResult)
def try_draft(
    file: PlanFile,
    version: Submitted,
    as_json: AsJson = False,
    to: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the unsealed report.")] = Path(),
    junit: Junit = None,
    markdown: Markdown = None,
) -> None:
    """Run a draft plan on a version, for development. A trial decides nothing."""
    from flows.pipeline.intake import fetch
    from vigil.cli.progress import ProgressBars
    from vigil.cli.results import report, show_findings
    from vigil.plans.approve import check_plan
    from vigil.plans.trial import try_plan

    checked, installation = check_plan(file), open_installation()
    show_warnings(*checked.warnings)
    with fetch(installation, version) as submission:
        tried = try_plan(installation, checked, submission, to, ProgressBars())
    decision = tried.decision
    if as_json:
        found = report(installation, installation.history(checked.plan.model), decision)
        say_json(found | {"trial": True, "plan": None, "dossier": str(tried.report)})
    else:
        show_findings(decision, checked.plan)
        name = plain(f"Trial of {decision.version.model} version {decision.version.version}: ", "bold")
        say(name, outcome(decision.verdict), ". A trial decides nothing.")
        say(f"Unsealed report: {tried.report}")
    raise Judged(decision)


@plan.command()
def approve(
    file: PlanFile, by: Annotated[str, typer.Option(metavar="NAME", help="Who approves it.")], reason: Reason = None
) -> None:
    """Check a plan, and freeze it as its model's current one. Once accounts exist, this is an officer's signature."""
    from flows.people import any_accounts
    from vigil.plans import proposals
    from vigil.plans.approve import approve, freeze

    (checked, design), installation = _review(file), open_installation()
    if any_accounts(installation):
        draft = freeze(installation, checked, by, reason)
        proposal = proposals.matching(installation, draft)
        if draft.reason not in {None, proposal.draft.reason}:
            raise InputError("--reason", "the author signed this plan with another reason", "Leave --reason out.")
        if proposal.draft.reason:
            say(f"The reason given by {proposal.name}: {proposal.draft.reason}")
        with password_of(installation, by) as password:
            approval = proposals.accept(installation, proposal.id, username=by, password=password)
    else:
        approval = approve(installation, checked, by, reason)
    if design.amendment and design.amendment.differences and not approval.reason:
        show_warnings("This amendment has no --reason. Every later dossier will say that none was given.")
    say(f"Approved plan {approval.number} for {checked.plan.model} (SHA-256 {approval.digest}).")


@plan.command()
def submit(
    file: PlanFile,
    by: Annotated[str, typer.Option(metavar="USER", help="The author's username.")],
    reason: Reason = None,
    expect: Expect = None,
    flips: Flips = None,
    correlation: Correlation = None,
    alike: Alike = None,
    power: Power = None,
    rows: Rows = None,
    prevalence: Prevalence = None,
) -> None:
    """Check a plan, sign it as its author, and put it before the officers for approval."""
    from flows.alerts.delivery import portal_address
    from vigil.plans import proposals
    from vigil.plans.approve import freeze
    from vigil.plans.design import assume

    assumed = assume(
        expect or [], flips=flips, correlation=correlation, alike=alike, power=power, rows=rows, prevalence=prevalence
    )
    (checked, design), installation = _review(file, assumed), open_installation()
    draft, warnings = freeze(installation, checked, by, reason), (*checked.warnings, *design.warnings)
    proposals.check_reason(draft)  # before the password is asked for
    with password_of(installation, by) as password:
        proposal = proposals.submit(installation, draft, warnings, design.outlook, username=by, password=password)
    say(f"Submitted. An officer can approve it at {portal_address(installation) or ''}/proposals/{proposal.id}")


def _review(file: Path, assumed: "PlanningAssumptions | None" = None) -> tuple["CheckedPlan", "Design"]:
    from compliance.records.history import History
    from evidence.settings import Settings
    from vigil.plans.approve import check_plan
    from vigil.plans.design import assume, peek_history, review

    gc.set_threshold(100_000)  # a large test set is many small objects, which the default scans again and again
    checked, assumed = check_plan(file), assumed or assume([])
    try:
        design = review(checked, peek_history(Settings.from_environment(), checked.plan.model), assumed)
    except VigilError as error:  # a plan can be checked where the ledger is out of reach
        design = replace(review(checked, History(checked.plan.model), assumed), reuse=())
        why = str(error).partition("\n")[0]
        show_warnings(f"The ledger was not read, so earlier plans and uses of the test cases are not shown. {why}")
    show_review(checked, design)
    return checked, design
