"""One request to an endpoint, and the retry policy. No error's body is kept: it may repeat a key or a patient's row."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Literal, TypeVar

import httpx2
from tenacity import AsyncRetrying, RetryCallState, retry_if_result, wait_exponential

from evidence.records.calls import OUTAGE
from evidence.records.endpoints import Endpoint
from registry.runtimes.remote.credentials import Credentials, NoTokenError
from registry.runtimes.remote.limits import CircuitBreaker, Clock, RateLimiter
from registry.runtimes.remote.transport import why_unreached

TRIES = 4
SHORTEST_PAUSE = 0.05

_BACKOFF = wait_exponential(multiplier=0.2, max=8)

Result = TypeVar("Result")
Action = Literal["give up", "retry", "wait", "retry and wait"]
"""`retry` goes on for `TRIES` tries, `wait` while the plan's `patience` lasts, and both together for the longer."""


@dataclass(frozen=True)
class Failure:
    """A try that gave no answer, and what the retry policy does about it."""

    problem: str
    action: Action
    retry_after: float | None = None
    """The seconds that the server asked for."""
    timed_out: bool = False


def outage(cause: str, action: Action, retry_after: float | None = None, *, timed_out: bool = False) -> Failure:
    """A failure that says nothing about the model."""
    return Failure(f"{OUTAGE}: {cause}", action, retry_after, timed_out)


class Session:
    """The rate limit and failure state of one endpoint. It outlasts event loops, and so is shared between audits."""

    def __init__(self, endpoint: Endpoint, clock: Clock | None = None, rate_limiter: RateLimiter | None = None) -> None:
        self.endpoint, self.clock = endpoint, clock or Clock()
        self.breaker = CircuitBreaker(endpoint.patience, self.clock)
        self._rate_limiter = rate_limiter or RateLimiter(endpoint.requests_per_minute, self.clock)

    async def request(
        self, credentials: Credentials, post: Callable[[], Awaitable[httpx2.Response]], *, renew: bool = True
    ) -> httpx2.Response | Failure:
        """The response, whatever its status, or why there is none. A token that is refused is renewed once."""
        await self._rate_limiter.acquire()
        try:
            token = await credentials.token()
            async with asyncio.timeout(self.endpoint.timeout):
                response = await post()
        except NoTokenError as error:
            return outage(str(error), "retry")
        except TimeoutError:
            return outage(f"no reply within {self.endpoint.timeout:g} s", "retry", timed_out=True)
        except httpx2.TransportError as error:
            # One that was working may be restarting. One that never worked is most likely not there.
            return outage(f"the endpoint {why_unreached(error)}", "wait" if self.breaker.has_answered else "retry")
        if response.status_code == 401 and token and renew:
            credentials.expire(token)
            return await self.request(credentials, post, renew=False)
        return response

    def failure_of(self, response: httpx2.Response) -> Failure:
        """What an error's status means, where the request itself was not at fault."""
        status, wait = response.status_code, _retry_after(response.headers, self.clock.date())
        if status // 100 == 3:
            return outage(f"HTTP {status}, a redirect, which vigil never follows", "give up")
        if status == 429 or (status == 503 and wait is not None):
            return outage(f"HTTP {status}", "wait", wait)
        if status >= 500 or status in (408, 409):
            return outage(f"HTTP {status}", "retry", wait)
        return outage(f"HTTP {status}", "give up")

    async def retry(
        self,
        attempt: Callable[[], Awaitable[Result | Failure]],
        *,
        call: str = "",
        sleep: Callable[[float], Awaitable[None]] | None = None,
    ) -> Result | Failure:
        """Try until there is an answer, or return the last failure. `call` is its name to the circuit breaker."""
        policy = _RetryPolicy(self.breaker, call)
        retrying = AsyncRetrying(
            retry=retry_if_result(lambda outcome: isinstance(outcome, Failure)),
            after=policy.count,
            wait=policy.pause,
            stop=policy.is_exhausted,
            sleep=sleep or self.clock.sleep,
            retry_error_callback=_failure,
        )
        outcome: Result | Failure = await retrying(attempt)
        retrying.iter_state.reset()  # a reference cycle, which would keep the prompt and the reply in memory
        if isinstance(outcome, Failure):
            self.breaker.lost(outcome.problem)
        else:
            self.breaker.answered()
        return outcome


@dataclass
class _RetryPolicy:
    """One call's answers to tenacity's questions."""

    breaker: CircuitBreaker
    call: str
    tries: int = 0
    """Those that count towards `TRIES`, as a wait does not."""

    def count(self, state: RetryCallState) -> None:
        failure = _failure(state)
        self.tries += failure.action != "wait"
        self.breaker.failed(self.call, failure.problem, failure.retry_after)

    def pause(self, state: RetryCallState) -> float:
        asked = _failure(state).retry_after
        return _BACKOFF(state) if asked is None else max(asked, SHORTEST_PAUSE)

    def is_exhausted(self, state: RetryCallState) -> bool:
        failure = _failure(state)
        may_retry = self.tries < TRIES and not self.breaker.down
        may_wait = self.breaker.can_wait(failure.retry_after)
        goes_on = {"give up": False, "retry": may_retry, "wait": may_wait, "retry and wait": may_retry or may_wait}
        return not goes_on[failure.action]


def _failure(state: RetryCallState) -> Failure:
    assert state.outcome
    failure: Failure = state.outcome.result()
    return failure


def _retry_after(headers: httpx2.Headers, date: float) -> float | None:
    """The seconds that a server asks to be left alone. `date` is the time on our own clock."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", given := headers.get(name, "").strip()):
            return float(given) * unit
    # Measured against the server's own clock, where it shows it.
    until = _moment(headers.get("retry-after", ""))
    return None if until is None else max(0.0, until - (_moment(headers.get("date", "")) or date))


def _moment(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
