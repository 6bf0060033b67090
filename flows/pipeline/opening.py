"""Opening a version's model: in a child process or at its endpoint, and for a table's rows or for files."""

from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from evidence.errors import InputError, ModelError
from evidence.records import sha256
from evidence.records.endpoints import DEFAULT_QUERIES, Endpoint
from evidence.records.measurements import Runtime
from evidence.records.versions import Artifact, Version
from evidence.tasks import task_of
from evidence.tasks.base import Floats
from flows.installation import Installation
from flows.pipeline.inputs import FrozenInputs
from registry.runtimes.mlflow.examples import check_scored, is_on_another_scale
from registry.runtimes.mlflow.opening import MlflowModel, unpacked
from registry.runtimes.process.arrays import ask_for_arrays
from registry.runtimes.rows import InChild, TableModel
from registry.runtimes.scans.engines import ChildEngine, load_network
from registry.runtimes.scans.model import Engine, ScanRunner
from registry.runtimes.scans.scaling import check_takes_stored_units, unclear_units
from registry.runtimes.scoring import ScoredModel, open_endpoint
from registry.runtimes.scoring.arrays import open_engine
from registry.runtimes.scoring.client import Meter
from registry.runtimes.scoring.rows import open_rows
from registry.runtimes.tabular import ChildModel, Loading, bind_names, load_file, open_model
from registry.runtimes.trials import TRIAL_ROWS

_EXAMPLE = "It scored its MLflow input example, which has no stored output to compare with."
_OTHER_SCALE = (
    "The values in its MLflow input example are of quite another size than those that it was given. "
    "Check the version's `preprocess`."
)
_UNSCALED = "It got each file's values as stored, since the version's `preprocess` states no window or scaling."
_OTHER_CALLS = (
    "MLflow serves its labels, which are other calls. It was audited at the threshold that the version states for its "
    "probabilities."
)
_SERVE_RISKS = 'Or have MLflow serve probabilities, as with `pyfunc_predict_fn="predict_proba"` for scikit-learn.'


class Opener(ExitStack):
    """Holds a model's processes or connections for as long as the context lasts, and notes how it is run."""

    def __init__(self, installation: Installation, version: Version, inputs: FrozenInputs) -> None:
        super().__init__()
        self.runtime: Runtime | None = None
        self.meter: Meter | None = None
        self.notes: list[str] = []
        """What was seen of whether it is its makers' model."""
        self._installation, self._version, self._inputs = installation, version, inputs

    def served(self, endpoint: Endpoint, budget: int | None = None) -> ScoredModel | TableModel | ScanRunner:
        version, inputs, budget = self._version, self._inputs, budget or DEFAULT_QUERIES
        task, test = task_of(inputs.data), inputs.test
        if inputs.plan.has("scans"):
            engine = self.enter_context(open_engine(endpoint, budget, version.output))
            self.meter = engine.meter
            return self._runner(engine)
        if inputs.plan.has("probabilities"):
            opened = open_endpoint(endpoint, budget, test, inputs.data, version.output, expected=self._expected())
            self.meter = (model := self.enter_context(opened)).meter
            return model
        rows = self.enter_context(open_rows(endpoint, budget, test, version.output, task.outputs()))
        self.meter, names = rows.meter, {name: name for name in rows.description.features or ()}
        return TableModel(rows, rows.description, names, version, task, test, inputs.expected)

    def check_served_batches(self, model: object, endpoint: Endpoint) -> None:
        """Only if the budget can spare it."""
        rows = len(self._inputs.test.targets)
        spare = self.meter.left - rows if self.meter else 0
        if isinstance(model, ScoredModel):
            model.check_batches(reserved=rows)
        elif isinstance(model, TableModel) and endpoint.scoring.batch_rows > 1 and spare >= 3 * TRIAL_ROWS:
            model.check_batches()

    def loaded(self, artifact: Artifact) -> ChildModel | TableModel | ScanRunner:
        inputs, plan = self._inputs, self._inputs.plan
        kept = partial(self._installation.kept, what=f"{self._version.model} version {self._version.version}")
        path = Path(self.enter_context(TemporaryDirectory(prefix="vigil-"))) / "model"
        path.write_bytes(kept(artifact.sha256))
        limits = plan.time_limit, plan.memory_limit
        loading = Loading(plan.allow_pickle, plan.trusted_types, *limits, self._installation.settings, plan.allow_code)
        logged, self.runtime = None, loading.runtime(artifact)
        if artifact.folder:
            withheld = [sha256(inputs.file(inputs.data.test).data)]
            withheld += [hashed for file in inputs.test.masks for hashed in file.hashes]
            folder = self.enter_context(unpacked(artifact, kept, withheld))
            logged = self.enter_context(MlflowModel(folder, path, artifact, loading))
            self.runtime = logged.runtime
        if plan.has("scans"):
            return self._of_scans(logged, path, artifact, loading)
        model = (self._classifier if plan.has("probabilities") else self._of_rows)(logged, path, artifact, loading)
        if self.runtime.sandboxed is not None or artifact.format == "onnx":  # the rest cannot look across rows
            model.check_batches()
        if isinstance(model, ChildModel):
            self._check_calls(model, bool(logged and logged.serves_labels))
        return model

    def _of_scans(self, logged: MlflowModel | None, path: Path, artifact: Artifact, loading: Loading) -> ScanRunner:
        engine = ChildEngine(logged.load_network if logged else partial(load_network, path, artifact, loading, self))
        model = self._runner(engine)
        if logged and (example := logged.example_scan()) is not None:
            with suppress(InputError, ModelError):  # the first case's own audit reports it
                ours = model.prepared(0).array
                if example.ndim != ours.ndim:
                    return model
                self.notes += [_OTHER_SCALE] * is_on_another_scale(example, ours)
            if _OTHER_SCALE in self.notes and _UNSCALED in self.notes:
                raise unclear_units("its MLflow input example has values of quite another size than the files")
            check_scored(engine, example)
            self.notes.append(_EXAMPLE)
        return model

    def _runner(self, engine: Engine) -> ScanRunner:
        version, inputs = self._version, self._inputs
        model = ScanRunner(engine, version, task := task_of(inputs.data), inputs.test)
        if not (inputs.expected or (version.preprocess and version.preprocess.states_units)):
            # A reader remembers what it has seen, so these other inputs get their own.
            check_takes_stored_units(ScanRunner(engine, version, task, inputs.test), task, inputs.test)
            self.notes.append(_UNSCALED)
        return model

    def _of_rows(self, logged: MlflowModel | None, path: Path, artifact: Artifact, loading: Loading) -> TableModel:
        inputs = self._inputs
        if logged:
            backend, model, names = logged.load_rows(inputs.test, inputs.data)
        else:
            child, model = load_file(path, artifact, loading, self, any_task=True)
            backend = InChild(child, partial(ask_for_arrays, child, "outputs"))
            names = bind_names(model, artifact, inputs.test, inputs.data)
        opened = TableModel(backend, model, names, self._version, task_of(inputs.data), inputs.test, inputs.expected)
        if logged:
            logged.check_fits(opened.feed(inputs.test.columns))
        return opened

    def _classifier(self, logged: MlflowModel | None, path: Path, artifact: Artifact, loading: Loading) -> ChildModel:
        test, data, output, expected = self._inputs.test, self._inputs.data, self._version.output, self._expected()
        if logged is None:
            return self.enter_context(open_model(path, artifact, test, data, loading, output=output, expected=expected))
        model = logged.open(test, data, output, expected)
        self.notes += [_EXAMPLE] * logged.scored_example
        return model

    def _check_calls(self, model: ChildModel, serves_labels: bool) -> None:
        """Sensitivity at the plan's threshold says nothing of a model that is used at another."""
        is_open = self._version.threshold is None
        if not (serves_labels or (model.sets_threshold and is_open)):
            return
        test, threshold = self._inputs.test.columns, self._inputs.plan.threshold_of(self._version)
        risks, called = model.risks(test), model.calls(test)
        if threshold is None or not ((risks[called] < threshold).any() or (risks[~called] > threshold).any()):
            return
        if is_open:
            own = "the model has a threshold of its own" if model.sets_threshold else "MLflow serves the model's labels"
            remedy = "Give the threshold that will be used as the version's `threshold`, within `data.threshold_range`."
            remedy += "" if model.sets_threshold else f" {_SERVE_RISKS}"
            raise InputError("its model", f"{own}, and its calls are not those at the plan's {threshold:g}", remedy)
        self.notes.append(_OTHER_CALLS)

    def _expected(self) -> Floats | None:
        expected = self._inputs.expected
        return expected.scores(len(self._inputs.test.targets)) if expected else None
