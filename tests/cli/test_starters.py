"""What a newcomer is told about the files that `vigil init` writes, before approval freezes them."""

import re

import pytest

from evidence.errors import InputError
from tests.support.world import TEST
from vigil.plans.approve import check_plan
from vigil.starter import write_starter


def start(world, **kind):
    options = {"data": None, "label": "malignant", "endpoint": None} | kind
    return write_starter(world.folder, "biopsy", **options)[0]


def edit(path, pattern, replacement):
    path.write_text(re.sub(pattern, replacement, path.read_text(), flags=re.MULTILINE))


def warned(plan, about):
    return any(about in warning for warning in check_plan(plan).warnings)


@pytest.mark.parametrize("kind", [{}, {"deployer": True}, {"endpoint": "http://127.0.0.1:9/v1", "label": None}])
def test_an_intended_use_that_was_left_unedited_is_pointed_out(world, kind):
    plan = start(world, **kind)
    assert warned(plan, "`intended_use`")
    edit(plan, "^intended_use: .*", "intended_use: Ranks biopsies for a pathologist.")
    assert not warned(plan, "`intended_use`")


@pytest.mark.parametrize(("distinct", "doubtful"), [(len(TEST) // 3, True), (len(TEST), False)])
def test_ids_that_repeat_are_refused_until_the_plan_names_them(world, distinct, doubtful):
    ids = [f"P{row % distinct}" for row in range(len(TEST))]
    world.write("test.csv", TEST.assign(**{"Patient ID": ids}).to_csv(index=False))
    plan = start(world)
    if doubtful:
        with pytest.raises(InputError, match="`patient: Patient ID`"):
            check_plan(plan)
        edit(plan, "# patient: patient_id", "patient: Patient ID")
    check_plan(plan)


def test_the_limits_on_real_use_work_once_uncommented(world):
    plan = start(world)
    edit(plan, r"^# monitoring:\n(#  .*\n)+", lambda block: block[0].replace("# ", ""))
    assert [each.metric for each in check_plan(plan).plan.monitoring.criteria] == ["field.sensitivity", "field.drift"]
