"""Getting started, and checking and approving plans."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vigil.cli.console import open_site, plain, say, say_table, warn
from vigil.cli.signing import ask_password

if TYPE_CHECKING:
    from flows.steps.approve import CheckedPlan

commands = typer.Typer()
plan = typer.Typer(help="Check and approve change-control plans.", no_args_is_help=True)
commands.add_typer(plan, name="plan")

PlanFile = Annotated[Path, typer.Argument(metavar="PLAN", help="The plan's YAML file.")]


@commands.command()
def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Then open the portal on it, with a one-time login.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The portal's port.", show_default="a free one")] = 0,
) -> None:
    """Tell the whole story in ./vigil-demo, with no key and no network."""
    from vigil.demo.story import open_portal, tell

    site = tell(Path("vigil-demo").absolute())
    if serve:
        open_portal(site, port)


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write plan.yaml and version.yaml.")] = Path(),
    model: Annotated[str, typer.Option(help="The model's name.")] = "my-model",
    data: Annotated[Path | None, typer.Option(help="A tabular model's test data.")] = None,
    label: Annotated[str | None, typer.Option(help="The column that holds the true outcome.")] = None,
    endpoint: Annotated[str | None, typer.Option(help="A chat model's OpenAI-compatible address.")] = None,
) -> None:
    """Write a commented plan and version file to start from."""
    from vigil.starter import write_starter

    written = write_starter(folder, model, data=data, label=label, endpoint=endpoint)
    for path in written:
        say(f"Wrote {path}")
    say(f"Edit both, then run `vigil plan check {written[0]}`.")


@plan.command()
def check(file: PlanFile) -> None:
    """Check a plan and its files. Changes nothing."""
    checked = _check(file)
    say(f"The plan for {checked.plan.model} can be approved.")


@plan.command()
def approve(file: PlanFile, by: Annotated[str, typer.Option(metavar="NAME", help="Who approves it.")]) -> None:
    """Check a plan, and freeze it as its model's current one. Once accounts exist, this is an officer's signature."""
    from flows.steps import proposals
    from flows.steps.accounts import any_accounts
    from flows.steps.approve import approve, freeze

    checked, site = _check(file), open_site()
    if any_accounts(site):
        proposal = proposals.matching(site, freeze(site, checked, by))
        approval = proposals.accept(site, proposal.id, username=by, password=ask_password(by))
    else:
        approval = approve(site, checked, by)
    say(f"Approved plan {approval.number} for {checked.plan.model} (SHA-256 {approval.digest}).")


@plan.command()
def submit(file: PlanFile, by: Annotated[str, typer.Option(metavar="USER", help="The author's username.")]) -> None:
    """Check a plan, sign it as its author, and put it before the officers for approval."""
    from flows.steps import proposals
    from flows.steps.approve import freeze

    checked, site = _check(file), open_site()
    draft = freeze(site, checked, by)
    proposal = proposals.submit(site, draft, checked.warnings, username=by, password=ask_password(by))
    say(f"Submitted. An officer can approve it at {site.settings.public_url or ''}/proposals/{proposal.id}")


def _check(file: Path) -> "CheckedPlan":
    from flows.steps.approve import check_plan

    checked = check_plan(file)
    exams = checked.exams
    rows = [[name, len({slot.item for slot in exam.slots}), len(exam.slots)] for name, exam in exams.items()]
    columns = ["Audit", "Items", "Observations"]
    if checked.plan.kind == "chat":
        columns += ["Calls, at most", "Tokens, roughly"]
        rows = [[*row, exam.calls, round(exam.tokens, -2)] for row, exam in zip(rows, exams.values(), strict=True)]
        rows.append(
            ["in all", "", "", sum(e.calls for e in exams.values()), sum(round(e.tokens, -2) for e in exams.values())]
        )
    say_table(columns, ([f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows))
    for warning in checked.warnings:
        warn(plain("Warning: ", "bold yellow"), warning)
    return checked
