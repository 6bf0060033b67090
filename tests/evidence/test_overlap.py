"""The scores of one predicted mask."""

import numpy as np
import pytest
from scipy.ndimage import binary_erosion, gaussian_filter
from scipy.spatial.distance import cdist, dice

from evidence.errors import InputError
from evidence.tasks.masks import Mask
from evidence.tasks.segmentation import Segmentation, SegmentationSpec
from tests.support.scans import AFFINE, case_file, dicom_seg

KEYS = {"task": "segmentation", "test": "", "id": "id", "label": "mask", "classes": {"x": 1}}
TASK = Segmentation(SegmentationSpec(**KEYS, tolerance=1.6, largest_distance=30))


def scores(reference, predicted, spacing):
    return list(TASK.score(Mask(reference, spacing), predicted).values())[:3]


@pytest.mark.parametrize("seed", range(12))
def test_the_scores_follow_their_definitions_at_any_voxel_size(seed):
    random, shape = np.random.default_rng(seed), (9, 12, 15)[seed % 2 :]
    field, noise = gaussian_filter(random.standard_normal((2, *shape)), (0, *[1.5] * len(shape)))
    masks, spacing = (field > field.mean(), field + noise > field.mean()), tuple(random.uniform(0.3, 3, len(shape)))
    apart = cdist(*(np.argwhere(each ^ binary_erosion(each)) * spacing for each in masks))
    directed = apart.min(axis=0), apart.min(axis=1)
    expected = 1 - dice(*map(np.ravel, masks)), (np.concatenate(directed) <= 1.6).mean()
    assert scores(*masks, spacing) == pytest.approx([*expected, max(np.percentile(each, 95) for each in directed)])
    if len(shape) == 2:
        assert scores(*(each[:, None] for each in masks), (spacing[0], 9, spacing[1])) == scores(*masks, spacing)


def test_no_outline_scores_worse_than_an_empty_one():
    near, further, far, empty = (np.eye(1, 400, at).repeat(2, axis=0) for at in (0, 2, 399, 400))
    spacing = (1.0, float(np.float32(0.8)))
    assert scores(near, further, spacing) == pytest.approx([0, 1, 1.6]), "exactly at the tolerance"
    assert [scores(*pair, spacing) for pair in ((near, far), (near, empty), (empty, near))] == [[0, 0, 30]] * 3


@pytest.mark.parametrize(
    ("predicted", "cause"),
    [(np.ones((3, 2)), "its size"), (np.full((2, 3), 0.7), "the value 0.7"), (np.full((2, 3), np.nan), "value nan")],
)
def test_an_array_that_is_not_a_mask_of_the_case_is_refused(predicted, cause):
    with pytest.raises(InputError, match=cause):
        scores(np.ones((2, 3)), predicted, (1, 1))


def test_a_dicom_segments_label_overrules_its_number(tmp_path):
    task = Segmentation(SegmentationSpec(**KEYS | {"classes": {"liver": 1, "tumour": 2}}))
    labels = np.arange(24).reshape(2, 3, 4) % 2 + 1

    def dice_with(*names):
        file = case_file(tmp_path, dicom_seg(np.stack([labels == 2, labels == 1], axis=-1), labels=names))
        found = task.score(Mask(labels, affine=AFFINE), file.mask())
        return found["dice.liver"], found["dice.tumour"]

    assert (dice_with("Tumour", "Liver"), dice_with("Liver", "Neoplasm")) == ((1, 1), (0, 0))
    assert dice_with("tumour", "tumour") == pytest.approx((0, 2 / 3))
    with pytest.raises(InputError, match="the segment 2, which `classes` lacks"):
        dice_with("Tumour", "Hepar")
