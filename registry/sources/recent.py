"""Sparing a registry whose lists lack the tags from one request for every version at every poll."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

MAX_AGE = 300
"""Seconds for which a version's details are listed without asking again."""

Details = TypeVar("Details")


class RecentDetails(Generic[Details]):
    """What was last read of each version. `read` takes the model's name and the version's."""

    def __init__(self, read: Callable[[str, str], Details]) -> None:
        self._read = read
        self._known: dict[tuple[str, str], tuple[float, Details]] = {}

    def recent(self, model: str, version: str) -> Details:
        """For a listing. Whatever is audited or written rests on `fresh` details."""
        known = self._known.get((model, version))
        return known[1] if known and time.monotonic() - known[0] < MAX_AGE else self.fresh(model, version)

    def fresh(self, model: str, version: str) -> Details:
        details = self._read(model, version)
        self._known[model, version] = time.monotonic(), details
        return details

    def forget(self, model: str, version: str) -> None:
        self._known.pop((model, version), None)
