"""A test table that names a file for each case."""

import shutil

import numpy as np
import pandas as pd
import pytest

from compliance.records.change_control.amendments import differences
from compliance.records.change_control.reuse import count_uses
from evidence.data import case_files
from evidence.errors import InputError, IntegrityError
from flows.pipeline.inputs import FrozenInputs
from tests.support.scans import npy
from tests.support.world import ONE_FRAMEWORK
from vigil.doctor.approvals import frozen
from vigil.doctor.findings import Visit
from vigil.plans.approve import check_plan

PLAN = ONE_FRAMEWORK | {
    "model": "chest",
    "intended_use": "Flags radiographs.",
    "data": {"test": "set/cases.csv", "id": "study", "input": "image", "label": "ill", "positive": 1, "threshold": 0.5},
    "audits": {"performance": {}},
    "criteria": [{"metric": "performance.sensitivity", "at_least": 0.6}],
}
CASES = pd.DataFrame({"study": range(40), "image": [f"images\\Okafor-{n}.npy" for n in range(40)], "ill": [0, 1] * 20})


@pytest.fixture
def clinic(world, undrawn):
    (world.folder / "set/images").mkdir(parents=True)
    CASES.to_csv(world.folder / "set/cases.csv", index=False)
    for n in CASES.study:
        image(world, n).write_bytes(npy([[n, -1]]))
    return world


def image(world, n):
    return world.folder / f"set/images/Okafor-{n}.npy"


def audited(world, version):
    path = world.register("chest", version, predictions="scores.csv")
    CASES[["study"]].assign(score=0.2 + 0.6 * CASES.ill).to_csv(path.with_name("scores.csv"), index=False)
    return world.audit(path)


def test_audits_read_the_approved_copies_whose_names_stay_in_the_workspace(clinic):
    approval = clinic.approve(PLAN)
    shutil.rmtree(clinic.folder / "set")
    decision, installation = audited(clinic, "1"), clinic.installation
    test = FrozenInputs(installation, approval, decision.version).test
    assert (decision.verdict, len(approval.files), test.default_features) == ("pass", 2, ())
    assert [file.scan().values[0, 0] for file in test.inputs] == list(range(40))
    permanent = [each.read_bytes() for each in installation.settings.home.glob("*.db*")]
    assert permanent
    assert not any(b"Okafor" in each for each in [*permanent, repr(clinic.bundle(decision)).encode()])

    visit = Visit(installation.settings, 1, installation)
    assert frozen("chest", visit).status == "ok"
    installation.discard(test.inputs[7].hashes[0])
    assert frozen("chest", visit).status == "problem"
    with pytest.raises(IntegrityError, match="copy of a case's file is gone"):
        test.inputs[7].scan()


def test_a_changed_file_is_changed_test_data(clinic):
    old, first = clinic.approve(PLAN), audited(clinic, "1")
    assert differences(old, clinic.approve(PLAN)) == ()
    image(clinic, 3).write_bytes(npy([[3, -2]]))
    new, second = clinic.approve(PLAN), audited(clinic, "2")
    changed = [(each.what, each.effect) for each in differences(old, new)]
    assert changed == [("Contents of the files that the test table names", "may ease")]
    assert first.test_data != second.test_data
    probes = [{row.probe for row in clinic.bundle(each).measurements["performance"].rows} for each in (first, second)]
    assert not probes[0] & probes[1]
    history = clinic.installation.history("chest")
    assert [each.audits for each in count_uses(new, history.approvals, history.decisions, [])] == [1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such file"), (npy([[1, 2]])[:-3], "cut short"), (bytes(2001), "over the limit")],
    ids=["missing", "truncated", "oversized"],
)
def test_a_bad_file_stops_plan_check_and_is_named_only_on_the_terminal(clinic, monkeypatch, content, cause):
    monkeypatch.setattr(case_files, "CASE_LIMIT", 2000)
    image(clinic, 5).write_bytes(content) if content else image(clinic, 5).unlink()
    with pytest.raises(InputError, match=f"cases.csv, line 7, column `image`: .*{cause}") as refused:
        check_plan(clinic.write("plan.yaml", PLAN))
    assert ("Okafor" in str(refused.value), refused.value.found) == (False, CASES.image[5])


def test_blank_and_repeated_files_and_gaps_are_remarked(clinic):
    for n, values in {1: [[0, 0]], 2: [[np.nan, 1]], 4: [[3, -1]]}.items():
        image(clinic, n).write_bytes(npy(values))
    warnings = " ".join(check_plan(clinic.write("plan.yaml", PLAN)).warnings)
    for line, doubt in {3: "the file is blank", 4: "the file has values that", 6: "an earlier row has"}.items():
        assert f"line {line}, column `image`: {doubt}" in warnings
