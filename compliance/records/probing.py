"""Whether an endpoint still answers as it did: an exact permutation test, so that sampling alone seldom alarms.

If the model is the same, a question's old and new replies are exchangeable, whatever the temperature. Every way of
dealing them into "old" and "new" is then as likely as the true one, and the test counts them all.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import combinations
from typing import Literal, TypeVar

from compliance.records.events import Event

FALSE_ALARMS = 1e-4
"""The most that one probe's chance of a false alarm can be. That is under 3.7% in a year of daily probes."""

_STEPS = 20
"""Distances are rounded to so many steps, which makes the statistic a small whole number."""
_WORDS = 60
_NOISE = 1e-6

Answer = TypeVar("Answer")


class Probed(Event):
    KIND = "probe"

    version: str
    fingerprint: str
    at: datetime
    found: Literal["reference", "same", "changed", "no answer"]
    why: str | None = None
    chance: float | None = None
    """Of answers at least as different, if the model were the same."""

    def describe(self) -> str:
        found = {
            "reference": "recorded how it answers",
            "same": "saw no change",
            "changed": f"saw a change: {self.why}",
            "no answer": f"got no usable answer: {self.why}",
        }
        return f"The daily probe of version {self.version} {found[self.found]}."


def words_of(reply: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", reply.casefold())[:_WORDS])


def between_replies(first: Sequence[str], second: Sequence[str]) -> float:
    """Jaccard's distance."""
    either = {*first, *second}
    return 1 - len({*first} & {*second}) / len(either) if either else 0.0


def between_scores(first: float, second: float) -> float:
    """The last digits of a score vary between machines."""
    return gap if (gap := abs(first - second)) > _NOISE else 0.0


def chance_if_unchanged(
    before: Sequence[Sequence[Answer]], after: Sequence[Sequence[Answer]], distance: Callable[[Answer, Answer], float]
) -> float:
    """The p-value, from each question's answers then and now."""
    observed, chances = 0, {0: 1.0}
    for old, new in zip(before, after, strict=True):
        if len(old) < 2 or len(new) < 2:
            continue
        scores = _scores([*new, *old], len(new), distance)
        observed += scores[0]
        summed: dict[int, float] = {}
        for score, count in Counter(scores).items():
            for total, chance in chances.items():
                summed[total + score] = summed.get(total + score, 0) + chance * count / len(scores)
        chances = summed
    return min(1.0, sum(chance for total, chance in chances.items() if total >= observed))


def _scores(answers: Sequence[Answer], size: int, distance: Callable[[Answer, Answer], float]) -> list[int]:
    """The energy distance between each choice of `size` answers and the rest, beginning with the first `size`."""
    places = range(len(answers))
    apart = [[distance(first, second) for second in answers] for first in answers]
    widest = max(map(max, apart)) or 1.0
    steps = [[round(_STEPS * each / widest) for each in row] for row in apart]
    reach, rest = [sum(row) for row in steps], len(answers) - size
    scores = []
    for chosen in combinations(places, size):
        among = sum(steps[i][j] for i in chosen for j in chosen)
        across = sum(reach[i] for i in chosen) - among
        others = sum(reach) - among - 2 * across
        scores.append(round(2 * across / (size * rest) - among / (size * (size - 1)) - others / (rest * (rest - 1))))
    return scores
