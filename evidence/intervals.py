"""The one interval that audits need as well as the gate."""

import math
from dataclasses import dataclass
from statistics import NormalDist


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


def z_score(confidence: float) -> float:
    if not 0 < confidence < 1:
        raise ValueError("confidence must lie between 0 and 1")
    return NormalDist().inv_cdf((1 + confidence) / 2)


def wilson(events: float, trials: float, confidence: float = 0.95) -> Interval:
    """Wilson's score interval for a proportion."""
    z = z_score(confidence)
    centre = (events + z * z / 2) / (trials + z * z)
    half = z * math.sqrt(events * (trials - events) / trials + z * z / 4) / (trials + z * z)
    return Interval(events / trials, centre - half if events > 0 else 0.0, centre + half if events < trials else 1.0)
