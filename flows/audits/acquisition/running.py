"""Putting each perturbed case to the model, one at a time, and scoring its answer."""

import math
import zlib
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evidence.data.scans import Scan
from evidence.data.scans.model import Prediction
from evidence.errors import InputError
from evidence.records import digest
from evidence.records.observations import UNUSABLE, Observation
from evidence.tasks.base import Outputs
from evidence.tasks.detection import Detection
from evidence.tasks.masks import on_one_grid
from evidence.tasks.segmentation import Segmentation
from flows.audits.acquisition.exam import AcquisitionExam, Arm
from flows.audits.acquisition.images import Rotation
from flows.audits.acquisition.metrics import ANSWERED, REFUSED
from flows.audits.acquisition.settings import FAULTS, SHORTCUTS
from flows.audits.base import Observations, ScanContext

_NO_ANSWER = f"{UNUSABLE} usable for the clean case"
_NOT_SHOWN = "the model refused a `{}` input, which shows nothing of shortcuts; the plan can turn that check off"
_REFUSED = (
    "The model gave no answer for some of these inputs, which counts as refusing them: {}. In use, that must be shown "
    "as a refusal, and never be read as a normal result."
)


@dataclass(frozen=True)
class _Question:
    row: int
    arm: Arm
    rotation: Rotation | None


def observations(exam: AcquisitionExam, context: ScanContext) -> Iterator[Observations]:
    others = _other_patients(exam)
    # Where the task is to find a place, another patient's anatomy would be found in much the same one.
    is_covered = exam.settings.hidden and not isinstance(exam.task, Segmentation | Detection)
    scorer = _Scorer(exam, context.threshold, context.target.predict(exam.test.columns))
    yield Observations([row for case in range(len(exam.cases)) for row in exam.clean.rows(scorer.clean(case))])
    asked: deque[_Question] = deque()

    def scans() -> Iterator[Scan]:
        for row, file in enumerate(exam.test.inputs):
            scan, cover = file.scan(), exam.test.inputs[others[row]].scan() if is_covered else None
            for arm, perturbed in zip(exam.arms, _perturbed(exam, scan, cover, digest(file.hashes)), strict=True):
                asked.append(_Question(row, arm, Rotation.of(scan, arm.severity) if arm.kind == "rotation" else None))
                yield perturbed

    rows: list[Observation] = []
    for prediction in context.target.run(scans()):
        question = asked.popleft()
        rows += scorer.perturbed(question, prediction)
        if question.arm is exam.arms[-1]:
            yield Observations(rows)
            rows = []
    if scorer.refused:
        yield Observations((), caveats=[_REFUSED.format(", ".join(f"`{kind}`" for kind in scorer.refused))])


def _other_patients(exam: AcquisitionExam) -> list[int]:
    """For each case, one of the next patient in a random order."""
    cluster = np.unique([case.cluster for case in exam.cases], return_inverse=True)[1]
    order = np.random.default_rng(exam.seed).permutation(np.unique(cluster, return_index=True)[1])
    following = dict(zip(cluster[order].tolist(), np.roll(order, -1).tolist(), strict=True))
    return [following[each] for each in cluster.tolist()]


def _perturbed(exam: AcquisitionExam, scan: Scan, cover: Scan | None, file: str) -> Iterator[Scan]:
    """The scan under each arm. A kind's severities share their random numbers, so that its curve is smooth."""
    subject = exam.settings.subject(scan, cover)
    for arm in exam.arms:
        random = np.random.default_rng([exam.seed, int(file, 16), zlib.crc32(arm.kind.encode())])
        values = getattr(subject, arm.kind)(arm.severity, random)
        if len(values) != len(scan.values):  # an array with a row for each lead
            values = values.T
        yield replace(scan, values=values.reshape(scan.values.shape))


class _Scorer:
    def __init__(self, exam: AcquisitionExam, threshold: float | None, clean: Outputs) -> None:
        self._exam, self._task, self._targets = exam, exam.task.at(threshold), exam.test.targets.tolist()
        columns = [each.tolist() for each in clean.values()]
        self._answers = {
            row: dict(zip(clean, values, strict=True))
            for row, values in enumerate(zip(*columns, strict=True))
            if all(math.isfinite(each) if isinstance(each, float) else each is not None for each in values)
        }
        self.refused: Counter[str] = Counter()

    def clean(self, row: int) -> list[Observation]:
        return self._observed(row, self._answers[row]) if row in self._answers else self._missing(row, _NO_ANSWER)

    def perturbed(self, question: _Question, prediction: Prediction) -> list[Observation]:
        row, arm = question.row, question.arm
        # A model that refuses the clean case too has noticed nothing.
        refuses = prediction.refused and arm.kind in FAULTS and row in self._answers
        if refuses:
            self.refused[arm.kind] += 1
            rows = self.clean(row)
        elif prediction.refused and arm.kind in SHORTCUTS:
            rows = self._missing(row, _NOT_SHOWN.format(arm.kind))
        else:
            rows = self._missing(row, prediction.problem) if prediction.problem else self._scored(question, prediction)
        return arm.rows(rows) + [
            slot.missing(prediction.problem)
            if prediction.problem and not refuses
            else slot.seen(REFUSED if refuses else ANSWERED)
            for slot in arm.refusal(self._exam.cases[row])
        ]

    def _scored(self, question: _Question, prediction: Prediction) -> list[Observation]:
        row, rotation, task = question.row, question.rotation, self._task
        if isinstance(task, Segmentation):
            assert prediction.mask, "a segmenter's answer is a mask"
            reference = self._exam.test.masks[row].mask()
            try:
                if rotation:
                    reference = rotation.of_mask(on_one_grid(prediction.mask, reference)[1])
                return self._observed(row, task.score(reference, prediction.mask))
            except InputError:
                return self._missing(row, f"{UNUSABLE} a mask of the plan's classes on the reference's grid")
        if isinstance(task, Detection) and rotation:
            count, places = self._targets[row]
            target = count, rotation.of_places(places, task.spec.frame) if count else places
            return list(task.observe(self._exam.cases[row], target, prediction.outputs))
        return self._observed(row, prediction.outputs)

    def _observed(self, row: int, outputs: Mapping[str, Any]) -> list[Observation]:
        return list(self._task.observe(self._exam.cases[row], self._targets[row], outputs))

    def _missing(self, row: int, reason: str) -> list[Observation]:
        return [slot.missing(reason) for slot in self._task.slots(self._exam.cases[row], self._targets[row])]
