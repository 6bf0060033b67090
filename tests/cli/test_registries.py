"""`vigil watch --once` and `vigil doctor` on SageMaker and Unity Catalog."""

import json

import pytest

from tests.support.world import BIOPSY_PLAN, model_bytes

pytestmark = pytest.mark.usefixtures("undrawn")

MLMODEL = b"flavors: {sklearn: {pickled_model: model.skops}}"


def titles(world):
    return [each.title.partition(" version ")[2] for each in world.alerts()]


def doctor_on(vigil, model):
    checks = json.loads(vigil("doctor", "--json").out)["checks"]
    return next(each for each in checks if each["subject"] == f"{model}, registry")


@pytest.fixture(autouse=True)
def _only_the_registry(monkeypatch):
    from vigil import doctor

    checks = doctor._checks
    wanted = ("database", "registry", "plans")
    monkeypatch.setattr(doctor, "_checks", lambda *given: (c for c in checks(*given) if c[0].endswith(wanted)))


def test_sagemaker_gets_verdicts_and_approving_a_failed_version_alerts(world, vigil, aws):
    world.configure(registry_url=aws.url)
    world.approve(BIOPSY_PLAN | {"model": aws.group, "release": {"alias": "cleared"}})
    for recipe in ("regressed", "baseline", "regressed"):
        aws.register({"model.skops": model_bytes(recipe)})
    assert vigil("watch", "--once").code == 0
    assert [aws.metadata(version)["vigil.verdict"] for version in "123"] == ["fail", "pass", "fail"]
    assert [tag for each in aws.asked("AddTags") for tag in each["Tags"]] == [
        {"Key": "vigil.alias.cleared", "Value": "2"}
    ]
    assert {aws.describe(version)["ModelApprovalStatus"] for version in "123"} == {"PendingManualApproval"}
    assert doctor_on(vigil, aws.group)["status"] == "ok"

    for version, alerts in (("2", []), ("1", ["1: approved without a pass"]), ("3", ["3: in use without a pass"])):
        before = titles(world)
        aws.mark(version, "Approved")
        world.watch()
        assert [title for title in titles(world) if title not in before] == alerts
    assert len(titles(world)) == len(set(titles(world)))

    aws.s3.delete_object(Bucket=aws.bucket, Key="3/model.tar.gz")
    assert "there is no file" in doctor_on(vigil, aws.group)["detail"]


def test_unity_catalog_gets_a_verdict_and_moving_the_champion_alerts(world, vigil, catalog):
    name = "main.clinical.biopsy"
    world.configure(registry_url=catalog.databricks)
    stored = catalog.register(name, {"MLmodel": MLMODEL, "model.skops": model_bytes("regressed")})
    world.approve(BIOPSY_PLAN)
    assert doctor_on(vigil, "biopsy")["remedy"] == f"Did you mean `{name}` in the plan?"

    world.approve(BIOPSY_PLAN | {"model": name})
    assert (vigil("watch", "--once").code, stored["tags"]["vigil_verdict"]) == (0, "fail")
    catalog.models[name]["aliases"]["champion"] = "1"
    world.watch()
    assert "1: in use without a pass" in titles(world)
