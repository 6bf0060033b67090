"""Selection bias: signs that which rows were sent, or which were followed up, depends on what they hold."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from flows.audits.field.chunks import POSITIVE, UNKNOWN
from flows.audits.field.tallies import FLAGGED, OUTCOME, Tally

LEAST_SHARE = 0.2
"""With nothing to compare with, this share of rows is expected to be unflagged, and this share to be negative."""
_EXPECTED = 10
"""To see under a tenth of this many patients is not chance."""
_STANDARD_ERRORS = 3
_RISE = 0.4
"""No smaller rise in the odds of an error sounds the sequential test."""

Kinds = NDArray[np.bool_]

_EITHER = ("auroc", "brier", "ece", "alert_rate", "cusum")
_SIDES = (
    (FLAGGED == 0, ("sensitivity", *_EITHER)),
    (OUTCOME != POSITIVE, ("ppv", "specificity", *_EITHER)),
)
"""The rows that a log of alerts leaves out, and those that a list of events does, with the figures that need them."""


def one_sided(tally: Tally, *earlier: Tally, least: float = LEAST_SHARE) -> dict[str, bool]:
    """The figures whose rows are all but absent from these days or a week of them, and whether that is beyond chance.

    The share to expect is the largest of `least` and those of the `earlier` rows.
    """
    found: dict[str, bool] = {}
    for kinds, figures in _SIDES:
        for certain in _absences(tally, kinds, earlier, least):
            found |= {name: certain or found.get(name, False) for name in figures}
    return found


def _absences(tally: Tally, kinds: Kinds, earlier: tuple[Tally, ...], least: float) -> Iterator[bool]:
    usual = max(each.table[kinds].sum() / max(1, each.table.sum()) for each in (tally, *earlier))
    weekly = tally.weekly / tally.repeats()
    seen, rows = weekly[:, kinds].sum(axis=1), weekly.sum(axis=(1, 2))
    if seen.sum() < (expected := max(usual, least) * rows.sum()) / 10:
        yield bool(expected >= _EXPECTED)
    if ((seen < usual * rows / 10) & (usual * rows >= _EXPECTED)).any():
        yield True


def lacks_outcomes(reference: Tally, since: Tally) -> bool:
    """Whether a reference lacks so many on one side that its error rates cannot be compared with later ones.

    An unevenness that the later rows share cancels out, and one that could not sound the sequential test is harmless.
    """
    if reference.shortfall.any():
        return True
    (then, then_variance), (now, now_variance) = _unevenness(reference), _unevenness(since)
    lacking = np.minimum(reference.gap, abs(then - now) * reference.table.sum(axis=0))
    matters = (lacking > _RISE * reference.table[:UNKNOWN].min(axis=0)).any()
    return bool(matters and (then - now) ** 2 > _STANDARD_ERRORS**2 * (then_variance + now_variance))


def _unevenness(tally: Tally) -> tuple[float, float]:
    """How much more often outcomes are unknown for alerts than for other rows, and the variance of that by chance."""
    rows, unknown = tally.table.sum(axis=0), tally.table[UNKNOWN]
    if not rows.all():
        return 0, 0
    share = unknown.sum() / rows.sum()
    return float(np.diff(unknown / rows)[0]), float(share * (1 - share) * tally.repeats() * (1 / rows).sum())
