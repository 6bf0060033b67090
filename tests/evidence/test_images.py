"""Images as scanners and cameras save them."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFile, PngImagePlugin
from pydicom import Dataset, FileMetaDataset, encaps, uid
from pydicom.data import get_testdata_file

from evidence.data.images.reading import FILE_LIMIT, read_image
from evidence.errors import InputError
from evidence.records import Source
from tests.support.readers import encoded

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 48), dtype=np.uint8))


def sent(data, max_side=2048):
    return read_image(Source("scan", data)).as_png(max_side)


def shades(data):
    return np.asarray(Image.open(io.BytesIO(sent(data)))).tolist()


def dicom(values, kind="MONOCHROME2", dtype=np.uint16, change=lambda dataset: None, **elements):
    dataset, array = Dataset(), np.array(values, dtype=dtype)
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID, dataset.PatientName = uid.SecondaryCaptureImageStorage, "Example^Patient"
    dataset.set_pixel_data(array, kind, array.itemsize * 8)
    dataset.update(elements)
    change(dataset)
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def nested(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return [dataset]


def chunks(png):
    position = 8
    while position < len(png):
        length, name = struct.unpack(">I4s", png[position : position + 8])
        yield name.decode()
        position += length + 12


def test_nothing_but_pixels_is_sent():
    text, exif = PngImagePlugin.PngInfo(), Image.Exif()
    text.add_text("Patient", "Example")
    exif[0x010E] = "Example"
    for data in (
        encoded(NOISE, pnginfo=text, exif=exif, icc_profile=b"Example") + b"Example",
        encoded(NOISE, "JPEG", exif=exif, comment="Example", xmp=b"Example", icc_profile=b"Example"),
        dicom([[0, 1]]),
    ):
        assert b"Example" in data
        assert set(chunks(sent(data))) == {"IHDR", "IDAT", "IEND"}


def test_a_camera_s_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert shades(encoded(Image.fromarray(np.uint8([[10, 20]])), exif=exif)) == [[10], [20]]


def test_sixteen_bits_are_scaled_and_never_clipped():
    assert shades(encoded(Image.fromarray(np.uint16([[1000, 2000, 6000]])))) == [[0, 51, 255]]


def test_what_was_erased_stays_hidden():
    assert shades(encoded(Image.fromarray(np.uint8([[[7, 0], [7, 255]]])))) == [[255, 7]]


def test_a_large_image_keeps_its_shape():
    assert Image.open(io.BytesIO(sent(encoded(NOISE), 24))).size == (24, 16)


SOFT_TISSUE = {"WindowCenter": 40, "WindowWidth": 400}
FINE = {"RescaleSlope": 0.0002, "RescaleIntercept": 0}
HOUNSFIELD = {"RescaleSlope": 1, "RescaleIntercept": -1024}


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        pytest.param(dicom([[0, 1000, 5000]]), [0, 51, 255], id="no window"),
        pytest.param(dicom([[0, 1000, 5000]], "MONOCHROME1"), [255, 204, 0], id="inverted"),
        # By PS3.3 C.11.2.1.2: ((HU - 39.5) / 399 + 0.5) * 255.
        pytest.param(dicom([[24, 1064, 1164, 3000]], **SOFT_TISSUE, **HOUNSFIELD), [0, 128, 192, 255], id="CT"),
        pytest.param(dicom([[1064, 1164]], **SOFT_TISSUE, **HOUNSFIELD), [128, 192], id="window not filled"),
        pytest.param(dicom([[-1000, 40, 140]], dtype=np.int16, **SOFT_TISSUE), [0, 128, 192], id="signed"),
        pytest.param(dicom([[40, 140]], WindowCenter=[40, 900], WindowWidth=[400, 9]), [128, 192], id="two windows"),
        pytest.param(dicom([[40, 140]], VOILUTFunction="SIGMOID", **SOFT_TISSUE), [128, 186], id="sigmoid"),
        pytest.param(
            dicom(
                [[0, 1, 2]],
                VOILUTSequence=nested(LUTDescriptor=[3, 0, 16], LUTData=np.uint16([0, 2570, 51400]).tobytes()),
            ),
            [0, 10, 200],
            id="table",
        ),
        pytest.param(
            dicom(
                [[0, 1]], VOILUTSequence=nested(LUTDescriptor=[3, 0, 16], LUTData=np.uint16([0, 819, 4095]).tobytes())
            ),
            [0, 51],
            id="a table of 12 bits that declares 16",
        ),
        pytest.param(dicom([[0, 1000, 4000]], WindowCenter=0.4, WindowWidth=0.8, **FINE), [0, 64, 255], id="narrow"),
        pytest.param(dicom([[0, 1000, 5000]], WindowCenter=0.5, WindowWidth=1, **FINE), [0, 51, 255], id="0 to 1"),
        pytest.param(
            dicom(
                [[1064, 1164]],
                SharedFunctionalGroupsSequence=nested(
                    PixelValueTransformationSequence=nested(**HOUNSFIELD), FrameVOILUTSequence=nested(**SOFT_TISSUE)
                ),
            ),
            [128, 192],
            id="enhanced",
        ),
        pytest.param(dicom([[0, 1000, 5000]], change=lambda d: d.compress(uid.RLELossless)), [0, 51, 255], id="RLE"),
        pytest.param(dicom([[0, 1000, 5000]])[132:], [0, 51, 255], id="no preamble"),
        pytest.param(dicom([[[9, 8, 7], [1, 2, 3]]], "RGB", np.uint8), [[9, 8, 7], [1, 2, 3]], id="colour"),
    ],
)
def test_dicom_is_shown_as_a_viewer_would(data, expected):
    assert shades(data) == [expected]


def claiming(width, height):
    png = encoded(NOISE)
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def as_video(dataset):
    dataset.file_meta.TransferSyntaxUID, dataset.PixelData = uid.MPEG2MPML, encaps.encapsulate([b"12"])


def deflated(dataset):
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "empty"),
        (lambda: encoded(NOISE, "GIF"), "not a PNG, JPEG or DICOM"),
        (lambda: encoded(NOISE)[:-200], "cut short"),
        (lambda: encoded(NOISE, "JPEG")[:-200], "cut short"),
        (lambda: dicom(np.asarray(NOISE))[:-200], "cut short"),
        (lambda: dicom([[1, 2]])[:400], "cut short"),
        (lambda: claiming(8000, 8000), "over the limit"),
        (lambda: claiming(90_000, 90_000), "over the limit"),
        (lambda: dicom([[1, 2]], Rows=60_000, Columns=60_000), "over the limit"),
        (lambda: bytes(FILE_LIMIT + 1), "over the limit of 64 MB"),
        (lambda: encoded(NOISE, save_all=True, append_images=[NOISE.rotate(180)]), "animated"),
        (lambda: dicom([[[1, 2]], [[3, 4]]]), "2 frames"),
        (lambda: dicom([[1, 2]], BurnedInAnnotation="YES"), "drawn in the pixels"),
        (lambda: dicom([[1, 2]], change=as_video), "no installed decoder"),
        (lambda: Path(get_testdata_file("JPGExtended.dcm", download=False)).read_bytes(), "Install pylibjpeg-libjpeg"),
        (lambda: dicom([[1, 2]], change=deflated), "deflated"),
    ],
)
def test_an_unusable_image_is_refused_with_the_cause(make, cause, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)  # as it is once a dossier has been drawn
    with pytest.raises(InputError, match=cause):
        sent(make())


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from([encoded(NOISE), encoded(NOISE, "JPEG"), dicom(np.asarray(NOISE))]),
    st.integers(0, 700),
    st.binary(min_size=1, max_size=4),
)
def test_damage_is_refused_or_read_but_never_a_crash(data, position, junk):
    try:
        png = sent(data[:position] + junk + data[position + len(junk) :])
    except InputError:
        return
    assert set(chunks(png)) == {"IHDR", "IDAT", "IEND"}
