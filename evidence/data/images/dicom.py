"""Opening a DICOM file, and showing it as a viewer would. No element that names a patient is ever parsed."""

import io
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from evidence.data.images.pixels import check_size, damaged, to_eight_bits
from evidence.errors import InputError
from evidence.records import Source

if TYPE_CHECKING:
    from pydicom import Dataset

_DEFLATED = b"1.2.840.10008.1.2.1.99"
_FAR = 1e12
_DECOMPRESS = "Export it uncompressed, or as PNG."


def is_dicom(data: bytes) -> bool:
    """Whether the bytes are DICOM. Old archives leave out the preamble, and start at the first element."""
    return data[128:132] == b"DICM" or data.startswith((b"\x02\x00\x00\x00UL", b"\x08\x00"))


def read_dicom(source: Source) -> NDArray[np.uint8]:
    try:
        dataset = open_dicom(source)
        _check_one_picture(dataset, source.name)
        return _displayed(dataset)
    except InputError:
        raise
    except Exception:  # pydicom raises many kinds, and its messages may quote the header
        raise damaged(source.name) from None


def open_dicom(source: Source) -> "Dataset":
    """A file whose pixels an installed decoder reads. They are not decoded yet."""
    import pydicom  # slow to import, and few plans need it

    if _DEFLATED in source.data[:2048]:
        # pydicom would unpack it whole, before its size could be known.
        raise InputError(source.name, "the DICOM file is deflated", _DECOMPRESS)
    dataset = pydicom.dcmread(io.BytesIO(source.data), force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        uids = pydicom.uid
        dataset.file_meta.TransferSyntaxUID = uids.ImplicitVRLittleEndian if implicit else uids.ExplicitVRLittleEndian
    if "PixelData" not in dataset:
        raise InputError(source.name, "the DICOM file holds no image, or is cut short", "Export the image again.")
    _check_decoder(dataset, source.name)
    return dataset


def frames_in(dataset: "Dataset") -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def stored_values(dataset: "Dataset") -> NDArray[Any]:
    """One frame's colours, or its grey values in the modality's units."""
    from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

    stored = dataset.pixel_array
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(stored, dataset)[..., :3]
    _lift_functional_groups(dataset)
    return stored if stored.ndim == 3 else apply_modality_lut(stored, dataset)


def _check_decoder(dataset: "Dataset", name: str) -> None:
    from pydicom import uid
    from pydicom.pixels.decoders.base import get_decoder

    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise InputError(
            name, f"no installed decoder reads its compression ({syntax.name[:80]})", _DECOMPRESS
        ) from None
    deep = int(dataset.BitsStored) > 8
    # Pillow offers to read both of these, and fails.
    if syntax == uid.JPEGExtended12Bit and deep:
        readable, package = "pylibjpeg" in decoder.available_plugins, "pylibjpeg-libjpeg (GPL-3) with pylibjpeg"
    elif syntax in uid.JPEG2000TransferSyntaxes:
        beyond_pillow = deep and int(dataset.SamplesPerPixel) > 1
        readable, package = (
            bool({*decoder.available_plugins} - ({"pillow"} if beyond_pillow else set())),
            "pylibjpeg-openjpeg with pylibjpeg",
        )
    else:
        readable, package = decoder.is_available, "pyjpegls" if syntax in uid.JPEGLSTransferSyntaxes else "python-gdcm"
    if not readable:
        cause = f"no installed decoder reads its compression ({syntax.name}, {int(dataset.BitsStored)} bits)"
        raise InputError(name, cause, f"Install {package}, or export it uncompressed.")


def _check_one_picture(dataset: "Dataset", name: str) -> None:
    if str(dataset.get("BurnedInAnnotation", "")).strip().upper() == "YES":
        cause = "its header says that identifying text is drawn in the pixels (BurnedInAnnotation)"
        raise InputError(name, cause, "Mask the text, and export it again.")
    if (frames := frames_in(dataset)) > 1:
        remedy = "Export the frames that matter, and list them all under the item's `image`."
        raise InputError(name, f"the DICOM file holds {frames:,} frames", remedy)
    check_size(name, int(dataset.Columns), int(dataset.Rows))


def _displayed(dataset: "Dataset") -> NDArray[np.uint8]:
    values, kind = stored_values(dataset), dataset.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        return to_eight_bits(values, (0, np.iinfo(values.dtype).max))
    if values.ndim == 3:
        return to_eight_bits(values, (0, 2 ** int(dataset.BitsStored) - 1))
    grey = _windowed(values, dataset)
    return 255 - grey if kind == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE" else grey


def _lift_functional_groups(dataset: "Dataset") -> None:
    """Enhanced CT and MR keep the rescaling and the window in sequences, where pydicom does not look."""
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in (dataset.get(groups) or [])[:1]:
            for macro in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                for elements in (group.get(macro) or [])[:1]:
                    dataset.update(elements)


def _windowed(values: NDArray[Any], dataset: "Dataset") -> NDArray[np.uint8]:
    """Black and white are the ends of the file's first window, even where no pixel reaches them."""
    from pydicom.pixels.processing import apply_voi_lut

    if tables := dataset.get("VOILUTSequence"):
        # A table often declares more bits than its entries use, so viewers go by the entries.
        entries, first, _ = tables[0].LUTDescriptor
        depth = int(apply_voi_lut(np.arange(first, first + (entries or 2**16)), dataset).max()).bit_length()
        return to_eight_bits(apply_voi_lut(values.round().astype(np.int32), dataset), (0, 2**depth - 1))
    if dataset.get("WindowCenter") is None or not dataset.get("WindowWidth"):
        return to_eight_bits(values)
    fractional = np.ravel(dataset.WindowWidth)[0] < 1 or abs(float(dataset.get("RescaleSlope") or 1)) < 1
    if fractional and dataset.get("VOILUTFunction") != "SIGMOID":
        dataset.VOILUTFunction = "LINEAR_EXACT"  # the usual function takes 1 from the width, as if values were whole
    with np.errstate(over="ignore"):
        black, white = apply_voi_lut(np.array([-_FAR, _FAR]), dataset)
        return to_eight_bits(apply_voi_lut(values, dataset), (min(black, white), max(black, white)))
