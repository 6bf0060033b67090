import json

import pandas as pd

from evidence.database import now
from tests.cli.test_commands import ask_prefect
from tests.support.field import plan


def test_a_vendors_flags_are_audited_by_the_scheduled_flow(world, vigil, prefect_url):
    ppv = {"metric": "field.ppv", "at_least": 0.5}
    world.approve(plan(ppv, scores="flag", reference=None, features=None, subgroups=None))
    rows = {"id": range(400), "time": str(now().date()), "flag": ["yes", "no"] * 200, "sepsis": [1, 0, *[0] * 6] * 50}
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    assert vigil("release", "sepsis", "1").code == vigil("ingest", "sepsis", "1", "rows.csv").code == 0

    from flows.monitor import monitor_flow  # once Prefect's address is set

    for _ in range(2):
        monitor_flow()
    (decision,), (alert,) = world.site.history("sepsis").field_decisions, world.alerts()
    assert (decision.verdict, decision.assessment.metrics["field.ppv"].value) == ("fail", 0.25)
    assert decision.audit in alert.body
    assert world.pdf(decision).startswith(b"%PDF")
    runs = ask_prefect(prefect_url, "flow_runs", flows={"name": {"any_": ["vigil-monitor"]}})
    assert [run["state_type"] for run in runs] == ["COMPLETED"] * 2
    assert json.loads(vigil("monitor", "sepsis", "1", "--json").out)["audit"] == decision.audit
    assert [each["audit"] for each in json.loads(vigil("history", "sepsis", "--field", "--json").out)] == [
        decision.audit
    ]
    assert decision.audit in vigil("history", "sepsis", "--field").out
    assert "--field" in vigil("history", "sepsis").out
