"""What a scanner, its settings or an archive can do to an image or a volume. The grid always stays as it was."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from evidence.data.scans import Scan
from evidence.tasks.masks import Mask
from evidence.tasks.places import Frame, Places, in_frame

Values = NDArray[Any]

_SAMPLED = 250_000
"""Percentiles are taken of about so many values."""


@dataclass(frozen=True)
class Picture:
    """An image or a volume. Each method that is named for a perturbation gives its values after that."""

    scan: Scan
    in_mm: bool = False
    """Whether lengths are millimetres, and not pixels."""
    noise_is_share: bool = True
    """Whether noise is a share of `spread`, and not in stored units."""
    cover: Scan | None = None
    """Another patient's image. A blank one would drive many a model's scores to 0 or 1, where they all tie."""

    def noise(self, deviation: float, random: Generator) -> Values:
        scale = deviation * (self.spread if self.noise_is_share else 1)
        return self._storable(self.scan.values + scale * random.standard_normal(self.scan.values.shape, np.float32))

    def blur(self, deviation: float, _: Generator) -> Values:
        from scipy.ndimage import gaussian_filter  # slow to import

        sigmas = [deviation / step for step in self._steps]
        return self._storable(gaussian_filter(self.scan.values, sigmas, mode="nearest", axes=self.scan.space))

    def contrast(self, gamma: float, _: Generator) -> Values:
        low, span = self._range
        return self._storable(low + span * ((self.scan.values - low) / span) ** gamma)

    def compression(self, quality: float, _: Generator) -> Values:
        """JPEG, slice by slice. Deeper values than 8 bits are first scaled from their range."""

        def through_jpeg(levels: Values) -> Values:
            Image.fromarray(levels).save(file := io.BytesIO(), "JPEG", quality=round(quality))
            return np.asarray(Image.open(file))

        low, span = self._range
        levels = np.nan_to_num((self.scan.values - low) * (255 / span)).round().astype(np.uint8)
        is_colour = self.scan.kind == "image" and levels.ndim == 3
        decoded = through_jpeg(levels) if is_colour else _by_plane(through_jpeg, levels, self.scan.plane)
        return self._storable(low + decoded * (span / 255))

    def resolution(self, pixel: float, _: Generator) -> Values:
        """Sampled at this size of pixel, along each axis that is finer, and interpolated back."""
        values = self.scan.values
        for axis, step in zip(self.scan.space, self._steps, strict=True):
            moved = np.moveaxis(values, axis, -1)
            lines = Image.fromarray(np.ascontiguousarray(moved.reshape(-1, side := moved.shape[-1])))
            for length in (min(side, max(1, round(side * step / pixel))), side):
                lines = lines.resize((length, lines.height), Image.Resampling.BILINEAR)
            values = np.moveaxis(np.asarray(lines).reshape(moved.shape), -1, axis)
        return self._storable(values)

    def rotation(self, degrees: float, _: Generator) -> Values:
        return self._storable(Rotation.of(self.scan, degrees).of_values(self.scan.values, self.scan.plane, order=1))

    def hidden(self, share: float, _: Generator) -> Values:
        """Only its frame is left, where markers lie. The middle is `cover`'s, or else the frame's median."""
        from scipy.ndimage import zoom

        values, plane = self.scan.values.copy(), self.scan.plane
        moved = np.moveaxis(values, plane, (0, 1))
        margins = [max(1, round(side * (1 - share) / 2)) for side in moved.shape[:2]]
        middle = np.zeros(moved.shape[:2], bool)
        middle[margins[0] : -margins[0], margins[1] : -margins[1]] = True
        if self.cover and (self.cover.values.ndim, self.cover.space) == (values.ndim, self.scan.space):
            other = np.moveaxis(self.cover.values, self.cover.plane, (0, 1))
            moved[middle] = zoom(other, np.divide(moved.shape, other.shape), order=0, mode="nearest")[middle]
        else:
            moved[middle] = np.nanquantile(moved[~middle], 0.5, axis=0, method="lower")
        return values

    def shuffled(self, _: float, random: Generator) -> Values:
        return shuffle(self.scan.values, self.scan.space, random)

    @cached_property
    def spread(self) -> float:
        """From the 1st to the 99th percentile, which a burnt-in letter or a metal implant does not move."""
        flat = self.scan.values.ravel("K")
        low, high = np.nanpercentile(flat[:: len(flat) // _SAMPLED | 1], [1, 99])
        return float(high - low) or self._range[1]

    @property
    def _steps(self) -> tuple[float, ...]:
        return self.scan.spacing if self.in_mm and self.scan.spacing else (1.0,) * len(self.scan.space)

    @cached_property
    def _ends(self) -> tuple[float, float]:
        return float(np.nanmin(self.scan.values)), float(np.nanmax(self.scan.values))

    @cached_property
    def _is_eight_bit(self) -> bool:
        low, high = self._ends
        return self.scan.kind != "volume" and low >= 0 and 1 < high <= 255 and not (self.scan.values % 1).any()

    @property
    def _range(self) -> tuple[float, float]:
        """Its lowest value and its length."""
        low, high = (0.0, 255.0) if self._is_eight_bit else self._ends
        return low, high - low or 1.0

    def _storable(self, values: Values) -> Values:
        """As such a file could hold them, so that no model is given a grey level of 260 or a negative magnitude."""
        if self._is_eight_bit:
            values = values.round().clip(0, 255)
        return np.asarray(values.clip(0) if self._ends[0] >= 0 else values, np.float32)


@dataclass(frozen=True)
class Rotation:
    """A turn about the middle of an image, or of each slice. It is rigid although pixels are not square."""

    matrix: NDArray[np.float64]
    """Takes a pixel's two indexes, counted from the middle, to where it goes."""
    axes: tuple[int, int]
    """Among the axes of space."""
    middle: NDArray[np.float64]
    affine: NDArray[np.float64] | None

    @classmethod
    def of(cls, scan: Scan, degrees: float) -> "Rotation":
        first, second = map(scan.space.index, scan.plane)
        steps = np.diag([scan.spacing[first], scan.spacing[second]] if scan.spacing else [1.0, 1.0])
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        middle = (np.take(scan.values.shape, scan.plane) - 1) / 2
        matrix = np.linalg.solve(steps, [[cos, -sin], [sin, cos]] @ steps).astype(np.float64)
        return cls(matrix, (first, second), middle, scan.affine)

    def of_values(self, values: Values, plane: tuple[int, int], order: int) -> Values:
        from scipy.ndimage import affine_transform

        back = np.linalg.inv(self.matrix)
        offset = self.middle - back @ self.middle
        return _by_plane(lambda each: affine_transform(each, back, offset, order=order, mode="nearest"), values, plane)

    def of_mask(self, mask: Mask) -> Mask:
        """It must be laid out as the scan is."""
        return replace(mask, values=self.of_values(mask.values, self.axes, order=0))

    def of_places(self, places: Places, frame: Frame | None) -> Places:
        """Each keeps its size, as the box around a turned box would be larger than the finding in it."""
        affine = None if self.affine is None else in_frame(self.affine, frame or "RAS")
        to_place = np.eye(places.axes)[::-1] if affine is None else affine[:3, :3]
        origin = 0.0 if affine is None else affine[:3, 3]
        indexes = np.linalg.solve(to_place, (places.centres - origin).T).T
        indexes[:, self.axes] = (indexes[:, self.axes] - self.middle) @ self.matrix.T + self.middle
        shift = indexes @ to_place.T + origin - places.centres
        return replace(places, low=places.low + shift, high=places.high + shift)


def shuffle(values: Values, axes: tuple[int, ...], random: Generator) -> Values:
    """In a random order along these axes together. A pixel keeps its colour, and an instant its leads."""
    first = tuple(range(len(axes)))
    moved = np.moveaxis(values, axes, first)
    flat = moved.reshape(-1, *moved.shape[len(axes) :])
    return np.moveaxis(flat[random.permutation(len(flat))].reshape(moved.shape), first, axes)


def _by_plane(change: Callable[[Values], Values], values: Values, plane: tuple[int, int]) -> Values:
    moved = np.moveaxis(values, plane, (-2, -1))
    changed = [change(np.ascontiguousarray(moved[index])) for index in np.ndindex(moved.shape[:-2])]
    return np.moveaxis(np.reshape(changed, moved.shape), (-2, -1), plane)
