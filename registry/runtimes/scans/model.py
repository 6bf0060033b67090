"""A model that reads each case's file, wherever it runs.

It gets one scan at a time. So memory does not grow with the test set, a failure costs one case, and no answer depends
on which scans share a batch.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evidence.data.cohorts import Cohort
from evidence.data.scans import Scan
from evidence.data.scans.model import Prediction, ScanModel
from evidence.errors import InputError, ModelError
from evidence.records.observations import UNUSABLE
from evidence.records.preprocess import Preprocess
from evidence.records.rare_labels import SMALLEST_COUNT
from evidence.records.versions import Version
from evidence.tasks.base import Outputs, Task
from evidence.tasks.detection import MARKS, Detection
from evidence.tasks.segmentation import Segmentation
from registry.runtimes.answers.base import Arrays, real, with_numbers
from registry.runtimes.answers.values import ValueReader
from registry.runtimes.formats.base import Class
from registry.runtimes.scans.layout import Declared
from registry.runtimes.scans.marks import MarkReader
from registry.runtimes.scans.masks import MaskReader
from registry.runtimes.scans.preparing import Prepared, Preparer


class Engine(Protocol):
    """Where a model runs: one array in, named arrays out."""

    declared: Declared | None
    classes: Sequence[Class]
    """In the order of its probabilities, if it says."""

    @property
    def is_lost(self) -> bool:
        """Whether the last failure was also that of every later call."""

    def __call__(self, array: NDArray[np.float32]) -> Arrays:
        """Raises `ModelError` if there is no answer."""


class ScanRunner(ScanModel):
    """An engine, fitted to a task and its test cases by what the version says."""

    features: Sequence[str] = ()

    def __init__(self, engine: Engine, version: Version, task: Task[Any], test: Cohort) -> None:
        self._engine, self._task, self._test = engine, task, test
        self._prepare = Preparer(version.preprocess or Preprocess(), engine.declared)
        self._reader: MaskReader | MarkReader | ValueReader
        if isinstance(task, Segmentation):
            self._reader = MaskReader(task.spec, version.output, version.activation)
        elif isinstance(task, Detection):
            self._reader = MarkReader(task.spec, version.output, version.activation)
        else:
            self._reader = ValueReader(task, test, version.output, version.activation, engine.classes)
        self._cases: dict[int, Prediction] = {}

    @property
    def problems(self) -> Mapping[int, str]:
        return {case: each.problem for case, each in self._cases.items() if each.problem}

    @property
    def caveats(self) -> list[str]:
        if not (count := sum(each.blank for each in self._cases.values())):
            return []
        cases = "A few" if count < SMALLEST_COUNT else f"{count:,}"
        if len(self._cases) - count < SMALLEST_COUNT:
            cases = "All or nearly all"
        return [
            f"{cases} of the test cases were nearly blank as the model got them, and were scored all the same. "
            "Check the files, and the version's `preprocess`."
        ]

    def forget(self) -> None:
        """Have each case run again when it is next asked about."""
        self._cases.clear()

    def prepared(self, case: int) -> Prepared:
        """A test case as the model gets it."""
        return self._prepare(self._test.inputs[case].scan())

    def run(self, scans: Iterable[Scan]) -> Iterator[Prediction]:
        for scan in scans:
            yield self._answer(scan, self._prepared(scan))

    def predict(self, batch: pd.DataFrame) -> Outputs:
        """Each case is run once, however often it is asked about."""
        cases = self._test.columns.index.get_indexer(batch.index).tolist()
        if -1 in cases or not batch.equals(self._test.columns.iloc[cases].reindex(columns=batch.columns)):
            raise ModelError("The model gave no prediction: it reads files, and only the test rows have those.")
        self._run_cases([case for case in dict.fromkeys(cases) if case not in self._cases])
        if len(self._cases) == len(self._test.inputs):
            self._reader.check()
        found = [self._cases[case].outputs for case in cases]
        if isinstance(self._task, Detection):
            return {MARKS: np.fromiter((each.get(MARKS) for each in found), object)}
        usual = self._task.scores if isinstance(self._task, Segmentation) else [e.name for e in self._task.outputs()]
        return {name: np.array([each.get(name, np.nan) for each in found]) for name in next(filter(None, found), usual)}

    def _run_cases(self, cases: Sequence[int]) -> None:
        with closing(self._read_ahead(cases)) as ready:
            for done, (case, scan, prepared) in enumerate(ready):
                try:
                    self._cases[case] = self._scored(case, self._answer(scan, prepared))
                except InputError as error:
                    raise self._blamed(case, error) from None
                except ModelError as error:  # what was seen so far may still show a failure
                    self._cases |= dict.fromkeys(cases[done:], Prediction(problem=_reason(error)))
                    return

    def _read_ahead(self, cases: Sequence[int]) -> Generator[tuple[int, Scan, Prepared | ModelError], None, None]:
        """The next file is decoded while the model works on this one."""

        def read(case: int) -> tuple[int, Scan, Prepared | ModelError]:
            scan = self._test.inputs[case].scan()
            try:
                return case, scan, self._prepared(scan)
            except InputError as error:
                raise self._blamed(case, error) from None

        with ThreadPoolExecutor(1) as pool:
            pending = None
            for case in cases:
                pending, previous = pool.submit(read, case), pending
                if previous:
                    yield previous.result()
            if pending:
                yield pending.result()

    def _prepared(self, scan: Scan) -> Prepared | ModelError:
        try:
            return self._prepare(scan)
        except ModelError as error:
            return error

    def _answer(self, scan: Scan, prepared: Prepared | ModelError) -> Prediction:
        if isinstance(prepared, ModelError):
            return Prediction(problem=_reason(prepared))
        arrays: Arrays = {}
        try:
            arrays = with_numbers(self._engine(prepared.array))
            return replace(self._read(arrays, scan, prepared), blank=prepared.blank)
        except ModelError as error:
            if self._engine.is_lost:
                raise
            refused = {bool(each.size and np.isnan(each).all()) for each in real(arrays).values()} == {True}
            return Prediction(problem=_reason(error), blank=prepared.blank, refused=refused)

    def _read(self, arrays: Arrays, scan: Scan, prepared: Prepared) -> Prediction:
        if isinstance(self._reader, MaskReader):
            return Prediction(mask=self._reader.read(arrays, scan, prepared))
        if isinstance(self._reader, MarkReader):
            return Prediction({MARKS: self._reader.read(arrays, scan, prepared)})
        outputs = {name: float(each[0]) for name, each in self._reader.read(arrays, 1).items()}
        if not np.isfinite(list(outputs.values())).all():
            raise ModelError(f"{UNUSABLE} {'a probability' if self._task.outputs()[0].probability else 'a number'}")
        return Prediction(outputs)

    def _scored(self, case: int, prediction: Prediction) -> Prediction:
        """Without its mask, which is too large to keep."""
        task = self._task
        if (marks := prediction.outputs.get(MARKS)) and self._test.targets[case, 1].axes != marks.places.axes:
            cause = f"the findings have {self._test.targets[case, 1].axes} axes, and the file {marks.places.axes}"
            raise InputError("its model", cause, "Give each finding a place on each of the file's axes.")
        if prediction.mask is None or not isinstance(task, Segmentation):
            return prediction
        return replace(prediction, outputs=task.score(self._test.masks[case].mask(), prediction.mask), mask=None)

    def _blamed(self, case: int, error: InputError) -> InputError:
        file = self._test.inputs[case]
        return InputError(f"{error.place}, for {file.place}", error.cause, error.remedy, file.cell)


def _reason(error: ModelError) -> str:
    return str(error).rstrip(".")
