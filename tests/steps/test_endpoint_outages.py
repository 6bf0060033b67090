"""What an endpoint's outage may not cost: a baseline, or the replies that were paid for before it."""

from collections import Counter
from datetime import timedelta

import pytest

from evidence.schema import journal
from evidence.stores.database import now
from flows.steps.audit import publish, salvage
from flows.steps.audit.conduct import conduct
from flows.steps.watching.watch import Watcher
from tests.support.endpoint import Raw, completion, serving
from tests.support.world import patient, quiz, quiz_plan
from vigil.cli.auditing import poll

CRITERIA = [
    {"metric": "robustness.accuracy", "at_least": 0.2},
    {"metric": "robustness.accuracy", "no_worse_than": "previous", "margin": 0.15},
]


@pytest.fixture
def endpoint(world, monkeypatch):
    """It is away from patient 30 on, until `away` is cleared. The model `worse` gets every other item wrong."""

    def script(request):
        number = patient(request) if "Patient" in request.prompt else 99
        if endpoint.away and number >= 30:
            return Raw(404)
        endpoint.answered[number] += 1
        answer = "A" if "worse" in (request.model, endpoint.serves) and number % 2 else "B"
        return completion(answer, model=endpoint.serves)

    monkeypatch.setattr(publish, "render", lambda _: b"a dossier")  # drawing and sealing would be most of the time
    monkeypatch.setattr(publish, "seal", lambda pdf, *_: pdf)
    with serving(script) as endpoint:
        endpoint.away, endpoint.answered, endpoint.serves = True, Counter(), "scripted"
        world.write("quiz.jsonl", quiz(range(40)))
        world.approve(quiz_plan(endpoint.url, criteria=CRITERIA))
        yield endpoint


def journalled(world):
    with world.site.database.reading() as connection:
        return len(connection.execute(journal.select()).all())


@pytest.mark.parametrize("earlier_outages", [0, 1], ids=["at once", "even during its pause"])
def test_a_spoilt_version_is_tried_again_before_the_next_is_judged(world, endpoint, earlier_outages):
    def then_it_is_back(model, _, audit):
        conduct(world.site, model, audit)
        endpoint.away = False

    first = world.ward("1", endpoint.url)
    if earlier_outages:
        world.audit(first)
        world.admit(first, again=True)
    world.register("ward", "2", endpoint={"url": endpoint.url, "name": "worse"})
    seen = [(each.listing.version, each.decision.verdict) for each in Watcher(world.site, then_it_is_back).poll()]
    assert seen == [("1", "invalid"), ("1", "pass"), ("2", "fail")]


def test_the_watch_command_says_why_a_version_is_invalid(world, endpoint, capsys):
    world.ward("1", endpoint.url)
    assert poll(world.site, world.watcher())
    assert "10 of 40 observations are missing" in capsys.readouterr().err


def test_one_that_stays_away_holds_up_no_other(world, endpoint):
    with serving(lambda _: "B") as other:
        world.approve(quiz_plan(endpoint.url, criteria=CRITERIA, endpoints=[{"url": endpoint.url}, {"url": other.url}]))
        world.ward("1", endpoint.url)
        world.ward("2", other.url)
        assert world.watch() == [("1", "invalid"), ("2", "pass")]


@pytest.mark.parametrize(("retried", "asked_twice"), [("by the watcher", 0), ("too late", 30), ("with --again", 30)])
def test_the_automatic_retry_pays_only_for_what_is_missing(world, endpoint, monkeypatch, retried, asked_twice):
    version = world.ward("1", endpoint.url)
    assert (world.watch(), journalled(world)) == ([("1", "invalid")], 30)
    endpoint.away = False
    if retried == "too late":
        monkeypatch.setattr(salvage, "FRESH_FOR", timedelta())
    if retried == "with --again":
        world.audit(version, again=True)
    world.watch()
    last = world.site.history("ward").decisions[-1]
    assert (last.verdict, last.assessment.metrics["robustness.accuracy"].n, journalled(world)) == ("pass", 40, 0)
    assert sum(endpoint.answered[number] - 1 for number in range(40)) == asked_twice


def test_a_server_that_comes_back_with_another_model_cannot_pass_on_the_old_ones_replies(world, endpoint):
    world.ward("1", endpoint.url)
    world.watch()
    endpoint.away, endpoint.serves = False, "worse"
    world.watch()
    last = world.site.history("ward").decisions[-1]
    assert (last.verdict, "changed during the run" in last.assessment.invalid["robustness"]) == ("invalid", True)


def test_a_reply_gets_no_younger_by_being_handed_on(world, endpoint, monkeypatch):
    world.ward("1", endpoint.url)
    world.watch()
    answering = endpoint.script
    endpoint.script = lambda request: answering(request) if "Patient" in request.prompt else "OK"
    assert world.watch() == [("1", "invalid")]
    history = world.site.history("ward")
    first, retry = history.attempts["1"]
    assert salvage.is_worth_keeping(history, retry)
    history.attempts["1"][0] = first.model_copy(update={"at": now() - salvage.FRESH_FOR})
    assert not salvage.is_worth_keeping(history, retry)
