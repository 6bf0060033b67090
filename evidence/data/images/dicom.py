"""A DICOM file as a viewer would show it. No element that names a patient is ever parsed."""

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
    import pydicom  # slow to import, and few plans need it

    if _DEFLATED in source.data[:2048]:
        # pydicom would unpack it whole, before its size could be known.
        raise InputError(source.name, "the DICOM file is deflated", _DECOMPRESS)
    try:
        dataset = pydicom.dcmread(io.BytesIO(source.data), force=True)
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit, _ = dataset.original_encoding
            uids = pydicom.uid
            dataset.file_meta.TransferSyntaxUID = (
                uids.ImplicitVRLittleEndian if implicit else uids.ExplicitVRLittleEndian
            )
        _check(dataset, source.name)
        return _displayed(dataset)
    except InputError:
        raise
    except Exception:  # pydicom raises many kinds, and its messages may quote the header
        raise damaged(source.name) from None


def _check(dataset: "Dataset", name: str) -> None:
    from pydicom.pixels.decoders.base import get_decoder

    if "PixelData" not in dataset:
        raise InputError(name, "the DICOM file holds no image, or is cut short", "Export the image again.")
    if str(dataset.get("BurnedInAnnotation", "")).strip().upper() == "YES":
        cause = "its header says that identifying text is drawn in the pixels (BurnedInAnnotation)"
        raise InputError(name, cause, "Mask the text, and export it again.")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        remedy = "Export the frames that matter, and list them all under the item's `image`."
        raise InputError(name, f"the DICOM file holds {frames:,} frames", remedy)
    check_size(name, int(dataset.Columns), int(dataset.Rows))
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        readable = get_decoder(syntax).is_available
    except NotImplementedError:
        readable = False
    if not readable:
        raise InputError(name, f"no installed decoder reads its compression ({syntax.name[:80]})", _DECOMPRESS)


def _displayed(dataset: "Dataset") -> NDArray[np.uint8]:
    from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

    stored, kind = dataset.pixel_array, dataset.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        colours = apply_color_lut(stored, dataset)[..., :3]
        return to_eight_bits(colours, (0, np.iinfo(colours.dtype).max))
    if stored.ndim == 3:
        return to_eight_bits(stored, (0, 2 ** int(dataset.BitsStored) - 1))
    _lift_functional_groups(dataset)
    grey = _windowed(apply_modality_lut(stored, dataset), dataset)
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
        depth = int(tables[0].LUTDescriptor[2])
        return to_eight_bits(apply_voi_lut(values.round().astype(np.int32), dataset), (0, 2**depth - 1))
    if dataset.get("WindowCenter") is None or not dataset.get("WindowWidth"):
        return to_eight_bits(values)
    with np.errstate(over="ignore"):
        black, white = apply_voi_lut(np.array([-_FAR, _FAR]), dataset)
        return to_eight_bits(apply_voi_lut(values, dataset), (min(black, white), max(black, white)))
