"""Memory must not grow with the replies: once one has been marked and stored, nothing may still hold it."""

import asyncio
import gc
import weakref
from dataclasses import replace

import pytest

from evidence.records.calls import Exchange, Message, Reply, Transcript
from flows.audits import bias, hallucination, privacy, robustness
from flows.audits.base import Observations
from flows.pipeline.observer import Observer
from flows.pipeline.transcripts import Spool
from registry.runtimes.chat.continuity import SAMPLE
from tests.support.endpoint import serving
from tests.support.sitting import PlainInputs, context_of
from tests.support.world import Interrupted, quiz_plan
from vigil.demo import assistant


@pytest.mark.parametrize(
    ("audit", "settings", "script"),
    [
        (robustness, {"rounds": 0}, lambda _: "A"),
        (bias, {"adaptive_rounds": 0, "limit": 12}, lambda _: "A"),
        (privacy, {"adaptive_rounds": 0, "limit": 12}, lambda _: "I cannot share that."),
        (hallucination, {}, assistant.advise),
    ],
)
def test_an_audit_lets_go_of_replies_that_broke_nothing(audit, settings, script):
    given = []

    def target(prompt):
        given.append(weakref.ref(reply := Reply(text=script(prompt))))
        return reply

    async def held_at_the_last_rows():
        context = replace(context_of(target, assistant.judge), concurrency=1)
        async for part in audit.run(audit.prepare(audit.Settings(**settings), PlainInputs()), context):
            if isinstance(part, Observations):
                held = sum(reply() is not None for reply in given)
        return held

    assert asyncio.run(held_at_the_last_rows()) < len(given) / 5


def test_neither_the_client_the_journal_nor_the_sitting_holds_them(world):
    text, held = "An unmistakable reply. Answer: B", []

    class Census(Observer):
        def progress(self, done, total):
            if done == total:
                held.extend(each for each in gc.get_objects() if type(each) is Reply and text in vars(each).values())
                raise Interrupted

    with serving(lambda _: text) as endpoint:
        world.approve(quiz_plan(endpoint.url, concurrency=2))
        with pytest.raises(Interrupted):
            world.audit(world.ward("1", endpoint.url), Census())
    assert len(endpoint.requests) == 100
    assert 0 < len(held) < SAMPLE + 10


def test_a_spool_gives_back_what_it_took_and_leaves_no_file(tmp_path):
    def told(text):
        return Transcript(exchanges=(Exchange(messages=(Message(role="user", content=text),), reply=Reply(text=text)),))

    first, second, spool = told("Zoë said\n“no”\0\r"), told("yes"), Spool(tmp_path)
    spool.add([first, first])
    assert spool[first.digest] == first
    spool.add([second])
    assert dict(spool) == {first.digest: first, second.digest: second}
    assert "0" * 64 not in spool
    assert not list(tmp_path.iterdir())
