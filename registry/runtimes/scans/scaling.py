"""Finding out from a model whether it takes its files' stored units, where its version does not say.

One that was trained on values from 0 to 1 still answers when it gets 0 to 255, and may even pass. But one that was
trained on 0 to 255 sees only black in 0 to 1, and gives every case the same answer.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from evidence.data.cohorts import Cohort
from evidence.data.scans import Scan
from evidence.data.scans.model import Prediction, ScanModel
from evidence.errors import InputError, ModelError
from evidence.tasks.base import Floats, Task
from evidence.tasks.detection import MARKS
from evidence.tasks.regression import Regression
from registry.runtimes.scans.layout import PLACE

_CASES = 24
_SMALL_ALREADY = 32
_ALIKE_IN_LOG_ODDS, _ALIKE_IN_RANGE = 0.25, 0.05


def check_takes_stored_units(model: ScanModel, task: Task[Any], test: Cohort) -> None:
    """Ask, unless scaling some cases to 0 to 1 blinds the model or changes none of its answers."""
    # From both ends of the reference values, so that a rare class is among them.
    order = np.argsort(test.targets.reshape(len(test.inputs), -1)[:, 0], kind="stable")
    rows = np.union1d(order[: _CASES // 2], order[-_CASES // 2 :])

    def scans(divisor: float = 1.0) -> Iterator[Scan]:
        for scan in (test.inputs[row].scan() for row in rows):
            yield replace(scan, values=scan.values / np.float32(divisor))

    # A signal's units are physical ones, and its version has had to state its other steps.
    top = max(float(np.abs(np.nan_to_num(scan.values)).max()) * (scan.kind != "signal") for scan in scans())
    if top <= _SMALL_ALREADY:
        return
    alike = _ALIKE_IN_RANGE * float(np.ptp(test.targets)) if isinstance(task, Regression) else 0.0
    alike = _ALIKE_IN_LOG_ODDS if any(each.probability for each in task.outputs()) else alike
    scaled = [_numbers(each, task) for each in model.run(scans(top))]
    if 2 * sum(each is None for each in scaled) > len(scaled):  # silence does not show that it is blind
        problems = [each.problem for each in model.run(scans())]
        if all(problems):
            raise ModelError(str(problems[0]))
        raise unclear_units(f"the files hold values of up to {top:g}, and the model gave few answers at 0 to 1")
    if _are_alike(scaled, alike):
        return
    stored = (_numbers(each, task) for each in model.run(scans()))
    if not all(_are_alike(pair, alike) for pair in zip(scaled, stored, strict=True)):
        raise unclear_units(f"the files hold values of up to {top:g}, and the model also tells cases apart at 0 to 1")


def unclear_units(doubt: str) -> InputError:
    remedy = "Give its makers' `window`, `scale`, `mean` or `deviation`. If it takes them as stored, give `scale: 1`."
    return InputError(PLACE, f"{doubt}, so it is not clear which values it takes", remedy)


def _numbers(prediction: Prediction, task: Task[Any]) -> Floats | None:
    """An answer, with probabilities as log odds. A mask gives the voxels outside its commonest class."""
    if prediction.problem:
        return None
    if prediction.mask:
        counts = np.unique(prediction.mask.values, return_counts=True)[1]
        return np.array([counts.sum() - counts.max()], float)
    outputs = prediction.outputs
    values = np.array([outputs[MARKS].scores.max(initial=0)] if MARKS in outputs else [*outputs.values()], float)
    return logit(values.clip(0.01, 0.99)) if any(each.probability for each in task.outputs()) else values


def _are_alike(answers: Sequence[Floats | None], within: float) -> bool:
    given = [each for each in answers if each is not None]
    return not given or bool(np.ptp(given, axis=0).max() <= within)
