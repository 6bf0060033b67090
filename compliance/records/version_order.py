"""Which of two versions of a model is the earlier."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache

from compliance.records.history import History
from compliance.records.snapshot import once
from evidence.records.versions import natural_key

Identity = tuple[str, str | None]
"""A version's number and its fingerprint."""
_Number = tuple[tuple[int, int, str], ...]
_Place = tuple[int, float, _Number]
"""How often the count had started anew, where in the ledger the version was first seen, and its number."""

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
        self._first: dict[Identity, _Place] = {}
        for position, version, fingerprint in sorted(sightings):
            if (identity := (version, fingerprint or None)) not in self._first:
                self._restarts, seen, number = self._place(identity)
                self._first[identity] = self._restarts, min(seen, position), number
                if fingerprint:
                    self._numbers.add(version)

    def precedes(self, first: Identity, second: Identity) -> bool:
        return _is_earlier(self._place(first), self._place(second))

    def latest_before(self, identity: Identity, among: Iterable[Identity]) -> Identity | None:
        ours, latest = self._place(identity), None
        for each in among:
            place = self._place(each)
            if _is_earlier(place, ours) and not (latest and _is_earlier(place, latest[1])):
                latest = each, place
        return latest[0] if latest else None

    def _place(self, identity: Identity) -> _Place:
        if place := self._first.get(identity):
            return place
        version, fingerprint = identity
        if version in self._numbers:
            return self._restarts + bool(fingerprint), math.inf, _number(version)
        # It may have been in use before it was audited.
        return self._first.get((version, None), (self._restarts, math.inf, _number(version)))


@once
def order_of(history: History) -> VersionOrder:
    return VersionOrder(history)


def _is_earlier(one: _Place, other: _Place) -> bool:
    (count, seen, number), (other_count, other_seen, other_number) = one, other
    if count != other_count:
        return count < other_count
    return number < other_number if number and other_number else seen < other_seen


@lru_cache(maxsize=16384)
def _number(version: str) -> _Number:
    return natural_key(version.lstrip("vV")) if _NUMBERED.fullmatch(version) else ()
