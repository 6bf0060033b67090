"""Multilabel classification: a case may have any number of findings, each with its own score and threshold."""

from collections.abc import Iterator, Mapping
from typing import Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from evidence.records.column_names import match_column
from evidence.records.data_spec import Classes, DataSpec, Fraction, Label
from evidence.records.exhibits import Exhibit, Table
from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot
from evidence.tasks.base import CaseClass, Columns, Flags, Indexes, Output, Outputs, Task, part
from evidence.tasks.binary import FLAGS_EVERYBODY, FLAGS_NOBODY, constant_values, metrics_of, roc_curve
from evidence.tasks.mistakes import Mistake, wrong_calls


class MultilabelSpec(DataSpec):
    """A plan's `data` for the task `multilabel`."""

    task: Literal["multilabel"]
    label: str = Field(default="", exclude=True)
    labels: Classes
    """A column for each finding, with 1 where a case has it and 0 where it has not."""
    threshold: Fraction | dict[Label, Fraction] = 0.5

    @property
    def reference_columns(self) -> tuple[str, ...]:
        return self.labels

    @property
    def thresholds(self) -> dict[str, float]:
        if not isinstance(self.threshold, dict):
            return dict.fromkeys(self.labels, self.threshold)
        return {match_column(name, self.labels) or name: value for name, value in self.threshold.items()}

    @field_validator("label")
    @classmethod
    def _has_no_single_label(cls, _: str) -> str:
        raise ValueError("the task `multilabel` has a column for each finding. List them under `labels`.")

    @model_validator(mode="after")
    def _each_label_has_one_threshold(self) -> Self:
        if isinstance(self.threshold, dict) and (
            self.thresholds.keys() != set(self.labels) or len(self.threshold) != len(self.labels)
        ):
            raise ValueError(
                "`threshold` does not name the same findings as `labels`. Give one for each, or one for all."
            )
        return self


class Multilabel(Task[MultilabelSpec]):
    """A case has a row for each label, which is judged as a binary classifier's is."""

    Settings = MultilabelSpec
    OWN_KEYS = ("threshold",)
    METHOD = (
        "Each row of the plan's test data has a score for each finding, and is flagged for it when the score is at or "
        "above that finding's threshold. Each finding is judged alone, and none is averaged with another. Where the "
        "plan names a patient column, confidence intervals allow for one patient's rows being alike. The figures hold "
        "for patients like those in the test data, and take the labels as true: a finding that nobody looked for must "
        "not be recorded as absent."
    )

    def targets(self, columns: Columns) -> Flags:
        return np.column_stack([columns.flags(name, "1", ["0"]) for name in self.spec.labels])

    def outputs(self) -> list[Output]:
        return [Output(f"score_{name}", probability=True) for name in self.spec.labels]

    def slots(self, case: Slot, target: list[bool]) -> list[Slot]:
        return [part(case, name, truth=truth) for name, truth in zip(self.spec.labels, target, strict=True)]

    def observe(self, case: Slot, target: list[bool], prediction: Mapping[str, float]) -> Iterator[Observation]:
        thresholds = self.spec.thresholds
        for name, slot in zip(self.spec.labels, self.slots(case, target), strict=True):
            score = prediction[f"score_{name}"]
            yield slot.seen("flagged" if score >= thresholds[name] else "cleared", value=score)

    def unflagged(self, outputs: Outputs) -> Flags:
        return np.asarray(np.all([outputs[f"score_{name}"] < at for name, at in self.spec.thresholds.items()], axis=0))

    def metrics(self) -> list[Metric]:
        return [each for name in self.spec.labels for each in metrics_of(name)]

    def plots(self, targets: Flags, outputs: Outputs, cluster: Indexes) -> Iterator[Exhibit]:
        rows, thresholds = [], self.spec.thresholds
        for name, truth in zip(self.spec.labels, targets.T, strict=True):
            scores = outputs[f"score_{name}"]
            flagged = scores >= thresholds[name]
            counts = (truth & flagged, truth & ~flagged, ~truth & flagged, ~truth & ~flagged)
            rows.append((name, f"{thresholds[name]:g}", *(f"{each.sum():,}" for each in counts)))
            if truth.any() and not truth.all():
                yield roc_curve(truth, scores, thresholds[name], f"ROC curve: {name}")
        heads = ("Finding", "Threshold", "True positive", "False negative", "False positive", "True negative")
        yield Table(title="Decisions for each finding", columns=heads, rows=tuple(rows))

    def mistakes(self, targets: Flags, outputs: Outputs) -> Iterator[Mistake]:
        for name, truth in zip(self.spec.labels, targets.T, strict=True):
            yield from wrong_calls(truth, outputs[f"score_{name}"], self.spec.thresholds[name], label=name)

    def trivial_baselines(self, targets: Flags) -> dict[str, dict[str, float]]:
        """The constant models, and for each finding the models that are constant on it and else perfect."""
        constant = {name: constant_values(truth) for name, truth in zip(self.spec.labels, targets.T, strict=True)}

        def named(label: str, model: str) -> dict[str, float]:
            return {f"performance.{name}.{label}": value for name, value in constant[label][model].items()}

        models = {
            model: {name: value for label in constant for name, value in named(label, model).items()}
            for model in (FLAGS_NOBODY, FLAGS_EVERYBODY)
        }
        perfect = {each.name: each.ideal for each in self.metrics()}
        for label in constant:
            others = {name: value for name, value in perfect.items() if name.split(".", 2)[2] != label}
            models[f"a model that never flags `{label}`"] = others | named(label, FLAGS_NOBODY)
            models[f"a model that always flags `{label}`"] = others | named(label, FLAGS_EVERYBODY)
        return models

    def keeping(self, then: MultilabelSpec) -> MultilabelSpec:
        ours, theirs = self.spec.thresholds, then.thresholds
        kept = {name: theirs.get(match_column(name, theirs) or name, at) for name, at in ours.items()}
        return self.spec if kept == ours else self.spec.model_copy(update={"threshold": kept})

    def classes(self, targets: Flags) -> list[CaseClass]:
        return [CaseClass(f"With {name}", each, name) for name, each in zip(self.spec.labels, targets.T, strict=True)]

    def facts(self) -> dict[str, str]:
        return {"Findings and thresholds": ", ".join(f"{name} ({at:g})" for name, at in self.spec.thresholds.items())}
