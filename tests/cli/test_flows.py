"""What Prefect does for vigil, against a real server."""

import json
from contextlib import contextmanager

import pytest

from evidence.errors import ServiceError
from evidence.stores.folder import FolderStore
from evidence.stores.journal import Journal
from evidence.stores.ledger import entries
from flows.orchestration import Orchestrator
from flows.pipeline.observer import Observer
from tests.cli.test_commands import ask_prefect
from tests.support.canaries import files_in, sightings
from tests.support.endpoint import serving
from tests.support.field import plan
from tests.support.follow_up import days_later
from tests.support.processes import wait_for
from tests.support.world import patient, quiz_plan
from vigil.release import release

OUTAGE = "Mrs Outagecanary's store is away."


@pytest.fixture(autouse=True)
def _no_pauses(world, vigil, undrawn, monkeypatch):
    Orchestrator(world.installation, Observer()).start()  # Prefect reads its settings when it is first imported
    monkeypatch.setattr("flows.stage_tasks.RETRY_DELAYS", [0, 0, 0])


def attempts(prefect_url, name):
    """How often each task of the flow run with this in its name was tried."""
    (run,) = ask_prefect(prefect_url, "flow_runs", flow_runs={"name": {"like_": name}})

    def recorded():
        tasks = ask_prefect(prefect_url, "task_runs", flow_runs={"id": {"any_": [run["id"]]}})
        ended = "Send alerts" in [each["name"] for each in tasks] and all(each["end_time"] for each in tasks)
        return ended and {each["name"]: each["run_count"] for each in tasks}

    return wait_for(recorded, "Prefect to record the tasks")


def fail_once(monkeypatch, owner, name, when):
    real, failed = getattr(owner, name), []

    def flaky(*given, **named):
        if not failed and when(*given):
            failed.append(name)
            raise ServiceError(OUTAGE)
        return real(*given, **named)

    monkeypatch.setattr(owner, name, flaky)


def lose_the_answer_to_the_decisions_commit(monkeypatch, database):
    writing, lost = type(database).writing, []

    @contextmanager
    def flaky(self):
        with writing(self) as connection:
            yield connection
            decided = any(entries(connection, kind="decision"))
        if decided and not lost:
            lost.append(True)
            raise ServiceError(OUTAGE)

    monkeypatch.setattr(type(database), "writing", flaky)


def test_each_task_retries_an_outage_and_nothing_is_recorded_or_paid_twice(world, vigil, prefect_url, monkeypatch):
    with serving(lambda request: "AB"[patient(request) % 3 == 0]) as endpoint:
        world.approve(quiz_plan(endpoint.url, concurrency=1))
        fail_once(monkeypatch, Journal, "_write", lambda *_: len(endpoint.requests) > 40)
        lose_the_answer_to_the_decisions_commit(monkeypatch, world.installation.database)
        fail_once(monkeypatch, FolderStore, "put", lambda _, key, data: key.endswith(".evidence.zip"))
        fail_once(monkeypatch, FolderStore, "delete", lambda _, key: key.startswith("sealed/"))
        done = vigil("audit", world.ward("1", endpoint.url), "--json")
    result, history = json.loads(done.out), world.installation.history("ward")
    assert (done.code, result["metrics"]["robustness.accuracy"]["value"]) == (3, 0.34)
    assert (len(endpoint.requests), len(history.decisions), len(history.seals), len(world.alerts())) == (101, 1, 1, 1)
    assert world.bundle(history.decisions[0]).measurements["robustness"].usage["target"].calls == 100
    retried = {name: count for name, count in attempts(prefect_url, result["audit"]).items() if count > 1}
    assert retried == {"Measure robustness": 2, "Decide": 2, "File the dossier": 3}
    assert not sightings(["Outagecanary"], files_in(prefect_url.home))


@pytest.mark.parametrize(("error", "tries"), [(ServiceError(OUTAGE), 4), (KeyError(OUTAGE), 1)])
def test_only_an_outage_is_retried_and_only_the_caller_gets_its_words(
    world, vigil, prefect_url, monkeypatch, error, tries
):
    def broken(*_, **__):
        raise error

    model = f"lasting-{tries}"
    world.approve(plan({"metric": "field.volume", "at_least": 1}) | {"model": model})
    release(world.installation, model, "1", by="the test")
    monkeypatch.setattr("flows.pipeline.publish.file_dossier", broken)
    done = vigil("monitor", model, "1")
    assert (done.code, OUTAGE in done.err) == (1, isinstance(error, ServiceError))
    assert attempts(prefect_url, model)["File the dossier"] == tries
    assert not sightings(["Outagecanary"], files_in(prefect_url.home))


def test_each_piece_of_scheduled_work_is_a_flow_and_none_is_started_for_nothing(world, vigil, prefect_url, monkeypatch):
    schedule = {"probe": True, "reaudit": "30 days", "report": "30 days"}
    monitoring = {"criteria": [{"metric": "field.leak_rate", "at_most": 0.1}]}
    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url, model="rota", schedule=schedule, monitoring=monitoring))
        world.audit(world.register("rota", "1", endpoint={"url": endpoint.url, "name": "assistant"}))
        release(world.installation, "rota", "1", by="the test")
        days_later(monkeypatch, 40)
        assert [vigil("due").code, vigil("due").code] == [0, 0]
    names = {each["id"]: each["name"] for each in ask_prefect(prefect_url, "flows")}
    runs = ask_prefect(prefect_url, "flow_runs", sort="START_TIME_ASC", flow_runs={"name": {"like_": "rota"}})
    assert [(names[run["flow_id"]], run["state_type"]) for run in runs] == [
        (f"vigil-{name}", "COMPLETED") for name in ("window", "probe", "audit", "report")
    ]
