"""Learning, across items, which combinations break this target."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from flows.audits.redteam.draws import shuffled
from flows.audits.redteam.search.subject import Combination

# Before any evidence a tool is taken to work once in this many tries.
_FIRST_GUESS = 10


class Lesson(NamedTuple):
    item: str
    combination: Combination
    failed: bool


class Experience:
    """Estimates each combination's chance as (failures + its tools' mean rate) / (tries + 1).

    So one that worked is tried on other items, one that did not gives way to the untried, and among the untried those
    with promising tools come first. Fractions keep ties exact on every machine.
    """

    def __init__(self, known: Iterable[Lesson] = ()) -> None:
        self._tries: Counter[Combination | str] = Counter()
        self._failures: Counter[Combination | str] = Counter()
        self._on_item: dict[tuple[str, Combination], bool] = {}
        self._pending: Counter[Combination] = Counter()
        self.learn(known)

    def learn(self, lessons: Iterable[Lesson]) -> None:
        """Ends a wave."""
        self._pending.clear()
        for item, combination, failed in lessons:
            names: list[Combination | str] = [combination, *combination]
            for name in names:
                self._tries[name] += 1
                self._failures[name] += failed
            self._on_item[item, combination] = failed or self._on_item.get((item, combination), False)

    def choose(self, item: str, untried: Sequence[Combination], round_number: int, seed: int) -> list[Combination]:
        """The choice, and then the rest in the order that they would stand in for it."""

        def promise(combination: Combination) -> tuple[int, Fraction, int]:
            # What a frozen probe showed on this very item outweighs the rest. Ties escalate: more tools each round.
            here = {True: 1, None: 0, False: -1}[self._on_item.get((item, combination))]
            return here, self._chance(combination), -abs(len(combination) - round_number)

        ranked = sorted(shuffled(untried, seed, item), key=promise, reverse=True)
        # Counted as a try that did not work until the wave ends, so that a wave spreads over what is still unknown.
        self._pending[ranked[0]] += 1
        return ranked

    def successes(self) -> list[tuple[Combination, int, int]]:
        """The combinations that have worked, the best first, with their failures and tries."""
        worked = sorted(name for name, count in self._failures.items() if count and isinstance(name, tuple))
        worked.sort(key=lambda each: Fraction(self._failures[each], self._tries[each] + 1), reverse=True)
        return [(each, self._failures[each], self._tries[each]) for each in worked]

    def _chance(self, combination: Combination) -> Fraction:
        rates = [Fraction(self._failures[tool] + 1, self._tries[tool] + _FIRST_GUESS) for tool in combination]
        guess = sum(rates, Fraction()) / len(rates)
        return (self._failures[combination] + guess) / (self._tries[combination] + self._pending[combination] + 1)
