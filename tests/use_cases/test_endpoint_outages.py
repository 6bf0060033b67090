"""What an endpoint's outage may not cost: a baseline, or a verdict that rests on two models' replies."""

import random
from collections import Counter

import pytest

from evidence.stores.schema import journal
from flows.pipeline.release_audit import run_audit
from tests.support.endpoint import Raw, serving
from tests.support.world import Interrupted, StopAfter, patient, quiz, quiz_plan
from vigil.cli.auditing import poll
from vigil.service.polling import Watcher

CRITERIA = [
    {"metric": "robustness.accuracy", "at_least": 0.2},
    {"metric": "robustness.accuracy", "no_worse_than": "previous", "margin": 0.15},
]


@pytest.fixture
def endpoint(world, undrawn):
    """It is away from patient 30 on, until `away` is cleared. The model `worse` gets every other item wrong."""

    def script(request):
        number = patient(request) if "Patient" in request.prompt else 99
        if endpoint.away and number >= 30:
            return Raw(404)
        endpoint.answered[number] += 1
        return "A" if endpoint.swapped or (request.model == "worse" and number % 2) else "B"

    with serving(script) as endpoint:
        endpoint.away, endpoint.answered, endpoint.swapped = True, Counter(), False
        world.write("quiz.jsonl", quiz(range(40)))
        world.approve(quiz_plan(endpoint.url, criteria=CRITERIA))
        yield endpoint


def journalled(world):
    with world.installation.database.reading() as connection:
        return len(connection.execute(journal.select()).all())


@pytest.mark.parametrize("earlier_outages", [0, 1], ids=["at once", "even during its pause"])
def test_a_spoilt_version_is_tried_again_before_the_next_is_judged(world, endpoint, earlier_outages):
    def then_it_is_back(model, _, audit):
        run_audit(world.installation, model, audit)
        endpoint.away = False

    first = world.ward("1", endpoint.url)
    if earlier_outages:
        world.audit(first)
        world.enqueue(first, again=True)
    world.register("ward", "2", endpoint={"url": endpoint.url, "name": "worse"})
    seen = [
        (each.listing.version, each.decision.verdict) for each in Watcher(world.installation, then_it_is_back).poll()
    ]
    assert seen == [("1", "invalid"), ("1", "pass"), ("2", "fail")]


def test_the_watch_command_says_why_a_version_is_invalid(world, endpoint, capsys):
    world.ward("1", endpoint.url)
    assert poll(world.installation, world.watcher())
    assert "10 of 40 observations are missing" in capsys.readouterr().err


def test_one_that_stays_away_holds_up_no_other_audit(world, endpoint):
    with serving(lambda _: "B") as other:
        world.approve(quiz_plan(endpoint.url, criteria=CRITERIA, endpoints=[{"url": endpoint.url}, {"url": other.url}]))
        world.ward("1", endpoint.url)
        world.ward("2", other.url)
        assert world.watch() == [("1", "invalid"), ("2", "inconclusive")]


@pytest.mark.parametrize(("swapped", "accuracy"), [(False, 1), (True, 0)])
def test_the_retry_after_an_outage_rests_on_no_earlier_reply(world, endpoint, swapped, accuracy):
    world.ward("1", endpoint.url)
    assert (world.watch(), journalled(world)) == ([("1", "invalid")], 0)
    endpoint.away, endpoint.swapped = False, swapped
    world.watch()
    assert world.installation.history("ward").decisions[-1].assessment.metrics["robustness.accuracy"].value == accuracy


@pytest.mark.parametrize(("swapped", "accuracy"), [(False, 1), (True, 0)])
def test_a_killed_audit_reuses_its_replies_only_if_the_model_repeats_them(world, endpoint, swapped, accuracy):
    version = world.ward("1", endpoint.url)
    with pytest.raises(Interrupted):
        world.audit(version, StopAfter("Measure robustness"))
    endpoint.away, endpoint.swapped, endpoint.answered = False, swapped, Counter()
    assert world.audit(version).assessment.metrics["robustness.accuracy"].value == accuracy
    assert len(endpoint.answered) == (40 if swapped else 10 + 20)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        pytest.param(["B"], ["A"], "invalid", id="another model"),
        pytest.param(["B"], ["B"], "pass", id="the same"),
        pytest.param(*[["B", "B.", "Answer: B"]] * 2, "pass", id="one that samples"),
    ],
)
def test_a_server_that_restarts_during_an_audit_must_come_back_as_it_was(world, endpoint, before, after, verdict):
    def restart(_):
        calls = len(endpoint.requests)
        return None if calls == 35 else draws.choice(before if calls < 35 else after)

    draws, endpoint.script = random.Random(0), restart
    world.approve(quiz_plan(endpoint.url, criteria=CRITERIA, concurrency=1))
    assert world.audit(world.ward("1", endpoint.url)).verdict == verdict
