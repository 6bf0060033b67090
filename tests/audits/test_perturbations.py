"""Each perturbation against its definition, or against a library that shares no code with it."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from evidence.data.scans import Scan
from evidence.tasks.masks import Mask
from evidence.tasks.places import Places
from flows.audits.acquisition.ecg import Recording, swapped
from flows.audits.acquisition.images import Picture, Rotation
from tests.support.scans import AFFINE, SPACING

TWELVE = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")


def random(seed=0):
    return np.random.default_rng(seed)


def image(values, **more):
    return Scan("image", np.asarray(values, np.float32), **more)


def volume(values):
    return Scan("volume", np.asarray(values, np.float32), SPACING, AFFINE)


def ramp():
    return np.add.outer(np.arange(64), 2 * np.arange(96))


def test_noise_is_a_share_of_the_range_or_in_stored_units():
    values = np.linspace(-1000, 1000, 40_000).reshape(200, 200)
    values[0, 0] = 30_000  # an implant
    assert (Picture(image(values)).noise(0.02, random()) - values).std() == pytest.approx(0.02 * 1960, rel=0.02)
    in_units = Picture(image(values), noise_is_share=False).noise(10, random()) - values
    assert (in_units.mean(), in_units.std()) == pytest.approx((0, 10), abs=0.15)


def test_an_eight_bit_image_stays_one():
    noisy = Picture(image(ramp())).noise(0.5, random())
    assert (noisy.min(), noisy.max(), (noisy % 1).any()) == (0, 255, False)


def test_blur_spreads_a_point_by_the_same_millimetres_along_each_axis():
    point = np.zeros((21, 61, 81))
    point[10, 30, 40] = 0.5
    spread = Picture(volume(point), in_mm=True).blur(4, random())
    millimetres = (np.indices(point.shape).T - [10, 30, 40]) * SPACING
    assert np.sqrt((millimetres.T**2 * spread).sum(axis=(1, 2, 3)) / 0.5) == pytest.approx([4, 4, 4], rel=0.01)


def test_colours_are_not_mixed():
    colour = np.broadcast_to([200, 100, 0], (16, 16, 3))
    for kind, severity in (("blur", 2), ("resolution", 3), ("rotation", 10), ("shuffled", 1), ("hidden", 0.8)):
        assert (getattr(Picture(image(colour)), kind)(severity, random()) == colour).all(), kind


def test_contrast_is_a_gamma_over_the_range():
    assert Picture(image([[0, 64, 128, 250]])).contrast(2, random()).tolist() == [[0, 16, 64, 245]]
    assert Picture(image([[-1000, 0, 3000]])).contrast(0.5, random()).tolist() == [[-1000, 1000, 3000]]


def test_compression_is_what_saving_as_jpeg_does_to_each_slice():
    planes = random().integers(0, 256, (3, 24, 32), np.uint8)
    Image.fromarray(planes[1]).save(file := io.BytesIO(), "JPEG", quality=50)
    saved = np.asarray(Image.open(file))
    assert (Picture(image(planes[1])).compression(50, random()) == saved).all()
    assert Picture(volume(8.0 * planes - 1000)).compression(50, random())[1] == pytest.approx(8.0 * saved - 1000)


@pytest.mark.parametrize(("axis", "period", "least", "most"), [(2, 3, 0, 0.15), (2, 48, 0.95, 1), (0, 5, 1, 1)])
def test_lower_resolution_loses_only_what_is_finer_than_its_pixels(axis, period, least, most):
    millimetres = np.indices((12, 8, 240))[axis] * SPACING[axis]
    grating = np.cos(2 * np.pi * millimetres / period).astype(np.float32)
    kept = Picture(volume(grating), in_mm=True).resolution(2.4, random()).std() / grating.std()
    assert least - 1e-6 <= kept <= most + 1e-6


def test_rotation_agrees_with_pillow():
    values = np.sin(ramp() / 9).astype(np.float32)
    expected = np.asarray(Image.fromarray(values).rotate(10, Image.Resampling.BILINEAR))
    assert Picture(image(values)).rotation(10, random())[12:-12, 12:-12] == pytest.approx(
        expected[12:-12, 12:-12], abs=1e-4
    )


@pytest.mark.parametrize("is_volume", [False, True])
def test_a_ball_its_mask_and_its_finding_turn_together_and_it_stays_round(is_volume):
    shape, spacing = ((9, 90, 120), SPACING) if is_volume else ((90, 120), SPACING[1:])
    centre, indexes = np.array([4, 30, 85][-len(shape) :]), np.moveaxis(np.indices(shape), 0, -1)
    ball = np.linalg.norm((indexes - centre) * spacing, axis=-1) < 6
    scan = volume(ball) if is_volume else image(ball, spacing=spacing)

    def place(index):
        return AFFINE[:3] @ [*index, 1] if is_volume else index[::-1]

    rotation, turned = Rotation.of(scan, 40), Picture(scan).rotation(40, random()) > 0.5
    mask = rotation.of_mask(Mask(ball.astype(np.uint8))).values > 0
    finding = rotation.of_places(Places(place(centre)[None] - 6.0, place(centre)[None] + 6.0, round=True), None)
    moved = indexes[turned].mean(axis=0)
    assert np.linalg.norm((moved - centre) * spacing) == pytest.approx(2 * 19.2 * np.sin(np.radians(20)), abs=0.3)
    assert 2 * (mask & turned).sum() / (mask.sum() + turned.sum()) > 0.95
    assert finding.centres[0] == pytest.approx(place(moved), abs=0.2)
    assert finding.high - finding.low == pytest.approx(12)
    assert np.linalg.norm((indexes[turned] - moved) * spacing, axis=-1).max() < 6.5


def test_hiding_leaves_the_frame_and_nothing_of_the_middle():
    one, other = np.zeros((2, 20, 30))
    one[0, 0] = other[0, 0] = 9
    other[2:18, 3:27] = random().normal(size=(16, 24))
    assert (Picture(image(other)).hidden(0.8, random()) == one).all()
    one[2:18, 3:27] = 7
    assert (Picture(image(other), cover=image(np.full((33, 17), 7))).hidden(0.8, random()) == one).all()


def test_shuffling_keeps_the_values_and_loses_their_order():
    shuffled = Picture(image(ramp())).shuffled(1, random())
    assert sorted(shuffled.ravel()) == sorted(ramp().ravel())
    assert abs(np.corrcoef(shuffled.ravel(), ramp().ravel())[0, 1]) < 0.05


def recorded(electrodes, leads=TWELVE):
    """What a machine makes of the potentials at its electrodes."""
    ra, la, ll = (electrodes[name] for name in ("RA", "LA", "LL"))
    every = {"I": la - ra, "II": ll - ra, "III": ll - la, "aVR": ra - (la + ll) / 2, "aVL": la - (ra + ll) / 2}
    every |= {"aVF": ll - (ra + la) / 2} | {name: electrodes[name] - (ra + la + ll) / 3 for name in TWELVE[6:]}
    return Scan("signal", np.column_stack([every[name] for name in leads]).astype(np.float32), rate=500, leads=leads)


POTENTIALS = dict(zip(("RA", "LA", "LL", *TWELVE[6:]), random().normal(size=(9, 10_000)), strict=True))


@pytest.mark.parametrize("pair", ["RA-LA", "LA-LL", "LL-RA", "V1-V2"])
@pytest.mark.parametrize("leads", [TWELVE, TWELVE[::-1], ("V2", "II", "V1", "I")])
def test_a_swap_gives_what_the_machine_would_record_with_the_cables_crossed(pair, leads):
    one, other = pair.split("-")
    crossed = recorded(POTENTIALS | {one: POTENTIALS[other], other: POTENTIALS[one]}, leads)
    assert np.allclose(Recording(recorded(POTENTIALS, leads)).swap(pair, random()), crossed.values, atol=1e-5)


def test_a_swap_is_known_only_where_the_leads_can_show_it():
    assert swapped(["I"], "RA-LA") == {0: [(0, -1.0)]}
    for leads, pair in ((["II"], "RA-LA"), (TWELVE, "I-II"), (TWELVE, "RA-V1"), (TWELVE, "RA"), (["MLII"], "RA-LL")):
        assert swapped(leads, pair) is None


@pytest.mark.parametrize(("kind", "band"), [("wander", (0.1, 0.55)), ("hum", (60, 60))])
def test_a_wave_has_its_frequency_and_its_millivolts_and_keeps_einthovens_law(kind, band):
    scan = replace(recorded(POTENTIALS), units=("uV",) * 12)
    added = getattr(Recording(scan, mains=60), kind)(0.25, random()) - scan.values
    assert band[0] <= np.fft.rfftfreq(10_000, 1 / 500)[np.abs(np.fft.rfft(added[:, 7])).argmax()] <= band[1]
    assert np.abs(added[:, [0, 1, 6, 11]]).max(axis=0) == pytest.approx(250, rel=0.01)
    assert np.allclose(added[:, 0] + added[:, 2], added[:, 1], atol=1e-3)
    assert np.allclose(added[:, 3:6].sum(axis=1), 0, atol=1e-3)


def test_gain_scales_every_lead_and_a_flat_lead_is_the_named_one():
    recording = Recording(scan := recorded(POTENTIALS))
    assert (recording.gain(0.5, random()) == scan.values / 2).all()
    flat = recording.flat("avl", random())
    assert not flat[:, 4].any()
    assert (np.delete(flat, 4, axis=1) == np.delete(scan.values, 4, axis=1)).all()
