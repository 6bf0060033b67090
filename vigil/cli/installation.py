"""The installation that a command works on, and what it is owed when the command ends."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from vigil.cli.console import warn

if TYPE_CHECKING:
    from flows.installation import Installation

_ending: ContextVar[ExitStack | None] = ContextVar("ending", default=None)


@contextmanager
def one_command() -> Iterator[None]:
    """The scope of one command. However it ends, what it added to the ledger is then anchored in the vault."""
    with ExitStack() as ending:
        ending.callback(_ending.reset, _ending.set(ending))
        yield


def open_installation() -> "Installation":
    from flows.installation import Installation
    from vigil.integrity.anchors import anchoring

    if not gc.get_freeze_count():
        gc.freeze()  # what is imported stays, and collecting it at exit would take a quarter of `vigil status`
    installation = Installation()
    if ending := _ending.get():
        ending.enter_context(anchoring(installation, warn))
    return installation


def drain_outbox(installation: "Installation") -> None:
    from flows.alerts.delivery import deliver_alerts, of_unheard, unheard

    for undelivered in deliver_alerts(installation):
        warn(undelivered)
    with installation.database.reading() as connection:
        if count := len(unheard(connection, installation.settings)):
            warn(
                f"{of_unheard(count, installation.settings)} "
                "Tell whoever must know; `vigil alerts` shows what is waiting."
            )
