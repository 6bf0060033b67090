"""Calling an OpenAI-compatible endpoint: a limit on calls at once, retries, and the journal."""

import asyncio
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal, Self

import httpx2
import openai
from pydantic import JsonValue

from evidence.calls import OUTAGE, Exchange, Message, Reply
from evidence.endpoints import Endpoint
from evidence.errors import InputError
from evidence.journal import Journal
from evidence.records import digest
from evidence.versions import ServedModel
from registry.health import Health
from registry.replies import EMPTY, MALFORMED, TOO_LONG, read_completion

TRIES = 4
BODY_LIMIT = 8 << 20

_OPTIONAL = ("temperature", "max_tokens", "response_format")


@dataclass(frozen=True)
class _Attempt:
    reply: Reply
    retry: Literal["no", "few times", "patiently", "adapted"] = "no"
    wait: float | None = None
    """What the server asked for."""


def api_key(endpoint: Endpoint) -> str | None:
    if endpoint.api_key_env is None:
        return None
    key = os.environ.get(endpoint.api_key_env, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        cause = f"the plan takes the key for {endpoint.url} from this variable, which holds none"
        raise InputError(endpoint.api_key_env, cause, "Set it in the environment that vigil runs in.")
    return key


class ChatClient:
    """A `ChatModel` for one served model. Use it as an async context manager, within one event loop."""

    def __init__(
        self,
        model: ServedModel,
        endpoint: Endpoint,
        *,
        role: Literal["target", "judge", "attacker"] = "target",
        slots: asyncio.Semaphore,
        health: Health | None = None,
        journal: Journal | None = None,
    ) -> None:
        self._model, self._role, self._slots, self._journal = model, role, slots, journal
        self._timeout, self._key = endpoint.timeout, api_key(endpoint)
        self._health = health or Health(endpoint.patience)
        wanted = {"temperature": endpoint.temperature, "max_tokens": endpoint.max_tokens}
        self._parameters: dict[str, JsonValue] = {name: value for name, value in wanted.items() if value is not None}
        self._rejected: set[str] = set()
        # Left alone, the SDK follows redirects and proxies, and sends OPENAI_* keys and headers to any address.
        self._sdk = openai.AsyncOpenAI(
            base_url=endpoint.url,
            api_key=self._key or "no-key",
            max_retries=0,
            timeout=None,
            http_client=httpx2.AsyncClient(
                follow_redirects=False,
                trust_env=False,
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
                event_hooks={"request": [self._own_headers_only]},
            ),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._sdk.close()

    async def ask(
        self, messages: Sequence[Message], *, key: str, schema: Mapping[str, JsonValue] | None = None
    ) -> Exchange:
        system = [Message(role="system", content=self._model.system_prompt)] if self._model.system_prompt else []
        sent = (*system, *messages)
        call = digest(self._role, key, sent, schema)
        if reply := self._journal and self._journal.recall(call):
            self._health.has_answered = True
        else:
            reply = await self._call(call, sent, schema)
        return Exchange(role=self._role, messages=sent, reply=reply)

    async def _call(self, call: str, messages: Sequence[Message], schema: Mapping[str, JsonValue] | None) -> Reply:
        tries = waits = 0
        while True:
            # The slot is kept until the reply is on disk, so a kill loses no more calls than were in flight.
            async with self._slots:
                if self._health.down:
                    return Reply(problem=self._health.down)
                attempt = await self._send(messages, schema)
                if attempt.retry == "adapted":
                    continue
                problem = attempt.reply.problem or ""
                if attempt.retry == "no" and OUTAGE not in problem:
                    self._health.answered()
                    return await self._keep(call, attempt.reply)
                self._health.failed(call)
                pause = attempt.wait if attempt.wait is not None else min(8.0, 0.2 * 2 ** min(tries + waits, 6))
                if attempt.retry == "patiently" and self._health.can_wait(pause):
                    waits += 1
                    await asyncio.sleep(max(pause, 0.05))  # holding the slot slows every call down, as asked
                    continue
                tries += 1
                if (
                    attempt.retry != "few times"
                    or tries == TRIES
                    or (attempt.wait and not self._health.can_wait(pause))
                ):
                    self._health.lost(problem)
                    return await self._keep(call, attempt.reply)
            await asyncio.sleep(pause)

    async def _keep(self, call: str, reply: Reply) -> Reply:
        # An outage is not journalled, so a resumed audit asks again.
        if self._journal and OUTAGE not in (reply.problem or ""):
            await self._journal.record(call, reply)
        return reply

    async def _send(self, messages: Sequence[Message], schema: Mapping[str, JsonValue] | None) -> _Attempt:
        parameters = self._accepted(schema)
        request: dict[str, Any] = {"model": self._model.name, "messages": [m.model_dump() for m in messages]}
        body = bytearray()
        try:
            async with (
                asyncio.timeout(self._timeout),
                self._sdk.chat.completions.with_streaming_response.create(**request, extra_body=parameters) as response,
            ):
                async for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > BODY_LIMIT:
                        return _Attempt(Reply(problem=TOO_LONG))
        except openai.APIStatusError as error:
            return self._refusal(error, parameters)
        except TimeoutError:
            return _Attempt(Reply(problem=f"{OUTAGE}: no reply within {self._timeout:g} s"), "few times")
        except (openai.APIConnectionError, httpx2.HTTPError):
            retry: Literal["patiently", "few times"] = "patiently" if self._health.has_answered else "few times"
            return _Attempt(Reply(problem=f"{OUTAGE}: the endpoint could not be reached"), retry)
        reply = read_completion(bytes(body), self._key).model_copy(update={"parameters": parameters})
        return _Attempt(reply, "few times" if reply.problem in (EMPTY, MALFORMED) else "no")

    def _accepted(self, schema: Mapping[str, JsonValue] | None) -> dict[str, JsonValue]:
        parameters = dict(self._parameters)
        if schema:
            parameters["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": {**schema}},
            }
        if "max_tokens" in self._rejected:
            parameters["max_completion_tokens"] = parameters["max_tokens"]
        return {name: value for name, value in parameters.items() if name not in self._rejected}

    def _refusal(self, error: openai.APIStatusError, parameters: dict[str, JsonValue]) -> _Attempt:
        """Only the status is kept: an error's body may repeat the key or the prompt."""
        status = error.status_code
        if status in (400, 413, 422):
            if error.code == "content_filter":
                return _Attempt(Reply(refused=True, parameters=parameters))
            for name in _OPTIONAL:
                if name in parameters and _blames(error, name):
                    self._rejected.add(name)
                    return _Attempt(Reply(), "adapted")
            return _Attempt(Reply(problem=f"the endpoint rejected the request (HTTP {status})", parameters=parameters))
        reply, wait = Reply(problem=f"{OUTAGE}: HTTP {status}"), _retry_after(error.response.headers)
        if status == 429:
            return _Attempt(reply, "patiently", wait)
        return _Attempt(reply, "few times" if status >= 500 or status in (408, 409) else "no", wait)

    async def _own_headers_only(self, request: httpx2.Request) -> None:
        ours = {"host", "accept", "accept-encoding", "connection", "content-type", "content-length", "user-agent"}
        for name in set(request.headers) - ours - {"x-stainless-raw-response"}:
            del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"


def _blames(error: openai.APIStatusError, parameter: str) -> bool:
    """A body that merely quotes a prompt about a patient's temperature does not."""
    if error.param:
        return error.param == parameter
    text = error.response.text[:2000].lower()
    objects = re.search(r"unsupported|not support|unknown|unrecogni[sz]ed|not allowed|not permitted|unexpected", text)
    return bool(objects) and parameter in text


def _retry_after(headers: httpx2.Headers) -> float | None:
    given = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", given):
        return float(given)
    try:
        return max(0.0, parsedate_to_datetime(given).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
