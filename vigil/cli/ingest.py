"""Taking in what a version did in production."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from evidence.errors import InputError
from vigil.cli.console import plain, say, say_json, say_table, warn
from vigil.cli.installation import attributed, open_installation
from vigil.cli.options import AsJson, By, Name, day_given

if TYPE_CHECKING:
    from flows.production_data.catalogue import Receipt

commands = typer.Typer()

_URL = "VIGIL_FIELD_DATABASE_URL"


@commands.command()
def ingest(
    model: Name,
    version: Name,
    by: By,
    file: Annotated[Path | None, typer.Argument(help="CSV, Parquet or Excel.", show_default=False)] = None,
    query: Annotated[str | None, typer.Option(metavar="SQL", help=f"In place of a file; it asks {_URL}.")] = None,
    dates: Annotated[Literal["day-first", "month-first"] | None, typer.Option(help="How to read 01/02/2026.")] = None,
    zone: Annotated[str | None, typer.Option(help="Of times that name none.", show_default="UTC")] = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark, where it is in doubt.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of text that is not UTF-8, such as windows-1252.")] = None,
    events: Annotated[bool, typer.Option("--events", help="The rows are events, as in `monitoring.events`.")] = False,
    through: Annotated[str | None, typer.Option(metavar="DAY", help="The last day whose events are complete.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DAY", help="The first, if the extract has no earlier.")] = None,
    revert: Annotated[bool, typer.Option("--revert", help="Take back events, or an earlier correction.")] = False,
    simulated: Annotated[bool, typer.Option("--simulated", help="The rows were generated; page one says so.")] = False,
    as_json: AsJson = False,
) -> None:
    """Take in predictions (id, time, score and the features), their outcomes (id and the label), both, or events."""
    from evidence.data.documents import Document
    from flows.production_data.ingest import from_file, from_query, ingest
    from flows.production_data.options import Options

    if (file is None) == (query is None):
        raise InputError("vigil ingest", "it takes one source of rows", "Give either a file or `--query`.")
    installation = open_installation()
    url = installation.settings.field_database_url or ""
    if query is not None and not url:
        raise InputError(_URL, "it is not set", "Set it to the SQLAlchemy URL of the database to ask.")
    pieces = from_file(file) if file else from_query(url, query or "", _URL)
    given = {"dates": dates, "zone": zone, "decimal": decimal, "revert": revert, "simulated": simulated}
    of_events = {"events": events, "through": day_given("--through", through), "since": day_given("--since", since)}
    options = Document("vigil ingest", given | of_events | {"encoding": encoding}).read(Options)
    by = attributed(installation, by)
    receipt = ingest(
        installation,
        model,
        version,
        pieces,
        by=by,
        channel="file" if file else "query",
        options=options,
        folder=file.parent if file else Path(),
    )
    if as_json:
        say_json(receipt.model_dump(mode="json"))
    else:
        _show(receipt)
    for note in receipt.notes:
        warn(plain("Note: ", "bold yellow"), note)


def _show(receipt: "Receipt") -> None:
    done = f"Took batch {receipt.batch} of" if receipt.batch else "Nothing new for"
    say(plain(f"{done} {receipt.model} version {receipt.version}.", "bold"), f" Rows read: {receipt.counts.rows:,}")
    for words, count in receipt.counts.in_words().items():
        say(f"  {words}: {count:,}")
    for sentence in receipt.holdings_in_words():
        say(sentence)


@commands.command()
def trace(model: Name, version: Name, row: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Show which batches gave and corrected the outcome of one field row."""
    from flows.production_data.trace import trace

    found = trace(open_installation(), model, version, row.encode(errors="replace").decode())
    if not found.has_prediction:
        say("Its prediction has not arrived.")
    if not found.outcomes:
        say("Its outcome has not arrived.")
        return
    say_table(
        ("Outcome", "Batch", "Time (UTC)", "Sent by", "State"),
        (
            (
                {True: "positive", False: "negative", None: "given"}[step.positive],
                *(step.batch.number, f"{step.batch.at:%Y-%m-%d %H:%M}", step.batch.by),
                step.state,
            )
            for step in found.outcomes
        ),
    )
