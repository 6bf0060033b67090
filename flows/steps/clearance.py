"""Marking in the registry which version is cleared for release, and keeping its verdict tags true."""

import time
from functools import lru_cache

from compliance.events import Decision
from compliance.history import History
from compliance.signatures import obstacle
from compliance.standing import as_counted
from evidence.errors import InputError, VigilError
from flows.steps.accounts import any_accounts
from flows.steps.audit import runs
from flows.steps.in_use import with_alias
from flows.steps.site import Site
from flows.steps.status import standing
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
        history = with_alias(site, history)
        if cleared := next((each for each in reversed(listings) if _is_cleared(site, history, each)), None):
            if alias not in cleared.aliases:
                site.registry.set_alias(cleared, alias)
            return
        for listing in listings:
            if alias in listing.aliases:
                site.registry.remove_alias(listing, alias)


def tag_verdict(site: Site, listing: Listing, decision: Decision) -> None:
    dossier = site.vault.location(decision.dossier_key)
    tags = {"vigil.dossier": dossier, "vigil.audit": decision.audit, "vigil.verdict": decision.verdict}
    site.registry.annotate(listing, tags)


def update_tags(site: Site, model: str) -> None:
    """Replace those that a review or another audit has overtaken. The watcher tags only what `watch` still selects."""
    history = site.history(model)
    if not (history.reaudits or any(each.review or each.is_comparison for each in history.decisions)):
        return
    counted = as_counted(history)
    for listing in site.listings(model):
        tagged, latest = history.decision(listing.tags.get("vigil.audit", "")), counted.latest(listing.version)
        overtaken = tagged and latest and tagged.audit != latest.audit and tagged.fingerprint == latest.fingerprint
        if latest and overtaken and (latest.verdict != "pass" or latest.audit in history.seals):
            tag_verdict(site, listing, latest)


def try_alias(site: Site, model: str) -> str | None:
    """For after work that stands whatever becomes of the alias and the tags. The result is a warning."""
    try:
        point_alias(site, model)
    except VigilError as error:
        return f"The release alias may be out of date until the watcher can set it. {error}"
    try:
        update_tags(site, model)
    except VigilError as error:
        return f"The registry's `vigil.verdict` may be out of date. {error}"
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
