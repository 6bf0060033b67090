"""Telling an endpoint that is down from a request that fails, so that a dead one ends an audit promptly."""

import time
from collections.abc import Callable

_FAILING_CALLS = 8
_LOST_CALLS = 20


class Health:
    """One served model's record during an audit."""

    def __init__(self, patience: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.down: str | None = None
        """Why no more calls are made."""
        self.has_answered = False
        self._patience, self._clock = patience, clock
        self._failing: set[str] = set()
        self._failing_since = 0.0
        self._lost = 0

    def answered(self) -> None:
        self.has_answered = True
        self._failing.clear()

    def failed(self, call: str) -> None:
        if not self._failing:
            self._failing_since = self._clock()
        self._failing.add(call)

    def can_wait(self, seconds: float) -> bool:
        silence = self._clock() - self._failing_since if self._failing else 0
        return seconds <= self._patience and silence < self._patience

    def lost(self, problem: str) -> None:
        """A call has used up its tries."""
        self._lost += 1
        never_worked = not self.has_answered and self._lost >= _LOST_CALLS
        stopped_working = len(self._failing) >= _FAILING_CALLS and not self.can_wait(0)
        if never_worked or stopped_working:
            self.down = f"{problem}; not asked, as calls kept failing"
