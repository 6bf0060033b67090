"""Test files that were trained on, and the subgroups that DICOM headers give."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from evidence.data.scans import Scan
from evidence.data.scans.duplicates import copies, thumbnail
from evidence.errors import InputError
from tests.support.scans import AFFINE, SPACING, saved, slices
from tests.support.world import ONE_FRAMEWORK
from vigil.plans.approve import check_plan

RANDOM = np.random.default_rng(0)
FILMS = [
    Image.fromarray((128 + 400 * each).clip(0, 255).astype(np.uint8))
    for each in gaussian_filter(RANDOM.normal(size=(80, 64, 64)), 2.5, axes=(1, 2))
]
DATA = {"test": "cases.csv", "id": "file", "input": "image", "label": "ill", "one_row_per_patient": True}
PLAN = ONE_FRAMEWORK | {
    "model": "chest",
    "intended_use": "Flags radiographs.",
    "data": DATA | {"train": "trained/on.csv"},
    "audits": {"performance": {}},
    "criteria": [{"metric": "performance.sensitivity", "at_least": 0.6}],
}
CHECK = "No test file is a copy of a training file"


def write_table(path, images):
    """With the files beside it, under names that no other table has."""
    path.parent.mkdir(parents=True, exist_ok=True)
    names = [f"{path.stem}-{n}.jpg" for n in range(len(images))]
    for name, image in zip(names, images, strict=True):
        image.save(path.with_name(name))
    pd.DataFrame({"file": names, "image": names, "ill": np.arange(len(names)) % 2}).to_csv(path, index=False)


def disguised(image):
    return image.crop((3, 1, 62, 60)).resize((100, 90))


def audited(world, version, **facts):
    path, cases = (
        world.register("chest", version, predictions="p.csv", **facts),
        pd.read_csv(world.folder / "cases.csv"),
    )
    cases[["file"]].assign(score=0.2 + 0.6 * cases.ill).to_csv(path.with_name("p.csv"), index=False)
    return world.audit(path)


@pytest.fixture
def clinic(world, undrawn):
    write_table(world.folder / "cases.csv", FILMS[:40])
    write_table(world.folder / "trained/on.csv", FILMS[40:])
    return world


def test_a_plan_whose_training_files_hold_a_disguised_test_file_is_refused(clinic):
    write_table(clinic.folder / "trained/on.csv", [*FILMS[40:], disguised(FILMS[6])])
    with pytest.raises(InputError, match=r"1 of 40 test files have a copy .* rows 7 \(41\)"):
        clinic.approve(PLAN)


def test_a_copy_is_found_although_every_test_file_is_on_two_rows(clinic):
    write_table(clinic.folder / "cases.csv", [each for each in FILMS[:20] for _ in "LR"])
    write_table(clinic.folder / "trained/on.csv", [*FILMS[40:], FILMS[3], disguised(FILMS[6])])
    with pytest.raises(InputError, match=r"4 of 40 test files have a copy .* rows 7 \(41\), 8 \(41\), 13 \(42\)"):
        clinic.approve(PLAN)


def test_a_version_that_was_trained_on_a_test_file_is_invalid(clinic):
    clinic.approve(PLAN)
    for path in (clinic.folder / "trained").glob("*.jpg"):
        path.unlink()  # approval has kept what the search needs
    first = audited(clinic, "1")
    assert (first.verdict, clinic.bundle(first).checks[2].status) == ("pass", "passed")
    write_table(clinic.folder / "home/registry/chest/2/own.csv", [*FILMS[50:], disguised(FILMS[6])])
    second = audited(clinic, "2", train="own.csv")
    assert second.verdict == "invalid"
    assert "1 of 40 test files have a copy" in second.assessment.invalid["performance"]


def test_training_files_that_cannot_be_read_leave_the_check_open_and_hide_no_copy(clinic):
    (clinic.folder / "trained/on-3.jpg").unlink()
    (clinic.folder / "trained/on-4.jpg").write_bytes(b"no image")
    warnings = check_plan(clinic.write("plan.yaml", PLAN)).warnings
    assert f"Not checked, as 2 of the 40 training files could not be read: “{CHECK}”." in warnings
    FILMS[0].save(clinic.folder / "trained/on-9.jpg")
    with pytest.raises(InputError, match=r"rows 1 \(10\)"):
        clinic.approve(PLAN)


def test_files_that_are_all_much_alike_or_blank_are_not_taken_for_copies():
    rows, columns = np.indices((64, 64)) - 31.5
    discs = [(np.hypot(rows, columns) < RANDOM.normal(27, 1)) * (1000.0 + np.asarray(each)) for each in FILMS]
    small = np.array([thumbnail(Scan("image", each)) for each in (np.ones((9, 9)), *discs, np.zeros((9, 9)))])
    assert copies(small[:40], small[40:]) == {}
    assert copies(small[:40], small[39:]) == {39: 0}


def test_a_volume_is_known_with_its_axes_in_another_order_and_a_signal_at_another_rate():
    volumes = gaussian_filter(RANDOM.normal(size=(6, 5, 40, 50)), 2, axes=(2, 3))
    turned = AFFINE[:, [2, 1, 0, 3]] * [-1, 1, 1, 1]
    ours = [thumbnail(Scan("volume", each, SPACING, AFFINE)) for each in volumes]
    assert copies(np.array(ours), thumbnail(Scan("volume", volumes[4].T[::-1], SPACING[::-1], turned))[None]) == {4: 0}
    signals = gaussian_filter(RANDOM.normal(size=(6, 5000, 2)), 10, axes=(1,))
    ours = [thumbnail(Scan("signal", each)) for each in signals]
    assert copies(np.array(ours), thumbnail(Scan("signal", 1000 * signals[2, ::2]))[None]) == {2: 0}


def test_results_are_given_by_the_scanner_that_the_header_names(world, undrawn):
    makers = ["Acme"] * 39 + ["ACME "] + ["Zenith"] * 40 + ["Dr Okafor's own"] * 2
    for n, maker in enumerate(makers):
        (dataset,) = slices(RANDOM.integers(0, 99, (1, 4, 4)))
        dataset.Manufacturer = maker
        (world.folder / f"{n}.dcm").write_bytes(saved(dataset))
    names = [f"{n}.dcm" for n in range(len(makers))]
    table = pd.DataFrame({"file": names, "image": names, "ill": np.arange(len(names)) % 2})
    table.to_csv(world.folder / "cases.csv", index=False)
    plan = PLAN | {"data": DATA, "min_group": 15}
    assert any("3 scanners" in each for each in check_plan(world.write("plan.yaml", plan)).warnings)

    criterion = {"metric": "performance.sensitivity", "at_least": 0.6, "each": "scanner"}
    world.approve(plan | {"data": DATA | {"subgroups": ["scanner", "site"]}, "criteria": [criterion]})
    (ruling,) = (decision := audited(world, "1")).assessment.rulings
    groups = world.bundle(decision).assessment.groups["performance"]
    assert ({each.group for each in ruling.comparisons}, ruling.not_assessed) == (
        {"Acme", "Zenith"},
        ("unnamed group 1",),
    )
    assert [each.label for each in groups if each.column == "site"] == ["North"]


def test_a_subgroup_that_neither_the_table_nor_a_header_has_is_refused(clinic):
    with pytest.raises(InputError, match="no column `site`, and no file has a DICOM header with InstitutionName"):
        clinic.approve(PLAN | {"data": DATA | {"subgroups": ["site"]}})
