"""What holds calls back: the plan's rate limit and budget, and a circuit breaker."""

import asyncio
import time

from evidence.records.calls import BUDGET_SPENT, OUTAGE, Usage
from evidence.records.endpoints import Budget

FAILING_CALLS = 8
LOST_CALLS = 20

_WAITS = 3
"""A rate limit's window may close again at once, so one wait of the length asked for proves nothing."""


class Clock:
    """The time and the way to wait, which tests replace."""

    def now(self) -> float:
        return time.monotonic()

    def date(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class RateLimiter:
    """Spaces one endpoint's requests evenly, since servers count bursts over far less than a minute."""

    def __init__(self, per_minute: float | None, clock: Clock) -> None:
        self._gap, self._clock = 60 / per_minute if per_minute else 0.0, clock
        self._next = clock.now()

    async def acquire(self) -> None:
        now = self._clock.now()
        ours = max(now, self._next)
        self._next = ours + self._gap
        if ours > now:
            await self._clock.sleep(ours - now)


class BudgetTracker:
    """What is left of the budget. A call is counted before it is sent, so calls at once cannot overdraw it."""

    def __init__(self, budget: Budget, spent: Usage | None = None) -> None:
        spent = spent or Usage()
        self._budget, self._calls, self._tokens = budget, spent.calls, spent.tokens_in + spent.tokens_out

    def claim(self) -> str | None:
        """Count one call, or say which cap forbids it."""
        for unit, used, cap in (
            ("calls", self._calls, self._budget.calls),
            ("tokens", self._tokens, self._budget.tokens),
        ):
            if cap is not None and used >= cap:
                return f"{BUDGET_SPENT} {cap:,} {unit} was used up"
        self._calls += 1
        return None

    def settle(self, cost: Usage) -> None:
        """Replace a claim with what the request cost, which is nothing if it was turned away."""
        self._calls += cost.calls - 1
        self._tokens += cost.tokens_in + cost.tokens_out


class CircuitBreaker:
    """Tells an endpoint that is down from a request that fails, so that a dead one ends an audit promptly."""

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
            self.trip(f"{problem}; not asked, as the endpoint wanted a longer wait than the plan's patience")
        elif len(self._failing) >= FAILING_CALLS and not self.can_wait(wait):
            self._give_up(problem)

    def can_wait(self, wait: float | None) -> bool:
        """Whether the plan's `patience` still lasts."""
        silence = 0 if self._failing_since is None else self._clock.now() - self._failing_since
        return not self.down and silence < max(self._patience, _WAITS * (wait or 0))

    def lost(self, problem: str) -> None:
        """A call has used up its tries."""
        self._lost += 1
        if not self.has_answered and self._lost >= LOST_CALLS:
            self._give_up(problem)

    def _give_up(self, problem: str) -> None:
        self.trip(f"{problem}; not asked, as calls kept failing")

    def trip(self, reason: str) -> None:
        """Allow no more calls. The first reason stands."""
        self.down = self.down or reason
