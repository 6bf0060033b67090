"""Documents, periodic reports, and the plans' schedules."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vigil.cli.console import say, say_json, say_table
from vigil.cli.installation import attributed, drain_outbox, open_installation
from vigil.cli.options import AsJson, By, Name

if TYPE_CHECKING:
    from compliance.records.events import ReportSeal
    from flows.installation import Installation

commands = typer.Typer()


@commands.command()
def document(
    model: Name,
    kind: Annotated[str, typer.Argument(help="change-plan, change-record or model-card.")],
    by: By,
    about: Annotated[
        str | None, typer.Option(metavar="NAME", help="The plan's number, or the version.", show_default="the latest")
    ] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Copy it into this folder, in each of its forms.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Seal and file a document made from the record. If nothing has changed, it is the one that was filed before."""
    from vigil.documents import write_document
    from vigil.queries.documents import DocumentRow

    installation = open_installation()
    filed = write_document(installation, model, kind, about, by=attributed(installation, by))
    place, copies = installation.vault.location(filed.file.key), _copy(installation, filed, to) if to else []
    if as_json:
        say_json(DocumentRow.of(filed, latest=filed).model_dump(mode="json") | {"file": place, "copies": copies})
    else:
        said = f"{filed.title}: {model}, {filed.about}. {filed.headline}."
        say("\n".join([said, f"Document {filed.report}: {place}", *copies]))


@commands.command()
def documents(
    model: Name,
    download: Annotated[Path | None, typer.Option(metavar="DIR", help="Copy them all, in each of their forms.")] = None,
) -> None:
    """List a model's documents and periodic reports, oldest first."""
    from flows.lookup import known_history
    from vigil.queries.documents import documents

    installation = open_installation()
    history = known_history(installation, model)
    rows = (
        (each.document, each.kind, each.subject, each.headline, each.superseded_by or "")
        for each in reversed(documents(history))
    )
    say_table(("Document", "Kind", "About", "It says", "Superseded by"), rows)
    if download:
        for each in history.documents:
            say("\n".join(_copy(installation, each, download)))


def _copy(installation: "Installation", filed: "ReportSeal", folder: Path) -> list[str]:
    from evidence.data.files import write_copy
    from flows.documents import fetch, forms_of

    files = [fetch(installation, filed, form) for form in forms_of(filed)]
    for name, data in files:
        write_copy(folder / name, data)
    return [str(folder / name) for name, _ in files]


@commands.command()
def report(
    model: Name,
    since: Annotated[str, typer.Option("--from", metavar="DAY", help="The first day, as YYYY-MM-DD in UTC.")],
    until: Annotated[str, typer.Option("--to", metavar="DAY", help="The last day.")],
    by: By,
    as_json: AsJson = False,
) -> None:
    """Seal and file a report on a period's versions, monitoring trends, follow-up cases and gaps in monitoring."""
    from flows.periodic.report import period_of, write_report
    from vigil.queries.models import ReportRow

    installation = open_installation()
    filed = write_report(installation, model, period_of(since, until), by=attributed(installation, by))
    place = installation.vault.location(filed.file.key)
    if as_json:
        say_json(ReportRow.of(filed).model_dump(mode="json") | {"file": place})
    else:
        say(f"{model}, {filed.period}. {filed.headline}.\nReport {filed.report}: {place}")


@commands.command()
def reports(
    model: Name,
    download: Annotated[Path | None, typer.Option(metavar="DIR", help="Copy them all, as PDF and Word files.")] = None,
) -> None:
    """List a model's periodic reports, oldest first."""
    from flows.lookup import known_history

    installation = open_installation()
    history = known_history(installation, model)
    rows = ((each.report, each.about, each.by or "the schedule", each.headline) for each in history.reports)
    say_table(("Report", "Period", "For", "Monitoring"), rows)
    if download:
        for each in history.reports:
            say("\n".join(_copy(installation, each, download)))


@commands.command()
def due() -> None:
    """Do the monitoring, erasures, probes, re-audits and reports that are due. `vigil serve` does so by itself."""
    from flows.jobs import each_in_turn
    from flows.orchestration import Orchestrator
    from vigil.cli.progress import ProgressBars
    from vigil.integrity.anchors import anchor_ledger
    from vigil.service.jobs import plan_jobs

    installation = open_installation()
    try:
        with Orchestrator(installation, ProgressBars()) as runner:
            each_in_turn([*(job.work for job in plan_jobs(runner)), anchor_ledger], lambda work: work(installation))
    finally:
        drain_outbox(installation)
    say("Nothing more is due. `vigil history`, also with --field, and `vigil reports` list what was done.")
