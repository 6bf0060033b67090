"""Work that is really due, done by a live `vigil serve`, by Prefect's deployments on a worker, and by both at once.

The stores are Postgres and MinIO, and the deployments are made as docs/operations.md says.
"""

import random
import shutil
import time
from collections import Counter
from contextlib import ExitStack

import httpx2
import pytest

from evidence.stores.leases import Leases
from flows.periodic.probe import AT_FIRST, QUESTIONS, probes_of
from tests.support.endpoint import serving
from tests.support.field_feed import HEADER, day, row, send
from tests.support.follow_up import days_later
from tests.support.portal import session_secret
from tests.support.processes import wait_for
from tests.support.service import deploy, mail_sink, prefect_server, prefect_worker, text_of, vigil_serving
from tests.support.world import ONE_FRAMEWORK, World, quiz_plan
from vigil.integrity import anchors
from vigil.integrity.stores import verify_ledger
from vigil.release import release

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(1800)]

SCHEDULED = ("vigil-monitor/field", "vigil-schedule/schedule")
ITEMS, PATIENCE = 100, 600


@pytest.fixture(scope="module")
def prefect(tmp_path_factory):
    with prefect_server(tmp_path_factory.mktemp("prefect")) as server, httpx2.Client(timeout=60) as client:
        deploy(server)
        client.base_url, server.api = server.url, client
        yield server


@pytest.fixture
def site_with_work_due(tmp_path, development_keys, postgres_url, s3_bucket):
    """Three models, released 40 days ago: one that misses cases, one whose feed never came, and a hosted one."""
    stores = {"vault_url": s3_bucket(locked=True), "workspace_url": s3_bucket(locked=False)}
    world = World(tmp_path, development_keys, database_url=postgres_url, **stores)
    monitoring = {"criteria": [{"metric": "field.sensitivity", "at_least": 0.8}], "label": "sepsis"}
    vendor = ONE_FRAMEWORK | {"intended_use": "Warns.", "role": "deployer", "monitoring": monitoring}
    with serving(lambda _: "B") as world.endpoint, mail_sink() as world.mail:
        with pytest.MonkeyPatch.context() as patch:
            days_later(patch, -40)
            world.approve(vendor | {"model": "sepsis", "schedule": {"report": "30 days"}})
            world.approve(vendor | {"model": "silent"})
            world.approve(quiz_plan(world.endpoint.url, schedule={"reaudit": "30 days", "probe": True}))
            world.audit(world.ward("1", world.endpoint.url))
            for model in ("sepsis", "silent", "ward"):
                release(world.installation, model, "1", by="the test")
        luck = random.Random(0)
        rows = (
            row(n, time=day(n % 40), score=round(luck.random(), 3), mrn=f"M{n}", sepsis=n % 3 // 2) for n in range(1200)
        )
        send(world.installation, HEADER + "".join(rows))
        world.endpoint.requests.clear()
        world.configure(alert_urls=world.mail.address(), deployment="vigil-audit/workers")
        yield world


def serve(world, prefect):
    return vigil_serving(world, PREFECT_API_URL=prefect.url)


def worker(world, prefect):
    shutil.copytree(world.installation.settings.home / "keys", world.folder / "worker/keys", dirs_exist_ok=True)
    return prefect_worker(prefect, world, world.folder / "worker", limit=len(SCHEDULED))


def start_runs(prefect):
    """One of each deployment, as an operator would, or a schedule that an earlier release registered."""
    deployments = [prefect.api.get(f"/deployments/name/{name}").json() for name in SCHEDULED]
    assert [each["schedules"] for each in deployments] == [[], []], "the service is the one scheduler"
    return [
        prefect.api.post(f"/deployments/{each['id']}/create_flow_run", json={}).json()["id"] for each in deployments
    ]


def await_(condition, what):
    return wait_for(lambda: time.sleep(1) or condition(), what, PATIENCE)


def assert_completed(prefect, runs):
    for run in runs:
        found = await_(lambda run=run: (each := prefect.api.get(f"/flow_runs/{run}").json())["end_time"] and each, run)
        assert found["state_type"] == "COMPLETED", found["state"]["message"]


def waiting(world, home):
    """How many leases a machine waits for. Each wait has a file there, which names no holder in the database."""

    def files():
        return {path.name for path in (world.folder / home).glob("locks/*")} - {"database"}

    before = files()
    time.sleep(3)
    with world.installation.database.reading() as connection:
        holders = set(connection.exec_driver_sql("SELECT holder FROM leases").scalars())
    return len(before & files() - holders)


def gate(world, name):
    """A job's lease, held by the test."""
    return Leases(world.installation.database, world.folder / "locks").hold(name)


def documents(installation):
    return {key for key in installation.vault.keys() if not key.startswith(anchors.FOLDER)}  # noqa: SIM118


def assert_each_job_was_done_once(world, service):
    installation = world.installation
    await_(
        lambda: installation.history("sepsis").reports and len(world.mail.received) >= 2, "the report and the alerts"
    )
    sepsis, silent, ward = map(installation.history, ("sepsis", "silent", "ward"))
    (missing,), (unfed,) = sepsis.field_decisions, silent.field_decisions
    (report,), (_, again) = sepsis.reports, ward.decisions
    assert (missing.verdict, unfed.verdict, again.kind, again.verdict) == ("fail", "invalid", "re-audit", "pass")
    assert (report.period.since, report.period.until, report.by) == (day(40), day(11), None)
    with installation.database.reading() as connection:
        assert [each.found for each in probes_of(connection, "ward")] == ["reference"]
    asked = Counter("exam" if "Patient" in each.prompt else "probe" for each in world.endpoint.requests)
    assert asked == {"exam": ITEMS, "probe": AT_FIRST * len(QUESTIONS)}
    filed = installation.vault.keys()
    assert sum(key.endswith(".pdf") for key in filed) == 5
    assert verify_ledger(installation).problems == []

    titles = ["vigil: sepsis version 1 in production: fail", "vigil: silent version 1 in production: invalid"]
    assert [each.title for each in world.alerts()] == [each["Subject"] for each in world.mail.received] == titles
    assert "no data arrived" in text_of(world.mail.received[1])

    shown = {
        "/": ["failed its latest monitoring audit", "its production data are absent"],
        "/alerts": ["sepsis", "silent"],
        "/models/sepsis": [missing.audit],
        "/models/sepsis/documents": [report.headline],
        "/models/silent": [unfed.audit],
        "/models/ward": [again.audit],
        f"/audits/{again.audit}": ["the plan asks for an audit every 30 days"],
        "/trail": ["probe"],
    }
    cookies = {"vigil_session": session_secret(installation, "officer")}
    with httpx2.Client(base_url=service.url, cookies=cookies, timeout=60) as portal:
        for page, expected in shown.items():
            text = portal.get(page).raise_for_status().text
            assert [words for words in expected if words not in text] == [], page
        assert portal.get(f"/models/sepsis/reports/{report.report}").content == installation.vault.read(report.file)


def test_the_service_alone_does_what_is_due(site_with_work_due, prefect):
    with serve(site_with_work_due, prefect) as service:
        assert_each_job_was_done_once(site_with_work_due, service)


def test_prefects_deployments_do_it_on_a_worker_although_their_last_runs_were_killed(site_with_work_due, prefect):
    world = site_with_work_due
    with gate(world, "field sepsis"), gate(world, "probe ward"), worker(world, prefect):
        start_runs(prefect)
        await_(lambda: waiting(world, "worker") == 2, "both runs to be under way")
    with worker(world, prefect):
        assert_completed(prefect, start_runs(prefect))
    filed = documents(world.installation)
    assert world.mail.received == [], "the service sends the alerts"
    with serve(world, prefect) as service:
        assert_each_job_was_done_once(world, service)
    assert documents(world.installation) == filed


def test_both_at_once_do_nothing_twice(site_with_work_due, prefect):
    """The test holds each job's lease until the service and the worker have both found the job due, and wait."""
    world = site_with_work_due
    with ExitStack() as stack:
        gates = {name: stack.enter_context(ExitStack()) for name in ("field sepsis", "probe ward", "report sepsis")}
        for name, held in gates.items():
            held.enter_context(gate(world, name))
        service = stack.enter_context(serve(world, prefect))
        stack.enter_context(worker(world, prefect))
        runs = start_runs(prefect)

        def release_when(name, blocked):
            await_(
                lambda: [waiting(world, home) for home in ("home", "worker")] == blocked, f"both to wait for “{name}”"
            )
            gates[name].close()

        release_when("field sepsis", [1, 2])
        assert_completed(prefect, runs[:1])
        await_(lambda: world.installation.history("silent").seals, "the monitoring audits")
        release_when("probe ward", [1, 1])
        await_(lambda: len(world.installation.history("ward").seals) == 2, "the re-audit")
        release_when("report sepsis", [1, 1])
        assert_completed(prefect, runs)
        await_(lambda: not waiting(world, "home"), "the service to finish")
        assert_each_job_was_done_once(world, service)
    assert "failed" not in service.log.read_text()
