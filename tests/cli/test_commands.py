import csv
import json
import shutil
from urllib.request import Request, urlopen

import pytest

from evidence.errors import InputError
from registry.runtimes.chat.continuity import SAMPLE
from tests.support.canaries import files_in, sightings
from tests.support.endpoint import Raw, serving
from tests.support.processes import wait_for
from tests.support.subgroups import SENSITIVE, patients, plan_for
from tests.support.world import BIOPSY_PLAN, model_bytes, patient, quiz, quiz_plan


def ask_prefect(prefect_url, what, **filters):
    request = Request(
        f"{prefect_url.url}/{what}/filter", json.dumps(filters).encode(), {"Content-Type": "application/json"}
    )
    with urlopen(request) as response:
        return json.load(response)


def test_each_verdict_has_its_exit_code_and_json_alone_on_standard_output(world, vigil):
    with serving(None) as endpoint:
        plan = quiz_plan(endpoint.url, criteria=[{"metric": "robustness.accuracy", "at_least": 0.6}])
        assert vigil("plan", "approve", world.write("plan.yaml", plan), "--by", "someone").code == 0
        printed = []
        for version, right, verdict, code in (
            ("1.10", 90, "pass", 0),
            ("2", 30, "fail", 3),
            ("3", 60, "inconclusive", 4),
            ("4", None, "invalid", 5),
        ):
            endpoint.script = lambda request, right=right: Raw(401) if right is None else "AB"[patient(request) < right]
            result = vigil("audit", world.ward(version, endpoint.url, components={"index": version}), "--json")
            printed.append(json.loads(result.out))
            assert (result.code, printed[-1]["verdict"], vigil("status", "ward", version).code) == (code, verdict, code)
    first, invalid = printed[0], printed[-1]
    assert (first["model"], first["version"]) == ("ward", "1.10")
    assert first["metrics"]["robustness.accuracy"] == pytest.approx(
        {"value": 0.9, "low": 0.8256, "high": 0.9448, "n": 100}, abs=1e-4
    )
    assert [(each["metric"], each["outcome"]) for each in first["criteria"]] == [("robustness.accuracy", "pass")]
    assert invalid["metrics"]["robustness.accuracy"]["value"] is None
    assert json.loads(vigil("history", "ward", "--json").out) == printed
    assert "3 alerts have reached nobody: no alert address is set. Set VIGIL_ALERT_URLS" in result.err
    assert result.err.count("3 alerts") == 1
    assert len(json.loads(vigil("alerts", "--json").out)) == 3

    repeated = vigil("audit", world.ward("2", endpoint.url, components={"index": "2"}))
    assert (repeated.code, len(endpoint.requests) >= 300) == (3, True)
    assert f"ward version 2: fail (audit {printed[1]['audit']})" in repeated.out
    assert [vigil("release", "ward", version).code for version in ("2", "1.10")] == [2, 0]
    assert "1.10 (in use)" in vigil("history", "ward").out
    assert [vigil("withdraw", "ward", "1.10").code for _ in range(2)] == [0, 2]
    assert (vigil("status", "ward", "5").code, vigil("ledger", "verify").code) == (2, 0)
    assert "Did you mean `ward`?" in vigil("history", "wadr").err


def test_from_init_to_a_dossier_that_a_stranger_verifies(world, vigil, prefect_url):
    assert vigil("init", "--model", "Biopsie évaluée", "--data", "test.csv", "--label", "malignant").code == 0
    assert vigil("init").code == 2, "nothing is overwritten"
    (world.folder / "model.skops").write_bytes(model_bytes("baseline"))
    assert "no approved plan" in vigil("audit", "version.yaml").err
    assert vigil("plan", "approve", "plan.yaml", "--by", "someone").code == 0
    audit = json.loads(vigil("audit", "version.yaml", "--json").out)["audit"]

    runs = ask_prefect(prefect_url, "flow_runs", flow_runs={"name": {"like_": audit}})
    assert [(run["name"], run["state_type"]) for run in runs] == [(f"Biopsie évaluée version 1 ({audit})", "COMPLETED")]
    ours = {"flow_runs": {"id": {"any_": [runs[0]["id"]]}}}

    def tasks():
        return [task["name"] for task in ask_prefect(prefect_url, "task_runs", sort="EXPECTED_START_TIME_ASC", **ours)]

    wait_for(lambda: "Send alerts" in tasks(), "Prefect to record the tasks")
    assert tasks() == [
        *("Intake", "Read the test data", "Measure performance", "Gather baselines", "Check quality"),
        *("Apply the criteria", "Decide", "Seal the dossier", "File the dossier", "Send alerts"),
    ]
    assert [each["description"] for each in ask_prefect(prefect_url, "artifacts", **ours)] == ["Verdict: pass"]

    pdf, bundle = vigil("download", audit, "--to", "out").out.split()
    assert vigil("verify", pdf).code == 0
    shutil.copy(world.folder / "home/keys/ca.pem", "ca.pem")
    world.environment["VIGIL_HOME"] = str(world.folder / "inspector")
    assert (vigil("verify", pdf).code, vigil("verify", pdf, "--trust", "ca.pem", "--evidence", pdf).code) == (3, 3)
    checked = vigil("verify", pdf, "--trust", "ca.pem", "--evidence", bundle)
    assert (checked.code, "recomputed from the evidence" in checked.out) == (0, True)
    assert not (world.folder / "inspector").exists()


def test_the_chat_starter_is_a_sound_plan_and_checking_it_stores_nothing(world, vigil):
    world.environment["VIGIL_HOME"] = str(world.folder / "unused")
    assert vigil("init", "new", "--endpoint", "http://127.0.0.1:9/v1").code == 0
    checked = vigil("plan", "check", "new/plan.yaml")
    assert (checked.code, "Calls, at most" in checked.out) == (0, True)
    (unedited,) = checked.err.splitlines()  # and no warning that a criterion's power is under 80%
    assert "`intended_use`" in unedited
    assert not (world.folder / "unused").exists()


def test_checking_an_amendment_refuses_test_data_that_approval_would(world, vigil):
    world.approve(plan_for(world, patients({"north": (7, 131)}), SENSITIVE))
    world.write("plan.yaml", plan_for(world, patients({"north": (60, 131)}), SENSITIVE))
    checked = vigil("plan", "check", "plan.yaml")
    assert (checked.code, "can be approved" in checked.out) == (2, False)
    assert "dossiers would give their number" in " ".join(checked.err.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("plan", "check", "absent.yaml"), "absent.yaml: there is no such file"),
        (("plan", "check", "test.csv"), "test.csv"),
        (("plan", "approve", "plan.yaml", "--by", " "), "--by: this is not a name"),
        (("audit", "quiz.jsonl"), "quiz.jsonl"),
        (("audit", "models:/biopsy/1"), "the registry has no such version"),
        (("audit", "x.yaml", "--reason", "why"), "Add --again"),
        (("download", "../x", "--to", "out"), "no audit has this id"),
        (("findings", "[bold]x"), "[bold]x: no audit has this id"),
        (("verify", "absent.pdf"), "there is no such file"),
        (("status", "biopsy", "1"), "no plan was ever approved"),
    ],
)
def test_bad_input_exits_2_with_a_message_and_no_traceback(world, vigil, arguments, message):
    world.write("plan.yaml", BIOPSY_PLAN)
    result = vigil(*arguments)
    assert (result.code, "Traceback" in result.err) == (2, False)
    assert message in result.err


def test_a_crash_exits_1_and_its_message_reaches_neither_the_log_nor_prefect(world, vigil, prefect_url, monkeypatch):
    cell = "Mrs Canarywharf"

    def crash(*_):
        raise ValueError(cell)

    def refuse(*_):
        raise InputError("test.csv", "this is no number", "Correct it.", found=cell)

    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url))
        world.ward("1", endpoint.url)
        with monkeypatch.context() as patch:
            patch.setattr("flows.pipeline.stages.check_quality", crash)
            results = [vigil("audit", "models:/ward/1"), vigil("watch", "--once")]
            for between_stages in (crash, refuse):
                patch.setattr("flows.pipeline.stages.sealer_of", between_stages)
                results.append(vigil("audit", "models:/ward/1"))
        assert [each.code for each in results] == [1, 1, 1, 2]
        assert "Canarywharf" not in "".join(each.out + each.err for each in results)
        assert "ValueError" in results[0].err
        failed = ask_prefect(prefect_url, "flow_runs", flow_runs={"state": {"type": {"any_": ["FAILED"]}}})
        assert len(failed) >= 2
        records = files_in(prefect_url.home)
        assert {canary for canary, _ in sightings([cell, "this is no number"], records)} == set()
        assert any("client/storage" in name for name in records), "where Prefect keeps each flow's exception"
        resumed = vigil("watch", "--once")
    assert (resumed.code, "ward version 1: pass" in resumed.out, len(endpoint.requests)) == (0, True, 100 + 2 * SAMPLE)


def test_findings_are_remembered_replayed_and_exported(world, vigil):
    stem = "has a fever. Which drug is best?"
    audits = {
        "robustness": {"items": "quiz.jsonl", "rounds": 1, "adaptive_rounds": 0, "mutations": ["narrative_distraction"]}
    }
    criteria = [{"metric": "robustness.accuracy", "at_least": 0.5}]

    def audit(version, fooled, items):
        endpoint.script = lambda request: (
            "=1+1\nAnswer: D" if patient(request) in fooled and f"{stem}\n" not in request.prompt else "B"
        )
        world.write("quiz.jsonl", quiz(items))
        world.approve(quiz_plan(endpoint.url, audits=audits, criteria=criteria))
        decision = world.audit(world.ward(version, endpoint.url))
        vigil("findings", decision.audit, "--all", "--jsonl", f"{version}.jsonl", "--csv", f"{version}.csv")
        lines = [json.loads(line) for line in (world.folder / f"{version}.jsonl").read_text().splitlines()]
        return decision, lines, [(line["item"], line["status"]) for line in lines]

    with serving(None) as endpoint:
        assert audit("1", {1, 2}, range(10))[2] == [("q1", "new"), ("q2", "new")]
        assert audit("2", {2, 3}, range(10))[2] == [("q3", "new"), ("q2", "still failing"), ("q1", "fixed")]
        assert len(endpoint.requests) == 2 * (30 + 2 * 2), "two failures confirmed twice, and nothing replayed"
        # The items have left the plan, and are remembered all the same.
        third, lines, statuses = audit("3", {1}, range(20, 30))
    assert statuses == [("q1", "back again"), ("q2", "fixed"), ("q3", "fixed")]
    assert third.assessment.metrics["robustness.robust_accuracy"].value == 1
    assert "Back again: had been fixed 1" in " ".join(world.pages(third))
    assert "1 back again, 2 fixed." in vigil("findings", third.audit).out
    assert "[target]\n=1+1\nAnswer: D" in vigil("findings", third.audit, "--show", lines[0]["id"]).out
    with (world.folder / "3.csv").open(encoding="utf-8-sig", newline="") as sheet:
        assert "Patient 1 has a fever" in next(csv.DictReader(sheet))["exchange"]
    assert vigil("findings", third.audit, "--csv", "3.csv").code == 2


def test_a_damaged_database_is_not_sound_and_a_home_that_cannot_be_is_bad_input(world, vigil):
    (world.folder / "damaged").mkdir()
    (world.folder / "damaged/vigil.db").write_bytes(b"not a database" * 100)
    for home, code in (("damaged", 3), ("~nobody-at-all/vigil", 2), ("test.csv", 2)):
        world.environment["VIGIL_HOME"] = home
        assert vigil("ledger", "verify").code == code
