"""The `security` audit from plan to dossier, with the model in its own process."""

import pytest
import skops.io
from sklearn.ensemble import ExtraTreesClassifier

from evidence.errors import InputError
from tests.support import wdbc
from tests.support.world import BIOPSY_PLAN, TRAIN, outcomes
from vigil.plans.approve import check_plan

pytestmark = pytest.mark.acceptance

PLAN = BIOPSY_PLAN | {
    "audits": {"security": {"boundary_rows": 60, "shadows": 4, "features": {"mean radius": {"change": 0.5, "min": 0}}}},
    "criteria": [
        {"metric": "security.robust_accuracy", "at_least": 0.6},
        {"metric": "security.boundary_distance", "at_least": 0.5},
        {"metric": "security.membership_auc", "at_most": 0.68},
        {"metric": "security.membership_auc", "no_worse_than": "previous", "margin": 0.1},
    ],
}


def test_a_version_that_memorises_its_own_training_data_fails(world):
    world.approve(PLAN)
    assert outcomes(world.audit(world.biopsy("1"))) == ["pass", "pass", "pass", "not_applicable"]
    TRAIN[40:].to_csv(world.write("home/registry/biopsy/2/train.csv", ""), index=False)
    forest = wdbc.fitted(ExtraTreesClassifier(25, max_features=1, random_state=0), TRAIN[40:])
    decision = world.audit(world.biopsy("2", content=skops.io.dumps(forest), train="train.csv"))
    assert (decision.verdict, outcomes(decision)[-1]) == ("fail", "fail")
    text = " ".join(world.pages(decision))
    for words in ("Missed diagnoses", "60 of 228 test rows (drawn with seed", "the model's own recipe", "lean on"):
        assert words in text


def test_a_limit_that_the_sample_cannot_show_is_refused(world):
    plan = PLAN | {"criteria": [{"metric": "security.membership_tpr", "at_most": 0.03}]}
    with pytest.raises(InputError, match="even a perfect model could not pass"):
        check_plan(world.write("plan.yaml", plan))
