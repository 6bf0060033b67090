"""Multiclass classification: each case belongs to exactly one of several classes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from evidence.records.data_spec import Classes, DataSpec
from evidence.records.exhibits import Exhibit, Table
from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot
from evidence.records.synthetic import Columns as Simulated
from evidence.records.synthetic import Draw, RowModel, SyntheticModel
from evidence.tasks.base import TEST, CaseClass, Columns, Floats, Indexes, Output, Outputs, Task, metric, part
from evidence.tasks.binary import metrics_of, roc_curve
from evidence.tasks.mistakes import Mistake

CORRECT, WRONG = "correct", "wrong"
_FOR_EACH_CLASS = {
    "sensitivity": "Of the cases of this class, the share that are given it.",
    "specificity": "Of the cases of other classes, the share that are not given this one.",
    "ppv": "Of the cases given this class, the share that belong to it.",
    "auroc": "How often a case of this class scores higher for it than another case does. Without scores, the mean of "
    "sensitivity and specificity.",
}
_TIED = -1
_WIDEST_MATRIX = 10
"""Classes. A page has no room for more columns."""


class MulticlassSpec(DataSpec):
    """A plan's `data` for the task `multiclass`."""

    task: Literal["multiclass"]
    classes: Classes


class Multiclass(Task[MulticlassSpec]):
    """A case has one row for the class that was chosen, and one for each class against all the others."""

    Settings = MulticlassSpec
    METHOD = (
        "Each row of the plan's test data has one predicted class: the one that the model names, or "
        "else the one with the highest score. Each class is also judged alone, against all the others. Its AUROC is "
        "that of its score or, where no scores were given, that of the bare decision. Where the plan names a patient "
        "column, confidence intervals allow for one patient's rows being alike. The figures hold for patients like "
        "those in the test data, and take the labels as true."
    )

    def targets(self, columns: Columns) -> Indexes:
        return columns.classes(self.spec.label, self.spec.classes)

    def outputs(self) -> list[Output]:
        return [Output(f"score_{name}", probability=True) for name in self.spec.classes]

    def outputs_in(self, has_column: Callable[[str], bool]) -> list[Output]:
        """A file may give the decision beside the scores, as a model need not choose its likeliest class."""
        chosen = Output("prediction", ("predicted", "pred", "y_pred"), classes=self.spec.classes)
        if not any(has_column(output.name) for output in self.outputs()):
            return [chosen]
        return [*self.outputs(), chosen] if any(map(has_column, chosen.names)) else self.outputs()

    def slots(self, case: Slot, target: int) -> list[Slot]:
        each = (part(case, name, truth=index == target) for index, name in enumerate(self.spec.classes))
        return [case.model_copy(update={"target": (float(target),)}), *each]

    def observe(self, case: Slot, target: int, prediction: Mapping[str, float]) -> list[Observation]:
        whole, *each = slots = self.slots(case, target)
        outputs = {name: np.array([value]) for name, value in prediction.items()}
        if (chosen := int(self._chosen(outputs)[0])) == _TIED:
            return [slot.missing("two classes tie for the highest score, and no prediction is named") for slot in slots]
        return [
            whole.seen(self._outcome(target, chosen), value=float(chosen == target), prediction=(float(chosen),)),
            *(
                slot.seen("flagged" if index == chosen else "cleared", value=score)
                for index, (slot, score) in enumerate(zip(each, self._scores(outputs)[0].tolist(), strict=True))
            ),
        ]

    def outputs_of(self, rows: Sequence[Observation], target: int) -> dict[str, float | None]:
        return {"prediction": rows[0].prediction[0]} | super().outputs_of(rows[1:], target)

    def metrics(self) -> list[Metric]:
        each = (found for name in self.spec.classes for found in metrics_of(name, _FOR_EACH_CLASS))
        reworded = (found.model_copy(update={"meaning": _FOR_EACH_CLASS[found.name.split(".")[1]]}) for found in each)
        return [*self._overall_metrics(), *reworded]

    def plots(self, targets: Indexes, outputs: Outputs, cluster: Indexes) -> Iterator[Exhibit]:
        chosen, scores = self._chosen(outputs), self._scores(outputs)
        yield self._confusion(self._matrix(targets, chosen))
        for index, name in enumerate(self.spec.classes):
            if f"score_{name}" in outputs and 0 < (truth := targets == index).sum() < len(truth):
                yield roc_curve(truth, scores[:, index], title=f"ROC curve: {name}")

    def mistakes(self, targets: Indexes, outputs: Outputs) -> Iterator[Mistake]:
        names, chosen = self.spec.classes, self._chosen(outputs)
        own = self._scores(outputs)[np.arange(len(targets)), targets]

        def words(case: int) -> str:
            scored = f"score_{names[0]}" in outputs
            return f"Taken for {names[chosen[case]]}." + f" Its true class scored {own[case]:.3g}." * scored

        for index, name in enumerate(names):
            size = self._distance(targets, chosen) - own
            yield Mistake(f"Missed: {name}", (targets == index) & (chosen != index), size, words)

    def trivial_baselines(self, targets: Indexes) -> dict[str, dict[str, float]]:
        """The second kind is perfect but for one class, which an average hides if that class is rare."""
        by_size, found = np.argsort(-np.bincount(targets), kind="stable"), {}
        for index, name in enumerate(self.spec.classes):
            instead = by_size[int(by_size[0] == index)]
            found[f"a constant model that always answers `{name}`"] = np.full_like(targets, index)
            found[f"a model that never answers `{name}`"] = np.where(targets == index, instead, targets)
        return {
            model: {f"performance.{name}": value for name, value in self._values(self._matrix(targets, chosen)).items()}
            for model, chosen in found.items()
        }

    def synthetic_models(self) -> list[RowModel]:
        def rows(draw: Draw, rate: Any) -> Simulated:
            right = draw.uniform >= rate
            return {"outcome": np.where(right, CORRECT, WRONG), "value": right * 1.0}

        return [of_whole_cases(SyntheticModel("a model as often right in each class", (0.2, 1, 0), rows))]

    def classes(self, targets: Indexes) -> list[CaseClass]:
        return [CaseClass(f"Class {name}", targets == index, name) for index, name in enumerate(self.spec.classes)]

    def facts(self) -> dict[str, str]:
        return {"Classes": f"{self.spec.label}: {', '.join(self.spec.classes)}"}

    def _overall_metrics(self) -> list[Metric]:
        wrong = {self._outcome(true, chosen) for true, chosen in np.ndindex(*[len(self.spec.classes)] * 2)} - {CORRECT}
        return [
            metric(
                "accuracy",
                "Accuracy",
                "The share of cases given their true class. A rare class hardly moves it.",
                better="higher",
                estimator="proportion.v2",
                failures=tuple(sorted(wrong)),
            ),
            metric(
                "balanced_accuracy",
                "Balanced accuracy",
                "The mean of the classes' sensitivities, in which a rare class weighs as much as a common one.",
                better="higher",
                estimator="classes.balanced_accuracy",
                parameters={"classes": len(self.spec.classes)},
            ),
        ]

    def _outcome(self, true: int, chosen: int) -> str:
        return CORRECT if chosen == true else WRONG

    def _values(self, matrix: Floats) -> dict[str, float]:
        """The metrics of a model that gives bare decisions. One that it lacks is left out."""
        hits, cases, calls, total = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0), matrix.sum()
        sensitivity, specificity = hits / cases, 1 - (calls - hits) / (total - cases)
        values = {"accuracy": hits.sum() / total, "balanced_accuracy": sensitivity.mean()}
        for index, name in enumerate(self.spec.classes):
            values[f"sensitivity.{name}"], values[f"specificity.{name}"] = sensitivity[index], specificity[index]
            values[f"auroc.{name}"] = (sensitivity[index] + specificity[index]) / 2
            if calls[index]:
                values[f"ppv.{name}"] = hits[index] / calls[index]
        return {name: float(value) for name, value in values.items()}

    def _scores(self, outputs: Outputs) -> Floats:
        """A column for each class. A bare decision scores 1 for its class, and 0 for the others."""
        if set(outputs) == {"prediction"}:
            return np.eye(len(self.spec.classes))[outputs["prediction"].astype(np.intp)]
        return np.column_stack([outputs[f"score_{name}"] for name in self.spec.classes])

    def _chosen(self, outputs: Outputs) -> Indexes:
        if "prediction" in outputs:
            return outputs["prediction"].astype(np.intp)
        scores = self._scores(outputs)
        highest = scores == scores.max(axis=1, keepdims=True)
        return np.where(highest.sum(axis=1) == 1, highest.argmax(axis=1), _TIED)

    def _distance(self, targets: Indexes, chosen: Indexes) -> Indexes:
        """How far each choice is from the true class."""
        return np.asarray(targets != chosen, np.intp)

    def _matrix(self, targets: Indexes, chosen: Indexes) -> Floats:
        """The confusion matrix, with a row for each true class."""
        size = len(self.spec.classes)
        return np.bincount(targets * size + chosen, minlength=size**2).reshape(size, size).astype(float)

    def _confusion(self, matrix: Floats) -> Table:
        names, title = self.spec.classes, "Confusion matrix"
        if len(names) <= _WIDEST_MATRIX:
            rows = tuple((name, *(f"{n:,.0f}" for n in row)) for name, row in zip(names, matrix, strict=True))
            return Table(title=title, columns=("True class", *names), rows=rows, note="Columns are predicted classes.")
        rows = tuple(
            (name, ", ".join(f"{names[other]} ({row[other]:,.0f})" for other in np.argsort(-row) if row[other]))
            for name, row in zip(names, matrix, strict=True)
        )
        return Table(title=title, columns=("True class", "Predicted classes"), rows=rows)


def of_whole_cases(model: RowModel) -> RowModel:
    """The model, leaving the rows of single classes to those of a binary classifier."""
    return replace(model, rows=lambda draw, by: model.rows(draw, by) if draw.condition[0] == TEST else {})
