"""The backup and restore commands of docs/operations.md, run as the page shows them, with the original gone."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from flows.pipeline.monitoring.run import monitor
from flows.production_data.ingest import from_file, ingest
from tests.support.endpoint import serving
from tests.support.field_feed import day
from tests.support.portal import PASSWORD, person
from tests.support.processes import ROOT, program
from tests.support.world import BIOPSY_PLAN, TEST, World, outcomes, patient, quiz_plan
from vigil.integrity.anchors import anchor_ledger
from vigil.integrity.stores import verify_ledger
from vigil.release import release
from vigil.signing import sign

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(1800)]

SECTION = (ROOT / "docs/operations.md").read_text().partition("## Backup and restore")[2].partition("\n## ")[0]
PACK_HOME, UNPACK_HOME, COPY_STORES, RESTORE_STORES = re.findall(r"```sh\n(.*?)```", SECTION, re.DOTALL)


@pytest.fixture
def endpoint():
    with serving(lambda request: "A" if request.model == "worse" and patient(request) % 4 == 0 else "B") as served:
        yield served


@pytest.fixture
def shell(tmp_path):
    def run(script, environment):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        variables = os.environ | environment | {"PATH": path, "PYTHONPATH": str(ROOT)}
        done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def machine(folder, keys, **settings):
    folder.mkdir()
    return World(folder, keys, **settings)


def use(world, url):
    """Returns what `ledger verify` must find again."""
    monitoring = {"criteria": [{"metric": "field.sensitivity", "at_least": 0.5}], "outcomes_within": "1 day"}
    world.approve(BIOPSY_PLAN | {"monitoring": monitoring})
    world.approve(quiz_plan(url))
    first, officer = world.audit(world.biopsy("1")), person(world.installation, "officer")
    world.audit(world.ward("1", url))
    sign(world.installation, first.audit, "approved", username=officer.username, password=PASSWORD)
    release(world.installation, "biopsy", "1", by=officer)
    TEST.assign(id=TEST.index, time=day(3), score=0.1).to_csv(rows := world.folder / "rows.csv", index=False)
    ingest(world.installation, "biopsy", "1", from_file(rows), by="someone")
    anchor_ledger(world.installation)
    world.installation.database.engine.dispose()
    return verify_ledger(world.installation)


def restored(folder, keys, shell, script, **settings):
    """A machine that holds only what the script puts there."""
    world = machine(folder, keys)
    world.installation.database.engine.dispose()
    shutil.rmtree(folder / "home")
    said = shell(script, world.environment | {f"VIGIL_{name.upper()}": value for name, value in settings.items()})
    world.configure(**settings)
    return world, said


def assert_it_carries_on(world, shell, url):
    for model in ("biopsy", "ward"):
        audit = world.installation.history(model).decisions[0].audit
        check = f"vigil verify {model}/*.pdf --evidence {model}/*.zip"
        assert "were recomputed" in shell(f"vigil download {audit} --to {model}; {check}", world.environment)
    worse = world.register("ward", "2", endpoint={"url": url, "name": "worse"})
    for version, expected in ((world.biopsy("2", "regressed"), ["fail", "fail"]), (worse, ["pass", "fail"])):
        decision = world.audit(version)
        assert (decision.baselines, outcomes(decision)) == ({"previous": "1"}, expected)
    assert monitor(world.installation, "biopsy", "1").verdict == "fail", "the field rows came back too"
    assert verify_ledger(world.installation).problems == []


def test_a_home_is_restored_at_another_path(tmp_path, development_keys, shell, endpoint):
    old = machine(tmp_path / "old", development_keys)
    before = use(old, endpoint.url)
    shell(PACK_HOME, old.environment)
    shutil.rmtree(old.folder)

    new, said = restored(tmp_path / "new", development_keys, shell, UNPACK_HOME)
    assert before.head in said
    assert_it_carries_on(new, shell, endpoint.url)


def test_postgres_and_a_locked_bucket_are_restored_from_plain_copies(
    tmp_path, development_keys, shell, endpoint, postgres, postgres_url, s3_bucket, minio
):
    for name in ("aws", "pg_dump", "pg_restore"):
        program(name)
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as admin:
        admin.execute("CREATE DATABASE lost")
        stores = {"vault_url": s3_bucket(locked=True), "workspace_url": s3_bucket(locked=False)}
        old = machine(tmp_path / "old", development_keys, database_url=f"{postgres}/lost", **stores)
        before = use(old, endpoint.url)
        assert before.head in shell(COPY_STORES, old.environment)
        admin.execute("DROP DATABASE lost WITH (FORCE)")
    shutil.rmtree(old.folder)  # the old vault cannot be erased, but nothing names it from here on

    stores = {"vault_url": s3_bucket(locked=True), "workspace_url": s3_bucket(locked=False)}
    new, said = restored(tmp_path / "new", development_keys, shell, RESTORE_STORES, database_url=postgres_url, **stores)
    assert before.head in said
    for stored in new.installation.history("biopsy").filed():
        place = {"Bucket": stores["vault_url"].split("/")[2], "Key": f"vigil/{stored.key}"}
        head = minio.head_object(**place)
        assert (head["VersionId"] != stored.version_id, head["ObjectLockRetainUntilDate"].year) == (True, 2045)
        minio.put_object(**place, Body=b"forged")
        minio.delete_object(**place)
    assert_it_carries_on(new, shell, endpoint.url)
    with pytest.raises(psycopg.Error), psycopg.connect(postgres_url) as connection:
        connection.execute("DELETE FROM ledger")
