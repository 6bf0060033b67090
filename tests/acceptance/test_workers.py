"""The service with Postgres, MinIO, a Prefect server and two process workers, each with a home of its own."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from evidence.stores import ledger
from registry.runtimes.chat.continuity import SAMPLE
from tests.support.endpoint import serving
from tests.support.processes import wait_for
from tests.support.service import deploy, kill_with_children, prefect_server, prefect_worker, vigil_serving
from tests.support.stores import s3_client
from tests.support.world import World, quiz_plan

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(3600)]

MODELS, VERSIONS = ("north", "south", "east", "west"), ("1", "2", "3", "4", "5")
ITEMS = 100


def test_twenty_versions_give_twenty_dossiers_although_a_worker_is_killed(
    tmp_path, development_keys, postgres_url, s3_bucket
):
    stores = {"vault_url": s3_bucket(locked=True), "workspace_url": s3_bucket(locked=False)}
    world = World(tmp_path, development_keys, database_url=postgres_url, **stores)
    calls, stalled, killed = Counter(), threading.Event(), threading.Event()

    def script(request):
        calls[request.model] += 1
        if request.model == "south 2" and calls[request.model] == 61:
            stalled.set()
            killed.wait()
        return "B"

    with ExitStack() as stack:
        endpoint = stack.enter_context(serving(script))
        (tmp_path / "prefect").mkdir()
        prefect = stack.enter_context(prefect_server(tmp_path / "prefect"))
        deploy(prefect)

        workers = {}
        for name in ("one", "two"):
            home = tmp_path / name
            shutil.copytree(development_keys, home / "keys")
            workers[home] = stack.enter_context(prefect_worker(prefect, world, home))

        for model in MODELS:
            world.approve(quiz_plan(endpoint.url, model=model, concurrency=1))
            for version in VERSIONS:
                world.register(model, version, endpoint={"url": endpoint.url, "name": f"{model} {version}"})
        world.configure(deployment="vigil-audit/workers")
        stack.enter_context(vigil_serving(world, PREFECT_API_URL=prefect.url))

        assert stalled.wait(1800)
        with world.installation.database.reading() as connection:
            holder = connection.exec_driver_sql("SELECT holder FROM leases WHERE name = 'model south'").scalar_one()
        kill_with_children(next(worker for home, worker in workers.items() if (home / "locks" / holder).exists()))
        killed.set()

        def filed():
            time.sleep(2)
            with world.installation.database.reading() as connection:
                return len(list(ledger.entries(connection, kind="seal"))) >= 20

        wait_for(filed, "twenty dossiers", 3000)

    for model in MODELS:
        history = world.installation.history(model)
        assert [(each.version.version, each.verdict) for each in history.decisions] == [(v, "pass") for v in VERSIONS]
        assert [each.baselines.get("previous") for each in history.decisions] == [None, *VERSIONS[:-1]]
        assert len(history.seals) == len(VERSIONS)
    bucket = stores["vault_url"].split("/")[2]
    kept = s3_client().list_object_versions(Bucket=bucket)["Versions"]
    assert sum(each["Key"].endswith(".pdf") for each in kept) == 20
    assert sum(calls.values()) == 20 * ITEMS + 1 + SAMPLE, "the call in flight, and the check of the model"
    assert "vigil: south version 2: a worker was lost" in [alert.title for alert in world.alerts()]
    verified = subprocess.run([sys.executable, "-m", "vigil", "ledger", "verify"], env=os.environ | world.environment)
    assert verified.returncode == 0
