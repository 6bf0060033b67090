"""Which of two versions of a model is the earlier."""

import math
import re
from functools import lru_cache

from compliance.records.history import History
from evidence.records.versions import natural_key

Identity = tuple[str, str | None]
"""A version's number and its fingerprint."""

_NUMBERED = re.compile(r"v?[0-9]+([._-][0-9]+)*", re.IGNORECASE)


class VersionOrder:
    """Numbers tell the order. For other names, such as commit hashes, the ledger does.

    A number that comes again with other bytes starts the count anew, as when a registry's model is deleted and
    registered again: whatever follows is later than all that went before.
    """

    def __init__(self, history: History) -> None:
        sightings = [(history.entries[d.audit].position, d.version.version, d.fingerprint) for d in history.decisions]
        sightings += [(each.start, each.version, each.fingerprint or "") for each in history.deployments]
        self._restarts = 0
        self._numbers: set[str] = set()
        self._first: dict[Identity, tuple[int, float]] = {}
        for position, version, fingerprint in sorted(sightings):
            if (identity := (version, fingerprint or None)) not in self._first:
                self._restarts, seen = self._place(identity)
                self._first[identity] = self._restarts, min(seen, position)
                if fingerprint:
                    self._numbers.add(version)

    def precedes(self, first: Identity, second: Identity) -> bool:
        (count, seen), (other_count, other_seen) = self._place(first), self._place(second)
        if count != other_count:
            return count < other_count
        numbers = _number(first[0]), _number(second[0])
        return numbers[0] < numbers[1] if all(numbers) else seen < other_seen

    def _place(self, identity: Identity) -> tuple[int, float]:
        version, fingerprint = identity
        if identity in self._first:
            return self._first[identity]
        if version in self._numbers:
            return self._restarts + bool(fingerprint), math.inf
        return self._first.get((version, None), (self._restarts, math.inf))  # it was in use before it was audited


@lru_cache(maxsize=16384)
def _number(version: str) -> tuple[tuple[int, int, str], ...]:
    return natural_key(version.lstrip("vV")) if _NUMBERED.fullmatch(version) else ()
