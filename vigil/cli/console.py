"""Writing to the terminal. Names and replies are always text: never Rich markup, never escape codes."""

import json
import os
import sys
from collections.abc import Iterable, Sequence

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evidence.errors import InputError

CRASH, BAD_INPUT, UNSOUND = 1, 2, 3
EXIT_CODES = {"pass": 0, "fail": 3, "inconclusive": 4, "invalid": 5}

_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow", "invalid": "bold magenta"}


def plain(text: object, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in str(text)), style)


def outcome(words: str) -> Text:
    return plain(words, _STYLES.get(words, "dim"))


def say(*parts: str | Text) -> None:
    _print(Console(), parts)


def warn(*parts: str | Text) -> None:
    _print(Console(stderr=True), parts)


def show_warnings(*warnings: str) -> None:
    for warning in warnings:
        warn(plain("Warning: ", "bold yellow"), warning)


def say_json(value: object) -> None:
    sys.stdout.write(json.dumps(value, indent=2, allow_nan=False) + "\n")


def explain(error: Exception) -> None:
    if isinstance(error, InputError):
        warn(plain("Error: ", "bold red"), f"{error.place}: {error.cause}{_quoted(error.found)}\n{error.remedy}")
    else:
        warn(plain("Error: ", "bold red"), str(error))


def say_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    # A log has no width to fit, and an id folded over two lines cannot be searched for.
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def stop_if_unsound(problems: Sequence[str]) -> None:
    if problems:
        say(plain("Not sound.", "bold red"))
        for problem in problems:
            say(f"- {problem}")
        raise typer.Exit(UNSOUND)


def _quoted(found: str | None) -> str:
    """A refused value may be patient data, and output that goes to no terminal is some pipeline's or cron's log."""
    if found is None:
        return ""
    if sys.stderr.isatty() or os.environ.get("VIGIL_DEBUG"):
        return f" (found {found[:80]!r})"
    return " (a terminal, or VIGIL_DEBUG=1, shows the value)"


def _print(console: Console, parts: Sequence[str | Text]) -> None:
    console.print(Text.assemble(*(part if isinstance(part, Text) else plain(part) for part in parts)), soft_wrap=True)
