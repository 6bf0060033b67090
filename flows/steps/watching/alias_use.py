"""Recording which version the registry's alias marks as in use. A registry keeps no history of its aliases."""

from contextlib import suppress

from compliance.events import AliasSeen
from compliance.history import History
from evidence.errors import ServiceError
from evidence.stores.database import now
from flows.steps.site import Site


def note_alias(site: Site, history: History) -> None:
    """Add an entry if the alias has moved. In doubt the last version stays in use, and its gaps are counted."""
    alias = history.approvals[-1].plan.in_use_alias if history.approvals else None
    listings = []
    with suppress(ServiceError):  # the watcher says so if the registry is away
        listings = site.listings(history.model) if alias else []
    if alias and not listings:
        return
    version = next((each.version for each in listings if alias in each.aliases), None)
    if version == (history.aliased[-1].version if history.aliased else None):
        return
    with site.database.writing() as connection:
        # Another process may have looked since, and what it saw is newer.
        if History.read(connection, history.model).aliased == history.aliased:
            AliasSeen(alias=alias, version=version, at=now()).append(connection, history.model)
