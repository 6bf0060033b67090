"""A mask with its geometry, and how two are brought onto one grid."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evidence.errors import InputError
from evidence.records.data_spec import VOXEL_LIMIT

_DRIFT = 0.1
"""How far apart, in voxels, two files may put the same voxel. Headers round their figures."""
_RESAMPLE = "Save it on the same grid, with the same header. vigil does not resample, as that would change the outline."


@dataclass(frozen=True)
class Mask:
    """The class of each pixel or voxel, with 0 for none."""

    values: NDArray[Any]
    spacing: tuple[float, ...] | None = None
    """Millimetres along each axis."""
    affine: NDArray[np.float64] | None = None
    """From the index of a voxel to millimetres right, anterior and superior. With one, there are three axes."""
    segments: tuple[int, ...] = ()
    """Where classes overlap, `values` has a last axis with a flag for each of these."""
    cropped: bool = False
    """Whether the file may leave out empty parts of its grid, as DICOM SEG does."""
    labels: Mapping[int, str] = field(default_factory=dict)
    """What the file calls each of its values, if it says."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[:-1] if self.segments else self.values.shape

    @property
    def steps(self) -> NDArray[np.float64]:
        """A matrix that turns a difference of indexes into millimetres."""
        if self.affine is not None:
            return self.affine[:3, :3]
        assert self.spacing, "the task gives a mask the plan's spacing if it has none"
        return np.diag(self.spacing)

    def of(self, *values: int) -> NDArray[np.bool_]:
        """Where it has any of these."""
        if self.segments:
            return np.asarray(self.values[..., np.isin(self.segments, values)].any(axis=-1))
        return np.asarray(self.values == values[0] if len(values) == 1 else np.isin(self.values, values))

    def present(self) -> set[float]:
        """The values that it holds, but for 0."""
        if self.segments:
            return {value for value in self.segments if self.of(value).any()}
        flat = self.values.ravel("K")
        return set(np.unique(flat[flat != 0]).tolist())


def on_one_grid(ours: Mask, theirs: Mask, other: str = "the reference mask") -> tuple[Mask, Mask]:
    """Both, laid out as `ours` is, which an error calls `other`. Axes may be swapped or flipped, and no more."""

    def refusal(why: str, remedy: str = _RESAMPLE) -> InputError:
        return InputError("the mask", f"the mask is on another grid than {other}: {why}", remedy)

    sizes = f"its size is {_by(theirs.shape)}, against {_by(ours.shape)}"
    if ours.affine is None or theirs.affine is None:
        if ours.affine is not theirs.affine:
            raise refusal("only one of the two says how it lies in the patient", "Save both in the same format.")
        if ours.shape != theirs.shape:
            raise refusal(sizes)
        if ours.spacing and theirs.spacing and not np.allclose(ours.spacing, theirs.spacing, rtol=1e-3):
            raise refusal(f"its voxels are {_by(theirs.spacing)} mm, against {_by(ours.spacing)}")
        return ours, theirs

    exact = np.linalg.solve(ours.affine, theirs.affine)[:3]
    whole = exact.round().astype(np.int64)
    turn, shift = whole[:, :3], whole[:, 3]
    drift = np.abs(exact - whole) @ np.array([*theirs.shape, 1])
    if (np.abs(turn).sum(axis=0) != 1).any() or (np.abs(turn).sum(axis=1) != 1).any() or drift.max() > _DRIFT:
        sides = [np.linalg.norm(each.steps, axis=0) for each in (theirs, ours)]
        alike = np.allclose(np.sort(sides[0]), np.sort(sides[1]), rtol=1e-3)
        raise refusal(
            "it is shifted or rotated" if alike else f"its voxels are {_by(sides[0])} mm, against {_by(sides[1])}"
        )
    order = np.abs(turn).argmax(axis=1).tolist()
    flipped = turn.sum(axis=1) < 0
    values = np.flip(np.moveaxis(theirs.values, order, (0, 1, 2)), tuple(np.flatnonzero(flipped).tolist()))
    size = np.array(values.shape[:3])
    start = shift - flipped * (size - 1)
    low, high = np.minimum(start, 0), np.maximum(start + size, ours.shape)
    if math.prod((high - low).tolist()) > VOXEL_LIMIT or any(
        not each.cropped and (high - low != extent).any() for each, extent in ((ours, ours.shape), (theirs, size))
    ):
        raise refusal("it is shifted or mirrored" if tuple(size) == ours.shape else sizes)

    def padded(array: NDArray[Any], first: NDArray[np.int64]) -> NDArray[Any]:
        margins = [*zip(first - low, high - first - array.shape[:3], strict=True), (0, 0)][: array.ndim]
        return np.pad(array, margins) if np.any(margins) else array

    affine = ours.affine.copy()
    affine[:3, 3] += ours.steps @ low
    return (
        replace(ours, values=padded(ours.values, np.zeros(3, np.int64)), affine=affine),
        replace(theirs, values=padded(values, start), affine=affine, spacing=ours.spacing),
    )


def _by(sides: Any) -> str:
    return " by ".join(f"{side:.5g}" for side in sides)
