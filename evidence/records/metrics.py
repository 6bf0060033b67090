"""Metrics as data: which rows, and which estimator. A bundle carries them, so any verdict can be recomputed."""

import math
from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from evidence.records import Record

POSSIBLE_ALERTS = "possible"
"""As a key of a stay's `sums`: the false alerts of a model that alerts at every chance."""

UNSCORED_EVENTS = "unscored events"
"""As a key of a metric's `parameters`: the events that have no row, since their stays have no score."""

OTHER_AUDITS = "other audits"
"""As a key among a trivial baseline's values: it may well meet every criterion that it has no value for."""

CLEAN = "clean"
"""The arm in which a case is not perturbed."""


def under(condition: str, arm: str) -> str:
    """The condition of a task's rows in one arm of an audit that perturbs its cases."""
    return f"{condition}; {arm}"


class Given(Record):
    """Narrows a proportion to the items that had one of these outcomes under this condition."""

    condition: str
    outcomes: tuple[str, ...]
    truth: bool = Field(default=True, exclude_if=lambda truth: truth)
    """The class that those outcomes claim, for a metric without `failures`."""


class Severity(Record):
    arm: str
    """The kind of perturbation, and after a space its severity."""
    at: float | str


class Perturbed(Record):
    """A task's metric, and the perturbations under which it is measured."""

    metric: "Metric"
    severities: tuple[Severity, ...]
    title: str = ""
    axis: str = ""
    """These two are for the curve by severity, if the perturbations are of one kind."""
    neutral: float | None = None
    """The severity that would change nothing."""

    def conditions(self, *arms: str) -> tuple[str, ...]:
        return tuple(under(condition, arm) for arm in arms for condition in self.metric.conditions)


class Metric(Record):
    """One figure that a plan can set a limit on.

    A proportion counts each item once, as failed if any of its rows did. Where lower is better it is the share
    of items that failed; where higher is better, the share that did not.
    """

    name: str
    """`<audit>.<metric>`."""
    title: str
    meaning: str
    better: Literal["higher", "lower"]
    estimator: str
    """A name in `compliance.estimators`. With `.v2` it gives the same figure as without, and a better interval."""
    conditions: tuple[str, ...]
    truth: bool | None = None
    """Keeps only the rows with this true class."""
    failures: tuple[str, ...] = ()
    """The outcomes that fail an item. With none, an item fails when its true class is not the one `given`."""
    partly_judged: bool = Field(default=False, exclude_if=lambda partly: not partly)
    """Matching settles most rows, and they stand whether or not the judge is qualified."""
    given: Given | None = None
    unit: str = "items"
    """What `n` counts, in the plural."""
    minimum: float | None = 0.0
    maximum: float | None = 1.0
    """`None` where the figure has no such bound."""
    target: float | None = None
    """The ideal value, where that is at neither end. A plan may then set a limit on each side of it, and versions
    are compared by their distance from it, so `better` is "lower"."""
    parameters: dict[str, float] = Field(default_factory=dict)
    """Constants of the estimator, such as a rate of false positives."""
    any_scale: bool = Field(default=False, exclude_if=lambda any_scale: not any_scale)
    """Whether its rows hold scores that need not lie from 0 to 1."""
    by_group: bool = True
    """Whether it is worked out for each subgroup too."""
    across: str | None = None
    """For a gap, the column whose groups are compared."""
    perturbed: Perturbed | None = Field(default=None, exclude_if=lambda perturbed: perturbed is None)
    bands: tuple[tuple[float, str], ...] = ()
    """Only in records of earlier releases, and shown nowhere: a publication's names for ranges of the value."""

    @model_serializer(mode="wrap")
    def _keep_open_ends(self, write: SerializerFunctionWrapHandler) -> Any:
        # A bundle leaves out what is `None`, and these would come back as 0 and 1.
        return write(self) | {end: None for end in ("minimum", "maximum") if getattr(self, end) is None}

    @property
    def audit(self) -> str:
        return self.name.partition(".")[0]

    @property
    def kind(self) -> str:
        """What is estimated, whatever the interval: the name of its first estimator."""
        return self.estimator.removesuffix(".v2")

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf if self.minimum is None else self.minimum, math.inf if self.maximum is None else self.maximum

    @property
    def ideal(self) -> float:
        return self.bounds[self.better == "higher"] if self.target is None else self.target

    def facing(self, limit: float) -> "Metric":
        """The metric as an absolute limit sees it: below a target higher is better, and above it lower."""
        if self.target is None:
            return self
        return self.model_copy(update={"better": "higher" if limit < self.target else "lower", "target": None})


Perturbed.model_rebuild()


class JudgeTask(Record):
    """One thing that a judge is asked to do. Being qualified for one says nothing about another."""

    name: str
    instructions: str
    """A digest of how it is asked. A qualification holds for these instructions alone."""


class Estimate(Record):
    """A value with its interval. What cannot be computed is `None`, with the reason."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int | None = None
    method: str | None = None
    reason: str | None = None
