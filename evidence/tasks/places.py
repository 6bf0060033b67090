"""Where findings and marks lie, and which mark hits which finding."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from evidence.curves import UNMARKED, Floats

Frame = Literal["LPS", "RAS"]
"""Where a volume's x, y and z point in the patient: as in DICOM, or as in NIfTI."""


def in_frame(affine: Floats, frame: Frame) -> Floats:
    """A scan's affine, which is in RAS."""
    return np.diag([-1.0, -1.0, 1.0, 1.0]) @ affine if frame == "LPS" else affine


@dataclass(frozen=True)
class Places:
    """Boxes, balls or points, with a row for each and a column for each axis. A point is a box with no size."""

    low: Floats
    high: Floats
    round: bool = False
    """Whether each is the ball within its box."""

    def __len__(self) -> int:
        return len(self.low)

    def take(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(self.low[rows], self.high[rows], self.round)

    @property
    def axes(self) -> int:
        return int(self.low.shape[1])

    @property
    def centres(self) -> Floats:
        return (self.low + self.high) / 2

    def hold_centres(self, marks: "Places") -> NDArray[np.bool_]:
        """With a row for each of these and a column for each mark. A ball's surface is outside it, as in LUNA16."""
        if self.round:
            distances = np.linalg.norm(marks.centres - self.centres[:, None], axis=2)
            return np.asarray(distances < (self.high - self.low)[:, :1] / 2)
        return np.asarray(((self.low[:, None] <= marks.centres) & (marks.centres <= self.high[:, None])).all(axis=2))

    def overlaps(self, marks: "Places") -> Floats:
        """The intersection over the union of each two boxes."""
        sides = np.minimum(self.high[:, None], marks.high) - np.maximum(self.low[:, None], marks.low)
        shared, ours, theirs = (each.prod(axis=-1) for each in (sides.clip(0), self._sides, marks._sides))
        return np.asarray(shared / (ours[:, None] + theirs - shared))

    @property
    def _sides(self) -> Floats:
        return self.high - self.low


@dataclass(frozen=True)
class Marks:
    """All that a model marked in one case, which may be nothing."""

    places: Places
    scores: Floats


def assign(hits: NDArray[np.bool_], scores: Floats) -> tuple[Floats, Floats]:
    """Each finding's score, and those of the false marks, given which findings (rows) each mark (column) could hit.

    A mark counts for one finding at most. The assignment that prefers higher scores finds the most at every threshold.
    A further mark on a finding is neither a hit nor false.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and few plans need it

    near = hits.any(axis=0)
    worth = hits[:, near] * (1 + np.unique(scores[near], return_inverse=True)[1])
    findings, marks = linear_sum_assignment(worth, maximize=True)
    found = np.full(len(hits), UNMARKED)
    found[findings] = np.where(worth[findings, marks] > 0, scores[near][marks], UNMARKED)
    return found, scores[~near]
