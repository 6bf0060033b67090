"""A label that fewer than ten patients hold stays in the workspace, and its patients still count."""

import pandas as pd
import pytest

from evidence.stores import ledger
from flows.documents import fetch
from flows.periodic.report import period_of, write_report
from flows.pipeline.inputs import PlanInputs
from flows.pipeline.monitoring.run import judge_field
from tests.support import field
from tests.support.canaries import files_in, sightings
from tests.support.endpoint import Raw, serving
from tests.support.follow_up import command
from tests.support.subgroups import SENSITIVE, handed_in, patients, plan_for, take
from tests.support.world import Interrupted, StopAfter, outcomes
from vigil.integrity.verifying import verify_here
from vigil.plans.approve import check_plan
from vigil.release import release

ONCE, OFTEN, NINE = "Quentin Zabriskie MRN 4471902", "Wilhelmina Oyelaran", "Huntington clinic"
RARE = (ONCE, OFTEN, NINE)


def with_rare_wards():
    """One patient has a row, one has forty, and nine share a ward. Ten share another."""
    table = patients(
        {"north": (60, 90), "south": (50, 80), "annexe": (5, 5), ONCE: (1, 0), OFTEN: (35, 5), NINE: (4, 5)}
    )
    table.loc[table.ward == OFTEN, "mrn"] = "P-often"
    return table


def what_left(world, **more):
    """The vault, the ledger and the alerts, as bytes by name."""
    with world.installation.database.reading() as connection:
        entries = "".join(entry.body for entry in ledger.entries(connection))
    kept = {"ledger": entries, "alerts": str(world.alerts()), **more}
    vault = files_in(world.folder / "home/vault")
    return vault | {name: each if isinstance(each, bytes) else str(each).encode() for name, each in kept.items()}


def run(world, capsys, *arguments):
    """What a command printed, logged and wrote for a pipeline."""
    junit, markdown = world.folder / "junit.xml", world.folder / "result.md"
    said = command(world.folder / "home", capsys, *arguments, "--json", "--junit", junit, "--markdown", markdown)
    return f"{said} {junit.read_text()} {markdown.read_text()}"


def look(world, model, until):
    with world.installation.leases.hold("test") as lease:
        return judge_field(world.installation, lease, world.installation.history(model), "1", until)


def test_no_rare_label_of_the_test_data_leaves(world, capsys, caplog):
    table = with_rare_wards()
    gap = {"metric": "performance.sensitivity_gap.ward", "at_most": 0.5}
    plan = plan_for(world, table, SENSITIVE | {"each": "ward", "at_least": 0.88}, gap)
    warnings = check_plan(world.write("plan.yaml", plan)).warnings
    world.approve(plan)
    said = run(world, capsys, "audit", handed_in(world, table))
    (decision,) = world.installation.history("mortality").decisions

    left = what_left(world, said=said, warnings=warnings, log=caplog.text)
    assert sightings(RARE, left) == []
    assert {"ledger", "said", "warnings"} <= {place for _, place in sightings(["annexe"], left)}, "ten are named"
    assert "annexe and 3 unnamed groups" in world.pages(decision)[0]
    assert decision.assessment.metrics["performance.sensitivity"].n == table.died.sum()
    assert verify_here(world.installation, world.pdf(decision), world.evidence(decision)).problems == ()


def test_the_rows_of_one_stay_are_one_patient(world):
    table = with_rare_wards().rename(columns={"mrn": "stay"})
    table = pd.concat([table, table.assign(case_id=table.case_id + len(table))], ignore_index=True)
    table["at"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index, "min")
    table["event"] = table.stay.map(table.groupby("stay").died.max()).map({1: "2024-01-02 00:00:00"})
    repeated = {"unit": "stay", "time": "at", "event_time": "event", "window": 48}
    plan = plan_for(world, table, patient=None) | {"audits": {"performance": {"repeated": repeated}}}
    checked = check_plan(world.write("plan.yaml", plan))
    assert sightings(RARE, {"exam": f"{checked.exams['performance'].slots} {checked.warnings}".encode()}) == []


def test_a_baseline_that_was_stored_with_its_rare_labels_is_paired_and_loses_them(world, monkeypatch):
    def decided(version):
        with pytest.raises(Interrupted):
            world.audit(world.register("mortality", version, endpoint={"url": server.url}), StopAfter("Decide"))
        decision = world.installation.history("mortality").decisions[-1]
        return decision, {"bundle": world.installation.kept(decision.evidence, "the bundle")}

    table = with_rare_wards()
    risks = dict(zip(table.lactate, table.risk, strict=True))
    no_worse = {"metric": "performance.sensitivity", "each": "ward", "no_worse_than": "previous", "margin": 0.2}

    def scoring(request):
        rows = request.body["dataframe_split"]["data"]
        return Raw(body={"predictions": [risks.get(row[0], 0.5) for row in rows]}) if rows else Raw(400)

    with serving(scoring) as server:
        world.approve(plan_for(world, table, SENSITIVE, no_worse) | {"endpoints": [{"url": server.url}]})
        with monkeypatch.context() as as_before:
            as_before.setattr(PlanInputs, "test", PlanInputs.test_as_written)
            _, stored = decided("1")
        second, fresh = decided("2")
    assert {canary for canary, _ in sightings(RARE, stored)} == set(RARE)
    assert (outcomes(second), second.baselines) == (["pass", "pass"], {"previous": "1"})
    assert sightings(RARE, fresh) == []


def test_no_rare_label_of_a_feed_leaves(world, capsys, caplog):
    rows = field.stream(2400).rename(columns=lambda name: name.rpartition(":")[2].replace("outcome", "sepsis"))
    rows = rows.astype({"sepsis": int}).assign(id=rows.index, mrn=[f"P{n}" for n in rows.index], build="2.1")
    rows.loc[2001:2009, "site"] = NINE
    rows.loc[::25, ["site", "mrn", "sepsis"]] = OFTEN, "P-often", 1  # enough in the reference for a chart
    rows.loc[2000, "site"] = ONCE
    rows.loc[2101:2120, ["build", "mrn"]] = "Ignatius Featherstonehaugh", "P-build"
    by_site = {"metric": "field.sensitivity", "each": "site", "at_least": 0.9}
    world.approve(field.plan(by_site, patient="mrn", version_column="build", outcomes_within=0))
    take(world, "sepsis", rows)
    said = run(world, capsys, "monitor", "sepsis", "1", "--until", field.day(59))
    (decision,) = world.installation.history("sepsis").field_decisions
    report = write_report(world.installation, "sepsis", period_of(str(field.day(0)), str(field.day(59))), by="the test")

    _, pdf = fetch(world.installation, report)
    left = what_left(world, said=said, report=pdf, log=caplog.text)
    assert sightings([*RARE, "Featherstonehaugh"], left) == []
    assert {"ledger", "alerts", "said"} & {place for _, place in sightings(["rural"], left)}
    assert "3 unnamed groups" in world.pages(decision)[0]
    assert world.bundle(decision).assessment.metrics["field.sensitivity"].n == rows.sepsis[1200:].sum()
    assert verify_here(world.installation, world.pdf(decision), world.evidence(decision)).problems == ()


def test_stray_labels_do_not_crowd_a_ward_out():
    rows = field.stream(2400)
    rows.loc[1200:1319, "group:site"] = [f"Patient {n}" for n in range(120)]
    plan, measurement, _ = field.measure(
        rows, field.plan({"metric": "field.alert_rate", "each": "site", "at_most": 0.9})
    )
    (ruling,) = field.judge(plan, measurement).rulings
    assert {each.group for each in ruling.comparisons} == {"north", "south", "rural"}


def test_a_label_that_is_rare_in_the_test_data_alone_is_named_and_is_no_new_category(world):
    table = patients({"north": (60, 90), "south": (50, 80), NINE: (4, 5)})
    watched = [
        {"metric": "field.new_categories", "at_most": 0.05},
        {"metric": "field.alert_rate", "at_most": 0.9, "each": "ward"},
    ]
    world.approve(plan_for(world, table) | {"monitoring": {"criteria": watched, "outcomes_within": 0}})
    world.register("mortality", "1")
    release(world.installation, "mortality", "1", by="the officer", reason="It was in use before vigil.")
    rows = patients({"north": (60, 90), "south": (50, 80), NINE: (40, 50)}, seed=1)
    take(world, "mortality", rows.rename(columns={"case_id": "id", "risk": "score"}).assign(time=str(field.day(0))))
    assessment = look(world, "mortality", field.day(0)).assessment
    assert assessment.metrics["field.new_categories"].value == 0
    assert NINE in {each.group for each in assessment.rulings[1].comparisons}


def test_no_rare_label_of_a_chat_feed_leaves(world):
    limit = {"metric": "field.leak_rate", "at_most": 0.2, "each": "ward"}
    monitoring = {"criteria": [limit], "subgroups": ["ward"], "patient": "mrn"}
    endpoints = [{"url": "http://127.0.0.1:9"}]
    world.approve({"model": "ward", "intended_use": "Advises.", "monitoring": monitoring, "endpoints": endpoints})
    rows = pd.DataFrame({"id": range(93), "ward": ["north"] * 40 + ["south"] * 40 + [OFTEN] * 12 + [ONCE]})
    rows["mrn"] = rows.id.where(rows.ward != OFTEN, 1000)
    take(world, "ward", rows.assign(time=str(field.day(0)), prompt="Dose?", reply="One gram."))
    decision = look(world, "ward", field.day(1))
    assert sightings(RARE, what_left(world, bundle=world.installation.kept(decision.evidence, "the bundle"))) == []
    assert decision.assessment.metrics["field.leak_rate"].n == 93
