"""The way from a scan's own grid to its model's, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from evidence.data.scans import Scan
from evidence.errors import InputError
from evidence.records.preprocess import Preprocess
from registry.runtimes.scans.layout import PLACE, Shape

Array = NDArray[Any]
"""The axes of space, and then one of channels."""

_STATE_AXES = (
    "Give `preprocess.axes`: `stored` (as nibabel or pydicom reads it), `reversed` (as SimpleITK reads NIfTI), "
    "or where each axis points, as in `RAS`."
)


@dataclass(frozen=True)
class Grid:
    """A scan's axes are flipped, put in order, and then brought to a size."""

    flipped: Shape
    order: Shape
    turned: Shape
    """The sides before that last step."""
    shape: Shape
    resize: str

    @classmethod
    def of(cls, scan: Scan, space: Shape, steps: Preprocess) -> "Grid":
        flipped, order = _orientation(scan, steps.axes) if scan.kind == "volume" else ((), tuple(range(len(space))))
        turned = tuple(space[axis] for axis in order)
        if len(steps.size or space) != len(space):
            cause = f"`size` has {len(steps.size)} numbers, and the file has {len(space)} axes beside any channels"
            raise InputError(PLACE, cause, "Give one for each: rows and columns, three sides, or samples.")
        if scan.kind == "signal" and (steps.size or turned) != turned and steps.resize != "centre":
            cause = "the signal has another length than `size`, and stretching it would change its rate"
            raise InputError(PLACE, cause, "Give `preprocess.resize: centre` to crop or pad it at both ends.")
        return cls(flipped, order, turned, steps.size or turned, steps.resize)

    def resized(self, values: Array) -> Array:
        """Turned, and at its size unless that is reached by `centred`."""
        values = np.flip(values, self.flipped).transpose(*self.order, -1)
        if self.resize == "centre" or self.shape == self.turned:
            return values
        if self.resize == "nearest":
            return _nearest(values, self.shape)
        return np.stack([self._linear(values[..., each]) for each in range(values.shape[-1])], axis=-1)

    def cropped(self, values: Array) -> Array:
        return _cropped(values, self.shape)

    def centred(self, values: Array) -> Array:
        return _centred(values, self.shape) if self.resize == "centre" else values

    def restored(self, labels: Array) -> Array:
        """A model's labels on the scan's own grid, by nearest neighbour. What was cropped away has none."""
        labels = (_centred if self.resize == "centre" else _nearest)(labels, self.turned)
        return np.flip(labels.transpose(*np.argsort(self.order), -1), self.flipped)

    def restored_places(self, places: Array) -> Array:
        """Rows with a coordinate for each of the model's axes, on the scan's own. The first voxel spans 0 to 1."""
        ours, theirs, back = np.array(self.turned), np.array(self.shape), np.argsort(self.order)
        places = (places + np.trunc((ours - theirs) / 2) if self.resize == "centre" else places * ours / theirs)[
            :, back
        ]
        return np.asarray(np.where(np.isin(np.arange(len(back)), self.flipped), ours[back] - places, places))

    def _linear(self, plane: Array) -> Array:
        if self.resize == "linear-8-bit":
            if plane.ndim != 2:
                raise InputError(PLACE, "`linear-8-bit` is for images", "Give `preprocess.resize: linear`.")
            plane = plane.round().clip(0, 255).astype(np.uint8)
        if plane.ndim == 2:
            rows, columns = self.shape
            return np.asarray(Image.fromarray(plane).resize((columns, rows), Image.Resampling.BILINEAR), np.float32)
        from scipy.ndimage import zoom  # slow to import, and few plans need it

        return np.asarray(zoom(plane, np.divide(self.shape, plane.shape), order=1, mode="nearest", grid_mode=True))


def _orientation(scan: Scan, axes: str | None) -> tuple[Shape, Shape]:
    if axes is None:
        raise InputError(PLACE, "it is not clear in which order the model takes a volume's axes", _STATE_AXES)
    if axes in {"stored", "reversed"}:
        return (), (0, 1, 2) if axes == "stored" else (2, 1, 0)
    if scan.affine is None:
        raise InputError(PLACE, "the file does not say how it lies in the patient", "Give `preprocess.axes: stored`.")
    from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform

    places, signs = ornt_transform(io_orientation(scan.affine), axcodes2ornt(axes)).T  # type: ignore[no-untyped-call]
    return tuple(np.flatnonzero(signs < 0).tolist()), tuple(np.argsort(places).tolist())


def _nearest(values: Array, shape: Shape) -> Array:
    for axis, side in enumerate(shape):
        if side != (now := values.shape[axis]):
            values = values.take((2 * np.arange(side) + 1) * now // (2 * side), axis)
    return values


def _cropped(values: Array, shape: Shape) -> Array:
    sides = zip(values.shape, shape, strict=False)
    return values[tuple(slice(start := max(0, now - side) // 2, start + side) for now, side in sides)]


def _centred(values: Array, shape: Shape) -> Array:
    """An odd remainder is cropped from, or added to, the far end."""
    sides = zip(values.shape, shape, strict=False)
    added = [(max(0, side - now) // 2, max(0, side - now + 1) // 2) for now, side in sides]
    return np.pad(_cropped(values, shape), [*added, (0, 0)])
