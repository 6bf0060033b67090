"""Eight ordinary models on a real MLflow server, each in an environment built from the package index."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from uv import find_uv_bin

from tests.support.processes import ROOT
from tests.support.world import ONE_FRAMEWORK

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(3600)]

CURRENT = ("columns", "function", "transformer", "calibrated", "xgboost", "lightgbm", "python model")
OLD = ("scikit-learn==1.5.2", "mlflow==2.17.2", "pandas==2.2.3", "numpy==1.26.4", "setuptools<81")
PLAN = ONE_FRAMEWORK | {
    "model": "ward",
    "intended_use": "Ranks patients for review.",
    "data": {"test": "test.csv", "label": "died", "one_row_per_patient": True},
    "allow_code": True,
    "audits": {"performance": {}},
    "criteria": [{"metric": "performance.auroc", "at_least": 0.55}],
}


def patients(seed, count=600):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"age": random.integers(20, 90, count), "sbp": random.normal(130, 20, count).round(1)})
    table["lactate"] = random.gamma(2, 1, count).round(2)
    table["ward"], table["code"] = random.choice(["icu", "medical", "surgical"], count), random.choice([3, 7], count)
    harm = table.age / 20 + table.lactate / 2 + (table.ward == "icu") + (table.code == 7) + random.logistic(size=count)
    return table.assign(lactate=table.lactate.mask(random.random(count) < 0.1), died=(harm > 5).astype(int))


def test_one_watch_audits_them_all_with_the_risks_that_mlflow_gives(world, mlflow_url):
    folder, script = world.folder, ROOT / "tests/support/log_models.py"
    patients(1).to_csv(folder / "train.csv", index=False)
    patients(2).to_csv(folder / "test.csv", index=False)
    subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, folder / "old"], check=True)
    subprocess.run([find_uv_bin(), "pip", "install", "-q", "--python", folder / "old", *OLD], check=True)
    for python, kinds in [(sys.executable, CURRENT), (folder / "old/bin/python", ["old"])]:
        subprocess.run([python, "-I", script, mlflow_url, folder, *kinds], cwd=folder, check=True)
    world.configure(registry_url=f"mlflow+{mlflow_url}")
    world.approve(PLAN)

    environment = os.environ | world.environment | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-m", "vigil", "watch", "--once"], env=environment, cwd=folder, check=True)

    decisions = world.installation.history("ward").decisions
    assert [(each.version.version, each.verdict) for each in decisions] == [(str(n), "pass") for n in range(1, 9)]
    for decision in decisions:
        measured = world.bundle(decision).measurements["performance"]
        ours, theirs = [row.value for row in measured.rows], np.load(folder / f"{decision.version.version}.npy")
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)
        assert measured.runtime.sandboxed
        assert "scored its MLflow input example" in world.pages(decision)[0]
    assert measured.runtime.packages["scikit-learn"] == "1.5.2"
    assert "scikit-learn 1.5.2" in " ".join(world.pages(decision))
