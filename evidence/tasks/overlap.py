"""How closely two outlines of one structure agree: by volume, and by the distance between their surfaces."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_ROUNDING = 1e-5
"""Headers hold float32, so two voxels of 0.8 mm are a little over 1.6 mm."""


class Agreement(NamedTuple):
    dice: float
    surface_dice: float
    hd95: float


def agreement(
    reference: NDArray[np.bool_], predicted: NDArray[np.bool_], steps: NDArray[np.float64], tolerance: float, far: float
) -> Agreement:
    """As MONAI defines them, but that no distance counts as more than `far`.

    `steps` turns a difference of indexes into millimetres. If either is empty, all three are at their worst.
    """
    from scipy.spatial import KDTree  # slow to import

    if not (reference.any() and predicted.any()):
        return Agreement(0.0, 0.0, far)
    box = _box(reference | predicted)
    ours, theirs = (np.ascontiguousarray(each[box]) for each in (reference, predicted))
    dice = 2 * np.count_nonzero(ours & theirs) / (np.count_nonzero(ours) + np.count_nonzero(theirs))
    surfaces = _surface(ours), _surface(theirs)
    shared = np.zeros(np.count_nonzero(surfaces[0] & surfaces[1]))
    distances = []
    for start, end in (surfaces, surfaces[::-1]):
        tree = KDTree(_points(end, steps), leafsize=32, balanced_tree=False)
        distances.append(np.append(shared, tree.query(_points(start & ~end, steps), distance_upper_bound=2 * far)[0]))
    within = (np.concatenate(distances) <= tolerance * (1 + _ROUNDING)).mean()
    hd95 = max(np.percentile(each.clip(max=2 * far), 95) for each in distances)
    return Agreement(float(dice), float(within), min(float(hd95), far))


def _box(filled: NDArray[np.bool_]) -> tuple[slice, ...]:
    others = (tuple(other for other in range(filled.ndim) if other != axis) for axis in range(filled.ndim))
    return tuple(slice(used[0], used[-1] + 1) for used in (np.flatnonzero(filled.any(axis=each)) for each in others))


def _surface(filled: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The voxels that have a face on the outside. Shifting is many times as fast as SciPy's erosion."""
    inner = filled.copy()
    for axis in range(filled.ndim):
        target, source = np.moveaxis(inner, axis, 0), np.moveaxis(filled, axis, 0)
        target[1:] &= source[:-1]
        target[:-1] &= source[1:]
        target[[0, -1]] = False
    return filled & ~inner


def _points(filled: NDArray[np.bool_], steps: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.column_stack(np.unravel_index(np.flatnonzero(filled), filled.shape)) @ steps.T
