"""The installation that a command works on, and what it is owed when the command ends."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from vigil.cli.console import warn

if TYPE_CHECKING:
    from flows.steps.site import Site

_ending: ContextVar[ExitStack | None] = ContextVar("ending", default=None)


@contextmanager
def one_command() -> Iterator[None]:
    """However a command ends, what it added to the ledger is then anchored in the vault."""
    with ExitStack() as ending:
        ending.callback(_ending.reset, _ending.set(ending))
        yield


def open_site() -> "Site":
    from flows.steps.custody.anchors import anchoring
    from flows.steps.site import Site

    if not gc.get_freeze_count():
        gc.freeze()  # what is imported stays, and collecting it at exit would take a quarter of `vigil status`
    site = Site()
    if ending := _ending.get():
        ending.enter_context(anchoring(site, warn))
    return site


def drain_outbox(site: "Site") -> None:
    from flows.steps.follow_up.delivery import deliver_alerts, of_unheard, unheard

    for undelivered in deliver_alerts(site):
        warn(undelivered)
    with site.database.reading() as connection:
        if count := len(unheard(connection, site.settings)):
            warn(f"{of_unheard(count, site.settings)} Tell whoever must know; `vigil alerts` shows what is waiting.")
