"""A margin on an AUROC, from the plan to the verdict."""

import pytest

from compliance.records.bundle import unpack
from evidence.errors import InputError
from tests.support import wdbc
from tests.support.endpoint import serving
from tests.support.packages import installed
from tests.support.world import Interrupted, StopAfter, quiz_plan
from vigil.plans.approve import check_plan

RANKING = (
    ('"better": "lower"', '"better": "higher"'),
    ('"proportion", conditions=("asked",), failures=("wrong",)', '"auroc", conditions=("asked",)'),
    ("probe=name)", "probe=name, truth=name[-1] in '02468')"),
    (
        '"right" if exchange.reply.text == "B" else "wrong",',
        "value=0.1 if slot.item == 'Patient 1' else slot.truth / 2 + 0.05,",
    ),
)


def test_plan_check_says_how_many_cases_a_margin_takes(world):
    wdbc.split(0.4)[1].to_csv(world.folder / "test.csv", index=False)
    margin = {"metric": "performance.auroc", "no_worse_than": "previous", "margin": 0.01}
    plan = {"model": "m", "intended_use": "Tests.", "data": {"test": "test.csv", "label": wdbc.LABEL}}
    plan |= {"audits": {"performance": {}}, "criteria": [{"metric": "performance.auroc", "at_least": 0.8}, margin]}
    with pytest.raises(
        InputError, match="even an unchanged model could not pass this: it takes 381 cases of the rarer"
    ):
        check_plan(world.write("plan.yaml", plan))


def test_a_package_that_asks_for_an_auroc_gets_the_current_estimator(world):
    with serving(lambda _: "B") as endpoint, installed(world.folder, *RANKING):
        world.approve(quiz_plan(endpoint.url, audits={"own": {}}, criteria=[{"metric": "own.wrong", "at_least": 0.7}]))
        with pytest.raises(Interrupted):
            world.audit(world.ward("1", endpoint.url), StopAfter("Decide"))
    decision = world.installation.history("ward").decisions[-1]
    assert decision.verdict == "pass"
    assert decision.assessment.metrics["own.wrong"].method == "score"
    assert "Both classes are present" in [
        check.name for check in unpack(world.installation.kept(decision.evidence, "the bundle")).checks
    ]
