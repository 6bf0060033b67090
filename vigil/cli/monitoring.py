"""Auditing a version in production."""

from datetime import date
from typing import Annotated

import typer

from evidence.errors import InputError
from vigil.cli.console import say, say_json
from vigil.cli.installation import drain_outbox, open_installation
from vigil.cli.options import AsJson, Name
from vigil.cli.result_files import Judged, Junit, Markdown, WritesResult

commands = typer.Typer()


@commands.command(cls=WritesResult)
def monitor(
    model: Name,
    version: Name,
    as_json: AsJson = False,
    until: Annotated[
        str | None, typer.Option(metavar="DAY", help="Replay the window that ended then (YYYY-MM-DD).")
    ] = None,
    junit: Junit = None,
    markdown: Markdown = None,
) -> None:
    """Audit a version's production data, by its plan's `monitoring`. On unchanged data, repeat the day's verdict."""
    try:
        last_day = date.fromisoformat(until) if until else None
    except ValueError:
        raise InputError("--until", "this is not a day", "Write it as YYYY-MM-DD.") from None

    from compliance.gate import wording
    from evidence.stores.database import now
    from flows.orchestration import one_off_runner
    from vigil.cli.progress import ProgressBars
    from vigil.cli.results import report, show_decision

    installation = open_installation()
    try:
        with one_off_runner(installation, ProgressBars()) as runner:
            decision = runner.monitor(model, version, last_day or now().date())
    finally:
        drain_outbox(installation)
    assert decision
    assert decision.look
    if as_json:
        signals = [signal.text for signal in decision.look.signals]
        field = {"window": decision.look.window.model_dump(mode="json"), "signals": signals}
        say_json(report(installation, installation.history(model), decision) | field)
    else:
        say(f"Production data from {decision.look.window}: {wording.about(decision.look.predictions)} rows.")
        for signal in decision.look.signals:
            say(signal.text)
        show_decision(installation, decision)
    raise Judged(decision)
