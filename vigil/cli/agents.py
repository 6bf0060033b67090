"""Choosing an agent to be the second auditor, and reading what one did."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evidence.errors import InputError
from vigil.cli.console import plain, say, say_json, say_table, warn
from vigil.cli.installation import open_installation
from vigil.cli.options import AsJson, AuditId

if TYPE_CHECKING:
    from vigil.agent_bench.summary import AgentSummary

commands = typer.Typer()
agent = typer.Typer(help="An agent as second auditor.", no_args_is_help=True)
commands.add_typer(agent, name="agent")


@agent.command()
def bench(
    file: Annotated[Path | None, typer.Argument(metavar="[BENCH.yaml]", help="Agents, prices and models.")] = None,
    url: Annotated[str | None, typer.Option(help="In place of a file: the agents' endpoint.")] = None,
    name: Annotated[list[str] | None, typer.Option(help="An agent at that endpoint; may be repeated.")] = None,
    api_key_env: Annotated[str | None, typer.Option(metavar="VARIABLE", help="Holds that endpoint's key.")] = None,
    model: Annotated[list[str] | None, typer.Option(help="Only this model; may be repeated.")] = None,
    runs: Annotated[int | None, typer.Option(min=1, max=100, help="For each agent and model (3).")] = None,
    turns: Annotated[int | None, typer.Option(min=1, max=500, help="The most in one run (40).")] = None,
    guarded: Annotated[bool, typer.Option("--guarded", help="Point out a missing or inconsistent report.")] = False,
    chart: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Also draw the chart to a file.")] = None,
    keep: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder for code and transcripts.")] = None,
    as_json: AsJson = False,
) -> None:
    """Have each agent audit each model several times, and compare the agents."""
    from evidence.data.files import write_new
    from vigil.agent_bench.bench import read_bench, run_bench
    from vigil.agent_bench.summary import chart_of, summaries_of

    # Before any call is paid for.
    if chart and (chart.suffix.lower() != ".svg" or chart.exists() or not chart.parent.is_dir()):
        raise InputError(str(chart), "the chart cannot be written here", "Name a new .svg file in an existing folder.")
    if (bool(file), bool(url), bool(name)) not in {(True, False, False), (False, True, True)} or (file and api_key_env):
        raise InputError("vigil agent bench", "the agents are named one way", "Give a file, or --url with --name.")
    flags = {"agents": [{"url": url, "name": each} for each in name or ()]}
    flags["endpoints"] = [{"url": url, "api_key_env": api_key_env}]
    changes = {key: value for key, value in {"runs": runs, "turns": turns, "guarded": guarded}.items() if value}
    setup = read_bench(file or flags, model or ()).model_copy(update=changes)
    trials = []
    for trial in run_bench(setup, file.parent if file else Path(), keep):
        trials.append(trial)
        warn(f"{trial.agent}, {trial.model}, run {trial.number}: {trial.ending}", trial.detail and f" ({trial.detail})")
    summaries = summaries_of(setup, trials)
    if as_json:
        say_json({"agents": list(map(asdict, summaries)), "runs": list(map(asdict, trials))})
    else:
        _show(summaries)
    if chart:
        write_new(chart, chart_of(summaries))


@agent.command()
def show(
    audit: AuditId,
    code: Annotated[bool, typer.Option("--code", help="Print its commands and files, not the transcript.")] = False,
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="Save both, as the dossier hashed them.")] = None,
) -> None:
    """Print the agent's transcript or code from the workspace. Either may show patients' rows."""
    from vigil.agent_bench.artifacts import read_artifacts, save_artifacts

    artifacts = read_artifacts(open_installation(), audit)
    if to:
        save_artifacts(artifacts, to)
        say(f"Saved in {to}. These files may show patients' rows.")
    elif code:
        written = json.loads(artifacts["code"])
        commands_run = {f"command {number}": text for number, text in enumerate(written["commands"], 1)}
        for heading, text in (*commands_run.items(), *written["files"].items()):
            _section(heading, text)
    else:
        for turn in json.loads(artifacts["transcript"])["turns"]:
            calls = [f"{call['name']} {call['arguments']}" for call in turn.get("calls", ())]
            _section(turn["role"], "\n".join(filter(None, [turn.get("content"), *calls])))


def _section(heading: str, text: str) -> None:
    # Indented, so that the agent's words cannot pass for a heading.
    say(plain(heading, "bold"), "".join(f"\n    {line}" for line in text.expandtabs(4).split("\n")))


def _show(summaries: "list[AgentSummary]") -> None:
    def cells(each: "AgentSummary") -> list[str]:
        rate = each.completion
        filled = round(10 * rate.value) if rate else 0
        return [
            each.agent,
            f"{each.completed} of {each.runs}",
            f"{'█' * filled}{'·' * (10 - filled)} {rate.value:.0%} ({rate.low:.0%} to {rate.high:.0%})"
            if rate
            else "–",
            f"{each.full_marks} of {each.runs}",
            "–" if each.mean_mark is None else f"{each.mean_mark:.2f}",
            "–" if each.mean_turns is None else f"{each.mean_turns:.1f}",
            f"{'about ' * each.estimated}{each.tokens_in:,} / {each.tokens_out:,}",
            "–" if each.cost is None else f"{each.cost:,.2f}",
        ]

    columns = (
        "Agent",
        "Complete",
        "Rate (95% confidence interval)",
        "Full marks",
        "Mark",
        "Turns",
        "Tokens in / out",
        "Cost",
    )
    say_table(columns, map(cells, summaries))
    if failures := [(each.agent, ending, n) for each in summaries for ending, n in each.failures.items()]:
        say()
        say_table(("Agent", "Class of failure", "Runs"), failures)
    say("\nMark and turns are means. A complete run's report is whole and adds up; only its mark says if it is right.")
    if any("not run" in each.failures for each in summaries):
        say("A run that its endpoint or the sandbox cut short is classed as not run, and is in no rate or mean.")
