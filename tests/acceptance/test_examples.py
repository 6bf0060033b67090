"""The examples from start to end, with the commands that docs/examples.md gives."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.examples import made_up_mimic, write_mimic
from tests.support.processes import ROOT, program

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(1800)]


def run_example(name, source, model, folder):
    settings = {"VIGIL_HOME": str(folder / "home"), "VIGIL_REGISTRY_URL": str(folder / "out/registry")}

    def run(*command):
        done = subprocess.run(command, cwd=folder, env=os.environ | settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, ROOT / "examples" / name / "prepare.py", source, "out")
    run(program("vigil"), "plan", "approve", "out/plan.yaml", "--by", "the engineer")
    run(program("vigil"), "watch", "--once")
    audits = json.loads(run(program("vigil"), "history", model, "--json"))
    (folder / "history.json").write_text(json.dumps(audits))
    return audits


def test_diabetes_passes_the_boosted_trees_and_exposes_the_forest(real_data, tmp_path):
    source = real_data / "diabetes-130/diabetic_data.csv.gz"
    boosted, forest = run_example("diabetes-130", source, "readmission", tmp_path)
    assert (boosted["verdict"], forest["verdict"]) == ("pass", "fail")
    assert {"metric": "security.membership_auc", "outcome": "fail"}.items() <= forest["criteria"][3].items()
    assert [each["outcome"] for each in forest["criteria"]] == ["fail", "fail", "pass", "fail", "fail", "pass"]


def test_mimic_runs_on_made_up_tables_of_its_layout(tmp_path):
    audits = run_example("mimic-iv", write_mimic(tmp_path / "mimic", made_up_mimic(12_000)), "icu-mortality", tmp_path)
    logistic, boosted = audits
    assert logistic["verdict"] == "pass"
    # The trees predict as well, but on so few deaths they remember more than the plan can clear.
    assert [criterion["outcome"] for criterion in boosted["criteria"][:3]] == ["pass"] * 3
    assert boosted["metrics"]["security.membership_auc"]["low"] > logistic["metrics"]["security.membership_auc"]["high"]
    assert all(audit["metrics"]["security.robust_accuracy"]["value"] for audit in audits)
