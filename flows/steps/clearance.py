"""Marking in the registry which version is cleared for release."""

from contextlib import suppress

from compliance.signatures import obstacle
from evidence.errors import InputError
from flows.steps.accounts import any_accounts
from flows.steps.lookup import standing
from flows.steps.site import Site

__all__ = ["obstacle", "point_alias"]


def point_alias(site: Site, model: str) -> None:
    """Put the plan's `release.alias` on the latest version that is cleared, or on none. It can be repeated."""
    history = site.history(model)
    if not history.approvals or not (alias := history.approvals[-1].plan.release.alias):
        return
    listings, accounts = site.listings(model), any_accounts(site)
    for listing in reversed(listings):
        decision = history.latest(listing.version)
        if decision is None or decision.verdict != "pass" or obstacle(history, decision, accounts=accounts):
            continue
        if alias in listing.aliases:
            return
        with suppress(InputError):  # its bytes have changed since, or its dossier is not filed
            standing(site, history, listing.version)
            site.registry.set_alias(listing, alias)
            return
    for listing in listings:
        if alias in listing.aliases:
            site.registry.remove_alias(listing, alias)
