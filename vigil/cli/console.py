"""Writing to the terminal. Names and replies are always text: never Rich markup, never escape codes."""

import gc
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evidence.errors import InputError

if TYPE_CHECKING:
    from flows.steps.site import Site

CRASH, BAD_INPUT, UNSOUND = 1, 2, 3
EXIT_CODES = {"pass": 0, "fail": 3, "inconclusive": 4, "invalid": 5}

_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow", "invalid": "bold magenta"}

_ending: ContextVar[ExitStack | None] = ContextVar("ending", default=None)


@contextmanager
def one_command() -> Iterator[None]:
    """However a command ends, what it added to the ledger is then anchored in the vault."""
    with ExitStack() as ending:
        ending.callback(_ending.reset, _ending.set(ending))
        yield


def open_site() -> "Site":
    from flows.steps.anchors import anchoring
    from flows.steps.site import Site

    if not gc.get_freeze_count():
        gc.freeze()  # what is imported stays, and collecting it at exit would take a quarter of `vigil status`
    site = Site()
    if ending := _ending.get():
        ending.enter_context(anchoring(site, warn))
    return site


def plain(text: object, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in str(text)), style)


def outcome(words: str) -> Text:
    return plain(words, _STYLES.get(words, "dim"))


def say(*parts: str | Text) -> None:
    _print(Console(), parts)


def warn(*parts: str | Text) -> None:
    _print(Console(stderr=True), parts)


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


def _quoted(found: str | None) -> str:
    """A refused value may be patient data, and output that goes to no terminal is some pipeline's or cron's log."""
    if found is None:
        return ""
    if sys.stderr.isatty() or os.environ.get("VIGIL_DEBUG"):
        return f" (found {found[:80]!r})"
    return " (a terminal, or VIGIL_DEBUG=1, shows the value)"


def _print(console: Console, parts: Sequence[str | Text]) -> None:
    console.print(Text.assemble(*(part if isinstance(part, Text) else plain(part) for part in parts)), soft_wrap=True)
