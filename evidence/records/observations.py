"""The one long table that every audit fills."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from evidence.records import Record

ADDED_SINCE = "the plan has added it since"
"""Why a baseline behind an endpoint lacks a row that the candidate has."""
UNPAIRED = "the two versions have no probe in common"
"""Why a comparison has no estimate."""
UNDECIDED = "left undecided"
"""The outcome of a reply that arrived, but that nothing could settle. A proportion bounds it like a missing row."""
UNUSABLE = "the model's answer was not"
"""Begins the reason of a case for which a model gave no usable number."""
MEMBERSHIP = "membership"
"""Begins the conditions under which a row's `truth` says whether it is of the training data."""
BOTH_TABLES = "training and test rows"
"""The unit of the metrics that read those."""


class Slot(Record):
    """One planned row: an item asked under a condition."""

    item: str
    """The source item. However many rows it has, it counts once in a rate."""
    cluster: str
    """Items that are not independent, such as one patient's visits, share a cluster."""
    condition: str
    attempt: int = 0
    probe: str
    """A digest of what is asked and how it is marked, unique in its exam. Versions are paired on it."""
    tags: dict[str, str] = Field(default_factory=dict)
    """Labels to break results down by. They reach the vault, so never free text from an item."""
    truth: bool | None = None
    """The true class, where there are two."""
    target: tuple[float, ...] = ()
    """The reference standard as a vector, such as a grade, or an event and its time."""

    @property
    def is_of_training(self) -> bool:
        return self.condition.startswith(MEMBERSHIP) and bool(self.truth)

    def seen(
        self,
        outcome: str | None = None,
        *,
        value: float | None = None,
        prediction: tuple[float, ...] = (),
        transcript: str | None = None,
    ) -> "Observation":
        return Observation(
            **self._planned(), status="ok", outcome=outcome, value=value, prediction=prediction, transcript=transcript
        )

    def missing(self, reason: str, *, transcript: str | None = None) -> "Observation":
        return Observation(**self._planned(), status="missing", reason=reason, transcript=transcript)

    def _planned(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Slot.model_fields}


class Observation(Slot):
    """What happened in a slot."""

    status: Literal["ok", "missing"]
    reason: str | None = None
    """Why it is missing, in vigil's words and never the model's."""
    outcome: str | None = None
    value: float | None = None
    prediction: tuple[float, ...] = ()
    """The model's output as a vector, such as a score for each class. Never a mask or an image."""
    transcript: str | None = None
    """The digest of the exchange behind it."""
    sums: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    """Where one row stands for many predictions in production: all that its estimator needs of them."""
    people: int | None = None
    """How many patients such a row's subgroup has."""

    @model_validator(mode="after")
    def _result_matches_status(self) -> Self:
        # A failed call that carried a result would be counted as evidence.
        has_result = self.outcome is not None or self.value is not None or bool(self.prediction)
        if (self.status == "ok") != has_result or (self.status == "missing") != bool(self.reason):
            raise ValueError(
                "an 'ok' row has an outcome, a value or a prediction; a 'missing' row has a reason instead"
            )
        return self
