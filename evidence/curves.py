"""The two curves that tasks plot and the gate also rests on."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

CPM_RATES: Floats = np.exp2(np.arange(-3.0, 4.0))
"""The false positives per case at which the competition performance metric reads the FROC curve."""
UNMARKED = -1.0
"""The score of a finding that no mark hits."""


def kaplan_meier(rank: NDArray[np.intp], event: NDArray[np.bool_]) -> Floats:
    """For each rank of time, the share without the event after it. Whoever is censored at a rank is at risk in it."""
    at_risk = np.bincount(rank)[::-1].cumsum()[::-1]
    return np.cumprod(1 - np.bincount(rank, event) / at_risk)


def froc(findings: Floats, false_marks: Floats, cases: int) -> tuple[Floats, Floats, Floats]:
    """From their scores: each threshold from the top down, with its false positives per case and its sensitivity."""
    scores = np.concatenate([findings[findings != UNMARKED], false_marks])
    thresholds = np.append(np.inf, np.unique(scores)[::-1])
    false, found = (len(each) - np.searchsorted(np.sort(each), thresholds) for each in (false_marks, findings))
    return thresholds, false / cases, found / len(findings)
