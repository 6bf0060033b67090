"""The `doctor` command, and what it learns from a real Prefect server."""

import json

import httpx2
import pytest

from tests.support.processes import free_port
from vigil.doctor.findings import Visit, attempt
from vigil.doctor.services import prefect, work_pool


def test_warnings_exit_0_and_a_problem_3(vigil, world):
    done = vigil("doctor")
    lines = [" ".join(line.split()) for line in done.out.splitlines()]
    assert done.code == 0
    assert "ok Prefect The server answers, and lets vigil in." in lines
    assert "ok bubblewrap A sandbox can be made for models' code and the agent audit." in lines
    assert lines[-1].startswith("Problems: 0.")
    world.environment["VIGIL_REGISTRY_URL"] = str(world.folder / "absent")
    done = vigil("doctor", "--json")
    said = json.loads(done.out)
    assert (done.code, said["status"]) == (3, "problem")
    (registry,) = (each for each in said["checks"] if each["status"] == "problem")
    assert (registry["subject"], registry["remedy"]) == ("registry", "Create it, or correct VIGIL_REGISTRY_URL.")


def test_a_work_pool_from_absent_to_polled_to_paused(world, prefect_url):
    def found():
        return work_pool({"PREFECT_API_URL": prefect_url.url}, Visit(world.installation.settings, 60))

    def send(path, body, method="POST"):
        return httpx2.request(method, f"{prefect_url.url}/{path}", json=body, timeout=60).raise_for_status()

    world.configure(deployment="doctored/workers")
    assert "no deployment doctored/workers" in found().detail
    send("work_pools/", {"name": "doctored", "type": "process"})
    flow = send("flows/", {"name": "doctored"}).json()["id"]
    send("deployments/", {"name": "workers", "flow_id": flow, "work_pool_name": "doctored"})
    assert found().remedy == "Run `prefect worker start --pool doctored`."
    send("work_pools/doctored/workers/heartbeat", {"name": "a worker"})
    assert found().status == "ok"
    send("work_pools/doctored", {"is_paused": True}, "PATCH")
    assert (found().status, found().detail) == ("problem", "The work pool doctored is paused.")


def test_prefect_down_misaddressed_or_refusing(prefect_url):
    def found(url, **more):
        finding = attempt(lambda visit: prefect({"PREFECT_API_URL": url, **more}, visit), Visit(None, 60))
        assert (finding.status, "canary" in str(finding)) == ("problem", False)
        return finding

    assert "gives no answer" in found(f"http://canary:canary@127.0.0.1:{free_port()}/api").detail
    assert "/api" in found(prefect_url.url.removesuffix("/api")).remedy
    with pytest.MonkeyPatch.context() as patch:
        asked = []
        patch.setattr(httpx2, "get", lambda _, headers, **__: asked.append(headers) or httpx2.Response(401))
        assert found(prefect_url.url, PREFECT_API_AUTH_STRING="me:canary").remedy == "Check PREFECT_API_AUTH_STRING."
    assert asked == [{"Authorization": "Basic bWU6Y2FuYXJ5"}]
