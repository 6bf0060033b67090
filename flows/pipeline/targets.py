"""The `Predictor` of one evaluation: a file run in a child process, a scoring endpoint, or a file of predictions."""

from contextlib import ExitStack, suppress
from functools import partial

from evidence.data.case_files import CaseFile
from evidence.data.expected import comparable
from evidence.data.predicted_masks import named_masks, score_masks
from evidence.data.predictions import match_predictions
from evidence.data.scans.model import ScanModel, problems_of
from evidence.errors import InputError, ModelError
from evidence.records import Source
from evidence.records.calls import BUDGET_SPENT, OUTAGE, Predictor, Role, TabularModel, Usage
from evidence.records.endpoints import Endpoint
from evidence.records.measurements import Runtime
from evidence.records.sameness import Sameness, UnknownValues
from evidence.records.versions import Predictions, Version
from evidence.records.white_box import tentative_risks
from evidence.tasks import task_of
from evidence.tasks.masks import Mask
from evidence.tasks.segmentation import Segmentation
from flows.audits.base import PredictorContext, ScanContext, TabularContext
from flows.installation import Installation
from flows.pipeline.inputs import FrozenInputs
from flows.pipeline.intake import why_not_run
from flows.pipeline.opening import Opener
from registry.runtimes.recorded import RecordedModel
from registry.runtimes.rows import TableModel
from registry.runtimes.scans.model import ScanRunner
from registry.runtimes.scoring import ScoredModel
from registry.runtimes.scoring.client import Meter
from registry.runtimes.tabular import ChildModel
from registry.runtimes.trials import unknown_values

_SERVED = (
    "The model was called at an endpoint. vigil holds no copy of it, and cannot tell whether that address "
    "serves the same model later."
)
_NOT_RUN = (
    "vigil did not run the model. The results rest on a file of predictions that was handed in, "
    "and vigil cannot tell how it was made, or whether its maker saw the labels."
)
_NONE_EXPECTED = "The version brings none of its makers' own outputs (`expected`) to hold vigil's against."
_NO_FAULT = (OUTAGE, BUDGET_SPENT)
"""These leave a case without an answer, and do not show another model."""
_OUTDATED = "The version's expected outputs were made for earlier test data."


class TabularTarget(ExitStack):
    """A version's model. It is opened when first needed, and freed when the context ends."""

    def __init__(self, installation: Installation, version: Version, inputs: FrozenInputs) -> None:
        super().__init__()
        self._caveats: list[str] = []
        self._opener = self.enter_context(Opener(installation, version, inputs))
        self.sameness = Sameness()
        """Whatever opens the model adds what it finds."""
        self._installation, self._version, self._inputs = installation, version, inputs
        self._name = f"{version.model} version {version.version}"
        self._model: Predictor | ModelError | None = None
        self._masks: dict[int, CaseFile] = {}

    @property
    def caveats(self) -> list[str]:
        return [*self._caveats, *(self._model.caveats if isinstance(self._model, ScanRunner) else ())]

    @property
    def features(self) -> tuple[str, ...]:
        return () if self._model is None or isinstance(self._model, ModelError) else tuple(self._model.features)

    @property
    def runtime(self) -> Runtime | None:
        return self._opener.runtime

    def context(self, threshold: float | None) -> PredictorContext:
        model = self.for_audit()
        if isinstance(model, TabularModel) and threshold is not None:
            return TabularContext(target=model, threshold=threshold)
        if isinstance(model, ScanModel):
            return ScanContext(target=model, threshold=threshold)
        return PredictorContext(target=model, threshold=threshold)

    def for_audit(self) -> Predictor:
        """The model, for one audit. A failure is kept, so that a model that hangs on loading is waited for once."""
        if self._model is None:
            try:
                self._model = self._checked(self._open())
            except InputError as error:
                raise InputError(f"{self._name}, {error.place}", error.cause, error.remedy, error.found) from None
            except ModelError as error:
                self._model = error
        elif self._opener.meter:
            self._opener.meter.start_audit()
        if isinstance(self._model, ModelError):
            raise self._model
        return self._model

    def mask_of(self, row: int) -> Mask | None:
        """A segmenter's mask for a test row, which is read or made again."""
        if isinstance(self._model, ScanModel):
            return next(self._model.run([self._inputs.test.inputs[row].scan()])).mask
        return self._masks[row].mask() if row in self._masks else None

    def usage(self) -> dict[Role, Usage]:
        return {"target": self._meter.usage} if self._meter else {}

    def faults(self) -> tuple[str, ...]:
        """Why the last audit is invalid whatever its rows say."""
        spent = self._meter.over_budget if self._meter else None
        return (spent,) if spent else ()

    @property
    def _meter(self) -> Meter | None:
        return None if isinstance(self._model, ModelError) else self._opener.meter

    def _checked(self, model: Predictor) -> Predictor:
        """Held to its makers' outputs. A failure here is the model's, so that no audit runs without the check."""
        test, expected = self._inputs.test.columns, self._inputs.expected
        self.sameness = self.sameness.adding(*self._opener.notes)
        if expected:
            ours = model.predict(test.iloc[expected.rows])
            if outage := next((each for each in problems_of(model).values() if each.startswith(_NO_FAULT)), None):
                raise ModelError(outage)
            found = expected.compare(comparable(task_of(self._inputs.data), ours))
            self.sameness = self.sameness.adding(found)
        elif self._version.predictions:
            self.sameness = self.sameness.adding("vigil did not run the model.")
        else:
            self.sameness = self.sameness.adding(_OUTDATED if self._version.expected else _NONE_EXPECTED)
        if isinstance(model, ChildModel | ScoredModel | TableModel) and (counts := self._unknown(model)):
            unknown = UnknownValues.of(counts, len(test), self._inputs.data.max_unknown)
            self.sameness = self.sameness.model_copy(update={"unknown": unknown})
        if self._version.endpoint:
            self._opener.check_served_batches(model, self._endpoint)
        return model

    def _unknown(self, model: ChildModel | ScoredModel | TableModel) -> dict[str, int]:
        """By the model's own categories, and by the training table for columns of text where it shows none."""
        inputs, counts = self._inputs, {} if isinstance(model, ScoredModel) else model.feed.unknown
        hidden = [name for name in model.features if name not in counts and inputs.test.tidy[name].dtype == object]
        train = None
        with suppress(InputError):  # a baseline's table need not fit a plan since amended
            train = inputs.training if hidden else None
        if train:
            score = model.tentative_risks if isinstance(model, TableModel) else partial(tentative_risks, model)
            counts.update(unknown_values(hidden, inputs.test, train, inputs.data.max_unknown, score))
        return counts

    def _open(self) -> Predictor:
        version, plan = self._version, self._inputs.plan
        if version.predictions:
            return self._read(version.predictions)
        if misfit := why_not_run(plan, version):  # a baseline from before the plan changed its task or its input
            raise InputError("its model", misfit[0], "Name another baseline.")
        if version.artifact:
            return self._opener.loaded(version.artifact)
        self._caveats.append(_SERVED)
        return self._opener.served(self._endpoint, plan.budget.calls)

    @property
    def _endpoint(self) -> Endpoint:
        endpoint = self._version.endpoint and self._inputs.plan.endpoint(self._version.endpoint.url)
        assert endpoint, "intake refuses an address that is not listed"
        return endpoint

    def _read(self, predictions: Predictions) -> Predictor:
        inputs = self._inputs
        source = inputs.version_file(predictions.sha256, f"the predictions of version {self._version.version}")
        matched = match_predictions(source, predictions, inputs.file(inputs.data.test), inputs.data)
        task, outputs = task_of(inputs.data), matched.outputs
        if isinstance(task, Segmentation):
            self._masks = named_masks(matched, inputs.copies(predictions.files), inputs.test)
            outputs = score_masks(self._masks, inputs.test, task)
        if cause := task.objection(inputs.test.targets, outputs):
            raise InputError(source.name, cause, "Hand in the model's own predictions.")
        self._caveats.append(_NOT_RUN)
        if matched.id is None and source.data != inputs.file(inputs.data.test).data:
            self._check_same_rows(source, predictions)
            self._caveats.append("The predictions carry no ids, and were matched to the test rows by position alone.")
        if matched.absent:
            self._caveats.append(f"The file of predictions lacks {matched.absent:,} of the test rows.")
        if matched.warnings:
            self._caveats.append("Notes or unnamed columns in the file of predictions were left out.")
        return RecordedModel(inputs.test.columns, outputs)

    def _check_same_rows(self, source: Source, predictions: Predictions) -> None:
        """An amended test table may be as long as the old one, and hold other patients."""
        for decision in self._installation.history(self._version.model).decisions:
            theirs = decision.version.predictions
            if theirs and theirs.sha256 == predictions.sha256 and decision.test_data != self._inputs.test.digest:
                cause = "the predictions carry no ids, and were made for other test data"
                raise InputError(source.name, cause, "Hand in predictions for the plan's present test data.")
