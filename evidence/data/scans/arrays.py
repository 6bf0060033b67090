"""PNG, JPEG, NIfTI and NumPy files."""

import io
import math
import zipfile
from typing import IO

import numpy as np

from evidence.data.files import MEGABYTE, unpacked
from evidence.data.images.reading import decode
from evidence.data.scans.scan import Scan, check_values
from evidence.errors import InputError
from evidence.records import Source

_NIFTI_HEADER = 544
_EXTENSION_LIMIT = 16 * MEGABYTE
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}


def read_picture(source: Source, *, as_mask: bool) -> Scan:
    image = decode(source)
    if image.mode in ("1", "L", "F") or image.mode.startswith("I") or (as_mask and image.mode == "P"):
        return Scan("image", np.asarray(image))
    values = np.asarray(image.convert("L" if image.mode == "LA" else "RGB"))
    if as_mask and values.ndim == 3:
        if (values != values[..., :1]).any():
            remedy = "Save it in grey or with a palette, with the class of each pixel as a whole number."
            raise InputError(source.name, "the mask is in colour", remedy)
        values = values[..., 0]
    return Scan("image", values)


def read_numpy(source: Source) -> Scan:
    file: IO[bytes] = io.BytesIO(source.data)
    if source.data.startswith(b"PK"):
        archive = zipfile.ZipFile(file)
        members = archive.infolist()
        if len(members) != 1 or members[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(source.name, "the archive is not one NumPy array", "Save one array with `numpy.save`.")
        file = archive.open(members[0])
    npy = np.lib.format
    shape, _, dtype = (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)
    _check_numbers(source.name, dtype.kind)
    check_values(source.name, shape)
    file.seek(0)
    return Scan("array", npy.read_array(file, allow_pickle=False))


def read_nifti(source: Source) -> Scan | None:
    """None if it is not NIfTI. The geometry is the header's sform, or else its qform."""
    from nibabel.nifti1 import Nifti1Image  # slow to import, and few plans need it
    from nibabel.nifti2 import Nifti2Image

    with unpacked(source.name, io.BytesIO(source.data)) as file:
        start = file.read(_NIFTI_HEADER)
        if start[344:348] != b"n+1\0" and start[4:8] != b"n+2\0":
            return None
        kind = Nifti1Image if start[344:348] == b"n+1\0" else Nifti2Image
        # Unchecked, as nibabel mends a spacing of 0 to 1.
        header = kind.header_class(start[: kind.header_class.sizeof_hdr], check=False)  # type: ignore[no-untyped-call]
        shape, dtype = header.get_data_shape(), header.get_data_dtype()  # type: ignore[no-untyped-call]
        _check_numbers(source.name, dtype.kind)
        check_values(source.name, shape)
        # Asking for more than there is has gzip reach its checksum.
        image = kind.from_bytes(start + file.read(_EXTENSION_LIMIT + math.prod(shape) * dtype.itemsize))
    values = np.asanyarray(image.dataobj)
    values = values.reshape((*shape, 1, 1)[:3] + tuple(side for side in shape[3:] if side > 1), order="F")
    scale = _MILLIMETRES.get(header.get_xyzt_units()[0], 1.0)  # type: ignore[no-untyped-call]
    if not (header["sform_code"] or header["qform_code"]):
        stated = [float(side) * scale for side in header["pixdim"][1 : 1 + min(len(shape), 3)]]
        return Scan("volume", values, (*stated, 1.0, 1.0)[:3] if all(0 < side < math.inf for side in stated) else None)
    affine = np.diag([scale, scale, scale, 1.0]) @ image.affine
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise InputError(source.name, "its header gives the voxels no size", "Save it with the affine of its scan.")
    return Scan("volume", values, tuple(np.linalg.norm(affine[:3, :3], axis=0).tolist()), affine)


def _check_numbers(name: str, kind: str) -> None:
    if kind not in "biuf":
        raise InputError(name, "its values are not plain numbers", "Save them as integers or floats.")
