"""Metrics as data: which rows, and which estimator. A bundle carries them, so any verdict can be recomputed."""

from typing import Literal

from evidence.records import Record

Estimator = Literal[
    "proportion", "auroc", "brier", "ece", "sps.fgsm", "sps.membership", "sps.calibration", "sps.boundary", "sps.score"
]


class Given(Record):
    """Narrows a proportion to the items that had one of these outcomes under this condition."""

    condition: str
    outcomes: tuple[str, ...]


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
    estimator: Estimator
    conditions: tuple[str, ...]
    truth: bool | None = None
    """Keeps only the rows with this true class."""
    failures: tuple[str, ...] = ()
    """The outcomes that fail an item. With none, an item fails when its true class is negative."""
    given: Given | None = None
    unit: str = "items"
    """What `n` counts, in the plural."""
    maximum: float = 1.0
    bands: tuple[tuple[float, str], ...] = ()
    """Published names for ranges of the value, as (lowest value, name), from the top down."""

    @property
    def audit(self) -> str:
        return self.name.partition(".")[0]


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
