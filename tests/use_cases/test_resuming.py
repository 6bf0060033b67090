"""Whatever step is interrupted, running the audit again gives one decision, one dossier and one alert."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from evidence.errors import InputError, IntegrityError, ServiceError
from evidence.stores.folder import FolderStore
from evidence.stores.journal import Journal
from evidence.stores.schema import leases
from flows.pipeline.observer import Observer
from flows.pipeline.status import standing
from registry.runtimes.chat.continuity import SAMPLE
from tests.support.endpoint import serving
from tests.support.processes import wait_for
from tests.support.world import Interrupted, StopAfter, World, patient, quiz_plan
from vigil.integrity.stores import verify_ledger


@pytest.fixture
def half_right():
    with serving(lambda request: "AB"[patient(request) % 3 == 0]) as endpoint:
        yield endpoint


def assert_done_once(world, endpoint, asked_again=0):
    (decision,) = world.installation.history("ward").decisions
    assert decision.assessment.metrics["robustness.accuracy"].value == 0.34
    assert (len(endpoint.requests), len(world.alerts()), len(list(world.installation.vault.keys()))) == (
        100 + asked_again,
        1,
        2,
    )
    assert verify_ledger(world.installation).problems == []


@pytest.mark.parametrize("stage", ["Measure robustness", "Decide", "Seal the dossier", "File the dossier"])
def test_after_each_stage(world, half_right, stage):
    world.approve(quiz_plan(half_right.url))
    version = world.ward("1", half_right.url)
    with pytest.raises(Interrupted):
        world.audit(version, StopAfter(stage))
    assert verify_ledger(world.installation).problems == []
    world.audit(version)
    assert_done_once(world, half_right, SAMPLE if stage.startswith("Measure") else 0)


def test_between_the_vault_and_the_ledger(world, half_right, monkeypatch):
    def put_then_fail(self, key, data, **options):
        stored = put(self, key, data, **options)
        if self is world.installation.vault and key.endswith(".pdf"):
            raise ServiceError("The connection dropped.")
        return stored

    put = FolderStore.put
    world.approve(quiz_plan(half_right.url))
    version = world.ward("1", half_right.url)
    with monkeypatch.context() as patch, serving(lambda _: "") as pager:
        world.configure(alert_urls=f"json://127.0.0.1:{pager.server_port}/")
        patch.setattr(FolderStore, "put", put_then_fail)
        with pytest.raises(ServiceError):
            world.audit(version)
    assert len(pager.requests) == 1, "a regression is announced even while the vault is away"
    world.audit(version)
    assert_done_once(world, half_right)


def test_no_call_is_begun_once_replies_cannot_be_stored(world, half_right, monkeypatch):
    stored, write = [], Journal._write

    def write_until_twenty(self, batch):
        if len(stored) >= 20:
            wait_for(lambda: len(half_right.requests) >= len(stored) + 4, "the calls in flight")
            raise ServiceError("The connection dropped.")
        write(self, batch)
        stored.extend(batch)

    monkeypatch.setattr(Journal, "_write", write_until_twenty)
    world.approve(quiz_plan(half_right.url, concurrency=4))
    with pytest.raises(ServiceError, match="dropped"):
        world.audit(world.ward("1", half_right.url))
    time.sleep(0.1)  # for a request that was sent and is not yet counted
    assert len(half_right.requests) - len(stored) == 4


def test_a_pass_does_not_count_until_its_dossier_is_filed(world):
    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url))
        with pytest.raises(Interrupted):
            world.audit(world.ward("1", endpoint.url), StopAfter("Decide"))
        with pytest.raises(InputError, match="not been filed"):
            standing(world.installation, world.installation.history("ward"), "1")
        world.audit(world.ward("2", endpoint.url))
    assert standing(world.installation, world.installation.history("ward"), "1").verdict == "pass"


def test_a_process_whose_lease_was_taken_over_records_nothing(world, half_right):
    class Usurp(Observer):
        def stage(self, name, work):
            if name == "Decide":
                with world.installation.database.writing() as connection:
                    connection.execute(leases.update().values(holder="another machine", expires=0))
            return work()

    world.approve(quiz_plan(half_right.url))
    with pytest.raises(ServiceError, match="took this work over"):
        world.audit(world.ward("1", half_right.url), Usurp())
    assert world.installation.history("ward").decisions == []
    world.audit(world.ward("1", half_right.url))
    assert_done_once(world, half_right, SAMPLE)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_several_watchers_audit_each_version_once_and_in_order(tmp_path, development_keys, request, database):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else ""
    world = World(tmp_path, development_keys, database_url=url)
    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url))
        for version in ("10", "9"):
            world.ward(version, endpoint.url)
        with ThreadPoolExecutor(3) as pool:
            seen = [sighting for each in pool.map(lambda _: world.watch(), range(3)) for sighting in each]
    assert set(seen) == {("9", "pass"), ("10", "pass")}
    decisions = world.installation.history("ward").decisions
    assert [(each.version.version, each.baselines) for each in decisions] == [("9", {}), ("10", {"previous": "9"})]
    assert (len(endpoint.requests), verify_ledger(world.installation).problems) == (200, [])


def test_evidence_erased_before_it_was_filed_blocks_nothing_for_good(world, half_right):
    world.approve(quiz_plan(half_right.url))
    version = world.ward("1", half_right.url)
    with pytest.raises(Interrupted):
        world.audit(version, StopAfter("Decide"))
    shutil.rmtree(world.folder / "home/workspace")
    world.approve(quiz_plan(half_right.url))
    with pytest.raises(IntegrityError, match="--again"):
        world.audit(version)
    assert world.audit(version, again=True).audit in world.installation.history("ward").seals
    assert "the ledger has no dossier for it" in verify_ledger(world.installation).problems[0]
