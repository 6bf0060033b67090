"""The examples from start to end, with the commands that docs/examples.md gives."""

import json

import pytest
import yaml

from tests.support.examples import made_up_mimic, write_mimic
from tests.support.manual import block
from tests.support.processes import ROOT

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(1800)]

PAGE, DIABETES = "examples.md", "python examples/diabetes-130"
AT_THE_ROOT = {"examples/": f"{ROOT}/examples/"}


def history(terminal, model):
    return json.loads(terminal.type(f"vigil history {model} --json"))


def test_diabetes_passes_the_boosted_trees_and_exposes_the_forest(real_data, terminal):
    terminal.paste(PAGE, DIABETES, AT_THE_ROOT | {"diabetic_data.csv": real_data / "diabetes-130/diabetic_data.csv.gz"})
    boosted, forest = history(terminal, "readmission")
    assert (boosted["verdict"], forest["verdict"]) == ("pass", "fail")
    assert {"metric": "security.membership_auc", "outcome": "fail"}.items() <= forest["criteria"][3].items()
    assert [each["outcome"] for each in forest["criteria"]] == ["fail", "fail", "pass", "fail", "fail", "pass"]


def test_the_steps_by_hand_give_the_manuals_figures(real_data, world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "diabetic_data.csv.gz").symlink_to(real_data / "diabetes-130/diabetic_data.csv.gz")
    exec(block(PAGE, "import pandas").text, {})
    world.approve(yaml.safe_load(block(PAGE, "model: readmission").text))
    (version := tmp_path / "version.yaml").write_text("{model: readmission, version: '1', artifact: model.skops}")
    decision = world.audit(version)

    data, found = world.bundle(decision).manifest.data, decision.assessment.metrics
    auroc, sensitivity = (
        f"{each.value:.3f} ({each.low:.3f} to {each.high:.3f})"
        for each in (found["performance.auroc"], found["performance.sensitivity"])
    )
    figures = " ".join((ROOT / "docs/figures.md").read_text().split())
    assert decision.verdict == "pass"
    assert [each.outcome for each in decision.assessment.rulings[1].comparisons].count("pass") == 2
    assert f"{data.cases:,} visits of {data.patients:,} patients, with an AUROC of {auroc}" in figures
    assert f"a sensitivity of {sensitivity}" in figures
    assert f"`sps.score` is {found['sps.score'].value}" in figures


def test_networks_go_from_mlflow_to_sealed_dossiers_and_their_damaged_updates_fail(real_data, terminal, mlflow_url):
    data = {f"Task04/{name}Tr": real_data / "hippocampus" / name for name in ("images", "labels")}
    data["pneumoniamnist.npz"] = real_data / "pneumonia-mnist/pneumoniamnist.npz"
    terminal.paste(PAGE, "export MLFLOW_TRACKING_URI", AT_THE_ROOT | data | {"http://127.0.0.1:5000": mlflow_url})
    chest, brain = history(terminal, "pneumonia"), history(terminal, "hippocampus")
    assert [each["verdict"] for each in (*chest, *brain)] == ["pass", "fail"] * 2
    assert brain[0]["metrics"]["performance.dice.anterior"]["value"] > 0.75, "it must beat the atlas"
    dossiers = sorted(terminal.folder.glob("home/**/*.pdf"))
    assert len(dossiers) == 4
    for dossier in dossiers:
        terminal.type(f"vigil verify '{dossier}' --trust home/keys/ca.pem")


def test_mimic_runs_on_made_up_tables_of_its_layout(terminal, tmp_path):
    tables = write_mimic(tmp_path / "mimic", made_up_mimic(12_000))
    terminal.paste(PAGE, "python examples/mimic-iv", AT_THE_ROOT | {"/data/mimiciv/3.1": tables})
    terminal.type(block(PAGE, DIABETES).text.partition("\n")[2].replace("readmission", "icu-mortality"))
    logistic, boosted = audits = history(terminal, "icu-mortality")
    assert logistic["verdict"] == "pass"
    # The trees predict as well, but on so few deaths they remember more than the plan can clear.
    assert [criterion["outcome"] for criterion in boosted["criteria"][:3]] == ["pass"] * 3
    assert boosted["metrics"]["security.membership_auc"]["low"] > logistic["metrics"]["security.membership_auc"]["high"]
    assert all(audit["metrics"]["security.robust_accuracy"]["value"] for audit in audits)
