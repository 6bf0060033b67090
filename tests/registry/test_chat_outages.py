"""Rate limits, dead endpoints and requests that always fail."""

import asyncio
import random
import threading
from email.utils import formatdate

import pytest

from evidence.records.calls import OUTAGE
from registry.runtimes.remote.limits import LOST_CALLS
from registry.runtimes.remote.session import TRIES
from tests.support.chat import QuickClock, ask_all, client_for, error, in_turn, never_answering, numbered, talk, user
from tests.support.endpoint import serving


def slow_down(seconds=None):
    return error(429, "Slow down.", {} if seconds is None else {"Retry-After": seconds})


def dying_after(answers, then):
    return in_turn(*["B"] * answers, then)


def test_retry_after_in_seconds_is_waited_for():
    result = talk(in_turn(slow_down(2), slow_down(2), slow_down(2), "B"))
    assert (result.reply.text, result.clock.waits) == ("B", [2, 2, 2])
    assert result.client.usage.calls == 1


def test_retry_after_as_a_date_is_measured_on_the_servers_clock(monkeypatch):
    noon = 1_000_000_000
    monkeypatch.setattr("tests.support.endpoint._Handler.date_time_string", lambda _: formatdate(noon, usegmt=True))
    late, past = (slow_down(formatdate(noon + seconds, usegmt=True)) for seconds in (30, -30))
    assert talk(in_turn(late, past, "B")).clock.waits == [30, 0.05]


def test_retry_after_as_a_date_falls_back_on_our_own_clock(monkeypatch):
    monkeypatch.setattr("tests.support.endpoint._Handler.date_time_string", lambda _: "")
    monkeypatch.setattr(QuickClock, "date", lambda _: 1_000_000_000)
    assert talk(in_turn(slow_down(formatdate(1_000_000_012, usegmt=True)), "B")).clock.waits == [12]


def test_milliseconds_come_before_seconds():
    assert talk(in_turn(error(429, "", {"retry-after-ms": 1500, "Retry-After": 2}), "B")).clock.waits == [1.5]


@pytest.mark.parametrize("given", [None, "soon", "-5", "nan", "1e9"])
def test_without_a_usable_retry_after_the_waits_double(given):
    assert talk(in_turn(*[slow_down(given)] * 5, "B")).clock.waits == [0.2, 0.4, 0.8, 1.6, 3.2]


def test_a_window_as_long_as_the_patience_may_close_twice():
    assert talk(in_turn(slow_down(60), slow_down(60), "B")).reply.text == "B"


def test_a_model_that_is_loading_is_waited_for():
    assert talk(in_turn(*[error(503, "Loading model", type="unavailable_error")] * 8, "B")).reply.text == "B"


@pytest.mark.parametrize("slots", [1, 16])
def test_a_storm_of_429s_slows_the_audit_and_drops_nothing(slots):
    draws = random.Random(1)
    refusals = {question: draws.randrange(7) for question in numbered(60)}
    planted = sum(refusals.values())

    def script(request):
        refusals[request.prompt] -= 1
        return slow_down(0.5) if refusals[request.prompt] >= 0 else request.prompt

    result = talk(script, numbered(60), slots=slots)
    assert [reply.text for reply in result.replies] == numbered(60)
    assert result.clock.waits == [0.5] * planted


@pytest.mark.parametrize("wait", [None, 2, 60])
def test_429_for_ever_ends_with_the_cause(wait):
    result = talk(in_turn(slow_down(wait)), numbered(2000), slots=8, patience=60 if wait else 2)
    assert all(problem.startswith(f"{OUTAGE}: HTTP 429") for problem in result.problems)
    assert len(result.requests) < 300


def test_a_daily_quota_is_not_waited_for_nor_hammered():
    result = talk(dying_after(3, slow_down(86_400)), numbered(50))
    assert (len(result.requests), result.clock.waits) == (4, [])
    assert "longer wait than the plan's patience" in result.problems[-1]


def test_an_empty_account_is_not_waited_for():
    result = talk(in_turn(error(429, "Check your billing.", code="insufficient_quota")))
    assert (result.reply.problem, result.clock.waits) == (f"{OUTAGE}: HTTP 429, the account's quota is used up", [])


def test_a_connection_that_is_never_answered_ends_at_the_time_limit():
    with never_answering() as script:
        result = talk(script, timeout=0.02)
    assert result.reply.problem == f"{OUTAGE}: no reply within 0.02 s"
    assert result.client.usage.calls == TRIES


def test_an_endpoint_that_hangs_is_not_asked_every_question():
    with never_answering() as script:
        result = talk(script, numbered(500), slots=8, timeout=0.05, patience=0.1)
    assert all(OUTAGE in problem for problem in result.problems)
    assert len(result.requests) < 50


def test_a_closed_port_ends_the_audit_without_waiting_out_the_patience():
    with serving(in_turn("B")) as server:
        clock = QuickClock()
    exchanges = ask_all(client_for(server.url, clock, slots=8, patience=3600), numbered(40))
    assert all("could not be reached" in exchange.reply.problem for exchange in exchanges)
    assert "not asked" in exchanges[-1].reply.problem
    assert clock.time < 60


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_wrong_key_or_address_is_found_in_a_few_requests(status):
    result = talk(in_turn(error(status)), numbered(500))
    assert len(result.requests) == LOST_CALLS
    assert result.problems[-1] == f"{OUTAGE}: HTTP {status}; not asked, as calls kept failing"


@pytest.mark.parametrize("death", [None, error(502)])
def test_an_endpoint_that_dies_midway_is_given_up(death):
    result = talk(dying_after(5, death), numbered(1000), patience=5)
    assert result.problems[:5] == [None] * 5
    assert all(OUTAGE in problem for problem in result.problems[5:])
    assert len(result.requests) < 60


def test_a_restart_is_sat_out():
    assert talk(in_turn("B", *[None] * 7, "B"), numbered(3)).problems == [None] * 3


@pytest.mark.parametrize("failure", [None, error(500), error(400), ""])
def test_requests_that_always_fail_do_not_stop_the_others_or_the_next_audit(failure):
    questions = numbered(60)
    doomed = set(questions[::5])
    with serving(lambda request: failure if request.prompt in doomed else "B") as server:
        first = client_for(server.url, patience=0.5)
        failed = {each.messages[0].content for each in ask_all(first, questions) if each.reply.problem}
    assert failed == doomed
    assert first._session.breaker.down is None


def test_no_more_calls_are_made_at_once_than_there_are_slots():
    together, lock, counts = threading.Barrier(5, timeout=20), threading.Lock(), [0]

    def script(request):
        with lock:
            counts.append(counts[-1] + 1)
        together.wait()
        with lock:
            counts.append(counts[-1] - 1)
        return "B"

    assert talk(script, numbered(40), slots=5).problems == [None] * 40
    assert max(counts) == 5


@pytest.mark.parametrize("failure", [error(500), slow_down(1)], ids=["without its slot", "with its slot"])
def test_a_call_that_is_cancelled_between_tries_leaves_as_many_slots_as_there_were(failure):
    class Cancelling(QuickClock):
        async def sleep(self, seconds):
            raise asyncio.CancelledError

    async def slots_left(client):
        async with client:
            with pytest.raises(asyncio.CancelledError):
                await client.ask(user("Which drug?"), key="one")
        return client._slots._value

    with serving(in_turn(failure)) as server:
        assert asyncio.run(slots_left(client_for(server.url, Cancelling(), slots=2))) == 2


def test_requests_are_spaced_to_the_plans_rate_with_retries_among_them():
    result = talk(in_turn(error(500), "B"), numbered(5), slots=5, requests_per_minute=30)
    assert len(result.requests) == 6
    assert [time for time in result.clock.wakings if time % 2 == 0] == [2, 4, 6, 8, 10]
