"""A dossier's published figures, under CHAI's three principles."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from compliance.gate import wording
from compliance.gate.results import Group
from compliance.reports.chai import Figure, Principle, Result, definition_of
from compliance.reports.documents.cells import absent, noted
from compliance.reports.documents.content import Cell
from compliance.reports.dossier import Dossier
from evidence.records.measurements import Measurement
from evidence.records.metrics import Estimate, Metric

MOST_BY_GROUP = 300


@dataclass(frozen=True)
class Measured:
    dossier: Dossier
    metric: Metric
    estimate: Estimate
    group: Group | None = None

    @property
    def label(self) -> str:
        return self.metric.title + (f", {self.group.column}: {self.group.label}" if self.group else "")

    @property
    def doubt(self) -> str | None:
        doubted = self.metric.name in self.dossier.assessment.unqualified
        return wording.reliance(judged=self.dossier.plan.agents.judge is not None) if doubted else None

    def cells(self) -> tuple[Cell, ...]:
        found, metric = self.estimate, self.metric
        name = noted(self.label, None if self.group else f"{metric.meaning} {wording.direction(metric)}", self.doubt)
        if found.value is None:
            word, cause = wording.absence(found)
            return name, absent(f"{word}: {cause}" if cause else word)
        return name, noted(wording.number(found.value), wording.interval(found) or "no interval")

    def result(self) -> Result:
        """A figure that is withheld or cannot be estimated is no result, so ask only for one that has a value."""
        value, low, high = (
            None if each is None else round(each, 6)
            for each in (self.estimate.value, self.estimate.low, self.estimate.high)
        )
        level = round(100 * self.dossier.plan.confidence, 2)
        figure = Figure(kind="single", value=value)
        if low is not None and high is not None:
            figure = Figure(kind="estimate_ci", estimate=value, lower=low, upper=high, level=level)
        ours = {
            "definition": definition_of(self.metric, self.dossier.plan.data),
            "group": self.group and (self.group.column, self.group.label),
        }
        written = figure.model_copy(update=ours).model_dump_json(exclude_defaults=True)
        return Result(label=" ".join(filter(None, (self.label, self.doubt and f"({self.doubt})"))), written=written)


def overall(dossier: Dossier, principle: Principle) -> list[Measured]:
    return [
        Measured(dossier, metric, dossier.assessment.metrics[metric.name])
        for measurement in _valid(dossier)
        for metric in measurement.metrics
        if principle_of(metric) == principle
    ]


def by_group(dossier: Dossier) -> list[Measured]:
    """Of the metrics that the plan sets a limit on. A chat audit's groups are kinds of item, and not of patient."""
    limited = {each.metric for each in dossier.plan.criteria if dossier.plan.data}
    found = (
        Measured(dossier, metric, group.metrics[metric.name], group)
        for measurement in _valid(dossier)
        for metric in measurement.metrics
        for group in wording.listed(dossier.assessment.groups.get(measurement.audit, ()))
        if metric.name in limited and metric.name in group.metrics
    )
    return list(islice(found, MOST_BY_GROUP))


def _valid(dossier: Dossier) -> Iterator[Measurement]:
    return (each for name, each in dossier.measurements.items() if name not in dossier.assessment.invalid)


def principle_of(metric: Metric) -> Principle:
    if metric.across or metric.audit == "bias":
        return "FairnessEquity"
    useful = metric.audit == "performance" or metric.name.endswith(".accuracy")
    return "UsefulnessUsabilityEfficacy" if useful else "SafetyReliability"
