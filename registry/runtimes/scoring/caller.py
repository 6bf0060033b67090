"""Posting to a scoring endpoint, with retries. An error's body may repeat a key or a patient's row, so none is kept."""

import asyncio
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx2

from evidence.errors import ModelError
from evidence.records.calls import OUTAGE
from evidence.records.endpoints import Endpoint
from registry.runtimes.chat.credentials import Credentials, NoTokenError
from registry.runtimes.chat.limits import Clock, Pace
from registry.runtimes.chat.wire import BODY_LIMIT, Guard, checked, retry_after, why_unreached

TRIES = 3
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 10.0

_REJECTED = {
    400: "it may read columns that the plan's `data.features` do not list",
    413: "lower the plan's `scoring.batch_rows`",
    415: "it does not take JSON",
    422: "it may not speak MLflow's `dataframe_split`",
}


@dataclass(frozen=True)
class Outage:
    """A failure that says nothing about the model."""

    cause: str
    may_pass: bool = True
    wait: float | None = None
    """The seconds that the server asked for."""


class Caller:
    """Lives in one event loop. Once the endpoint is given up on, every call fails at once."""

    def __init__(self, endpoint: Endpoint, clock: Clock) -> None:
        self._endpoint, self._clock = endpoint, clock
        self._url = checked(endpoint.url if urlsplit(endpoint.url).path else f"{endpoint.url}/invocations")
        self._credentials, self._pace = Credentials(endpoint, clock), Pace(endpoint.requests_per_minute, clock)
        self._client = Guard(self._credentials.headers).client()
        self._has_answered = False
        self._down: str | None = None

    async def post(self, body: bytes) -> bytes:
        tries, deadline = 0, None
        while self._down is None:
            outcome = await self.try_once(body)
            if not isinstance(outcome, Outage):
                self._has_answered = True
                return _content(outcome)
            tries += 1
            deadline = deadline or self._clock.now() + self._endpoint.patience
            pause = max(outcome.wait or 0, min(FIRST_PAUSE * 2 ** min(tries - 1, 10), LONGEST_PAUSE))
            # An endpoint that never worked is most likely not there, and is not waited for.
            patient = (self._has_answered or outcome.wait is not None) and self._clock.now() + pause <= deadline
            if outcome.may_pass and (patient or (tries < TRIES and not outcome.wait)):
                await self._clock.sleep(pause)
            else:
                self._down = outcome.cause
        raise ModelError(f"{OUTAGE}: {self._down}")

    async def try_once(self, body: bytes) -> httpx2.Response | Outage:
        await self._pace.turn()
        try:
            token = await self._credentials.token()
            async with asyncio.timeout(self._endpoint.timeout):
                response = await self._client.post(self._url, content=body)
        except NoTokenError as error:
            return Outage(str(error))
        except TimeoutError:
            return Outage(f"the endpoint gave no answer within the timeout of {self._endpoint.timeout:g} seconds")
        except (httpx2.HTTPError, OSError) as error:
            return Outage(f"the endpoint {why_unreached(error)}")
        status = response.status_code
        if response.is_success or status in _REJECTED:
            return response
        if status // 100 == 3:
            return Outage(f"HTTP {status}, a redirect, which vigil never follows", may_pass=False)
        if status == 401 and token:
            self._credentials.expire(token)
            return Outage("HTTP 401")
        wait = retry_after(response.headers, self._clock.date())
        if wait is None and status == 429:
            wait = 0.0
        return Outage(f"HTTP {status}", status >= 500 or status in {408, 409, 429}, wait)

    async def close(self) -> None:
        await self._client.aclose()


def _content(response: httpx2.Response) -> bytes:
    if hint := _REJECTED.get(response.status_code):
        cause = f"the endpoint rejected the rows (HTTP {response.status_code}); {hint}"
    elif len(response.content) > BODY_LIMIT:
        cause = f"its answer is over the limit of {BODY_LIMIT >> 20} MB"
    else:
        return response.content
    raise ModelError(f"The model gave no prediction: {cause}.")
