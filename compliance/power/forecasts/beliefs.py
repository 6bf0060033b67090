"""What is known before any model sits: the exams, the size of real use, and the likely value of each metric."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from compliance.plan import Plan
from compliance.power.records import Assumptions
from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot

USUAL = 0.8
"""For a share or an AUROC of which nothing is known."""


class Exam(Protocol):
    @property
    def slots(self) -> Sequence[Slot]: ...

    @property
    def means(self) -> Mapping[str, float]:
        """The mean value under each condition whose rows no model can change."""


@dataclass(frozen=True)
class Window:
    """What one field audit is taken to read."""

    rows: int
    days: int
    prevalence: float
    reference: Callable[[int], Sequence[Observation]]
    """From a window's rows to the reference's cells, as a field audit would count them before any row came."""
    groups: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Each subgroup's share of the rows, by column."""


@dataclass(frozen=True)
class Beliefs:
    plan: Plan
    metrics: Mapping[str, Metric]
    assumed: Assumptions

    def limits(self, metric: Metric) -> list[float]:
        ours = (each for each in self.plan.every_criterion if each.metric == metric.name)
        return [each.limit("higher") for each in ours if each.margin is None]

    def like(self, metric: Metric, fits: Callable[[Metric], bool]) -> float:
        """The likely value of a share or an AUROC that this metric rests on, such as a sensitivity."""
        for other in self.metrics.values():
            if other.audit == metric.audit and other.better == "higher" and fits(other):
                guess = (1 + max(self.limits(other), default=2 * USUAL - 1)) / 2
                value = (self.assumed.measured | self.assumed.expected).get(other.name, guess)
                return min(max(value, 0.01), 0.99)
        return USUAL

    def auroc(self, metric: Metric) -> float:
        return max(0.55, self.like(metric, lambda other: other.kind in {"auroc", "field.auroc"}))

    def share(self, metric: Metric, *, truth: bool | None, conditions: tuple[str, ...] | None = None) -> float:
        wanted = ("proportion", None, truth, conditions or metric.conditions)
        return self.like(metric, lambda other: (other.kind, other.given, other.truth, other.conditions) == wanted)
