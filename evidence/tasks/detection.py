"""Detection: a model marks places in each case, and is judged by the findings that it hits and its false marks."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from evidence.curves import CPM_RATES, froc
from evidence.records import Record, synthetic
from evidence.records.data_spec import Fraction, ThresholdSpec
from evidence.records.exhibits import Axis, Lines, Mark, Series
from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.records.synthetic import Draw, RowModel, SyntheticModel
from evidence.tasks.base import (
    TEST,
    Columns,
    Floats,
    Indexes,
    Output,
    Outputs,
    Targets,
    Task,
    condition_of,
    metric,
    part,
    share_of,
)
from evidence.tasks.mistakes import Mistake
from evidence.tasks.places import Frame, Marks, Places, assign

FINDING_LIMIT, MARK_LIMIT = 500, 5000
"""In one case."""

MARKS = "marks"
"""The one output: each case's `Marks`, or None where the model gave no result."""
_FINDINGS, _SCORES = "findings", "scores"
_NO_RESULT = "the file of predictions has no score for the case; one without a mark needs a row with a score of 0"


class Overlap(Record):
    """The rule that a mark's box hits a finding's if their intersection over union is at least `iou`."""

    iou: float = Field(ge=0.05, le=1)


class DetectionSpec(ThresholdSpec):
    """A plan's `data` for the task `detection`. `test` lists every case, with or without findings."""

    task: Literal["detection"]
    label: str = Field(default="", exclude=True)
    id: str
    findings: str
    """A table with a row for each finding: its case's id, and a point with a diameter or a box."""
    frame: Frame | None = None
    """That of the findings' millimetres, for a model that vigil runs on volumes."""
    hit: Literal["centre"] | Overlap = "centre"
    threshold: Fraction = 0.5
    threshold_range: tuple[Fraction, Fraction] | None = None
    most_false_positives: int = Field(default=20, ge=1, le=MARK_LIMIT)
    """How many false marks in one rare case the confidence intervals allow for."""

    @property
    def reference_columns(self) -> tuple[str, ...]:
        return ()

    @property
    def anchor(self) -> str:
        return self.id

    @field_validator("label")
    @classmethod
    def _has_no_label(cls, _: str) -> str:
        raise ValueError("the task `detection` has a table of findings in place of a label. Name it as `findings`.")

    @field_validator("hit", mode="before")
    @classmethod
    def _is_a_rule(cls, given: Any) -> Any:
        if isinstance(given, dict | Overlap):
            return Overlap.model_validate(given)
        if given not in ("centre", "center"):
            raise ValueError("this is not a rule for hits. Write `centre`, or an overlap such as `{iou: 0.3}`.")
        return "centre"


class Detection(Task[DetectionSpec]):
    """A case's target is its number of findings and their places. No place reaches the vault.

    It has a row with its count of false positives, one with its scores, and one for each finding.
    """

    Settings = DetectionSpec
    METHOD = (
        "Each case of the plan's test data has any number of findings, and of marks with a score. A mark is shown when "
        "its score is at or above the threshold. It counts for one finding at most, and marks are assigned so that "
        "the most findings are hit. A further mark on a finding is neither a hit nor a false positive. Cases without "
        "findings count toward false positives. A case with no result is missing, and is not taken to have no marks: "
        "it could hold any number, so no limit on false positives or the CPM passes while one is missing. Confidence "
        "intervals count a patient's findings and cases together, and that of the false positives comes from "
        "resampling patients. The figures hold for cases like those in the test data, and take the findings as "
        "complete: a mark on one that nobody listed counts as false."
    )

    @property
    def threshold(self) -> float:
        return self.spec.threshold

    @property
    def threshold_range(self) -> tuple[float, float]:
        return self.spec.allowed_thresholds

    def targets(self, columns: Columns) -> Targets:
        findings = columns.findings()
        return np.column_stack([list(map(len, findings)), np.fromiter(findings, object)])

    def outputs(self) -> list[Output]:
        return [Output("score", ("probability", "confidence"), probability=True)]

    def slots(self, case: Slot, target: tuple[int, Places]) -> list[Slot]:
        finding = part(case, _FINDINGS)
        numbered = ({"item": f"{case.item}/{n}", "probe": f"{finding.probe}/{n}"} for n in range(1, target[0] + 1))
        scores = part(case, _SCORES, target=(float(target[0]),))
        return [case, scores, *(finding.model_copy(update=each) for each in numbered)]

    def observe(self, case: Slot, target: tuple[int, Places], prediction: Mapping[str, Any]) -> list[Observation]:
        slots = self.slots(case, target)
        if prediction[MARKS] is None:
            return [slot.missing(_NO_RESULT) for slot in slots]
        return self.rows(slots, *self._scored(target[1], prediction[MARKS]))

    def rows(self, slots: list[Slot], found: Floats, false: Floats) -> list[Observation]:
        """Of one case, from the scores of its findings and of its false marks."""
        return [
            slots[0].seen(value=float((false >= self.threshold).sum())),
            slots[1].seen("scored", prediction=(*found.tolist(), *np.sort(false)[::-1].tolist())),
            *(
                slot.seen("hit" if at >= self.threshold else "missed")
                for slot, at in zip(slots[2:], found, strict=True)
            ),
        ]

    def metrics(self) -> list[Metric]:
        largest = {"largest": self.spec.most_false_positives}
        return [
            metric(
                "sensitivity",
                "Sensitivity",
                "The share of findings that a mark at or above the threshold hits.",
                better="higher",
                estimator="proportion.v2",
                conditions=(condition_of(_FINDINGS),),
                failures=("missed",),
                unit="findings",
            ),
            metric(
                "false_positives",
                "False positives per case",
                "The mean number of marks at or above the threshold that are on no finding, over all cases.",
                better="lower",
                estimator="error.mean_absolute",
                maximum=None,
                parameters=largest,
            ),
            metric(
                "cpm",
                "Competition performance metric (CPM)",
                "The mean sensitivity at 1/8, 1/4, 1/2, 1, 2, 4 and 8 false positives per case, at any threshold.",
                better="higher",
                estimator="detection.cpm",
                conditions=(condition_of(_SCORES),),
                unit="findings",
                parameters=largest,
            ),
        ]

    def plots(self, targets: Targets, outputs: Outputs, cluster: Indexes) -> Iterator[Lines]:
        if len(np.unique(cluster[targets[:, 0] > 0])) < SMALLEST_COUNT:
            return
        found, false = map(np.concatenate, zip(*map(self._scored, targets[:, 1], outputs[MARKS]), strict=True))
        _, rates, sensitivities = froc(found, false, len(targets))

        def point(rate: float, sensitivity: float) -> tuple[float, float]:
            step = SMALLEST_COUNT / len(found)
            return round(float(np.log2(rate)), 2), round(min(1.0, round(sensitivity / step) * step), 3)

        curve = tuple(map(point, CPM_RATES, np.interp(CPM_RATES, rates, sensitivities).tolist()))
        series = [Series(name="This version", points=curve)]
        if CPM_RATES[0] <= (rate := (false >= self.threshold).sum() / len(targets)) <= CPM_RATES[-1]:
            operating = point(rate, float((found >= self.threshold).mean()))
            series.append(Series(name=f"Threshold {self.threshold:g}", points=(operating,), draw="dots"))
        ticks = tuple(Mark(at=at, label=f"1/{2**-at}" if at < 0 else str(2**at)) for at in range(-3, 4))
        yield Lines(
            title="FROC curve",
            x=Axis(label="False positives per case", low=-3, high=3, ticks=ticks),
            y=Axis(label="Sensitivity", low=0, high=1),
            series=tuple(series),
            note=f"At the seven rates of the CPM, and rounded to {SMALLEST_COUNT} findings.",
        )

    def mistakes(self, targets: Targets, outputs: Mapping[str, Any]) -> Iterator[Mistake]:
        findings, marks = targets[:, 1], outputs[MARKS]
        scored = list(map(self._scored, findings, marks))
        missed = np.array([(found < self.threshold).sum() for found, _ in scored], np.float64)
        false = np.array([(others >= self.threshold).sum() for _, others in scored], np.float64)

        def words(case: int) -> str:
            return f"Findings missed: {missed[case]:g} of {len(findings[case])}. False marks: {false[case]:g}."

        def places(case: int) -> tuple[Places, ...]:
            return findings[case], marks[case].places.take(np.flatnonzero(marks[case].scores >= self.threshold))

        yield Mistake("Missed findings", missed > 0, missed, words, places=places)
        yield Mistake("False marks", false > 0, false, words, places=places)

    def trivial_baselines(self, targets: Targets) -> dict[str, dict[str, float]]:
        names = [each.name for each in self.metrics()]
        models = {"a model that marks nothing": (0, 0, 0), "a model that marks every place": (1, MARK_LIMIT, 0)}
        return {model: dict(zip(names, values, strict=True)) for model, values in models.items()}

    def synthetic_models(self) -> list[RowModel]:
        return [
            SyntheticModel("some cases much noisier than others (a geometric count of marks)", (1, 0, 1000), _counts),
            SyntheticModel("a usual FROC curve, with a case's findings equally hard", (0, -12, 12), _scores, "cases"),
        ]

    def objection(self, targets: Targets, outputs: Outputs) -> str | None:
        def centres(places: Places) -> list[list[float]]:
            return sorted(places.centres.round(6).tolist())

        cases = [(places, marks) for places, marks in zip(targets[:, 1], outputs[MARKS], strict=True) if marks]
        if cases and (theirs := cases[0][1].places.axes) != (ours := cases[0][0].axes):
            return f"the marks have {theirs} axes, and the findings have {ours}"
        copied = all(centres(places) == centres(marks.places) for places, marks in cases)
        return "these are the findings themselves" if copied and any(len(places) for places, _ in cases) else None

    def outcomes(self, targets: Targets) -> dict[str, str]:
        """Figures count findings and not the cases without any, so it is enough not to print a small number."""
        found = targets[:, 0].astype(int)
        return {"With a finding": share_of(found > 0), "Findings in all": f"{found.sum():,}"}

    def facts(self) -> dict[str, str]:
        hit = self.spec.hit
        rule = f"intersection over union of {hit.iou:g} or more" if isinstance(hit, Overlap) else None
        return {"A mark hits by": rule or "its centre lying within the finding"}

    def caveats(self) -> tuple[str, ...]:
        most = self.spec.most_false_positives
        return (
            f"The intervals allow for rare cases with up to {most} false marks that the test set missed, but no more.",
        )

    def _scored(self, findings: Places, marks: Marks) -> tuple[Floats, Floats]:
        if isinstance(hit := self.spec.hit, Overlap):
            return assign(findings.overlaps(marks.places) >= hit.iou - 1e-12, marks.scores)
        return assign(findings.hold_centres(marks.places), marks.scores)


def _counts(draw: Draw, mean: float) -> synthetic.Columns:
    from scipy.special import log_ndtr  # slow to import, and only the power analysis needs it

    if draw.condition[0] != TEST:
        return {}
    return {"value": np.floor(-log_ndtr(-draw.normal) / np.log1p(1 / max(mean, 1e-9)))}


def _scores(draw: Draw, difficulty: float) -> synthetic.Columns:
    """Each mark is placed by the false positives per case that it takes to show it, which is log-normal for a hit."""
    from scipy.special import ndtr

    if draw.condition[0] != condition_of(_SCORES):
        return {}
    hits = (1 / (1 + np.exp(difficulty + 3 * draw.normal))).tolist()
    false = (1 / (1 + np.arange(CPM_RATES[-1]) + 2 * ndtr(-np.abs(draw.normal))[:, None])).tolist()
    cases = zip(hits, draw.target[:, 0].astype(int).tolist(), false, strict=True)
    return {"prediction": np.fromiter(([hit] * findings + others for hit, findings, others in cases), object)}
