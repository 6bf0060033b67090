"""Notes in the vault of where the ledger ended. A hash chain shows every change but the loss of its own end."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime

from evidence.errors import ServiceError, VigilError
from evidence.stores import ledger
from evidence.stores.ledger import Entry
from flows.installation import Installation

FOLDER = "ledger.heads/"
FORMAT = 1

# The name says it all, so that one listing checks any number of them.
_NAME = re.compile(rf"{re.escape(FOLDER)}(?P<position>[0-9]{{12}})-(?P<hash>[0-9a-f]{{64}})\.v{FORMAT}\.json")


def anchor_ledger(installation: Installation, *, until: datetime | None = None) -> None:
    """Note the last entry, which vouches for all before it. `until` also lengthens the lock on a note that exists."""
    if (head := _head(installation)) is None:
        return
    key = f"{FOLDER}{head.position:012}-{head.hash}.v{FORMAT}.json"
    if until or not installation.vault.exists(key):
        _check_ownership(installation)
        note = json.dumps({"format": FORMAT, "position": head.position, "hash": head.hash, "time": head.time})
        installation.vault.put(key, note.encode(), retain_until=max(filter(None, (until, installation.retain_until()))))


@contextmanager
def anchoring(installation: Installation, warn: Callable[[str], None]) -> Iterator[None]:
    """Anchor the ledger if it grows meanwhile. A store that is away undoes nothing: the next anchor makes up for it."""
    before = _head(installation)
    try:
        yield
    finally:
        grown = False
        with suppress(VigilError):
            grown = _head(installation) != before
        try:
            if grown:
                anchor_ledger(installation)
        except VigilError as error:
            warn(f"The ledger's new end is not yet noted in the vault; `vigil due` or the service will do it. {error}")


def lost_ends(keys: Iterable[str], entries: Sequence[Entry]) -> list[str]:
    """What the anchors among a vault's keys say against an unbroken chain."""
    hashes = {entry.position: entry.hash for entry in entries}
    anchors = [(int(found["position"]), found["hash"]) for found in map(_NAME.fullmatch, keys) if found]
    unmatched = [position for position, hashed in anchors if hashes.get(position) != hashed]
    problems = []
    if replaced := [position for position in unmatched if position in hashes]:
        problems.append(
            f"The vault knows another entry {min(replaced)} than the ledger's; "
            "the ledger was cut off and carried on, or another ledger has used this vault."
        )
    if (reached := max(unmatched, default=0)) > len(entries):
        problems.append(
            f"The ledger ends at entry {len(entries)}, but the vault knows of entry {reached}; its end was cut off."
        )
    return problems


def _check_ownership(installation: Installation) -> None:
    """An anchor cannot be taken back. One from a mistaken database would have the true ledger reported cut for good."""
    if first := next(filter(None, map(_NAME.fullmatch, installation.vault.keys(FOLDER))), None):
        with installation.database.reading() as connection:
            if not any(ledger.entries(connection, hash=first["hash"])):
                remedy = "Check VIGIL_DATABASE_URL and VIGIL_VAULT_URL, and run `vigil ledger verify`."
                raise ServiceError(f"The vault's first anchor is not of this ledger.\n{remedy}")


def _head(installation: Installation) -> Entry | None:
    with installation.database.reading() as connection:
        return ledger.last(connection)
