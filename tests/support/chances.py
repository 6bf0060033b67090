"""Models with a known truth, put through the real gate again and again."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from compliance.gate.verdict import judge
from compliance.power.analysis import power_analysis
from compliance.power.records import PlanningAssumptions
from evidence.records.observations import Slot
from flows.audits.base import Exam
from tests.support.known_models import share_passing
from tests.support.rows import PERFORMANCE, QUIZ, plan_of

METRICS = {metric.name: metric for metric in (*QUIZ.values(), *PERFORMANCE.values())}


@dataclass
class Setting:
    """Within a cluster, each item copies the cluster's own draw with a chance that gives the correlation `alike`."""

    criterion: dict
    items: int
    value: float = 0.8
    positives: int = 0
    flips: float = 0.1
    correlation: float = 0.9
    per_cluster: int = 1
    alike: float = 0.5
    groups: int = 1

    def __post_init__(self):
        self.plan, self.metric = plan_of(self.criterion), METRICS[self.criterion["metric"]]
        self.slots = [
            Slot(
                item=str(n),
                cluster=str(n // self.per_cluster),
                condition=self.metric.conditions[0],
                probe=str(n),
                truth=n < self.positives,
                tags={"site": str(n % self.groups)},
            )
            for n in range(self.items)
        ]
        self._rows = [(slot.seen("wrong"), slot.seen("right")) for slot in self.slots]

    def analysis(self):
        expected = {} if "margin" in self.criterion and not self.positives else {self.metric.name: self.value}
        assumed = PlanningAssumptions(
            flips=self.flips, correlation=self.correlation, alike=self.alike, expected=expected
        )
        return power_analysis(self.plan, METRICS, {self.metric.audit: Exam(slots=tuple(self.slots))}, assumed)[0]

    def simulate(self, error, *, worse=False):
        random, (criterion,) = np.random.default_rng(7), self.plan.criteria
        draw = self._risks if self.positives else self._answers
        return share_passing(
            lambda: judge(self.plan, criterion, self.metric, *draw(random, criterion, worse)).outcome == "pass", error
        )

    def _uniform(self, random):
        shared = random.random(self.items)[np.arange(self.items) // self.per_cluster]
        return np.where(random.random(self.items) < self.alike**0.5, shared, random.random(self.items))

    def _answers(self, random, criterion, worse):
        luck, hit = self._uniform(random), worse * (np.arange(self.items) % self.groups == 0)
        if criterion.margin is None:
            rate = np.where(hit, criterion.limit(self.metric.better), self.value)
            sides = [luck < rate if self.metric.better == "higher" else luck >= rate]
        else:
            sides = [luck >= self.flips + hit * criterion.margin, luck < 1 - self.flips]
        return [[pair[right] for pair, right in zip(self._rows, side.tolist(), strict=True)] for side in sides]

    def _risks(self, random, criterion, worse):
        copies = random.random(self.items) < self.alike**0.5

        def noise():
            shared = random.standard_normal(self.items)[np.arange(self.items) // self.per_cluster]
            return np.where(copies, shared, random.standard_normal(self.items))

        def rows(area, errors):
            risks = ndtr((errors + 2**0.5 * ndtri(area) * (np.arange(self.items) < self.positives)) / 3).tolist()
            return [pair[0].model_copy(update={"value": risk}) for pair, risk in zip(self._rows, risks, strict=True)]

        first = noise()
        if criterion.margin is None:
            return [rows(criterion.at_least if worse else self.value, first)]
        second = self.correlation * first + (1 - self.correlation**2) ** 0.5 * noise()
        return [rows(self.value - worse * criterion.margin, second), rows(self.value, first)]
