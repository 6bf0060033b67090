"""Whether amended test files are in other units than those that a baseline's `preprocess` was written for."""

import numpy as np

from compliance.records.events import Approval
from evidence.records.preprocess import OWN, Preprocess
from evidence.records.versions import Version
from evidence.tasks.base import Floats
from flows.installation import Installation
from flows.pipeline.monitoring import input_features

_BEYOND = 2
"""The smallest common change of depth, from 8 bits to 10, multiplies values by 4."""


def are_in_other_units(installation: Installation, version: Version, then: Approval, now: Approval) -> bool:
    """Whether more files than may be missing lie far outside the range of all the earlier ones."""
    steps = version.preprocess or Preprocess()
    is_run = version.artifact and then.plan.has("scans") and now.plan.has("scans")
    if not is_run or then.files == now.files or OWN in (steps.window, steps.deviation):
        return False
    before, after = (_sizes(input_features.kept(installation, each, version)) for each in (then, now))
    if not (len(before) and len(after)):
        return False
    outside = (after > _BEYOND * before.max()) | (after < before.min() / _BEYOND)
    return bool(outside.mean() > now.plan.max_error_rate)


def _sizes(features: input_features.Features) -> Floats:
    """Each file's root mean square, unless it is blank."""
    names = "input_intensity", "input_contrast", "input_amplitude"
    sizes = np.linalg.norm([[float(each.get(name, 0)) for name in names] for each in features], axis=1)
    return np.asarray(sizes[sizes > 0])
