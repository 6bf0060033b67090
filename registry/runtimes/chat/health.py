"""Telling an endpoint that is down from a request that fails, so that a dead one ends an audit promptly."""

from evidence.records.calls import OUTAGE
from registry.runtimes.chat.limits import Clock

FAILING_CALLS = 8
LOST_CALLS = 20

_WAITS = 3
"""A rate limit's window may close again at once, so one wait of the length asked for proves nothing."""


class Health:
    """One served model's record during a run."""

    def __init__(self, patience: float, clock: Clock) -> None:
        self.down: str | None = None
        """Why no more calls are made."""
        self.has_answered = False
        self.outages = 0
        """How many tries found the server away, as one that is being redeployed would be."""
        self._patience, self._clock = patience, clock
        self._lost = 0
        self._failing_since: float | None = None
        # Only calls begun since the last answer count: requests that always fail linger, and so gather at the end.
        self._fresh: set[str] = set()
        self._failing: set[str] = set()

    def start_afresh(self) -> None:
        self._failing_since = None
        self._fresh.clear()
        self._failing.clear()

    def began(self, call: str) -> None:
        self._fresh.add(call)

    def answered(self) -> None:
        self.has_answered = True
        self.start_afresh()

    def failed(self, call: str, problem: str, wait: float | None) -> None:
        """One try has failed. `wait` is what the server asked for."""
        self.outages += OUTAGE in problem and "429" not in problem
        if self._failing_since is None:
            self._failing_since = self._clock.now()
        if call in self._fresh:
            self._failing.add(call)
        if wait is not None and wait > self._patience:
            self.stop(f"{problem}; not asked, as the endpoint wanted a longer wait than the plan's patience")
        elif len(self._failing) >= FAILING_CALLS and not self.can_wait(wait):
            self._give_up(problem)

    def can_wait(self, wait: float | None) -> bool:
        silence = 0 if self._failing_since is None else self._clock.now() - self._failing_since
        return not self.down and silence < max(self._patience, _WAITS * (wait or 0))

    def lost(self, problem: str) -> None:
        """A call has used up its tries."""
        self._lost += 1
        if not self.has_answered and self._lost >= LOST_CALLS:
            self._give_up(problem)

    def _give_up(self, problem: str) -> None:
        self.stop(f"{problem}; not asked, as calls kept failing")

    def stop(self, reason: str) -> None:
        self.down = self.down or reason
