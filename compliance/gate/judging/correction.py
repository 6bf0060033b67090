"""A rate corrected for the errors of the judge that it rests on."""

import numpy as np

from compliance.gate.judging.qualification import Qualification
from compliance.statistics import z_score
from evidence.records.metrics import Estimate

_GRID = np.linspace(0, 1, 10_001)


def corrected(rate: Estimate, qualification: Qualification, confidence: float) -> Estimate:
    """The share of cases that people would have flagged, from the share that the judge did (Rogan and Gladen).

    It assumes that the judge errs on these replies as it did on the labelled ones.
    `rate` counts one judgement for each case, and its interval is at `confidence`. The new interval holds every
    true share that could have given this rate, allowing for the doubt in all three figures (Zou and Donner's MOVER).
    """
    stretch = z_score(confidence) / z_score(qualification.confidence)
    seen, caught, cleared = (
        _spread(rate, 1.0),
        _spread(qualification.sensitivity, stretch),
        _spread(qualification.specificity, stretch),
    )
    if seen is None or caught is None or cleared is None:
        return Estimate(n=rate.n, reason=rate.reason or "a figure that it needs has no interval")
    (flagged, under, over), (sensitivity, misses, catches), (specificity, alarms, clears) = seen, caught, cleared
    if sensitivity + specificity - 1 <= np.hypot(misses, alarms):
        return Estimate(n=rate.n, reason="the judge may be no better than chance")

    expected = _GRID * sensitivity + (1 - _GRID) * (1 - specificity)
    room_above = np.sqrt(under**2 + (_GRID * catches) ** 2 + ((1 - _GRID) * alarms) ** 2)
    room_below = np.sqrt(over**2 + (_GRID * misses) ** 2 + ((1 - _GRID) * clears) ** 2)

    def shares_that_give(observed: float) -> list[float]:
        return list(_GRID[(observed - expected <= room_above) & (expected - observed <= room_below)])

    if not shares_that_give(flagged):
        return Estimate(n=rate.n, reason="the judge does not err here as it did on the labelled answers")
    # A rate below the judge's false alarms is luck, and must not make the interval narrower.
    possible = min(max(flagged, 1 - specificity), sensitivity)
    value = min(1.0, max(0.0, (possible + specificity - 1) / (sensitivity + specificity - 1)))
    shares = [value, *shares_that_give(possible)]
    return Estimate(value=value, low=min(shares), high=max(shares), n=rate.n, method="Rogan-Gladen, MOVER")


def _spread(found: Estimate, stretch: float) -> tuple[float, float, float] | None:
    """The value, and how far its interval reaches down and up."""
    if found.value is None or found.low is None or found.high is None:
        return None
    return found.value, (found.value - found.low) * stretch, (found.high - found.value) * stretch
