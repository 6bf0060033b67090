"""Images, volumes, signals and masks, read as numbers."""

import gzip
import itertools
import shutil
import struct
import sys

import highdicom
import nibabel
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from evidence.data.scans import read_mask, read_scan
from evidence.errors import InputError
from evidence.records import LazyFile
from evidence.tasks.masks import on_one_grid
from tests.support.readers import encoded
from tests.support.scans import AFFINE, SPACING, case_file, dicom_seg, named, nifti, npy, saved, slices

VOLUME = np.random.default_rng(0).integers(0, 3000, (5, 6, 8), np.uint16)
LABELS = (VOLUME % 3).astype(np.uint8) * np.uint8([0, 1, 0, 1, 0])[:, None, None]
PLANES = np.stack([LABELS == 1, LABELS == 2], axis=-1)
SERIES = slices(VOLUME)


def held(data):
    return [LazyFile("case", "", lambda: data)]


def altered(index, **elements):
    series = slices(VOLUME)
    series[index].update(elements)
    return series


def scaled_nifti():
    data = bytearray(gzip.decompress(nifti(VOLUME, np.diag([0.001] * 3 + [1]) @ AFFINE, "meter")))
    data[112:120] = struct.pack("<ff", 1, -1024)
    return bytes(data)


def many_frames(series):
    for each in series:
        each.ImageType, each.AcquisitionNumber = ["ORIGINAL", "PRIMARY", "AXIAL"], 1
    return saved(highdicom.legacy.LegacyConvertedEnhancedCTImage(series, "2.25.6", 1, "2.25.7", 1))


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: SERIES, id="a series numbered out of order"),
        pytest.param(lambda: many_frames(slices(VOLUME)), id="one file of many frames"),
        pytest.param(lambda: nifti(VOLUME - 1024.0), id="NIfTI"),
        pytest.param(lambda: nifti(VOLUME[..., None] - 1024.0), id="NIfTI with one time"),
        pytest.param(scaled_nifti, id="NIfTI in metres, with an intercept"),
        pytest.param(lambda: nibabel.Nifti2Image(VOLUME - 1024.0, AFFINE).to_bytes(), id="NIfTI-2"),
    ],
)
def test_a_volume_is_the_same_in_every_format(tmp_path, make):
    scan = case_file(tmp_path, make()).scan()
    assert (scan.kind, scan.values.dtype, scan.spacing) == ("volume", np.float32, pytest.approx(SPACING))
    ours, theirs = (
        nibabel.as_closest_canonical(nibabel.Nifti1Image(*each))
        for each in ((scan.values, scan.affine), (VOLUME - 1024.0, AFFINE))
    )
    assert np.array_equal(ours.get_fdata(), theirs.get_fdata())
    assert ours.affine == pytest.approx(theirs.affine, abs=1e-4)


def test_a_dicom_image_has_its_units_and_its_scanner_and_no_window():
    one = altered(0, WindowCenter=40, WindowWidth=10, PhotometricInterpretation="MONOCHROME1")[0]
    scan = read_scan(held(saved(one)))
    assert (scan.kind, scan.spacing, scan.inverted) == ("image", (0.8, 0.6), True)
    assert np.array_equal(scan.values, VOLUME[0] - 1024.0)
    assert scan.header == {
        "Modality": "CT",
        "Manufacturer": "Acme",
        "InstitutionName": "North",
        "SliceThickness": "2.5",
    }


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        pytest.param(encoded(Image.fromarray(VOLUME[0])), VOLUME[0], id="16-bit PNG"),
        pytest.param(encoded(Image.new("RGB", (1, 1), (9, 8, 7)).quantize()), [[[9, 8, 7]]], id="palette"),
        pytest.param(encoded(Image.new("L", (2, 1), 80), "JPEG"), [[80, 80]], id="JPEG"),
        pytest.param(npy(np.asfortranarray(VOLUME.astype(">i2"))), VOLUME, id="NumPy"),
        pytest.param(npy(VOLUME, np.savez_compressed), VOLUME, id="compressed NumPy"),
    ],
)
def test_values_are_as_stored(data, expected):
    values = read_scan(held(data)).values
    assert (values.dtype, values.tolist()) == (np.float32, np.asarray(expected).tolist())


def test_the_public_records_and_volumes_are_read_as_they_are(real_data):
    holter, ecg = (named(real_data / "wfdb", cell).scan() for cell in ("100.hea", "s0010_re"))
    assert (holter.values.shape, holter.rate, holter.leads) == ((650_000, 2), 360, ("MLII", "V5"))
    assert (ecg.values.shape, ecg.rate, ecg.leads[-1], set(ecg.units)) == ((38_400, 15), 1000, "vz", {"mV"})
    # Each header states the first sample, the baseline and the gain.
    assert holter.values[0] == pytest.approx([(995 - 1024) / 200, (1011 - 1024) / 200])
    assert ecg.values[0, [0, -1]] == pytest.approx([-489 / 2000, -18 / 2000])
    series = named(real_data / "hippocampus", "dicom-series").scan()
    assert (series.values.shape, series.spacing, series.header["Modality"]) == ((32, 51, 35), (1, 1, 1), "MR")


def test_a_record_that_lacks_a_part_is_refused(real_data, tmp_path, monkeypatch):
    shutil.copy(real_data / "wfdb/100.hea", tmp_path)
    with pytest.raises(InputError, match="a signal file that the WFDB header names is missing"):
        named(tmp_path, "100")
    (tmp_path / "100.dat").write_bytes((real_data / "wfdb/100.dat").read_bytes()[:-3000])
    with pytest.raises(InputError, match="cut short"):
        named(tmp_path, "100").scan()
    with pytest.raises(InputError, match="names no signal files beside it"):
        case_file(tmp_path, b"x 1 360 9\n../100.dat 212\n", "x.hea")
    monkeypatch.setitem(sys.modules, "wfdb", None)
    with pytest.raises(InputError, match="its `wfdb` extra"):
        named(tmp_path, "100").scan()


def claiming(*shape):
    data = bytearray(gzip.decompress(nifti(VOLUME)))
    data[42:48] = struct.pack("<3h", *shape)
    return bytes(data)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "empty"),
        (lambda: b"a note", "not a PNG, JPEG, DICOM, NIfTI, WFDB or NumPy file"),
        (lambda: nifti(VOLUME)[:-4], "cut short"),
        (lambda: gzip.decompress(nifti(VOLUME))[:-4], "cut short"),
        (lambda: npy(VOLUME)[:-4], "cut short"),
        (lambda: claiming(1000, 1000, 1000), "over the limit of 400,000,000"),
        (lambda: npy(np.array([{}])), "not plain numbers"),
        (lambda: npy(np.zeros(0)), "no values"),
        (lambda: SERIES[:2] + SERIES[3:], "has a gap"),
        (lambda: [*SERIES, SERIES[2]], "there twice"),
        (lambda: altered(4, ImagePositionPatient=[-10, -18, 40]), "tilted"),
        (lambda: altered(2, ImagePositionPatient=[-10, -18, 35]), "tilted"),
        (lambda: altered(2, SeriesInstanceUID="2.25.9"), "holds 2 DICOM series"),
        (lambda: [*SERIES[:4], saved(SERIES[4])[:-9]], "cut short"),
        (lambda: [*SERIES[:4], b""], "cut short"),
        (lambda: many_frames([each for n, each in enumerate(slices(VOLUME)) if n != 2]), "has a gap"),
        (list, "no DICOM files"),
    ],
)
def test_an_unusable_file_is_refused_with_the_cause(tmp_path, make, cause):
    with pytest.raises(InputError, match=cause):
        case_file(tmp_path, make()).scan()


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=60)
@given(st.sampled_from([claiming(5, 6, 8), npy(VOLUME), saved(SERIES[0])]), st.integers(0, 400), st.binary(max_size=4))
def test_damage_is_refused_or_read_but_never_a_crash(data, position, junk):
    try:
        assert read_scan(held(data[:position] + junk + data[position + len(junk) :])).values.dtype == np.float32
    except InputError as error:
        assert error.place == "case"  # noqa: PT017


def test_a_grid_is_the_same_however_its_axes_are_stored():
    ours, image = read_mask(held(nifti(LABELS))), nibabel.Nifti1Image(LABELS, AFFINE)
    for order, signs in itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)):
        theirs = read_mask(held(image.as_reoriented(np.transpose([order, signs])).to_bytes()))
        assert np.array_equal(on_one_grid(ours, theirs)[1].values, LABELS)


@pytest.mark.parametrize("overlap", [False, True])
def test_a_dicom_segmentation_without_its_empty_slices_lies_on_its_scan(overlap):
    planes = np.stack([LABELS == 1, LABELS > 0], axis=-1) if overlap else PLANES
    whole, seg = read_mask(held(nifti(LABELS))), read_mask(held(dicom_seg(planes)))
    assert (seg.shape, seg.present()) == ((3, 6, 8), {1, 2})
    placed = on_one_grid(whole, seg)[1]
    assert np.array_equal(np.stack([placed.of(1), placed.of(2)], axis=-1), planes)
    assert np.array_equal(*(each.of(1) for each in on_one_grid(seg, whole)))


def moved(*shift):
    return AFFINE + np.pad(np.transpose([shift]), ((0, 1), (3, 0)))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (nifti(LABELS, moved(0, 0, 2.5)), "shifted"),
        (nifti(LABELS, moved(0.3, 0, 0)), "shifted"),
        (nifti(LABELS, AFFINE * [1, 1, -1, 1]), "mirrored"),
        (nifti(LABELS, np.eye(4)), "its voxels are 1 by 1 by 1 mm, against 2.5 by 0.8 by 0.6"),
        (nifti(LABELS[1:]), "its size is 4 by 6 by 8, against 5 by 6 by 8"),
        (npy(LABELS), "only one of the two"),
        (nifti(LABELS, None), "only one of the two"),
        (nifti(PLANES.astype(np.uint8)), "4 axes"),
        (encoded(Image.new("L", (2, 2)), "JPEG"), "JPEG does not keep"),
        (encoded(Image.new("RGB", (2, 2), "red")), "in colour"),
        (saved(SERIES[0]), "not a segmentation"),
        (dicom_seg(PLANES * 0.4, "FRACTIONAL"), "fractions"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_mask_that_cannot_be_compared_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        on_one_grid(read_mask(held(nifti(LABELS))), read_mask(held(data)))
