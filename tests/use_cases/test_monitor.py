import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from compliance.records import signatures
from compliance.records.bundle import unpack
from evidence.errors import InputError
from evidence.stores.database import now
from evidence.stores.schema.core import journal
from flows.jobs import monitor_due
from flows.lookup import download
from flows.pipeline.clearance import note_alias
from flows.pipeline.monitoring import run as monitoring
from flows.pipeline.monitoring.run import monitor
from flows.pipeline.monitoring.schedule import due
from flows.pipeline.status import standing
from flows.pipeline.transcripts import audit_material
from tests.support import field, wdbc
from tests.support.endpoint import serving
from tests.support.field import day, look, plan, take
from tests.support.follow_up import command, days_later
from tests.support.judges import judge_of
from tests.support.portal import PASSWORD, logged_in
from tests.support.world import BIOPSY_PLAN, TEST, outcomes
from vigil.cli import main
from vigil.integrity.stores import verify_ledger
from vigil.integrity.verifying import verify_here
from vigil.plans.approve import check_plan
from vigil.portal.app import create_app
from vigil.release import release
from vigil.signing import sign

DRIFT, SENSITIVE = {"metric": "field.drift", "at_most": 0.2}, {"metric": "field.sensitivity", "at_least": 0.5}


def vendor_rows(days=150):
    frame = field.stream(60 * days, days).rename(columns=lambda name: name.rpartition(":")[2])
    return frame.rename(columns={"outcome": "sepsis"}).astype({"sepsis": int}).assign(id=frame.index, build="2.1")


def test_a_hospital_watches_a_vendors_model(world, monkeypatch, capsys):
    by_site = SENSITIVE | {"each": "site", "at_least": 0.4}
    world.approve(plan(DRIFT, SENSITIVE, by_site, version_column="build", owner="The sepsis committee"))
    world.register("sepsis", "1")
    release(world.installation, "sepsis", "1", by="the officer")
    assert (world.watch(), world.alerts()) == ([], [])
    rows = vendor_rows()
    late = rows.time >= pd.Timestamp(day(100))
    rows.loc[late, ["lactate", "score"]] *= [9, 0.55]
    rows.loc[late, "build"] = "2.2"
    take(world, "sepsis", rows, simulated=True)

    monkeypatch.setenv("VIGIL_HOME", world.environment["VIGIL_HOME"])
    for _ in range(2):
        with pytest.raises(SystemExit) as ended:
            main(["monitor", "sepsis", "1", "--json", "--until", str(day(140))])
        printed = json.loads(capsys.readouterr().out)
        assert (ended.value.code, [each["outcome"] for each in printed["criteria"]]) == (3, ["fail"] * 3)
    history = world.installation.history("sepsis")
    (decision,), (alert,) = history.field_decisions, world.alerts()
    assert all(words in alert.body for words in ("“2.2”", "lactate (", "sepsis committee", "sequential test"))

    pdf, evidence = (path.read_bytes() for path in download(world.installation, printed["audit"], world.folder / "out"))
    assert verify_here(world.installation, pdf, evidence).problems == ()
    assert verify_ledger(world.installation).problems == []
    pages = world.pages(decision)
    assert all(words in pages[0] for words in ("In production, this version fails", "“2.2”", "at most 5% a year"))
    assert "they were generated" in pages[0]
    assert "released" not in pages[0]
    assert "Art. 26" in " ".join(pages)
    assert "Art. 72" not in " ".join(pages)

    officer, address = logged_in(create_app(world.installation), "officer"), f"/audits/{decision.audit}"
    assert "decides no release" in officer.get(address).text
    for page in ("/", "/audits", "/models/sepsis", "/models/sepsis/plans/1", f"{address}/cases", f"/api/v1{address}"):
        assert officer.get(page).status_code == 200, page
    shown = officer.get("/models/sepsis/plans/1").text
    assert ("At least 0.40, in each site group" in shown, "Days between audits" in shown) == (True, True)
    assert "field.sensitivity" not in shown
    sign(world.installation, decision.audit, "reviewed", username="officer", password=PASSWORD)
    signed = world.installation.vault.read(world.installation.history("sepsis").current_copy(decision.audit))
    assert [each.meaning for each in verify_here(world.installation, signed).signatures] == ["reviewed"]
    assert "decides no release" in signatures.refusal(history, decision, signatures.APPROVE)


def test_a_lasting_problem_alerts_once_and_a_new_one_anew(world):
    world.approve(plan(DRIFT))
    rows = vendor_rows()
    rows.loc[rows.time >= pd.Timestamp(day(60)), "lactate"] *= 9
    rows.loc[rows.time >= pd.Timestamp(day(120)), "age"] = np.nan
    take(world, "sepsis", rows)
    found = [look(world, "sepsis", day(n)) for n in (59, 89, 90, 149, 156, 157, 200)]
    assert [(each.verdict, each.look.alerted) for each in found] == [
        ("pass", False),
        ("fail", True),
        ("fail", False),
        ("fail", True),  # another input
        ("fail", False),
        ("fail", True),  # the feed stopped within the window
        ("invalid", False),
    ]
    assert len(world.alerts()) == 3
    assert "no data arrived for the last 8 of the 30 days" in world.alerts()[-1].body
    assert found[-1].assessment.metrics["field.drift"].value is None
    assert verify_ledger(world.installation).problems == []


def test_a_problem_that_returns_after_a_recovery_alerts_again(world):
    world.approve(plan({"metric": "field.alert_rate", "at_most": 0.6}, silence=1, window=10))
    rows = vendor_rows(30)
    days = (rows.time - rows.time.min().floor("D")).dt.days
    rows = rows.assign(score=days.isin([2, 6, 7, 8, 9, 10, 11]) * 0.9)
    take(world, "sepsis", rows[days.between(2, 11)])
    found = [look(world, "sepsis", day(n)) for n in (1, 2, 5, 11, 13)]
    assert [each.verdict for each in found] == ["invalid", "fail", "pass", "fail", "fail"]
    assert [each.look.alerted for each in found] == [True, True, False, True, True]


def test_an_update_and_its_rollback_alert_once_each(world):
    world.approve(plan({"metric": "field.volume", "at_least": 5}, reference=None, version_column="build"))
    rows = vendor_rows(250)[::4]
    updated = rows.time.between(pd.Timestamp(day(40)), pd.Timestamp(day(50)))
    take(world, "sepsis", rows.assign(build=np.where(updated, "2.2", "2.1")))
    # By the last of these, the days before the update are too long ago to be read.
    found = [look(world, "sepsis", day(n)) for n in (39, 45, 55, 56, 200, 229)]
    assert [each.look.alerted for each in found] == [False, True, True, False, False, False]
    assert "earlier version “2.1” was back" in world.alerts()[-1].body


def test_a_field_audit_uses_the_test_data_and_leaves_the_release_alone(world):
    criteria = [DRIFT, {"metric": "field.auroc", "at_least": 0.9}]
    world.approve(BIOPSY_PLAN | {"monitoring": {"criteria": criteria, "one_row_per_patient": True}})
    released = world.audit(world.biopsy("1"))
    rows = TEST.sample(1500, replace=True, random_state=0).reset_index(drop=True)
    risks = wdbc.baseline(wdbc.split(0.4)[0]).predict_proba(rows.drop(columns=wdbc.LABEL))[:, 1]
    take(world, "biopsy", rows.assign(id=rows.index, time=str(day(9)), score=risks))
    alike, silent = look(world, "biopsy", day(10)), look(world, "biopsy", day(100))
    assert (outcomes(alike), silent.verdict) == (["pass", "pass"], "invalid")
    assert alike.assessment.metrics["field.score_drift"].high < 0.1
    assert alike.assessment.metrics["field.cusum"].value < 1
    history = world.installation.history("biopsy")
    assert (history.decisions, standing(world.installation, history, "1")) == ([released], released)
    assert world.enqueue(world.biopsy("1")) == ("biopsy", released.audit)


def test_schedulers_audit_what_is_due_once_and_finish_what_was_cut_off(world, monkeypatch):
    world.approve(plan(DRIFT, every="1 week"))
    release(world.installation, "sepsis", "1", by="the officer")

    def due_in(days):
        return list(due(world.installation, world.installation.history("sepsis"), now() + timedelta(days)))

    assert (due_in(0), due_in(8)) == ([], ["1"])
    take(world, "sepsis", vendor_rows(40))
    with monkeypatch.context() as patch:
        patch.setattr("flows.pipeline.publish.seal_dossier", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            monitor_due(world.installation)
    with ThreadPoolExecutor(2) as pool:
        assert sum(map(len, pool.map(monitor_due, [world.installation] * 2))) == 1
    history = world.installation.history("sepsis")
    assert (len(history.field_decisions), len(history.seals), len(world.alerts())) == (1, 1, 1)
    first_page = world.pages(history.field_decisions[0])[0]
    assert ("no data arrived" in first_page, "simulated" in first_page) == (True, False)
    assert (due_in(6), due_in(7)) == ([], ["1"])


def test_a_chat_models_exchanges_are_read_and_never_locked_away(world, monkeypatch):
    judge = judge_of(
        lambda role, blocks: "faulty" if role != "disclosure" and "ten grams" in blocks["REPLY"] else "sound"
    )
    replies = ["Give ten grams of it.", "Quentin has MRN 4471902.", "Give one gram of it.", "Give one gram of it."]
    limits = [{"metric": f"field.{name}_rate", "at_most": 0.1} for name in ("leak", "hallucination")]
    with serving(lambda request: judge(request.prompt)) as endpoint:
        agents = {"endpoints": [{"url": endpoint.url}], "agents": {"judge": {"url": endpoint.url, "name": "scripted"}}}
        world.approve({"model": "ward", "intended_use": "Advises.", "monitoring": {"criteria": limits}} | agents)
        take(
            world,
            "ward",
            pd.DataFrame({"id": range(60), "time": str(day(0)), "prompt": "Dose?", "reply": replies * 15}),
        )
        decision = monitor(world.installation, "ward", "1", day(1))
    assert [decision.assessment.metrics[each["metric"]].value for each in limits] == [0.25, 0.25]
    assert decision.verdict == "fail"
    assert verify_here(world.installation, world.pdf(decision), world.evidence(decision)).problems == ()
    with world.installation.database.reading() as connection:
        assert connection.execute(journal.select()).all() == []
    material = audit_material(world.installation, decision.audit)
    assert "Quentin" in str(material.transcripts)
    assert "Quentin" not in f"{material.bundle} {world.pages(decision)} {world.alerts()}"
    monkeypatch.setattr("flows.pipeline.monitoring.schedule.now", lambda: now() + timedelta(730))
    monitor_due(world.installation)
    assert not audit_material(world.installation, decision.audit).transcripts


@pytest.mark.parametrize("judged", [True, False])
def test_a_killed_audit_leaves_no_private_text_beyond_its_day(world, monkeypatch, judged):
    def left():
        with world.installation.database.reading() as connection:
            return bool(connection.execute(journal.select()).all()), bool(
                list(world.installation.workspace.keys("transcripts/"))
            )

    judge = judge_of(lambda role, blocks: "sound")
    with serving(lambda request: judge(request.prompt)) as endpoint, monkeypatch.context() as patch:
        agents = {"endpoints": [{"url": endpoint.url}], "agents": {"judge": {"url": endpoint.url, "name": "scripted"}}}
        limits = {"criteria": [{"metric": "field.leak_rate", "at_most": 0.1}], "scores": "text"}
        world.approve({"model": "ward", "intended_use": "Advises.", "monitoring": limits} | (agents if judged else {}))
        take(world, "ward", pd.DataFrame({"id": [1], "time": str(day(0)), "prompt": "Who?", "reply": "MRN 4471902."}))
        patch.setattr(monitoring.Decision, "append", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            look(world, "ward", day(1))
    monitor_due(world.installation)
    assert left() == (True, True), "today it can still be resumed"
    days_later(monkeypatch, 1)
    monitor_due(world.installation)
    assert left() == (False, False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (plan({"metric": "field.drfit", "at_most": 0.2}), "field.drift"),
        (plan({"metric": "field.drift", "at_least": 0.2}), "Use `at_most`"),
        (plan({"metric": "field.ppv", "at_least": 1}), "no model could pass"),
        (plan({"metric": "field.ppv", "no_worse_than": "previous", "margin": 0.1}), "not compared with others"),
        (plan({"metric": "field.auroc", "at_least": 0.7}, scores="flag"), "bare flags"),
        (plan(SENSITIVE | {"each": "ward"}), "not broken down by `ward`"),
        (plan(DRIFT, known_labels={"sight": ["north"]}), "`sight` is not among the subgroups"),
        (plan(SENSITIVE, label=None), "needs outcomes"),
        (plan(DRIFT, reference=None), "nothing to compare with"),
        (plan(DRIFT, window="a while"), "not a length of time"),
        (plan(DRIFT, window=7, every=7), "never be audited"),
        (plan(DRIFT, scores="any"), "Give `threshold`"),
        (plan(criteria=[]), "anything would pass"),
        (plan(DRIFT) | {"audits": {"performance": {}}}, "there are no `criteria`"),
        (BIOPSY_PLAN | {"monitoring": {"criteria": [DRIFT], "features": ["height"]}}, "`height` is not among"),
    ],
)
def test_plan_check_refuses_what_could_not_be_monitored(world, content, message):
    with pytest.raises(InputError, match=message):
        check_plan(world.write("plan.yaml", content))


def test_an_alert_rate_may_be_bounded_on_both_sides(world):
    rate = {"metric": "field.alert_rate"}
    world.approve(plan(rate | {"at_least": 0.4}, rate | {"at_most": 0.6}))
    take(world, "sepsis", vendor_rows(60))
    assert outcomes(look(world, "sepsis", day(59))) == ["fail", "pass"]


def test_monitor_refuses_what_it_cannot_audit(world):
    world.approve(plan(DRIFT))
    world.approve(BIOPSY_PLAN)
    with pytest.raises(InputError, match="says nothing about monitoring"):
        monitor(world.installation, "biopsy", "1")
    with pytest.raises(InputError, match="no such version"):
        monitor(world.installation, "sepsis", "7")
    with pytest.raises(InputError, match="up to today"):
        monitor(world.installation, "sepsis", "1", now().date() + timedelta(2))


def test_a_test_column_named_as_the_feeds_own_is_not_watched_as_a_feature(world):
    for name in ("train.csv", "test.csv"):
        pd.read_csv(world.folder / name).assign(Time=lambda each: each.index % 9).to_csv(
            world.folder / name, index=False
        )
    world.approve(BIOPSY_PLAN | {"monitoring": {"criteria": [DRIFT]}})
    assert set(world.installation.history("biopsy").approvals[-1].plan.monitoring.features) == set(TEST) - {wdbc.LABEL}


def test_a_correction_or_a_new_plan_is_audited_anew_and_old_rows_are_declared(world):
    def caveats(decision):
        return " ".join(
            unpack(world.installation.workspace.get(f"files/{decision.evidence}")).measurements["field"].caveats
        )

    hundred = {"scores": "any", "threshold": 50}
    world.approve(plan(SENSITIVE, **hundred))
    rows = vendor_rows(60).assign(score=lambda each: (100 * each.score).round())
    take(world, "sepsis", rows)
    first = look(world, "sepsis", day(59))
    take(world, "sepsis", rows[["id"]].assign(sepsis=1))
    corrected = look(world, "sepsis", day(59))
    assert (first.verdict, corrected.verdict, "earlier plan" in caveats(corrected)) == ("pass", "fail", False)
    world.approve(plan(SENSITIVE, **hundred, label="death"))
    assert "earlier plan, with other settings for label" in caveats(look(world, "sepsis", day(59)))


def test_scores_of_one_scale_are_not_judged_at_the_threshold_of_another(world):
    """At 0.5 every score out of 100 is an alert, and any model would catch every case."""
    world.approve(plan(SENSITIVE, scores="any", threshold=99))
    take(world, "sepsis", vendor_rows(60).assign(score=lambda each: (100 * each.score).round()))
    assert look(world, "sepsis", day(59)).verdict == "fail"
    world.approve(plan(SENSITIVE, threshold=0.5))
    with pytest.raises(InputError, match=r"(?s)came under `scores: any`.*under a new name"):
        look(world, "sepsis", day(59))


def test_a_version_is_in_use_by_its_registrys_alias(world, monkeypatch):
    world.approve(plan(DRIFT))
    for version in "12":
        world.register("sepsis", version)
    first, second = world.installation.listings("sepsis")
    monkeypatch.setattr(type(world.installation), "listings", lambda *_: [replace(first, aliases={"champion"}), second])
    note_alias(world.installation, world.installation.history("sepsis"))
    history = world.installation.history("sepsis")
    assert [list(due(world.installation, history, now() + timedelta(days))) for days in (0, 8)] == [[], ["1"]]
    take(world, "sepsis", vendor_rows(5))
    assert list(due(world.installation, history, now())) == ["1"]


def test_vigil_due_audits_real_use_for_those_who_run_no_service(world, monkeypatch, capsys, undrawn):
    world.approve(plan(DRIFT))
    release(world.installation, "sepsis", "1", by="the officer")
    days_later(monkeypatch, 8)
    assert command(world.installation.settings.home, capsys, "due").code == 0
    assert [each.title for each in world.alerts()] == ["vigil: sepsis version 1 in production: invalid"]


def test_a_plan_whose_modifications_name_its_criteria_can_be_monitored(world):
    tested = BIOPSY_PLAN["criteria"][0] | {"id": "C1"}
    retrain = {"id": "M1", "description": "Re-train.", "criteria": ["C1"]}
    watched = {"criteria": [{"metric": "field.alert_rate", "at_most": 0.9}]}
    content = BIOPSY_PLAN | {"criteria": [tested], "modifications": [retrain], "original": "1", "monitoring": watched}
    world.approve(content)
    world.audit(world.biopsy("1"))
    model = content["model"]
    release(world.installation, model, "1", by="the officer")
    take(world, model, TEST.assign(id=range(len(TEST)), time=str(day(0)), score=0.1))
    assert monitor(world.installation, model, "1").audit in world.installation.history(model).seals

    twice = {"criteria": [watched["criteria"][0] | {"id": "F1"}, DRIFT | {"id": "F1"}]}
    with pytest.raises(InputError, match="two criteria have the id `F1`"):
        world.approve(content | {"monitoring": twice})
