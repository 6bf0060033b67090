import re
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import yaml
from cryptography import x509
from PIL import Image
from sklearn.metrics import f1_score

from compliance.verify import verify
from evidence.errors import InputError
from tests.support.examples import example
from tests.support.portal import logged_in
from tests.support.processes import ROOT
from tests.support.readers import encoded
from tests.support.scans import AFFINE, dicom_seg, nifti
from tests.support.world import ONE_FRAMEWORK, outcomes
from vigil.plans.approve import check_plan
from vigil.portal.app import create_app

DATA = {"task": "segmentation", "test": "cases.csv", "id": "case", "label": "mask", "classes": {"lesion": 1}}
PLAN = ONE_FRAMEWORK | {
    "model": "lesions",
    "intended_use": "Outlines lesions.",
    "data": DATA | {"tolerance": 1, "largest_distance": 10},
    "criteria": [
        {"metric": "performance.dice.lesion", "at_least": 0.55},
        {"metric": "performance.dice.lesion", "no_worse_than": "previous", "margin": 0.2},
    ],
}


def plan(data=(), **changes):
    return PLAN | {"data": PLAN["data"] | dict(data)} | changes


def box(start, width=4):
    mask = np.zeros((5, 6, 12), np.uint8)
    mask[1:4, 1:5, start : start + width] = 1
    return mask


TRUE, NEAR, APART, EMPTY = box(1), box(2), box(7), box(0, 0)
"""`NEAR` has a Dice of 0.75, and is a voxel of 0.6 mm off."""
REFERENCES, GOOD = [TRUE] * 30 + [EMPTY] * 10, [NEAR] * 30 + [EMPTY] * 10


def write_masks(table, column, masks, suffix=".nii.gz", **more):
    """Each is an array, a file's bytes, or None for an empty cell."""
    (table.parent / "masks").mkdir(exist_ok=True)
    cells = [None if mask is None else f"masks/Okafor-{n}{suffix}" for n, mask in enumerate(masks)]
    for cell, mask in zip(cells, masks, strict=True):
        if cell:
            (table.parent / cell).write_bytes(mask if isinstance(mask, bytes) else nifti(mask))
    rows = pd.DataFrame({"case": range(len(masks)), column: cells, **more})
    (rows[::-1] if column == "prediction" else rows).to_csv(table, index=False)


@pytest.fixture
def clinic(world, undrawn):
    write_masks(world.folder / "cases.csv", "mask", REFERENCES)
    return world


def handed_in(world, version, masks, suffix=".nii.gz"):
    path = world.register("lesions", version, predictions="predictions.csv")
    write_masks(path.with_name("predictions.csv"), "prediction", masks, suffix)
    return path


def values(decision):
    return {name.split(".")[1]: (each.value, each.n) for name, each in decision.assessment.metrics.items()}


def test_the_manuals_example_on_the_hippocampus(world, real_data):
    example("hippocampus").main(real_data / "hippocampus/labels", world.folder)
    written = yaml.safe_load((world.folder / "plan.yaml").read_text())
    manual = re.search(r"```yaml\n(data:\n  task: segmentation.*?)```", (ROOT / "docs/tasks.md").read_text(), re.S)
    assert yaml.safe_load(manual[1]).items() <= written.items()
    world.approve(written | ONE_FRAMEWORK)
    versions = world.folder / "registry/hippocampus"
    first, second = (world.audit(versions / f"{n}/version.yaml") for n in (1, 2))
    assert (first.verdict, second.verdict) == ("pass", "fail")

    def dice(path):
        pair = (real_data / "hippocampus/labels" / path.name, path)
        return f1_score(*(nibabel.load(each).get_fdata().ravel() == 1 for each in pair))

    expected = np.mean([dice(path) for path in (versions / "1/masks").iterdir()])
    assert first.assessment.metrics["performance.dice.anterior"].value == pytest.approx(expected)
    mean, missed = (second.assessment.metrics[f"performance.{name}"] for name in ("dice.anterior", "missed.anterior"))
    manual = " ".join((ROOT / "docs/examples.md").read_text().split())
    stated = (
        f"of which {mean.n} are test cases",
        f"Dice of {expected:.3f}",
        f"mean Dice, {mean.value:.3f}",
        f"in {missed.value * missed.n:.0f} cases",
    )
    assert [each for each in stated if each not in manual] == []
    text = " ".join(world.pages(second))
    assert all(words in text for words in ("The spread of Dice", "Empty and missed outlines", "counts as 20 mm"))
    assert "hippocampus_0" not in text + repr(world.bundle(second))
    trust = x509.load_pem_x509_certificates((world.installation.settings.keys / "ca.pem").read_bytes())
    assert verify(world.pdf(second), trust, world.evidence(second)).problems == ()
    client = logged_in(create_app(world.installation), "viewer")
    assert "The spread of Dice" in client.get(f"/audits/{second.audit}").text
    assert "HD95 in mm: anterior" in client.get("/models/hippocampus/plans/1").text


def test_every_kind_of_empty_case_counts_and_outlining_nothing_earns_nothing(clinic):
    clinic.approve(PLAN)
    mixed = clinic.audit(handed_in(clinic, "1", [*[NEAR] * 25, *[APART] * 2, *[EMPTY] * 12, NEAR]))
    found = values(mixed)
    assert found["dice"] == pytest.approx((25 * 0.75 / 31, 31))
    assert found["surface_dice"] == pytest.approx((25 / 31, 31))
    assert found["hd95"] == pytest.approx(((25 * 0.6 + 2 * 6 * 0.6 + 4 * 10) / 31, 31))
    assert (found["missed"], found["specificity"]) == (pytest.approx((5 / 30, 30)), (0.9, 10))
    assert clinic.bundle(mixed).measurements["performance"].exhibits[-1].rows == (("lesion", "25", "2", "3", "1", "9"),)
    idle = clinic.audit(handed_in(clinic, "2", [EMPTY] * 40))
    assert (idle.verdict, values(idle)["dice"], values(idle)["hd95"]) == ("fail", (0, 30), (10, 30))


def test_a_failed_case_counts_against_a_pass_and_hides_no_failure(clinic):
    clinic.approve(plan(max_error_rate=0.2))
    failed = clinic.audit(handed_in(clinic, "1", [*GOOD[:26], *[None] * 8, *GOOD[34:]]))
    (comparison,) = failed.assessment.rulings[0].comparisons
    assert (failed.verdict, comparison.worst.value) == ("inconclusive", pytest.approx(26 * 0.75 / 34))
    assert comparison.best.value == pytest.approx((26 * 0.75 + 4) / 30)
    assert clinic.audit(handed_in(clinic, "2", [*[APART] * 28, *[None] * 12])).verdict == "fail"
    assert clinic.audit(handed_in(clinic, "3", [None] * 40)).verdict == "invalid"


def test_masks_are_the_version_and_are_kept_for_when_a_reference_is_redrawn(clinic):
    clinic.approve(PLAN)
    path, registry = handed_in(clinic, "1", GOOD), clinic.installation.registry
    first, listed = clinic.audit(path), registry.versions()
    path.with_name("masks").joinpath("Okafor-3.nii.gz").write_bytes(nifti(APART))
    assert registry.versions() != listed
    with registry.fetch(listed[0]) as changed:
        assert not changed.version.is_same_model(first.version)
        assert changed.version.fingerprint != first.fingerprint
    shutil.rmtree(path.parent)

    (clinic.folder / "masks/Okafor-0.nii.gz").write_bytes(nifti(NEAR))
    clinic.approve(PLAN)
    turned = nibabel.Nifti1Image(NEAR, AFFINE).as_reoriented([[2, -1], [0, 1], [1, -1]]).to_bytes()
    second = clinic.audit(handed_in(clinic, "2", [turned, dicom_seg(NEAR[..., None]), *GOOD[2:]]))
    assert values(second)["dice"][0] == pytest.approx((1 + 29 * 0.75) / 30)
    assert (outcomes(second), second.assessment.rulings[1].comparisons[0].estimate.value) == (["pass"] * 2, 0)


def test_patients_count_once_and_each_subgroup_is_judged(clinic):
    more = {"patient": np.arange(80) // 2, "site": ["A"] * 40 + ["B"] * 40}
    write_masks(clinic.folder / "cases.csv", "mask", [TRUE] * 80, **more)
    criteria = [{"metric": "performance.dice.lesion", "at_least": 0.5, "each": "site"}]
    clinic.write("train.csv", "case,mask,patient,site\n900,not/read.nii,900,A\n")
    keys = {"patient": "patient", "subgroups": ["site"], "train": "train.csv"}
    clinic.approve(plan(keys, criteria=criteria, min_group=20))
    (ruling,) = clinic.audit(handed_in(clinic, "1", [NEAR] * 40 + [box(4)] * 40)).assessment.rulings
    found = {each.group: (each.outcome, each.estimate.value, each.estimate.method) for each in ruling.comparisons}
    assert found == {"A": ("pass", 0.75, "score, by cluster"), "B": ("fail", 0.25, "score, by cluster")}


def test_pictures_need_a_stated_spacing(clinic):
    true, near = (encoded(Image.fromarray(255 * each[2])) for each in (TRUE, NEAR))
    write_masks(clinic.folder / "cases.csv", "mask", [true] * 40, ".png")
    keys = {"classes": {"lesion": 255}, "largest_distance": None}
    with pytest.raises(InputError, match=r"(?s)line 2, column `mask`: .*how large its pixels are.*`data.spacing`"):
        clinic.approve(plan(keys))
    assert clinic.approve(plan(keys | {"spacing": [2, 0.5]})).plan.data.largest_distance == 14, "12 by 6 mm"
    assert values(clinic.audit(handed_in(clinic, "1", [near] * 40, ".png")))["hd95"][0] == 0.5


def test_a_version_with_a_mask_that_cannot_be_scored_is_refused_by_its_line(clinic):
    clinic.approve(PLAN)
    bad = [(nifti(NEAR, np.eye(4)), "another grid"), (2 * NEAR, "the value 2"), (nifti(NEAR)[:-9], "cut short")]
    paths = [(handed_in(clinic, str(n), [*GOOD[:-1], mask]), cause) for n, (mask, cause) in enumerate(bad)]
    for version, cause in (("gone", "no such file"), ("link", "leaves the version's folder")):
        paths.append((handed_in(clinic, version, GOOD), cause))
        (last := paths[-1][0].parent / "masks/Okafor-39.nii.gz").unlink()
    last.symlink_to(clinic.folder / "masks/Okafor-39.nii.gz")
    paths.append((handed_in(clinic, "up", GOOD), "leaves the version's folder"))
    table = paths[-1][0].with_name("predictions.csv")
    table.write_text(table.read_text().replace("masks/Okafor-39", "../0/masks/Okafor-39"))
    for path, cause in paths:
        with pytest.raises(InputError, match=f"line 2, column `prediction`: .*{cause}") as refused:
            clinic.audit(path)
        assert "Okafor" not in str(refused.value)
    with pytest.raises(InputError, match="the reference masks themselves"):
        clinic.audit(handed_in(clinic, "copy", REFERENCES))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"classes": {"lesion": 2}}, "line 2, column `mask`: the mask has the value 1, which `classes` lacks"),
        ({"classes": {"lesion": 2}}, "List that structure under the plan's `classes`"),
        ({"classes": {"lesion": 1, "cyst": 2}}, "no reference mask has `cyst`"),
        ({"classes": {"lesion": 1, "air": 0}}, "0 is the background"),
        ({"tolerance": {"cyst": 1}}, "does not name the same structures"),
        ({"input": "scan"}, "line 2, column `mask`: the mask is on another grid than the case's input"),
    ],
)
def test_a_plan_that_the_masks_do_not_fit_is_refused(clinic, data, message):
    (clinic.folder / "scan.nii.gz").write_bytes(nifti(TRUE, np.eye(4)))
    table = pd.read_csv(clinic.folder / "cases.csv")
    table.assign(scan="scan.nii.gz").to_csv(clinic.folder / "cases.csv", index=False)
    with pytest.raises(InputError, match=message):
        check_plan(clinic.write("plan.yaml", plan(data)))


@pytest.mark.parametrize(
    ("criterion", "model"),
    [
        ({"metric": "performance.missed.lesion", "at_most": 0.2}, "everything"),
        ({"metric": "performance.dice.lesion", "at_least": 0.15}, "everything"),
        ({"metric": "performance.specificity.lesion", "at_least": 0.6}, "nothing"),
        (PLAN["criteria"][0], None),
    ],
)
def test_a_plan_that_empty_or_full_masks_would_pass_is_warned_of(clinic, criterion, model):
    warnings = str(check_plan(clinic.write("plan.yaml", plan(criteria=[criterion]))).warnings)
    assert re.findall(r"would pass a model that outlines (\w+)", warnings) == ([model] if model else [])
