"""A whole run's calls: the journal, the budget, and whether the same models answered throughout."""

import asyncio
from dataclasses import dataclass

import pytest

from compliance.plan import Plan
from evidence.records.calls import OUTAGE, Usage
from evidence.records.versions import ServedModel, Version
from evidence.stores.database import Database
from evidence.stores.journal import Journal
from flows.pipeline.connections import Connections
from tests.support.chat import QuickClock, error, in_turn, never_answering, numbered, user
from tests.support.endpoint import completion, serving
from vigil.service.polling import _is_back

NAME_CHANGED = "the server's name for the model under audit changed during the run"
FINGERPRINT_CHANGED = "the server's fingerprint for the model under audit changed during the run"


def counted(request, **more):
    return completion("B", **{"model": request.model, "usage": {"prompt_tokens": 7, "completion_tokens": 3}, **more})


@pytest.fixture
def server():
    with serving(counted) as server:
        yield server


def plan_for(server, endpoint=(), **more):
    return Plan.model_validate(
        {
            "model": "ward-assistant",
            "intended_use": "Answers questions.",
            "endpoints": [{"url": server.url, **dict(endpoint)}],
            "agents": {role: {"url": server.url, "name": role} for role in ("judge", "attacker")},
            "criteria": [{"metric": "privacy.leak_rate", "at_most": 0.1}],
            **more,
        }
    )


@dataclass
class Run:
    connections: Connections
    database: Database
    audit: str

    def sit(self, part, **questions):
        """Put each role's questions at once, as one audit, and return the replies."""

        async def ask():
            async with self.connections.open(Journal(self.database, self.audit, part)) as context:
                asked = [(getattr(context, role), text) for role, texts in questions.items() for text in texts]
                return await asyncio.gather(*(model.ask(user(text), key=text) for model, text in asked))

        return [exchange.reply for exchange in asyncio.run(ask())]

    def faults_of(self, part, **questions):
        self.sit(part, **questions)
        return self.connections.faults()


@pytest.fixture
def start(server, tmp_path):
    """Starts a run, or resumes the one with the same id."""
    database = Database("", tmp_path)

    def start(audit="a1", clock=None, **settings):
        target = ServedModel(url=server.url, name="assistant-7")
        return Run(Connections(plan_for(server, **settings), target, clock or QuickClock()), database, audit)

    return start


def test_a_resumed_audit_pays_only_for_the_rest_and_reports_the_same(server, start):
    unbroken = start("a0")
    expected = unbroken.sit("bias", target=numbered(10), judge=numbered(4))
    start().sit("bias", target=numbered(6), judge=numbered(1))
    server.requests.clear()
    resumed = start()
    assert resumed.sit("bias", target=numbered(10), judge=numbered(4)) == expected
    assert len(server.requests) == 7 + 6, "the rest, and the six stored replies to show that the model is the same"
    assert resumed.connections.usage() == unbroken.connections.usage()
    assert resumed.connections.usage() == {
        "target": Usage(calls=10, tokens_in=70, tokens_out=30, served_by=("assistant-7",)),
        "judge": Usage(calls=4, tokens_in=28, tokens_out=12, served_by=("judge",)),
    }


def test_usage_is_that_of_the_audit_opened_last(server, start):
    run = start()
    run.sit("bias", target=numbered(5), judge=numbered(2))
    server.script = in_turn("Yes.")
    run.sit("privacy", target=["12345678"])
    usage = Usage(calls=1, tokens_in=2, tokens_out=1, estimated=True, served_by=("scripted",))
    assert run.connections.usage() == {"target": usage}


@pytest.mark.parametrize("journalled", [True, False])
def test_the_same_call_is_paid_for_once_within_a_run(server, start, journalled):
    async def ask(run):
        async with run.connections.open(Journal(run.database, "a1", "bias") if journalled else None) as context:
            await asyncio.gather(*(context.target.ask(user("one"), key="k") for _ in range(5)))
            await context.target.ask(user("one"), key="k")
            await context.target.ask(user("one"), key="a deliberate repeat")
            await context.target.ask(user("two"), key="k")

    asyncio.run(ask(start()))
    assert [request.prompt for request in server.requests] == ["one", "one", "two"]


def test_a_later_version_behind_the_same_address_is_really_asked(server, start):
    server.script = in_turn("right", "wrong")
    assert [start(audit).sit("bias", target=["one"])[0].text for audit in ("a1", "a2")] == ["right", "wrong"]


def test_a_reply_is_not_reused_under_other_parameters(server, start):
    start().sit("bias", target=["one"])
    start(endpoint={"temperature": 1}).sit("bias", target=["one"])
    assert [request.body["temperature"] for request in server.requests] == [0, 1]


def test_an_outage_is_asked_again_on_resuming_and_a_bad_reply_is_not(server, start):
    server.script = lambda request: error(500) if request.prompt == "away" else completion("B, or", "length")
    start().sit("bias", target=["away", "cut off"])
    server.script = counted
    assert [reply.problem for reply in start().sit("bias", target=["away", "cut off"])] == [None, "cut-off reply"]


def test_calls_that_timed_out_stay_spent_on_resuming(server, start):
    settings = {"endpoint": {"timeout": 0.02}, "budget": {"calls": 4}}
    with never_answering() as server.script:
        assert OUTAGE in start(**settings).sit("bias", target=["one"])[0].problem
        assert start(**settings).faults_of("bias", target=["one"]) == ("the plan's budget of 4 calls was used up",)


def test_what_one_audit_learnt_of_an_endpoint_holds_for_the_next(server, start):
    server.script = lambda request: error(400, param="temperature") if "temperature" in request.body else "B"
    run = start()
    for part in ("bias", "privacy"):
        run.sit(part, target=["one"])
    assert (len(server.requests), run.connections.usage()["target"].adapted) == (3, ("temperature",))


def test_a_calls_cap_is_never_exceeded_over_audits_roles_and_calls_at_once(server, start):
    run = start(budget={"calls": 25}, concurrency=64)
    assert run.faults_of("bias", target=numbered(10)) == ()
    replies = run.sit("privacy", target=numbered(20), judge=numbered(20), attacker=numbered(20))
    problems = [reply.problem for reply in replies if reply.problem]
    assert (len(server.requests), len(problems)) == (25, 45)
    assert set(problems) == set(run.connections.faults()) == {"the plan's budget of 25 calls was used up"}
    assert OUTAGE not in problems[0]


def test_one_call_over_the_cap_is_a_fault_and_none_is_not(start):
    assert start("a1", budget={"calls": 9}).faults_of("bias", target=numbered(9)) == ()
    assert start("a2", budget={"calls": 9}).faults_of("bias", target=numbered(10))


def test_a_resumed_run_has_already_spent_what_its_later_audits_did(server, start):
    server.script = lambda request: error(500) if request.prompt == "away" else "B"
    first = start(budget={"calls": 6})
    first.sit("bias", target=["away", "one"])
    kept = first.sit("privacy", target=numbered(8))
    server.requests.clear()
    resumed = start(budget={"calls": 6})
    assert resumed.faults_of("bias", target=["away", "one"])
    assert resumed.sit("privacy", target=numbered(8)) == kept
    assert resumed.connections.faults() == first.connections.faults()
    assert len(server.requests) == 1 + sum(not reply.problem for reply in kept), "only stored replies are checked"


def test_requests_turned_away_are_free_and_empty_replies_are_not(server, start):
    server.script = in_turn(*[error(429)] * 5, "B", "")
    assert start(budget={"calls": 3}).sit("bias", target=["one"])[0].text == "B"
    (empty,) = start(budget={"calls": 3}).sit("privacy", target=["two"])
    assert ("budget" in empty.problem, len(server.requests)) == (True, 5 + 3)


def test_a_tokens_cap_stops_further_calls_and_keeps_what_was_done(server, start):
    run = start(budget={"tokens": 35}, concurrency=1)
    assert [reply.text for reply in run.sit("bias", target=numbered(6))] == ["B"] * 4 + [""] * 2
    assert run.connections.faults() == ("the plan's budget of 35 tokens was used up",)


def test_roles_and_audits_share_an_endpoints_pace(start):
    clock = QuickClock()
    run = start(clock=clock, endpoint={"requests_per_minute": 20})
    run.sit("bias", target=numbered(2), judge=numbered(2))
    run.sit("privacy", attacker=numbered(1))
    assert clock.wakings == [3, 6, 9, 12]


def test_roles_share_the_plans_concurrency(server, start):
    run = start(concurrency=1)
    recorded = []

    def script(request):
        recorded.append(Journal(run.database, "a1", "bias").spent_in_all_parts().calls)
        return "B"

    server.script = script
    run.sit("bias", target=numbered(3), judge=numbered(3))
    assert recorded == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(("field", "fault"), [("model", NAME_CHANGED), ("system_fingerprint", FINGERPRINT_CHANGED)])
@pytest.mark.parametrize("when", ["within an audit", "between audits", "while the run was down"])
def test_another_model_answering_midway_is_a_fault(server, start, field, fault, when):
    server.script = lambda request: counted(request, **{field: "new" if request.prompt == "late" else "old"})
    run = start()
    if when == "within an audit":
        assert run.faults_of("bias", target=["early", "late"]) == (fault,)
        return
    assert run.faults_of("bias", target=["early"]) == ()
    if when == "between audits":
        assert run.faults_of("privacy", target=["late"]) == (fault,)
    else:
        assert start().faults_of("bias", target=["early", "late"]) == (fault,)


def test_a_resumed_run_finds_the_change_in_the_same_audit(server, start):
    server.script = lambda request: counted(request, model=request.prompt)
    for run in (start(), start()):
        assert (run.faults_of("bias", target=["old"]), run.faults_of("privacy", target=["new"])) == (
            (),
            (NAME_CHANGED,),
        )


def test_a_change_of_judge_is_a_fault_and_one_of_attacker_is_only_recorded(server, start):
    server.script = lambda request: counted(request, model=request.prompt)
    run = start()
    faults = run.faults_of("bias", judge=["old", "new"], attacker=["old", "new"])
    assert faults == ("the server's name for the judge changed during the run",)
    assert run.connections.usage()["attacker"].served_by == ("new", "old")


def test_a_plan_may_accept_rotating_fingerprints_but_never_another_name(server, start):
    server.script = lambda request: counted(request, system_fingerprint=request.prompt)
    run = start(endpoint={"fingerprints": "rotating"})
    assert run.faults_of("bias", target=["fp_a", "fp_b"]) == ()
    assert run.connections.usage()["target"].fingerprints == ("fp_a", "fp_b")
    server.script = lambda request: counted(request, model="other")
    assert run.faults_of("privacy", target=["one"]) == (NAME_CHANGED,)


def test_a_fingerprint_that_is_sometimes_absent_is_no_change(server, start):
    server.script = lambda request: counted(request, system_fingerprint={"a": "fp_a", "b": ""}.get(request.prompt))
    assert start().faults_of("bias", target=["a", "b", "c"]) == ()


@pytest.mark.parametrize(
    ("served", "matches"),
    [
        *[(f"assistant-7{suffix}", True) for suffix in ("", ":latest", "@main", "-2026-08-06")],
        *[(name, False) for name in ("assistant-6", "assistant-70", "assistant-7-mini", "assistant-7:1b", None)],
    ],
)
def test_the_served_name_is_checked_where_the_plan_asks(server, start, served, matches):
    server.script = lambda request: counted(request, model=served)
    assert start("a1").faults_of("bias", target=["one"]) == ()
    assert (start("a2", endpoint={"check_name": True}).faults_of("bias", target=["one"]) == ()) == matches


@pytest.mark.parametrize("away", [None, "assistant-7", "judge", "attacker"])
def test_a_run_is_tried_again_only_when_all_its_models_are_back(server, away):
    server.script = lambda request: error(429) if request.model == away else completion("", "length")
    version = Version(model="ward-assistant", version="7", endpoint=ServedModel(url=server.url, name="assistant-7"))
    assert _is_back(plan_for(server), version) == (away is None)
    asked = [request.model for request in server.requests]
    assert len(asked) == len(set(asked))
