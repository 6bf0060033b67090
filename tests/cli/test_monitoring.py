import json

import pandas as pd
import pytest

from evidence.stores.database import now
from flows.orchestration import Orchestrator
from flows.pipeline.observer import Observer
from tests.cli.test_commands import ask_prefect
from tests.support.field import plan
from vigil.queries.field import arrivals
from vigil.queries.paging import Paging


def test_a_vendors_flags_are_audited_by_the_scheduled_flow(world, vigil, prefect_url):
    ppv = {"metric": "field.ppv", "at_least": 0.5}
    world.approve(plan(ppv, scores="flag", reference=None, features=None, subgroups=None))
    rows = {"id": range(400), "time": str(now().date()), "flag": ["yes", "no"] * 200, "sepsis": [1, 0, *[0] * 6] * 50}
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    assert vigil("release", "sepsis", "1").code == vigil("ingest", "sepsis", "1", "rows.csv").code == 0

    Orchestrator(world.installation, Observer()).start()
    from flows.monitor import monitor_flow  # once Prefect's settings are in place

    with world.installation.leases.hold("scheduled field"):
        monitor_flow()
    assert world.installation.history("sepsis").field_decisions == [], "a run does not wait behind another"
    for _ in range(2):
        monitor_flow()
    (decision,), (alert,) = world.installation.history("sepsis").field_decisions, world.alerts()
    assert (decision.verdict, decision.assessment.metrics["field.ppv"].value) == ("fail", pytest.approx(0.25, abs=0.05))
    assert decision.audit in alert.body
    assert world.pdf(decision).startswith(b"%PDF")
    runs = ask_prefect(prefect_url, "flow_runs", flows={"name": {"any_": ["vigil-monitor"]}})
    assert [run["state_type"] for run in runs] == ["COMPLETED"] * 3
    assert json.loads(vigil("monitor", "sepsis", "1", "--json").out)["audit"] == decision.audit
    assert [each["audit"] for each in json.loads(vigil("history", "sepsis", "--field", "--json").out)] == [
        decision.audit
    ]
    assert decision.audit in vigil("history", "sepsis", "--field").out
    assert "--field" in vigil("history", "sepsis").out


def test_a_hospital_starts_from_init_and_is_told_of_rows_that_nothing_would_audit(world, vigil):
    assert vigil("init", "--deployer", "--data", "test.csv").code == 2
    assert vigil("init", "new", "--deployer", "--model", "sepsis", "--label", "died").code == 0
    assert [path.name for path in (world.folder / "new").iterdir()] == ["plan.yaml"]
    assert (
        vigil("plan", "approve", "new/plan.yaml", "--by", "someone").code == vigil("release", "sepsis", "5").code == 0
    )
    world.write("rows.csv", f"id,time,score,died\n1,{now().date()},0.2,0\n")
    assert "not recorded as in use" in vigil("ingest", "sepsis", "55", "rows.csv").err
    assert "not recorded as in use" not in vigil("ingest", "sepsis", "5", "rows.csv", "--simulated").err
    assert [each.simulated for each in arrivals(world.installation, "sepsis", "5", Paging()).items] == [True]
