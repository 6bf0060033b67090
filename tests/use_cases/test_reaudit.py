"""Scheduled re-audits, and the daily probe."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from types import SimpleNamespace

import pandas as pd
import pytest

from compliance.plan.schedule import Schedule
from compliance.records.events import Reaudit, Signature
from compliance.records.history import History
from compliance.records.standing import AFTER_OUTAGE, keeps_approval
from evidence.errors import InputError, ServiceError
from evidence.stores.database import now
from flows.jobs import Runner, reaudit_due
from flows.periodic.probe import probes_of
from flows.periodic.reaudit import due, keep_watch, start_if_due
from flows.pipeline import runs
from flows.pipeline.release_audit import run_audit
from flows.pipeline.status import standing
from registry.sources.base import Listing
from registry.sources.folder import FolderRegistry
from tests.support import wdbc
from tests.support.endpoint import Raw, completion, serving
from tests.support.follow_up import command, days_later
from tests.support.portal import PASSWORD, person
from tests.support.world import BIOPSY_PLAN, TRAIN, Interrupted, StopAfter, quiz_plan
from vigil.integrity.verifying import verify_here
from vigil.release import release
from vigil.signing import sign


def sampler(words, seed=0, **said):
    """Right on the exam, and never the same twice on anything else."""
    luck = random.Random(seed)
    return lambda request: completion("B" if "Patient" in request.prompt else " ".join(luck.sample(words, 5)), **said)


USUAL, OTHER = list("abcdefgh"), list("fghijklm")


def end(installation, audit):
    with installation.database.writing() as connection:
        runs.end(connection, audit)


def in_use(world, path):
    """Without a dossier, which takes seconds to draw."""
    model, audit = world.enqueue(path)
    with pytest.raises(Interrupted):
        run_audit(world.installation, model, audit, StopAfter("Decide"))
    end(world.installation, audit)
    release(world.installation, model, "1", by="the test", reason="It has no dossier.")


def look(world, monkeypatch, day, model="ward"):
    """What the probe has found by then, and why audits were started."""
    days_later(monkeypatch, day)
    keep_watch(world.installation, model, lambda *_: None, Runner(world.installation).probe)
    with world.installation.database.reading() as connection:
        found = [each.found for each in probes_of(connection, model)]
    return found, [each.cause for each in world.installation.history(model).reaudits.values()]


def test_a_routine_pass_keeps_its_clearance_and_a_changed_endpoint_loses_it(world, monkeypatch):
    installation = world.installation
    with serving(sampler(USUAL)) as server:
        world.approve(
            quiz_plan(server.url, release={"signature": True}, schedule={"reaudit": "30 days", "probe": True})
        )
        first = world.audit(world.ward("1", server.url))
        person(installation, "officer")
        sign(installation, first.audit, "approved", username="officer", password=PASSWORD)
        release(installation, "ward", "1", by=person(installation, "officer"))
        assert look(world, monkeypatch, 29) == (["reference"], [])

        days_later(monkeypatch, 95)  # three intervals on, with four processes asking
        with ThreadPoolExecutor(4) as pool:
            assert len(list(filter(None, pool.map(lambda _: start_if_due(installation, "ward", "1"), range(4))))) == 1
        reaudit_due(installation)
        reaudit_due(installation)
        history = installation.history("ward")
        _, second = history.decisions
        assert (second.kind, second.reason) == ("re-audit", "Scheduled: the plan asks for an audit every 30 days.")
        assert standing(installation, history, "1") == second
        assert world.alerts() == []

        server.script = sampler(OTHER)
        days_later(monkeypatch, 96)
        reaudit_due(installation)
    history = installation.history("ward")
    assert [each.title for each in world.alerts()] == ["vigil: ward version 1: its endpoint has changed"]
    assert [each.verdict for each in history.decisions] == ["pass"] * 3
    assert not keeps_approval(history, history.decisions[-1])


@pytest.mark.parametrize("declared", [{}, {"modification": "M1"}], ids=["the original", "a listed modification"])
def test_an_endpoint_that_changes_by_itself_is_no_listed_modification(world, monkeypatch, declared):
    listed = [{"id": "M1", "description": "Reword the prompt."}]
    with serving(sampler(USUAL)) as server:
        world.approve(quiz_plan(server.url, modifications=listed, schedule={"reaudit": "30 days", "probe": True}))
        path = world.ward("1", server.url, **declared)
        in_use(world, path)
        look(world, monkeypatch, 1)
        server.script = sampler(OTHER)
        for day in (2, 40):  # the probe's audit, then a routine one
            days_later(monkeypatch, day)
            reaudit_due(world.installation)
        world.audit(path, again=True, reason="The vendor confirms that only the wording changed.")
    decisions = world.installation.history("ward").decisions
    assert [each.verdict for each in decisions] == ["pass", "inconclusive", "inconclusive", "pass"]
    assert verify_here(world.installation, world.pdf(decisions[1]), world.evidence(decisions[1])).problems == ()


@pytest.mark.parametrize("declared", [{}, {"modification": "M1"}], ids=["the original", "a listed modification"])
def test_the_watchers_retry_after_an_outage_does_not_make_the_change_a_declared_one(world, monkeypatch, declared):
    monkeypatch.setattr(
        "flows.pipeline.stages.publish", lambda installation, _, decision, __: end(installation, decision.audit)
    )
    listed = [{"id": "M1", "description": "Reword the prompt."}]
    with serving(sampler(USUAL)) as server:
        world.approve(quiz_plan(server.url, modifications=listed, schedule={"reaudit": "30 days", "probe": True}))
        path = world.ward("1", server.url, **declared)
        in_use(world, path)
        look(world, monkeypatch, 1)
        changed = sampler(OTHER)
        server.script = lambda request: Raw(503) if "Patient" in request.prompt else changed(request)
        days_later(monkeypatch, 2)
        reaudit_due(world.installation)
        server.script = changed
        world.watch()
        days_later(monkeypatch, 40)
        reaudit_due(world.installation)
        world.audit(path, again=True, reason="The vendor confirms that only the wording changed.")
    decisions = world.installation.history("ward").decisions
    assert [each.verdict for each in decisions] == ["pass", "invalid", "inconclusive", "inconclusive", "pass"]
    assert (decisions[2].reason, decisions[2].assessment.declaration.standing) == (AFTER_OUTAGE, "undeclared")


@pytest.mark.parametrize(
    ("attempts", "kept"),
    [
        ("approved schedule schedule", True),
        ("approved schedule:invalid retry", True),
        ("approved by-hand", False),
        ("approved schedule:fail schedule", False),
        ("approved schedule:inconclusive schedule", False),
        ("approved change schedule", False),
        ("approved change:invalid retry", False),
        ("rejected schedule", False),
        ("by-hand schedule", False),
    ],
)
def test_when_an_approval_carries_over(attempts, kept):
    history = History("ward", attempts={"1": []})
    for number, attempt in enumerate(attempts.split()):
        (how, _, verdict), audit = attempt.partition(":"), str(number)
        facts = {"fingerprint": "f", "verdict": verdict or "pass", "outage": verdict == "invalid"}
        history.attempts["1"].append(
            last := SimpleNamespace(audit=audit, version=SimpleNamespace(version="1"), **facts)
        )
        if how in {"schedule", "change"}:
            history.reaudits[audit] = Reaudit(audit=audit, version="1", at=now(), cause=how)
        elif how in {"approved", "rejected"}:
            history.signatures[audit] = [Signature.model_construct(meaning=how)]
    assert keeps_approval(history, last) == kept


def test_a_changed_original_is_not_cleared_and_is_compared_with_what_it_was(world, monkeypatch, capsys):
    def versions(*_):
        return [Listing("ward", "1", "", dict(tags), frozenset({"champion", *aliases}))]

    installation, tags, aliases = world.installation, {}, set()
    relative = [{"metric": "robustness.accuracy", "no_worse_than": "original", "margin": 0.1}]
    with serving(sampler(USUAL)) as server:
        asked = {"original": "1", "release": {"alias": "go"}, "schedule": {"probe": True}}
        world.approve(quiz_plan(server.url, criteria=relative, **asked))
        first = world.audit(world.ward("1", server.url))
        tags |= {"vigil.audit": first.audit, "vigil.verdict": first.verdict}
        monkeypatch.setattr(FolderRegistry, "versions", versions)
        monkeypatch.setattr(FolderRegistry, "annotate", lambda _, listing, new: tags.update(new))
        monkeypatch.setattr(FolderRegistry, "set_alias", lambda _, listing, alias: aliases.add(alias))
        monkeypatch.setattr(FolderRegistry, "remove_alias", lambda _, listing, alias: aliases.remove(alias))
        monkeypatch.setattr("flows.pipeline.status._has_changed", lambda *_: False)
        look(world, monkeypatch, 0)
        assert (tags["vigil.verdict"], aliases) == ("pass", {"go"})

        server.script = lambda _: "A"
        assert (look(world, monkeypatch, 1)[1], aliases) == (["change"], set())
        with pytest.raises(InputError, match="its endpoint has changed"):
            standing(installation, installation.history("ward"), "1")
        assert command(installation.settings.home, capsys, "due").code == 0
    last = installation.history("ward").decisions[-1]
    assert (last.verdict, last.baselines, tags["vigil.verdict"], aliases) == ("fail", {"original": "1"}, "fail", set())
    assert verify_here(installation, world.pdf(last), world.evidence(last)).problems == ()


@pytest.mark.parametrize(
    ("outages", "days", "owed"), [((True,) * 6, 1, "change"), ((True,) * 6, 0.5, None), ((True, False), 1, None)]
)
def test_an_audit_stays_owed_when_the_watchers_retries_met_the_outage_too(outages, days, owed):
    at = now()
    history = History("ward", approvals=[SimpleNamespace(plan=SimpleNamespace(schedule=Schedule(probe=True)))])
    history.reaudits["0"] = Reaudit(audit="0", version="1", at=at, cause="change")
    history.attempts["1"] = [
        SimpleNamespace(audit=str(n), at=at, outage=e, review=None, rows_of=None) for n, e in enumerate(outages)
    ]
    assert due(history, "1", [], at + timedelta(days)) == owed


def test_a_released_version_is_probed_while_the_registry_is_away(world, monkeypatch):
    def away(*_):
        raise ServiceError("The registry is away.")

    with serving(sampler(USUAL)) as server:
        world.approve(quiz_plan(server.url, schedule={"probe": True}))
        in_use(world, world.ward("1", server.url))
        server.requests.clear()
        monkeypatch.setattr(FolderRegistry, "versions", away)
        with pytest.raises(ServiceError, match="away"):
            look(world, monkeypatch, 0)
    assert len(server.requests) == 64


def test_sampling_is_no_change_but_a_new_name_is_and_starts_one_audit(world, monkeypatch):
    with serving(sampler(USUAL)) as server:
        world.approve(quiz_plan(server.url, schedule={"probe": True}))
        in_use(world, world.ward("1", server.url))
        server.requests.clear()
        for day in (0, 0, 1, 2, 2):
            seen = look(world, monkeypatch, day)
        assert seen == (["reference", "same", "same"], [])
        assert len(server.requests) == 64 + 2 * 24

        server.script = sampler(USUAL, model="scripted-2")
        look(world, monkeypatch, 3)
        found, started = look(world, monkeypatch, 4)
        assert (found[3:], started) == (["changed", "same"], ["change"])
        assert "now calls it scripted-2" in world.alerts()[-1].body

        server.script = lambda _: Raw(400)
        look(world, monkeypatch, 5)
        assert look(world, monkeypatch, 6)[0][5:] == ["no answer"] * 2
    assert sum("no answer" in each.title for each in world.alerts()) == 1


def test_an_address_that_the_plan_has_dropped_is_not_called(world, monkeypatch):
    with serving(sampler(USUAL)) as server, serving(sampler(USUAL)) as other:
        world.approve(quiz_plan(server.url))
        in_use(world, world.ward("1", server.url))
        server.requests.clear()
        assert look(world, monkeypatch, 400) == ([], []), "nothing is scheduled unless the plan says so"
        world.approve(quiz_plan(other.url, schedule={"probe": True, "reaudit": 1}))
        assert look(world, monkeypatch, 401) == look(world, monkeypatch, 402) == ([], [])
    assert server.requests == other.requests == []
    assert sum("not audited again" in each.title for each in world.alerts()) == 1


def test_a_scoring_endpoint_whose_risks_shift_by_a_hundredth_is_caught(world, monkeypatch):
    model = wdbc.baseline(TRAIN)

    def scoring(scale):
        def script(request):
            risks = model.predict_proba(pd.DataFrame(**request.body["dataframe_split"]))[:, 1] * scale
            return Raw(body={"predictions": risks.tolist()})

        return script

    with serving(scoring(1)) as server:
        world.approve(BIOPSY_PLAN | {"endpoints": [{"url": server.url}], "schedule": {"probe": True}})
        in_use(world, world.register("biopsy", "1", endpoint={"url": server.url}))
        look(world, monkeypatch, 0, "biopsy")
        look(world, monkeypatch, 1, "biopsy")
        server.script = scoring(0.99)
        assert look(world, monkeypatch, 2, "biopsy") == (["reference", "same", "changed"], ["change"])
