"""The multilabel task, on the ten networks of Ribeiro et al. (2020)."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import brier_score_loss, roc_auc_score

from tests.support.processes import ROOT
from tests.support.world import ONE_FRAMEWORK
from vigil.plans.approve import check_plan

pytestmark = pytest.mark.usefixtures("undrawn")

_EXAMPLE = re.search(r"```yaml\n(data:\n  task: multilabel.*?)```", (ROOT / "docs/tasks.md").read_text(), re.S)
PLAN = ONE_FRAMEWORK | {"model": "ecg", "intended_use": "Reads 12-lead ECGs."} | yaml.safe_load(_EXAMPLE[1])
FINDINGS = PLAN["data"]["labels"]


@pytest.fixture
def study(world, real_data):
    folder = real_data / "code-test-ecg"
    cases = pd.concat([pd.read_csv(folder / name) for name in ("gold_standard.csv", "attributes.csv")], axis=1)
    cases.rename_axis("ecg").to_csv(world.folder / "ecgs.csv")
    return folder


def network(study, seed):
    return pd.DataFrame(np.load(study / f"predictions/model_{seed}.npy"), columns=FINDINGS)


def audited(world, version, scores):
    path = world.register("ecg", str(version), predictions="scores.csv")
    scores.add_prefix("score_").rename_axis("ecg").to_csv(path.with_name("scores.csv"))
    return world.audit(path)


def test_the_papers_table_is_reproduced_and_a_network_blind_to_one_finding_fails(world, study):
    world.approve(PLAN)
    first = audited(world, 1, scores := network(study, 1))
    found = {name.partition(".")[2]: each.value for name, each in first.assessment.metrics.items()}
    paper = pd.read_csv(study / "published_scores.csv", header=[0, 1], index_col=0).xs("DNN", axis=1, level=1)
    truth = pd.read_csv(study / "gold_standard.csv")
    for name in FINDINGS:
        ppv, sensitivity, specificity = (found[f"{each}.{name}"] for each in ("ppv", "sensitivity", "specificity"))
        f1 = 2 / (1 / ppv + 1 / sensitivity)
        assert [ppv, sensitivity, specificity, f1] == pytest.approx(paper.loc[name].tolist(), abs=5e-4)
        assert found[f"auroc.{name}"] == pytest.approx(roc_auc_score(truth[name], scores[name]))
        assert found[f"brier.{name}"] == pytest.approx(brier_score_loss(truth[name], scores[name]))
    assert first.verdict == "pass"

    blind = audited(world, 2, scores.assign(LBBB=scores.LBBB / 100))
    failed = {each.criterion.metric for each in blind.assessment.rulings if each.outcome == "fail"}
    assert (blind.verdict, failed) == ("fail", {"performance.sensitivity.LBBB"})


@pytest.mark.acceptance
def test_none_of_ten_equally_good_networks_fails(world, study):
    world.approve(PLAN)
    verdicts = [audited(world, seed, network(study, seed)).verdict for seed in range(1, 11)]
    print(verdicts)
    assert set(verdicts) <= {"pass", "inconclusive"}


def test_a_plan_that_leaves_a_finding_unguarded_is_warned_of(world, study):
    criteria = [each for each in PLAN["criteria"] if each["metric"] != "performance.sensitivity.AF"]
    warnings = check_plan(world.write("plan.yaml", PLAN | {"criteria": criteria})).warnings
    assert re.findall(r"would pass (.*?)\.", " ".join(warnings)) == ["a model that never flags `AF`"]
