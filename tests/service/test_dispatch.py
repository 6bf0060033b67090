"""The watcher and its workers, with a list in place of Prefect's queue. tests/acceptance has the real one."""

import pytest

from evidence.errors import CrashError, InputError, ServiceError
from evidence.settings import Settings
from flows.installation import Installation
from flows.pipeline.observer import Observer
from flows.workers import dispatches
from flows.workers.handover import Dispatcher, check_scheduled, note_shared, work
from registry.runtimes.chat.continuity import SAMPLE
from tests.support.endpoint import serving
from tests.support.world import quiz_plan
from vigil import health
from vigil.service.polling import Watcher


class Killed(BaseException):
    """Nothing in a worker catches it, so it leaves no word."""


class Failing(Observer):
    def __init__(self, error, at="Measure robustness"):
        self.error, self.at = error, at

    def stage(self, name, work):
        if name == self.at:
            raise self.error
        return work()


class Pool:
    def __init__(self, world):
        self.installation, self.queue, self.fates, self.abandoned = world.installation, {}, {}, []
        self.dispatcher = Dispatcher(world.installation, self)
        self.watcher = Watcher(world.installation, self.dispatcher)

    def submit(self, model, version, audit, key):
        self.queue[key] = (model, version, audit)
        return key

    def fate(self, flow_run):
        return self.fates.get(flow_run)

    def abandon(self, flow_run):
        self.abandoned.append(flow_run)

    def poll(self):
        self.seen = [each.error or each.decision.verdict for each in self.watcher.poll()]
        return sorted(f"{model} {version}" for model, version, _ in self.queue.values())

    def work(self, observer=None, installation=None):
        """Take the first run of the model `ward`."""
        model, _, audit = self.queue.pop(next(key for key, run in self.queue.items() if run[0] == "ward"))
        work(installation or self.installation, model, audit, observer or Observer())


@pytest.fixture
def pool(world):
    with serving(lambda _: "B") as endpoint:
        world.endpoint = endpoint
        world.approve(quiz_plan(endpoint.url))
        for version in "12":
            world.ward(version, endpoint.url)
        yield Pool(world)


def titles(world):
    return [alert.title.removeprefix("vigil: ") for alert in world.alerts()]


def test_models_go_side_by_side_versions_in_order_and_a_lost_audit_resumes(world, pool):
    world.approve(quiz_plan(world.endpoint.url, model="other"))
    world.register("other", "1", endpoint={"url": world.endpoint.url, "name": "other"})
    assert pool.poll() == pool.poll() == ["other 1", "ward 1"]
    second = Watcher(world.installation, Dispatcher(world.installation, pool))
    assert (list(second.poll()), len(pool.queue)) == ([], 2), "a second watcher queues nothing more"

    with pytest.raises(Killed):
        pool.work(Failing(Killed(), at="Decide"))
    assert pool.poll() == ["other 1", "ward 1"]
    assert (titles(world), len(pool.abandoned)) == (["ward version 1: a worker was lost"], 1)
    assert not pool.dispatcher.has_news()
    pool.work()
    assert [pool.dispatcher.has_news() for _ in range(2)] == [True, False]
    assert (pool.poll(), pool.seen) == (["other 1", "ward 2"], ["pass"])
    assert len(world.endpoint.requests) == 100 + SAMPLE, "the second worker asked only a sample again"


def test_a_live_worker_is_left_alone_and_only_an_untouched_queue_alerts(world, pool):
    world.configure(outage_minutes=0)
    pool.poll()
    ((_, _, audit),) = pool.queue.values()
    with world.installation.leases.hold(dispatches.lease_of(audit)):
        with world.installation.database.writing() as connection:
            dispatches.amend(connection, audit, started=True)
        health.check_workers(world.installation)
        assert (pool.poll(), titles(world)) == (["ward 1"], [])
    for _ in range(2):
        health.check_workers(world.installation)
    assert titles(world) == ["no worker is taking audits"]


@pytest.mark.parametrize(
    ("error", "arrives", "following"),
    [
        (InputError("the model", "it does not fit", "Mend it.", found="Canary"), InputError, "ward 2"),
        (KeyError("Mrs Canary"), CrashError, "ward 2"),
        (ServiceError("The vault is away."), ServiceError, "ward 1"),
    ],
)
def test_a_workers_error_is_treated_as_the_watchers_own(world, pool, error, arrives, following):
    pool.poll()
    with pytest.raises(arrives) as in_prefect:
        pool.work(Failing(error))
    pool.poll()
    assert [type(each) for each in pool.seen] == [arrives]
    assert (pool.poll(), titles(world)) == ([following], ["ward version 1: not audited"])
    assert "Canary" not in f"{world.alerts()} {in_prefect.value}"


def test_an_audit_that_kills_every_worker_is_set_aside(world, pool):
    for _ in range(3):
        assert pool.poll() == ["ward 1"]
        with pytest.raises(Killed):
            pool.work(Failing(Killed()))
    assert pool.poll() == ["ward 2"]
    assert "3 workers in a row" in world.alerts()[-1].body


def test_a_run_that_never_starts_is_queued_again_and_then_explained(world, pool):
    for _ in range(3):
        assert pool.poll() == ["ward 1"]
        pool.fates[pool.queue.popitem()[0]] = "its flow run ended as Crashed."
    assert pool.poll() == []
    assert "No worker could start the audit: its flow run ended as Crashed." in world.alerts()[0].body


def test_a_worker_with_a_certificate_or_a_database_of_its_own_is_refused(world, pool):
    settings, elsewhere = world.installation.settings, {"VIGIL_HOME": str(world.folder / "elsewhere")}
    shared = {
        "VIGIL_DATABASE_URL": f"sqlite:///{settings.home}/vigil.db",
        "VIGIL_VAULT_URL": settings.vault_url,
        "VIGIL_WORKSPACE_URL": settings.workspace_url,
    }
    pool.poll()
    with pytest.raises(ServiceError, match="does not have the service's seal certificate"):
        pool.work(installation=Installation(Settings.from_environment(elsewhere | shared)))
    assert titles(world) == ["a worker was refused"]
    pool.poll()
    assert pool.poll() == ["ward 1"], "the version keeps its turn"
    with pytest.raises(InputError, match="VIGIL_DATABASE_URL"):
        pool.work(installation=Installation(Settings.from_environment(elsewhere)))
    assert world.endpoint.requests == []


def test_a_scheduled_run_is_refused_on_a_worker_with_stores_of_its_own(world):
    elsewhere = {"VIGIL_HOME": str(world.folder / "elsewhere")}
    with pytest.raises(InputError, match="VIGIL_DATABASE_URL"):
        check_scheduled(Installation(Settings.from_environment(elsewhere)))
    note_shared(world.installation)
    check_scheduled(world.installation)
    with pytest.raises(ServiceError, match="does not have the service's vault"):
        check_scheduled(
            Installation(Settings.from_environment(world.environment | {"VIGIL_VAULT_URL": str(world.folder / "own")}))
        )
    assert titles(world) == ["a worker was refused"]
