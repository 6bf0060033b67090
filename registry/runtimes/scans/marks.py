"""A detector's answer as marks in the pixels of its image, or in the millimetres of its volume."""

from collections.abc import Sequence

import numpy as np

from evidence.data.scans import Scan
from evidence.errors import InputError, ModelError
from evidence.records.preprocess import Activation
from evidence.tasks.base import Floats
from evidence.tasks.detection import MARK_LIMIT, DetectionSpec, Overlap
from evidence.tasks.places import Marks, Places, in_frame
from registry.runtimes.answers.base import ACTIVATION, PLACE, Arrays, Probabilities, misshapen, real
from registry.runtimes.binding import listed
from registry.runtimes.scans.preparing import Prepared

_BOXES = [tuple(f"{axis}_{end}" for end in ("min", "max") for axis in axes) for axes in ("zyx", "yx")]
_POINTS, _SCORE = [tuple("zyx") * 2, tuple("yx") * 2], "score"
"""Two corners each. x runs along the input's last axis."""
_LIST_COLUMNS = (
    "List a mark's numbers in the model's order, as in `output: [x_min, y_min, x_max, y_max, score]` or "
    "`[x, y, score]`. If it has other outputs, put the names of those that hold these first."
)
_STATE_FRAME = "Give the plan's `data.frame`: `LPS`, as in DICOM and LUNA16, or `RAS`, as in NIfTI."


class MarkReader:
    """Reads a row for each mark, from one array or from several side by side. `output` names the columns."""

    def __init__(self, spec: DetectionSpec, output: Sequence[str], activation: Activation | None) -> None:
        self._output, self._probabilities = output, Probabilities(activation)
        self._place = next((each for each in (*_BOXES, *_POINTS) if {*each, _SCORE} <= set(output)), ())
        self._frame, self._farthest = spec.frame, 0.0
        if not self._place:
            raise InputError(PLACE, "it is not clear what each number of a mark is", _LIST_COLUMNS)
        if self._place in _POINTS and isinstance(spec.hit, Overlap):
            raise InputError(PLACE, "the plan's `hit` is an overlap, and the model gives no boxes", _LIST_COLUMNS)
        if activation == "softmax":
            raise InputError(ACTIVATION, "a mark has one score", "Give `sigmoid`.")

    def read(self, arrays: Arrays, scan: Scan, prepared: Prepared) -> Marks:
        if (axes := len(prepared.grid.shape)) != len(self._place) // 2:
            cause = f"the file has {axes} axes, and a mark {len(self._place) // 2}"
            raise InputError(PLACE, cause, f"{_LIST_COLUMNS} A volume's marks have `z` too.")
        columns = self._columns(arrays)
        scores = self._probabilities.checked(self._probabilities.activated(columns[_SCORE][None, :, None]))[0, :, 0]
        corners = np.column_stack([columns[name] for name in self._place])[scores != 0]  # a fixed count is padded
        scores = scores[scores != 0]
        if not (np.isfinite(scores).all() and np.isfinite(corners).all()):
            raise ModelError("the model's answer was not a place and a probability for every mark")
        if len(scores) > MARK_LIMIT:
            raise ModelError(f"the model's answer was over the limit of {MARK_LIMIT:,} marks")
        if (corners[:, axes:] < corners[:, :axes]).any():
            raise InputError(PLACE, "a box ends before it begins", "Have the model give two corners, and not a size.")
        self._farthest = max(self._farthest, float(corners.max(initial=0)))
        first, second = map(prepared.grid.restored_places, (corners[:, :axes], corners[:, axes:]))
        low, high = (first[:, ::-1], second[:, ::-1]) if axes == 2 else self._in_millimetres(scan, first, second)
        order = np.lexsort([*low.T, *high.T])  # as a file's marks are, so that both give the same figures
        return Marks(Places(low[order], high[order]), scores[order])

    def check(self) -> None:
        """Once the test cases have been read."""
        self._probabilities.check()
        if 0 < self._farthest < 2:
            cause = "every mark lies in the corner of its image, so the places are shares of its sides"
            raise InputError(PLACE, cause, "Have the model give them in the pixels of its input.")

    def _in_millimetres(self, scan: Scan, first: Floats, second: Floats) -> tuple[Floats, Floats]:
        if self._frame is None:
            raise InputError("its model", "it is not clear which way the findings' x and y point", _STATE_FRAME)
        if scan.affine is None:
            cause = "the file does not say how it lies in the patient"
            raise InputError("its model", cause, "Save it as NIfTI or DICOM, or hand in a file of predictions.")
        affine = in_frame(scan.affine, self._frame)[:3]
        centres = ((first + second) / 2 - 0.5) @ affine[:, :3].T + affine[:, 3]
        reach = np.abs(second - first) / 2 @ np.abs(affine[:, :3]).T
        return centres - reach, centres + reach

    def _columns(self, arrays: Arrays) -> dict[str, Floats]:
        named = [name for name in self._output if name in arrays and name not in {*self._place, _SCORE}]
        names = [name for name in self._output if name not in named]
        if not named and arrays.keys() >= set(names):
            parts = [arrays[name] for name in names]
        else:
            parts = [arrays[name] for name in named] or sorted((real(arrays) or arrays).values(), key=lambda a: -a.size)
        if any(each.dtype.kind not in "iuf" for each in parts):
            raise misshapen()
        count, rest = divmod(sum(each.size for each in parts), len(names))
        if not count + rest:
            return dict.fromkeys(names, np.empty(0))
        # The last axis holds a mark's numbers, unless there is only one of those.
        if rest or any(each.size not in (count, count * each.shape[-1] if each.ndim else 0) for each in parts):
            cause = f"the model's outputs ({listed(list(arrays))}) are not rows of the {len(names)} numbers listed"
            raise InputError(PLACE, cause, _LIST_COLUMNS)
        table = np.hstack([each.reshape(count, -1) for each in parts]).astype(np.float64)
        return dict(zip(names, table.T, strict=True))
