"""Segmentation: a mask for each case, judged structure by structure against a reference mask."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, model_validator

from evidence.errors import InputError
from evidence.records.data_spec import CLASS_LIMIT, DataSpec, Label, distinct_classes
from evidence.records.exhibits import Axis, Exhibit, Lines, Series, Table
from evidence.records.labels import label_key
from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.records.synthetic import Draw, RowModel, SyntheticModel
from evidence.tasks.base import (
    CaseClass,
    Columns,
    Flags,
    Floats,
    Indexes,
    Output,
    Outputs,
    Task,
    condition_of,
    metric,
    part,
    rounded_up,
)
from evidence.tasks.masks import Mask, on_one_grid
from evidence.tasks.mistakes import Mistake
from evidence.tasks.overlap import agreement

Millimetres = Annotated[float, Field(gt=0, le=10_000)]
_CURVES = 3
"""To a plot."""


def _one_value_each(classes: dict[str, int]) -> dict[str, int]:
    distinct_classes(tuple(classes))
    if len(set(classes.values())) < len(classes):
        raise ValueError("two of these have the same value. Give each structure its own.")
    if 0 in classes.values():
        raise ValueError("0 is the background, which is not scored. List only the structures.")
    return classes


class SegmentationSpec(DataSpec):
    """A plan's `data` for the task `segmentation`. `label` is the column of reference masks."""

    task: Literal["segmentation"]
    id: str
    classes: Annotated[
        dict[Label, Annotated[int, Field(ge=0)]],
        Field(min_length=1, max_length=CLASS_LIMIT),
        AfterValidator(_one_value_each),
    ]
    """Each structure's value in a mask."""
    tolerance: Millimetres | dict[Label, Millimetres] | None = None
    """How far apart two surfaces may be and still agree, for `surface_dice`."""
    spacing: Annotated[tuple[Millimetres, ...], Field(min_length=2, max_length=3)] | None = None
    """Along each axis of the masks whose files do not say."""
    largest_distance: Millimetres | None = None
    """What an empty outline counts as in `hd95`, and the most that any does. By default, the longest diagonal."""

    @property
    def names_files(self) -> bool:
        return True

    @property
    def tolerances(self) -> dict[str, float]:
        if isinstance(self.tolerance, dict):
            return self.tolerance
        return dict.fromkeys(self.classes, self.tolerance) if self.tolerance else {}

    @model_validator(mode="after")
    def _tolerances_fit(self) -> Self:
        if isinstance(self.tolerance, dict) and self.tolerance.keys() != self.classes.keys():
            raise ValueError(
                "`tolerance` does not name the same structures as `classes`. Give one each, or one for all."
            )
        if self.largest_distance and self.largest_distance <= max(self.tolerances.values(), default=0):
            raise ValueError(
                "`largest_distance` is within `tolerance`. Give a distance that means an outright failure."
            )
        return self


class Segmentation(Task[SegmentationSpec]):
    """A case's target is the share of its grid that each structure fills, and then the grid's diagonal.

    Its outputs are what `score` makes of a predicted mask, so that no mask is held longer than it takes to score it.
    """

    Settings = SegmentationSpec
    METHOD = (
        "Each case has a reference mask and a predicted one on the same grid, which is not resampled. Each structure "
        "is judged alone. A surface is the voxels of a structure that have a face on its outside, and distances are "
        "between their centres, in millimetres, as in MONAI.\n\n"
        "Dice, surface Dice and HD95 are means over the cases in which either mask has the structure. If only one "
        "has, the case counts at its worst: 0, 0 and the plan's largest distance. If neither has, it earns nothing in "
        "those means, and counts towards specificity. A case without a predicted mask is missing. Where the plan names "
        "a patient column, confidence intervals allow for one patient's cases being alike. The figures hold for "
        "patients and scanners like those in the test data, and take the reference masks as true."
    )

    def targets(self, columns: Columns) -> Floats:
        return columns.masks(self.spec.label, self._described)

    def outputs(self) -> list[Output]:
        return [Output("prediction", mask=True)]

    @property
    def scores(self) -> list[str]:
        """The names of what `score` gives."""
        return [f"{key}.{name}" for name in self.spec.classes for key in ("dice", "surface_dice", "hd95", "outlined")]

    def score(self, reference: Mask, predicted: Mask | NDArray[Any]) -> dict[str, float]:
        """One case's outputs. A bare array is laid out as the reference is. `InputError` says why it has none."""
        if not isinstance(predicted, Mask):
            if predicted.shape != reference.shape:
                raise InputError("the mask", "its size is not the reference mask's", "Give one class for each voxel.")
            predicted = Mask(predicted, reference.spacing, reference.affine)
        in_ours, in_theirs = self._values_in(reference), self._values_in(predicted)
        ours, theirs = on_one_grid(self._spaced(reference), predicted)
        # A picture that is stored as a volume of one slice has an outline, and not two faces.
        flat = tuple(axis for axis, side in enumerate(ours.shape) if side == 1 and not reference.cropped)[:1]
        steps, scores = np.delete(ours.steps, flat, axis=1), []
        for name in self.spec.classes:
            true, found = ours.of(*in_ours[name]).squeeze(flat), theirs.of(*in_theirs[name]).squeeze(flat)
            scores += [*agreement(true, found, steps, self.spec.tolerances.get(name, 0), self._far), float(found.any())]
        return dict(zip(self.scores, scores, strict=True))

    def outline(self, mask: Mask, name: str, grid: Mask) -> Flags:
        """Where a mask has one structure, laid out as `grid` is."""
        return on_one_grid(grid, mask)[1].of(*self._values_in(mask)[name])

    def slots(self, case: Slot, target: list[float]) -> list[Slot]:
        return [
            part(case, f"{figure}.{name}", truth=share > 0)
            for name, share in zip(self.spec.classes, target, strict=False)
            for figure in self._figures
        ]

    def observe(self, case: Slot, target: list[float], prediction: Mapping[str, float]) -> Iterator[Observation]:
        keys = [(figure, name) for name in self.spec.classes for figure in self._figures]
        for (figure, name), slot in zip(keys, self.slots(case, target), strict=True):
            value = prediction[f"{figure}.{name}"]
            if slot.truth:
                yield slot.seen("found" if prediction[f"dice.{name}"] else "missed", value=value)
            else:
                yield slot.seen("spurious", value=value) if prediction[f"outlined.{name}"] else slot.seen("absent")

    def metrics(self) -> list[Metric]:
        return [each for name in self.spec.classes for each in self._metrics_of(name)]

    def plots(self, targets: Floats, outputs: Outputs, cluster: Indexes) -> Iterator[Exhibit]:
        rows, curves, levels = [], [], np.linspace(0, 1, 21).round(2)
        for name, there in zip(self.spec.classes, targets.T > 0, strict=False):
            dice, outlined = outputs[f"dice.{name}"], outputs[f"outlined.{name}"] > 0
            kinds = (dice > 0, there & outlined & (dice == 0), there & ~outlined, ~there & outlined, ~there & ~outlined)
            rows.append((name, *(f"{each.sum():,}" for each in kinds)))
            if len(set(cluster[counted := there | outlined].tolist())) >= SMALLEST_COUNT:
                shares = (dice[counted] <= levels[:, None]).mean(axis=1).round(3)
                curves.append(Series(name=name, points=tuple(zip(levels.tolist(), shares.tolist(), strict=True))))
        for start, end in pairwise(range(0, len(curves) + _CURVES, _CURVES)):
            yield Lines(
                title="The spread of Dice",
                x=Axis(label="Dice", low=0, high=1),
                y=Axis(label="Share of cases at or below", low=0, high=1),
                series=tuple(curves[start:end]),
                note="In steps of 0.05. The height at 0 is the share of outright failures.",
            )
        heads = ("Masks overlap", "Masks do not overlap", "Only the prediction is empty", "Only the reference is empty")
        yield Table(
            title="Empty and missed outlines",
            columns=("Structure", *heads, "Both are empty"),
            rows=tuple(rows),
            note=f"Of the {len(targets):,} cases that have a predicted mask.",
        )

    def mistakes(self, targets: Floats, outputs: Outputs) -> Iterator[Mistake]:
        def words(name: str, there: Flags, case: int) -> str:
            if not (there[case] and outputs[f"outlined.{name}"][case]):
                return "Only the prediction is empty." if there[case] else "Only the reference is empty."
            return f"Dice {outputs[f'dice.{name}'][case]:.3f}, HD95 {outputs[f'hd95.{name}'][case]:.3g} mm."

        for name, there in zip(self.spec.classes, targets.T > 0, strict=False):
            dice, either = outputs[f"dice.{name}"], there | (outputs[f"outlined.{name}"] > 0)
            yield Mistake(
                f"Outlines that differ: {name}", either & (dice < 1), -dice, partial(words, name, there), name
            )

    def trivial_baselines(self, targets: Floats) -> dict[str, dict[str, float]]:
        """Empty masks, full ones, and for each structure a model that leaves it out and is else perfect."""
        perfect = {each.name: each.ideal for each in self.metrics()}
        nothing = {"dice": 0.0, "surface_dice": 0.0, "hd95": self._far, "missed": 1.0, "specificity": 1.0}
        models: dict[str, dict[str, float]] = {"a model that outlines nothing": {}}
        for name, share in zip(self.spec.classes, targets.T, strict=False):
            everything = {"dice": float((2 * share / (1 + share)).mean()), "missed": 0.0, "specificity": 0.0}
            empty, full = ({f"performance.{key}.{name}": each[key] for key in each} for each in (nothing, everything))
            models["a model that outlines nothing"] |= empty
            models.setdefault("a model that outlines everything", {}).update(full)
            if len(self.spec.classes) > 1:
                models[f"a model that never outlines `{name}`"] = perfect | empty
        return models

    def synthetic_models(self) -> list[RowModel]:
        def rows(draw: Draw, level: Any) -> dict[str, Floats]:
            error = np.exp(0.7 * draw.normal - level)
            is_distance = np.char.startswith(draw.condition, condition_of("hd95."))
            value = np.where(is_distance, np.minimum(10 * error, self._far), 1 / (1 + error))
            return {"value": np.where(draw.truth, value, np.nan)}

        words = "errors of outline that are log-normal, two in three of them within twice or half the median"
        return [SyntheticModel(words, (1.7, -9, 9), rows)]

    def completed(self, targets: Callable[[], Floats]) -> SegmentationSpec:
        *shares, diagonals = targets().T
        if unseen := [name for name, share in zip(self.spec.classes, shares, strict=True) if not share.any()]:
            remedy = "Check its value, or bring cases that have it."
            raise InputError("the plan's `data.classes`", f"no reference mask has `{unseen[0]}`", remedy)
        longest = rounded_up(max([float(diagonals.max()), *(2 * each for each in self.spec.tolerances.values())]))
        return self.spec.model_copy(update={"largest_distance": self.spec.largest_distance or min(longest, 10_000)})

    def changed_key(self, then: SegmentationSpec, labels: object) -> str | None:
        is_moved = any(then.classes.get(name, value) != value for name, value in self.spec.classes.items())
        return "classes" if is_moved else None

    def classes(self, targets: Floats) -> list[CaseClass]:
        return [CaseClass(f"With {name}", targets[:, n] > 0, name) for n, name in enumerate(self.spec.classes)]

    def facts(self) -> dict[str, str]:
        found = {"Structures": ", ".join(f"{name} (value {value})" for name, value in self.spec.classes.items())}
        if self.spec.spacing:
            found["Spacing, where a file has none"] = f"{' by '.join(f'{side:g}' for side in self.spec.spacing)} mm"
        return found

    def caveats(self) -> tuple[str, ...]:
        return (f"In HD95 an empty mask counts as {self._far:g} mm, and no case counts as more.",)

    @property
    def _figures(self) -> tuple[str, ...]:
        return ("dice", "surface_dice", "hd95") if self.spec.tolerance else ("dice", "hd95")

    @property
    def _far(self) -> float:
        return self.spec.largest_distance or 10_000

    def _metrics_of(self, name: str) -> Iterator[Metric]:
        def mean(figure: str, title: str, meaning: str, **how: object) -> Metric:
            how = {"better": "higher", "estimator": "mean.where_present", **how}
            key = f"{figure}.{name}"
            return metric(key, f"{title}: {name}", meaning, conditions=(condition_of(key),), **how)

        yield mean("dice", "Dice", "The overlap of the two masks, over the mean of their volumes.")
        if tolerance := self.spec.tolerances.get(name):
            meaning = f"The share of both surfaces that lies within {tolerance:g} mm of the other."
            yield mean("surface_dice", "Surface Dice", meaning)
        meaning = (
            "The 95th percentile of the distances from one surface to the other, in whichever direction it is larger. "
            f"An empty mask counts as {self._far:g} mm, and no case as more."
        )
        yield mean("hd95", "HD95 in mm", meaning, better="lower", maximum=self._far)
        share = partial(metric, estimator="proportion.v2", conditions=(condition_of(f"dice.{name}"),))
        meaning = "Of the cases that have it, the share whose prediction is empty or does not overlap it."
        yield share(f"missed.{name}", f"Miss rate: {name}", meaning, better="lower", truth=True, failures=("missed",))
        meaning = "Of the cases that lack it, the share whose prediction is empty too."
        how: dict[str, object] = {"better": "higher", "truth": False, "failures": ("spurious",)}
        yield share(f"specificity.{name}", f"Specificity: {name}", meaning, **how)

    def _described(self, reference: Mask) -> list[float]:
        structures = (reference.of(*values) for values in self._values_in(reference).values())
        diagonal = float(np.linalg.norm(self._spaced(reference).steps * reference.shape))
        shares = (np.count_nonzero(each) / each.size for each in structures)
        return [*shares, diagonal]

    def _spaced(self, reference: Mask) -> Mask:
        if reference.spacing or reference.affine is not None:
            return reference
        if len(self.spec.spacing or ()) != (axes := len(reference.shape)):
            remedy = f"Give the millimetres along its {axes} axes as `data.spacing`, such as {[0.5] * axes}."
            raise InputError("the mask", "the file does not say how large its pixels are", remedy)
        return replace(reference, spacing=self.spec.spacing)

    def _values_in(self, mask: Mask) -> dict[str, list[int]]:
        """Each structure's. DICOM SEG numbers its segments afresh in each file, so their labels overrule the plan."""
        stated = {name: [value] for name, value in self.spec.classes.items()}
        labelled = {
            name: [n for n, label in mask.labels.items() if label_key(label) == label_key(name)] for name in stated
        }
        found = stated if all(labelled[name] in ([], stated[name]) for name in stated) else labelled
        if unlisted := mask.present().difference(*found.values()):
            remedy = "List that structure under the plan's `classes`, or save it as 0, which is the background."
            if any(value % 1 for value in unlisted):
                remedy = "Save each voxel's class as a whole number, not a probability, with 0 for the background."
            cause = f"the mask has the {'segment' if mask.labels else 'value'} {max(unlisted):g}, which `classes` lacks"
            raise InputError("the mask", cause, "Label each segment with its class." if mask.labels else remedy)
        return found
