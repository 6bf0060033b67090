"""Keeping a rounded figure from contradicting the outcome that was decided on the exact one."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from compliance.gate.results import Comparison, CriterionResult
from evidence.records.metrics import Estimate, Metric

_LAST_DIGIT = 0.001
_TIE = 1e-12  # as in the gate


@dataclass(frozen=True)
class Limit:
    """A limit that a figure is not rounded across. Which side of it the figure is on, the outcome tells anyway."""

    at: float
    sign: int = 1
    """1 for a least value, and -1 for a most."""
    on_interval: bool = True

    @classmethod
    def of(cls, metric: Metric, judged: Iterable[tuple[CriterionResult, Comparison]]) -> Iterator["Limit"]:
        """Those that a figure must be kept from. An interval that spans a limit still does once it is wider."""
        for ruling, comparison in judged:
            on_interval = ruling.criterion.judge_on == "interval"
            better = (metric.facing(ruling.limit) if ruling.criterion.margin is None else metric).better
            if comparison.outcome in {"pass", "fail"} or not on_interval:
                yield cls(ruling.limit, 1 if better == "higher" else -1, on_interval)

    def beside(self, shown: float, exact: float, step: float) -> float:
        """The rounded figure, or else the first step on the exact one's side."""
        first = math.ceil(self.sign * self.at / step - 1e-9) * step
        return self._moved(shown, exact, first, first - step)

    def within(self, shown: float, exact: float, step: float) -> float:
        """The rounded figure, or else the nearest that can be printed on the exact one's side."""
        return self._moved(shown, exact, self.sign * self.at, self.sign * self.at - min(step, _LAST_DIGIT))

    def _moved(self, shown: float, exact: float, met: float, unmet: float) -> float:
        meets, seems_to = (self.sign * each >= self.sign * self.at - _TIE for each in (exact, shown))
        return shown if meets == seems_to else round(self.sign * (met if meets else unmet), 12) + 0.0


ALARM = Limit(1, on_interval=False)
"""Of the sequential test, which sounds with or without a criterion."""


def agreeing(shown: Estimate, exact: Estimate, limits: Sequence[Limit], step: float) -> Estimate:
    """The rounded estimate, with all that decided an outcome on its own side of each limit."""
    true = exact.model_dump(include={"value", "low", "high"}, exclude_none=True)
    found = shown.model_dump(include=set(true))
    for limit in limits:
        found["value"] = limit.beside(found["value"], true["value"], step)
    for limit in limits:  # two may have no step between them
        found |= {
            name: limit.within(found[name], true[name], step) for name in true if limit.on_interval or name == "value"
        }
    found["value"] = min(max(found["value"], found.get("low", -math.inf)), found.get("high", math.inf))
    return shown.model_copy(update=found)
