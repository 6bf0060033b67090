"""Marking in the registry which version is cleared for release."""

import time
from functools import lru_cache

from compliance.history import History
from compliance.signatures import obstacle
from evidence.errors import InputError, VigilError
from flows.steps import runs
from flows.steps.accounts import any_accounts
from flows.steps.lookup import standing
from flows.steps.site import Site
from registry.base import Listing

_RECHECK = 3600
"""Seconds after which the bytes of a version that looks the same are hashed again."""


def point_alias(site: Site, model: str) -> None:
    """Put the plan's `release.alias` on the latest version that is cleared, or on none. It can be repeated."""
    if not _alias(site.history(model)):
        return
    # Without the lease, a poll that began before a rejection could put the alias back after it.
    with site.leases.hold(f"alias {model}"):
        history, listings = site.history(model), site.listings(model)
        if not (alias := _alias(history)):
            return
        if cleared := next((each for each in reversed(listings) if _is_cleared(site, history, each)), None):
            if alias not in cleared.aliases:
                site.registry.set_alias(cleared, alias)
            return
        for listing in listings:
            if alias in listing.aliases:
                site.registry.remove_alias(listing, alias)


def try_alias(site: Site, model: str) -> str | None:
    """For after work that stands whatever becomes of the alias. The result is a warning."""
    try:
        point_alias(site, model)
    except VigilError as error:
        return f"The release alias may be out of date until the watcher can set it. {error}"
    return None


def _alias(history: History) -> str | None:
    return history.approvals[-1].plan.release.alias if history.approvals else None


def _is_cleared(site: Site, history: History, listing: Listing) -> bool:
    decision = history.latest(listing.version)
    if decision is None or decision.verdict != "pass" or obstacle(history, decision, accounts=any_accounts(site)):
        return False
    with site.database.reading() as connection:
        begun = [run.audit for run in runs.under_way(connection, model=history.model)]
    try:
        state = (decision.audit, listing.stamp, *begun, time.monotonic() // _RECHECK)
        return _passes(site, history.model, listing.version, state)
    except InputError:  # its bytes have changed since, or its dossier is not filed
        return False


@lru_cache(maxsize=1024)
def _passes(site: Site, model: str, version: str, state: tuple[object, ...]) -> bool:
    """This fetches the model, which is too much for every poll, so the answer is kept while `state` lasts."""
    return standing(site, site.history(model), version).verdict == "pass"
