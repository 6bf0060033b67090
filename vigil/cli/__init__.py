"""The `vigil` command. Only this package prints or exits.

Each command imports what it needs when it runs, so that `--help`, `status` and `history` stay quick.
"""

import atexit
import gc
import io
import os
import sys
import traceback
from importlib.metadata import version
from typing import Annotated

import typer

from evidence.errors import CrashError, InputError, VigilError, full_disk_explained
from vigil.cli import (
    accounts,
    agents,
    auditing,
    dossiers,
    findings,
    follow_up,
    ingest,
    integrity,
    judges,
    monitoring,
    operating,
    periodic,
    plans,
    profiles,
    versions,
)
from vigil.cli.console import BAD_INPUT, CRASH, explain, say, warn
from vigil.cli.installation import one_command

app = typer.Typer(
    help="Audit each new version of a clinical model against an approved plan, and file a sealed dossier.",
    epilog="Exit codes: 0 pass, 1 crash, 2 bad input, 3 fail, 4 inconclusive, 5 invalid.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (
    operating,
    plans,
    auditing,
    follow_up,
    versions,
    ingest,
    monitoring,
    findings,
    dossiers,
    integrity,
    accounts,
    judges,
    agents,
    profiles,
    periodic,
):
    app.add_typer(group.commands)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"vigil {version('clinical-vigil')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    # By default the collector keeps rescanning the libraries' many objects, which costs a fifth of an audit's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # and walking through them once more at exit would take a second
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale lacks must not cost the exit code
    try:
        with full_disk_explained(), one_command():
            app(arguments, prog_name="vigil")
    except VigilError as error:
        explain(error)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else CRASH)
    except Exception as error:
        if os.environ.get("VIGIL_DEBUG"):
            raise
        cause = error.__cause__ if isinstance(error, CrashError) and error.__cause__ else error
        warn("".join(traceback.format_tb(cause.__traceback__)).rstrip())
        warn(f"vigil crashed with {type(cause).__name__}. An unfinished audit resumes when it is run again.")
        warn("The message is left out, as it may quote patient data; VIGIL_DEBUG=1 shows it.")
        sys.exit(CRASH)
