"""Posting rows to a scoring endpoint, under the retry policy that chat endpoints have."""

from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

import httpx2

from evidence.errors import ModelError
from evidence.records.endpoints import Endpoint
from registry.runtimes.remote.credentials import Credentials
from registry.runtimes.remote.limits import Clock
from registry.runtimes.remote.session import Failure, Session
from registry.runtimes.remote.transport import BODY_LIMIT, Transport

_REJECTED = {
    400: "it may read columns that the plan's `data.features` do not list",
    413: "lower the plan's `scoring.batch_rows`",
    415: "it does not take JSON",
    422: "it may not speak MLflow's `dataframe_split`",
}


class ScoringClient:
    """A scoring endpoint's client, for one event loop. Once a call is lost, every later one fails at once."""

    def __init__(self, endpoint: Endpoint, clock: Clock) -> None:
        self._url = endpoint.url if urlsplit(endpoint.url).path else f"{endpoint.url}/invocations"
        self._session, self._credentials = Session(endpoint, clock), Credentials(endpoint, clock)
        self._client = Transport(self._url, self._credentials.headers).client()

    async def post(self, body: bytes) -> bytes:
        """The answer's body. Raises `ModelError` if there is none."""
        breaker = self._session.breaker
        if breaker.down:
            raise ModelError(breaker.down)
        outcome = await self._session.retry(partial(self.try_once, body))
        if isinstance(outcome, Failure):
            breaker.trip(outcome.problem)
            raise ModelError(outcome.problem)
        return _content(outcome)

    async def try_once(self, body: bytes) -> httpx2.Response | Failure:
        outcome = await self._session.request(self._credentials, partial(self._client.post, self._url, content=body))
        if not isinstance(outcome, Failure):
            if outcome.is_success or outcome.status_code in _REJECTED:
                return outcome
            outcome = self._session.failure_of(outcome)
        # One lost batch ends the audit, so an endpoint that was working or names a wait gets all the plan's patience.
        patient = self._session.breaker.has_answered or outcome.action == "wait" or outcome.retry_after is not None
        return replace(outcome, action="retry and wait") if patient and outcome.action != "give up" else outcome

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
