"""Calling a scripted endpoint through the real client, on a clock that does not wait."""

import asyncio
import threading
from contextlib import contextmanager
from dataclasses import dataclass

from evidence.records.calls import Message
from evidence.records.endpoints import Endpoint
from evidence.records.versions import ServedModel
from registry.runtimes.chat import ChatClient
from registry.runtimes.chat.session import ChatSession
from registry.runtimes.remote.limits import Clock
from tests.support.endpoint import Raw, serving


class QuickClock(Clock):
    """Notes each wait and skips it. Waits that overlap pass together, as real ones do."""

    def __init__(self):
        self.time, self.waits, self.wakings = 0.0, [], []

    def now(self):
        return self.time

    async def sleep(self, seconds):
        until = self.time + seconds
        self.waits.append(seconds)
        self.wakings.append(until)
        await asyncio.sleep(0)
        self.time = max(self.time, until)


def said(role, text):
    return Message(role=role, content=text)


def user(text):
    return [said("user", text)]


def in_turn(*responses):
    """A script that gives these responses in order, and then the last one for ever."""
    queue = list(responses)
    return lambda request: queue.pop(0) if len(queue) > 1 else queue[0]


def error(status, message="", headers=None, /, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


@contextmanager
def never_answering():
    """A script that holds each connection open until the context ends."""
    done = threading.Event()
    try:
        yield lambda request: done.wait() and None
    finally:
        done.set()


def client_for(url, clock=None, *, name="ward-triage", system_prompt=None, slots=1, journal=None, **settings):
    model, endpoint = ServedModel(url=url, name=name, system_prompt=system_prompt), Endpoint(url=url, **settings)
    session = ChatSession(model, endpoint, clock or QuickClock())
    return ChatClient(model, endpoint, slots=asyncio.Semaphore(slots), journal=journal, session=session)


def ask_all(client, questions, schema=None):
    """Ask all at once, and return the exchanges. A question is text or a list of messages."""

    async def run():
        async with client:
            asked = [user(each) if isinstance(each, str) else each for each in questions]
            return await asyncio.gather(*(client.ask(each, key=str(n), schema=schema) for n, each in enumerate(asked)))

    return asyncio.run(run())


@dataclass
class Talk:
    exchanges: list
    requests: list
    clock: QuickClock
    client: ChatClient

    @property
    def replies(self):
        return [exchange.reply for exchange in self.exchanges]

    @property
    def reply(self):
        (only,) = self.replies
        return only

    @property
    def problems(self):
        return [reply.problem for reply in self.replies]


def talk(script, questions=("Which drug?",), *, schema=None, path="/v1", clock=None, **settings):
    clock = clock or QuickClock()
    with serving(script) as server:
        client = client_for(server.url.removesuffix("/v1") + path, clock, **settings)
        return Talk(ask_all(client, questions, schema), server.requests, clock, client)


def numbered(count):
    return [f"question {n}" for n in range(count)]
