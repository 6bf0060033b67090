"""Where the registry's alias for the version in use points now. A registry keeps no history of its aliases."""

from collections.abc import Sequence
from functools import lru_cache

from compliance.records.events import AliasSeen
from compliance.records.history import History
from evidence.errors import InputError
from evidence.stores.database import now
from flows.installation import Installation
from registry.sources.base import Listing


def alias_move(
    installation: Installation, history: History, listings: Sequence[Listing] | None = None
) -> AliasSeen | None:
    """How the alias has moved since the ledger last noted it, if it has. In doubt the last version stays in use."""
    alias = history.approvals[-1].plan.in_use_alias if history.approvals else None
    last = history.aliased[-1] if history.aliased and history.aliased[-1].version else None
    if listings is None:
        listings = installation.listings(history.model) if alias else []
    marked = next((each for each in listings if alias in each.aliases), None)
    if marked is None:
        # An alias that went with its version was not taken off it: deleting a registry's entry stops no deployment.
        taken_off = last and (alias is None or any(_is_same(installation, last, each) for each in listings))
        return AliasSeen(alias=alias, at=now()) if taken_off else None
    if last and _is_same(installation, last, marked):
        return None
    fingerprint = fingerprint_of(installation, marked)
    return AliasSeen(alias=alias, version=marked.version, fingerprint=fingerprint, stamp=marked.stamp, at=now())


def with_alias(installation: Installation, history: History) -> History:
    """The history as it will be once the alias has been noted, for those who only read."""
    return history.with_use(move) if (move := alias_move(installation, history)) else history


def fingerprint_of(installation: Installation, listing: Listing) -> str | None:
    """The fingerprint of a registry's version, or `None` if it cannot be read."""
    return _fingerprint(installation, listing.model, listing.version, listing.stamp)


def _is_same(installation: Installation, seen: AliasSeen, listing: Listing) -> bool:
    if seen.version != listing.version:
        return False
    return seen.stamp in {None, listing.stamp} or fingerprint_of(installation, listing) in {None, seen.fingerprint}


@lru_cache(maxsize=256)
def _fingerprint(installation: Installation, model: str, version: str, stamp: str) -> str | None:
    """This fetches the model, which is too much for every poll, so the answer is kept while the stamp lasts."""
    try:
        with installation.fetch(Listing(model, version, stamp)) as submission:
            return submission.version.fingerprint
    except InputError:
        return None
