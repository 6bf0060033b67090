"""A tabular model under audit, run in a child process."""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evidence.data.cohorts import Cohort
from evidence.errors import InputError, ModelError
from evidence.records.calls import TabularModel
from evidence.records.data_spec import DataSpec
from evidence.records.measurements import Runtime
from evidence.records.versions import Artifact
from evidence.settings import Settings
from registry.runtimes.binding import (
    LIGHTGBM_REPLACES,
    ONNX_REPLACES,
    bind_features,
    respell_identifiers,
    scored_classes,
    several_outputs,
)
from registry.runtimes.feeding import Feed, settle
from registry.runtimes.formats.base import FAULTS, Description
from registry.runtimes.process.child import MEMORY_LIMIT, Answer, Child, Runner, start_child
from registry.runtimes.process.confinement import needs_no_sandbox, worker_for_code
from registry.runtimes.trials import SHARES_ITS_BATCH, depends_on_batch

BATCH_ROWS = 20_000
BATCH_CELLS = 2_000_000
SAMPLE_ROWS = 200

_WRONG_SHAPE = f"The model gave no prediction: {FAULTS['shape']}."


@dataclass(frozen=True)
class Loading:
    """What the plan allows a model's file."""

    allow_pickle: bool = False
    trusted_types: tuple[str, ...] = ()
    """Types that a skops file may hold beside the usual ones, by their full names."""
    time_limit: float = 300
    """Seconds for the load, and again for each batch of predictions."""
    memory_limit: int = MEMORY_LIMIT
    """Megabytes."""
    settings: Settings = field(default_factory=Settings.from_environment)
    allow_code: bool = False

    def runs_code(self, artifact: Artifact) -> bool:
        return {"pickle": self.allow_pickle, "skops": bool(self.trusted_types)}.get(artifact.format, False)

    def runtime(self, artifact: Artifact) -> Runtime:
        """How vigil's own worker will run the file."""
        return Runtime(sandboxed=not needs_no_sandbox(self.settings) if self.runs_code(artifact) else None)


@contextmanager
def open_model(
    path: Path,
    artifact: Artifact,
    cohort: Cohort,
    spec: DataSpec,
    loading: Loading,
    *,
    output: Sequence[str] = (),
    expected: NDArray[np.float64] | None = None,
) -> Iterator["ChildModel"]:
    """Load a model for as long as the context lasts.

    `output` is the version's, and `expected` has its makers' risk for each test row, or NaN.

    Raises `InputError` if the plan forbids the model or the data do not fit it, and `ModelError` if it is broken.
    """
    with ExitStack() as stack:
        start = partial(load_file, path, artifact, loading, stack)
        child, model = start()
        names = bind_names(model, artifact, cohort, spec)
        yield ChildModel(child, lambda: start()[0], model, names, cohort, spec, output, expected)


def load_file(
    path: Path, artifact: Artifact, loading: Loading, stack: ExitStack, *, any_task: bool = False
) -> tuple[Child, Description]:
    """Start a process of vigil's own worker, which the stack will end, and load the file there."""
    child, path = start_worker(path, artifact, loading, stack)
    model = child.ask(Answer[Description], "load", path, artifact.format, loading.trusted_types)
    if not (model.classes or any_task):
        raise ModelError(f"The model could not be loaded: {FAULTS['no_probabilities']}.")
    if len(model.classes) < 2 and not any_task:
        raise ModelError("The model could not be loaded: it knows fewer than two classes.")
    return child, model


def start_worker(path: Path, artifact: Artifact, loading: Loading, stack: ExitStack) -> tuple[Child, Path]:
    """A process that may load the file, and where it finds it."""
    if artifact.format == "pickle" and not loading.allow_pickle:
        raise _pickle_refused("the version's artifact")
    if artifact.format == "unknown":
        raise ModelError(f"The model could not be loaded: {FAULTS['format']}.")
    program, path = None, path.absolute()
    if loading.runs_code(artifact):
        program, path = worker_for_code(path, loading.settings)
    return stack.enter_context(start_child(loading.time_limit, loading.memory_limit, program)), path


def check_loadable(artifact: Artifact, place: str, *, allow_pickle: bool) -> None:
    """Refuse, before any audit, a file that none would load."""
    if artifact.format == "pickle" and not allow_pickle:
        raise _pickle_refused(place)
    if artifact.format == "unknown":
        raise InputError(place, FAULTS["format"], "Choose the model's own file, or give this one as its predictions.")


def _pickle_refused(place: str) -> InputError:
    return InputError(
        place,
        "the file is a pickle, as joblib's are, and can run any code as it loads",
        'Save the model with `skops.io.dump(model, "model.skops")`, '
        "or set `allow_pickle: true` in the plan and approve it again.",
    )


def bind_names(model: Description, artifact: Artifact, cohort: Cohort, spec: DataSpec) -> dict[str, str]:
    """The model's name for each of its inputs, by the data's, in the model's order."""
    names = model.features or artifact.features
    if names and (artifact.format == "onnx" or model.underscored):
        names = respell_identifiers(names, cohort, LIGHTGBM_REPLACES if model.underscored else ONNX_REPLACES)
    features = bind_features(names, model.width, cohort, spec)
    return dict(zip(features, names or features, strict=True))


class ChildModel(TabularModel):
    """A loaded model, fitted to a cohort: which columns it reads, how it takes their cells, and what is its score."""

    def __init__(
        self,
        child: Runner,
        restart: Callable[[], Runner],
        model: Description,
        own_names: Mapping[str, str],
        cohort: Cohort,
        spec: DataSpec,
        output: Sequence[str],
        expected: NDArray[np.float64] | None,
    ) -> None:
        self.child, self.restart, self.cohort, self._retrainable = child, restart, cohort, True
        self.features, self.own_names = tuple(own_names), tuple(own_names.values())
        self.sets_threshold = model.sets_threshold
        if model.may_overlap and len(model.classes) > 2 and not output:
            raise several_outputs(model.classes)
        self.scored = scored_classes(model.classes, output, cohort)
        """The positions of the classes whose probabilities add up to the score."""
        self.feed: Feed = settle(own_names, model.intake, cohort, spec, self._tentative, expected)
        if model.may_overlap and len(output) != 1:
            sample = self.feed(cohort.columns[:SAMPLE_ROWS])
            totals = self._predict("risks", sample, range(len(model.classes)))
            if (np.abs(totals - 1) > 0.02).any():
                raise several_outputs(model.classes)

    def risks(self, rows: pd.DataFrame) -> NDArray[np.float64]:
        return self.risks_of_inputs(self.feed(rows))

    def calls(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        return self._predict("calls", self.feed(rows), self.scored).astype(np.bool_)

    def tentative_risks(self, rows: pd.DataFrame) -> NDArray[np.float64] | None:
        return self._tentative(self.feed(rows))

    def check_batches(self) -> None:
        """Refuse a model whose figures on the whole test table would not be those of its use."""
        if depends_on_batch(self.cohort.columns, self.risks, self.tentative_risks):
            raise ModelError(
                f"The model gave no prediction: {SHARES_ITS_BATCH}; have it scale, encode and fill gaps by what it "
                "learned in training, or hand in a file of predictions that were made as they are in use."
            )

    def split_points(self) -> Mapping[str, NDArray[np.float64]] | None:
        return self._split_points

    def retrained_risks(
        self, rows: pd.DataFrame, truth: NDArray[np.bool_], asked: pd.DataFrame
    ) -> NDArray[np.float64] | None:
        if self._retrainable:
            with self._optional():
                if self.child.ask(Answer[bool], "refit", self.feed(rows), np.asarray(truth, bool), self.scored[0]):
                    return as_risks(self._predict("shadow_risks", self.feed(asked), self.scored))
        return None

    @cached_property
    def _split_points(self) -> Mapping[str, NDArray[np.float64]] | None:
        columns, names = self.cohort.columns, dict(zip(self.own_names, self.features, strict=True))
        sample = self.feed(columns.sample(min(SAMPLE_ROWS, len(columns)), random_state=0))
        numeric = [own for own in sample.select_dtypes("number") if names[own] not in self.cohort.categorical]
        with self._optional():
            found = self.child.ask(Answer[dict[str, str]], "split_points", sample, numeric)
            return {names[own]: _unpacked(found[own]) for own in numeric if own in found} or None
        return None

    @contextmanager
    def _optional(self) -> Iterator[None]:
        """A look inside is vigil's own idea, so the model is not blamed if it fails, nor lost if it crashes."""
        was_sound = not self.child.has_ended
        try:
            yield
        except ModelError:
            if was_sound and self.child.has_ended:
                self.child, self._retrainable = self.restart(), False

    def _tentative(self, inputs: pd.DataFrame) -> NDArray[np.float64] | None:
        was_sound = not self.child.has_ended
        try:
            return self.risks_of_inputs(inputs)
        except ModelError:
            if not self.child.has_ended:
                return None
            if was_sound:
                self.child = self.restart()
            raise

    def risks_of_inputs(self, inputs: pd.DataFrame) -> NDArray[np.float64]:
        """For rows that are already as the model takes them."""
        risks = self._predict("risks", inputs, self.scored)
        # Rounding can carry the sum of several classes just past 1.
        return as_risks(np.where((risks > 1) & (risks < 1 + 1e-5 * (len(self.scored) - 1)), 1, risks))

    def _predict(self, request: str, inputs: pd.DataFrame, classes: Sequence[int]) -> NDArray[np.float64]:
        """The sum of the answers for these classes."""
        values, size = np.zeros(len(inputs)), batch_rows(len(self.features))
        for start, position in product(range(0, len(inputs), size), classes):
            batch = inputs.iloc[start : start + size].reset_index(drop=True)
            answer = _unpacked(self.child.ask(Answer[str], request, batch, position))
            if len(answer) != len(batch):
                raise ModelError(_WRONG_SHAPE)
            values[start : start + size] += answer
        return values


def batch_rows(columns: int) -> int:
    return max(1, min(BATCH_ROWS, BATCH_CELLS // max(1, columns)))


def as_risks(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where((numbers >= 0) & (numbers <= 1), numbers, np.nan)


def _unpacked(text: str) -> NDArray[np.float64]:
    try:
        return np.frombuffer(base64.b64decode(text, validate=True), dtype=np.float64)
    except ValueError:
        raise ModelError(_WRONG_SHAPE) from None
