"""The dossiers of two plans, one less the other, do not give a rare class's count."""

import numpy as np
import pandas as pd
import pytest

from evidence.errors import InputError
from tests.support.subgroups import SENSITIVE, patients, plan_for
from tests.support.world import ONE_FRAMEWORK

REFUSAL = "under 10 patients are in, or outside, “{}” here or in the test data of plan {}"


def binary(world, died, lived):
    return plan_for(world, patients({"north": (died, lived)}), SENSITIVE | {"at_least": 0.001})


def planned(world, cases, metric, **keys):
    cases.rename_axis("case").to_csv(world.folder / "cases.csv")
    data, criteria = {"test": "cases.csv", "id": "case"} | keys, [{"metric": metric, "at_least": 0.5}]
    return ONE_FRAMEWORK | {"model": "skin", "intended_use": "Sorts.", "data": data, "criteria": criteria}


def multiclass(world, **sizes):
    cases = pd.DataFrame({"kind": np.repeat(list(sizes), list(sizes.values()))})
    return planned(world, cases, "performance.accuracy", task="multiclass", label="kind", classes=list(sizes))


def multilabel(world, normal, effusion, hernia):
    """A hernia and an effusion are both abnormal."""
    kind = np.repeat([0, 1, 2], [normal, effusion, hernia])
    cases = pd.DataFrame({"abnormal": kind > 0, "effusion": kind == 1, "hernia": kind == 2}).astype(int)
    keys = {"task": "multilabel", "labels": list(cases), "threshold": 0.5}
    return planned(world, cases, "performance.sensitivity.abnormal", **keys)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((7, 131), (60, 131)),
        ((12, 131), (9, 131)),
        ((131, 7), (131, 60)),
        ((1, 131), (9, 131)),
        ((7, 131), (60, 133)),
    ],
    ids=["added to", "taken from", "the negatives are few", "from the least to the most", "it would seem to"],
)
def test_only_a_rare_class_may_not_change(world, before, after):
    world.approve(binary(world, *before))
    with pytest.raises(InputError, match=REFUSAL.format(r"Positive \(prevalence\)", 1)) as refusal:
        world.approve(binary(world, *after))
    assert "10 or more other cases." in refusal.value.remedy
    assert len(world.installation.history("mortality").approvals) == 1

    as_advised = [count + 10 * (count > 100) for count in after]
    assert world.approve(binary(world, *as_advised)).number == 2


@pytest.mark.parametrize("after", [(7, 131), (7, 130), (9, 131), (60, 100)])
def test_what_shows_no_count_is_approved(world, after):
    world.approve(binary(world, 7, 131))
    plan = binary(world, *after)
    plan["data"]["max_uses"] = 5
    assert world.approve(plan).number == 2


def test_a_plan_in_between_does_not_help(world):
    world.approve(binary(world, 7, 131))
    world.approve(binary(world, 40, 300))
    with pytest.raises(InputError, match="of plan 1"):
        world.approve(binary(world, 60, 131))


def test_a_lost_test_set_can_still_be_replaced(world):
    first = world.approve(binary(world, 7, 131))
    world.installation.discard(first.files["file:cases.csv"])
    assert world.approve(binary(world, 60, 150)).number == 2


@pytest.mark.parametrize(
    ("after", "remedy"),
    [
        ({"naevus": 211, "melanoma": 101, "carcinoma": 47}, "other cases."),
        ({"naevus": 250, "melanoma": 101, "carcinoma": 47, "fibroma": 30}, "other cases of “Class carcinoma”."),
        ({"naevus": 211, "melanoma": 101, "carcinoma": 150, "fibroma": 7}, "other cases of “Class melanoma”."),
    ],
    ids=["it is left out", "its partner is shown", "it gets a partner that was shown"],
)
def test_nor_may_the_class_that_hides_it_be_shown_unchanged(world, after, remedy):
    world.approve(multiclass(world, naevus=211, melanoma=101, carcinoma=47, fibroma=7))
    with pytest.raises(InputError, match=REFUSAL.format("Class fibroma", 1)) as refusal:
        world.approve(multiclass(world, **after))
    assert remedy in refusal.value.remedy
    assert world.approve(multiclass(world, naevus=230, melanoma=120, carcinoma=65, fibroma=30)).number == 2


def test_a_wider_finding_does_not_give_it_away(world):
    world.approve(multilabel(world, 200, 60, 7))
    with pytest.raises(InputError, match=REFUSAL.format("With hernia", 1)) as refusal:
        world.approve(multilabel(world, 250, 60, 40))
    assert "other cases of “With abnormal”." in refusal.value.remedy
    assert world.approve(multilabel(world, 200, 75, 40)).number == 2
