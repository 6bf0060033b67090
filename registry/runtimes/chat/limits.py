"""The plan's limits on how fast and how much a run may ask."""

import asyncio
import time

from evidence.records.calls import BUDGET_SPENT, Usage
from evidence.records.endpoints import Budget


class Clock:
    def now(self) -> float:
        return time.monotonic()

    def date(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class Pace:
    """Spaces one endpoint's requests evenly, since servers count bursts over far less than a minute."""

    def __init__(self, per_minute: float | None, clock: Clock) -> None:
        self._gap, self._clock = 60 / per_minute if per_minute else 0.0, clock
        self._next = clock.now()

    async def turn(self) -> None:
        now = self._clock.now()
        ours = max(now, self._next)
        self._next = ours + self._gap
        if ours > now:
            await self._clock.sleep(ours - now)


class Allowance:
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
