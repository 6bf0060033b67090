"""One call from start to end: the journal, the limits, and trying again."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Self
from weakref import WeakValueDictionary

from evidence.records import digest
from evidence.records.calls import OUTAGE, Exchange, Images, Message, Reply, Role, Usage
from evidence.records.endpoints import Budget, Endpoint
from evidence.records.versions import ServedModel
from evidence.stores.journal import Entry, Journal, total
from registry.runtimes.chat.attempts import Attempt
from registry.runtimes.chat.credentials import Credentials
from registry.runtimes.chat.dialects import Schema, with_system_prompt
from registry.runtimes.chat.limits import Allowance
from registry.runtimes.chat.line import Line
from registry.runtimes.chat.wire import Wire

TRIES = 4
SHORTEST_PAUSE = 0.05

_PING = (Message(role="user", content="Reply with the word OK."),)


@dataclass(frozen=True)
class Answered:
    """A finished call, with all that it takes to make it again."""

    name: str
    messages: Sequence[Message]
    schema: Schema
    images: Images
    reply: Reply


@dataclass
class _Call:
    name: str
    messages: Sequence[Message]
    schema: Schema
    images: Images
    cost: Usage
    tries: int = 0
    waits: int = 0


class ChatClient:
    """A `ChatModel` for one served model. Use it as an async context manager, within one event loop.

    `line`, `credentials` and `allowance` are for sharing those with other clients.
    """

    def __init__(
        self,
        model: ServedModel,
        endpoint: Endpoint,
        *,
        role: Role = "target",
        slots: asyncio.Semaphore | None = None,
        journal: Journal | None = None,
        line: Line | None = None,
        credentials: Credentials | None = None,
        allowance: Allowance | None = None,
        on_answer: Callable[[Answered], Awaitable[None]] | None = None,
    ) -> None:
        self.usage = journal.spent(role) if journal else Usage()
        self.over_budget: str | None = None
        """Why a call was not made, if the budget forbade one."""
        self._role, self._journal, self._slots = role, journal, slots or asyncio.Semaphore()
        self._line = line or Line(model, endpoint)
        self._credentials = credentials or Credentials(endpoint, self._line.clock)
        self._allowance = allowance or Allowance(Budget())
        self._on_answer = on_answer
        self._wire = Wire(self._line.dialect.url, self._credentials.headers)
        self._asked_of = digest(role, model, endpoint)
        self._unjournalled: dict[str, Reply] = {}
        self._under_way: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def __aenter__(self) -> Self:
        self._line.health.start_afresh()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._wire.close()

    async def ask(
        self, messages: Sequence[Message], *, key: str, schema: Schema = None, images: Images | None = None
    ) -> Exchange:
        sent = with_system_prompt(self._line.model.system_prompt, messages)
        named = {name for message in sent for name in message.images}
        attached = {name: png for name, png in (images or {}).items() if name in named}
        if len(attached) < len(named):
            return Exchange(role=self._role, messages=sent, reply=Reply(problem="an image was named but not supplied"))
        turns = [(each.role, each.content, *each.images) for each in sent]
        name = digest(self._asked_of, key, turns, schema and {**schema})
        async with self._under_way.setdefault(name, asyncio.Lock()):
            reply = self._unjournalled.get(name) or await self._recall_or_call(name, sent, schema, attached)
        if self._on_answer:
            await self._on_answer(Answered(name, messages, schema, attached, reply))
        return Exchange(role=self._role, messages=sent, reply=reply)

    async def is_reachable(self) -> bool:
        """One try at a trivial question, outside the journal and the budget."""
        attempt = await self._line.send(self._wire, self._credentials, _PING, None, {})
        return OUTAGE not in (attempt.reply.problem or "")

    async def _recall_or_call(self, name: str, messages: Sequence[Message], schema: Schema, images: Images) -> Reply:
        earlier = self._journal.recall(name) if self._journal else None
        if earlier and earlier.reply:
            self._line.health.has_answered |= not earlier.reply.problem
            return earlier.reply
        call = _Call(name, messages, schema, images, earlier.usage if earlier else Usage())
        while True:
            # The slot is kept until the reply is on disk, so a kill loses no more calls than were in flight.
            async with self._slots:
                if self._journal:
                    self._journal.check_writable()
                if reason := self._hindrance():
                    return await self._end(call, Reply(problem=reason), settled=False)
                attempt = await self._try(call)
                if (pause := self._pause(call, attempt)) is None:
                    return await self._end(call, attempt.reply, settled=OUTAGE not in (attempt.reply.problem or ""))
                if attempt.then == "wait":
                    await self._line.clock.sleep(pause)  # holding the slot slows every call down, as asked
                    continue
            await self._line.clock.sleep(pause)

    def _hindrance(self) -> str | None:
        if self._line.health.down:
            return self._line.health.down
        if reason := self._allowance.claim():
            self.over_budget = reason
        return reason

    async def _try(self, call: _Call) -> Attempt:
        if not (call.tries or call.waits):
            self._line.health.began(call.name)
        attempt = await self._line.send(self._wire, self._credentials, call.messages, call.schema, call.images)
        cost = _cost(attempt.reply) if attempt.paid else Usage()
        self._allowance.settle(cost)
        call.cost, self.usage = total((call.cost, cost)), total((self.usage, cost))
        return attempt

    def _pause(self, call: _Call, attempt: Attempt) -> float | None:
        """The seconds until the next try, or `None` if there will be none."""
        health, problem = self._line.health, attempt.reply.problem or ""
        if attempt.then == "keep":
            health.answered()
            return None
        health.failed(call.name, problem, attempt.wait)
        backoff = min(8.0, 0.2 * 2.0 ** min(call.tries + call.waits, 6))
        if attempt.then == "wait" and health.can_wait(attempt.wait):
            call.waits += 1
        elif attempt.then == "retry" and call.tries + 1 < TRIES and not health.down:
            call.tries += 1
        else:
            health.lost(problem)
            return None
        return backoff if attempt.wait is None else max(attempt.wait, SHORTEST_PAUSE)

    async def _end(self, call: _Call, reply: Reply, *, settled: bool) -> Reply:
        """A resumed audit asks again for what is not settled, and still counts what that has cost."""
        if self._journal and (settled or call.cost.calls):
            entry = Entry(role=self._role, reply=reply if settled else None, usage=call.cost)
            await self._journal.record(call.name, entry)
        if not (self._journal and settled):
            self._unjournalled[call.name] = reply
        return reply


def _cost(reply: Reply) -> Usage:
    return Usage(
        calls=1,
        tokens_in=reply.tokens_in,
        tokens_out=reply.tokens_out,
        estimated=reply.estimated,
        served_by=(reply.served_by,) if reply.served_by else (),
        fingerprints=(reply.fingerprint,) if reply.fingerprint else (),
        adapted=reply.adapted,
    )
