"""The dossiers of two plans, one less the other, do not give a rare class's count."""

import numpy as np
import pandas as pd
import pytest

from evidence.errors import InputError
from tests.support.subgroups import SENSITIVE, patients, plan_for
from tests.support.world import ONE_FRAMEWORK

REFUSAL = "under 10 test patients of .* “{}”, and this plan is otherwise so like plan {} that"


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
    assert f"10 or more patients who are {'in' if before[0] > 100 else 'outside'} “Positive" in refusal.value.remedy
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


def test_many_visits_of_the_few_do_not_help(world):
    table = patients({"north": (40, 150)})
    table.loc[table.died == 1, "mrn"] = [f"Q{n % 8}" for n in range(40)]
    world.approve(plan_for(world, table, SENSITIVE | {"at_least": 0.1}))
    with pytest.raises(InputError, match="of plan 1"):
        world.approve(binary(world, 60, 150))
    assert world.approve(binary(world, 60, 160)).number == 2


@pytest.mark.parametrize("kinds", [{"melanoma": 60}, {"nodular": 30, "spreading": 30}])
def test_nor_does_a_change_of_task(world, kinds):
    world.approve(binary(world, 7, 131))
    with pytest.raises(InputError, match="of plan 1"):
        world.approve(multiclass(world, naevus=131, **kinds) | {"model": "mortality"})
    assert world.approve(multiclass(world, naevus=141, **kinds) | {"model": "mortality"}).number == 2


def test_nor_does_calling_the_other_class_positive(world):
    def survivors(lived):
        plan = binary(world, 60, lived)
        return plan | {"data": plan["data"] | {"positive": 0}}

    world.approve(binary(world, 7, 131))
    with pytest.raises(InputError, match="of plan 1"):
        world.approve(survivors(131))
    assert world.approve(survivors(141)).number == 2


def test_nor_a_plan_for_only_the_class_that_hid_it(world):
    def carcinoma(cases):
        return binary(world, cases, 400) | {"model": "skin"}

    world.approve(multiclass(world, naevus=211, melanoma=101, carcinoma=47, fibroma=7))
    with pytest.raises(InputError, match="in “Class carcinoma” and outside “Class fibroma”"):
        world.approve(carcinoma(47))
    assert world.approve(carcinoma(57)).number == 2


def test_data_that_an_earlier_release_approved_can_take_a_new_threshold(world, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("vigil.plans.approve.check_amended_classes", lambda *_: None)
        world.approve(binary(world, 7, 131))
        world.approve(plan := binary(world, 60, 131))
    plan["data"]["threshold"] = 0.4
    assert world.approve(plan).number == 3


def test_a_lost_test_set_can_still_be_replaced(world):
    first = world.approve(binary(world, 7, 131))
    world.installation.discard(first.files["file:cases.csv"])
    assert world.approve(binary(world, 60, 150)).number == 2


@pytest.mark.parametrize(
    ("after", "remedy"),
    [
        ({"naevus": 211, "melanoma": 101, "carcinoma": 47}, "in “Class carcinoma” and outside “Class fibroma”."),
        ({"naevus": 211, "melanoma": 101, "carcinoma": 47, "fibroma": 30}, "in “Class carcinoma” and"),
        ({"naevus": 250, "melanoma": 101, "carcinoma": 47, "fibroma": 30}, "in “Class carcinoma” and"),
        ({"naevus": 211, "melanoma": 101, "carcinoma": 150, "fibroma": 7}, "in “Class melanoma” and"),
    ],
    ids=["it is left out", "it grows", "its partner is shown", "it gets a partner that was shown"],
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
    assert "in “With abnormal” and outside “With hernia”." in refusal.value.remedy
    assert world.approve(multilabel(world, 200, 75, 40)).number == 2
