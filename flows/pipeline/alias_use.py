"""Recording which version the registry's alias marks as in use, and alerting if that one is not cleared."""

from compliance.alerts import notices
from compliance.records.history import History
from evidence.errors import ServiceError
from evidence.stores import outbox
from flows.installation import Installation
from flows.pipeline.in_use import alias_move
from flows.pipeline.status import why_not_cleared


def note_alias(installation: Installation, history: History) -> None:
    """Record that the registry's alias for the version in use has moved, if it has, and alert if it is not cleared."""
    try:
        if (move := alias_move(installation, history)) is None:
            return
        # The version that was in use before vigil first looked was not put there behind its back.
        inherited = not (history.aliased or history.decisions)
        lacking = why_not_cleared(installation, history, move.version) if move.version and not inherited else None
    except ServiceError:  # the watcher says so if the registry is away
        return
    with installation.database.writing() as connection:
        # Another process may have looked since, and what it saw is newer.
        if History.read(connection, history.model).aliased == history.aliased:
            entry = move.append(connection, history.model)
            if lacking:
                notice = notices.of_alias_move(history.model, move, lacking)
                outbox.raise_once(connection, f"release {entry.position}", history.model, notice)
