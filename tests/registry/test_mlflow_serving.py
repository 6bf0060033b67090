"""A model folder against what `mlflow.pyfunc` gives for it, with and without `allow_code`.

The worker of an own environment runs in this process here, through the same JSON. `test_own_environment` has it whole.
"""

import json
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost
from mlflow.models import infer_signature
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

from evidence.errors import InputError, ModelError
from registry.runtimes.mlflow import opening
from registry.runtimes.mlflow.pyfunc import Inside, Pyfunc
from registry.runtimes.mlflow.signature import Signature, Spec
from registry.runtimes.process import pyfunc_worker
from registry.runtimes.process.child import Answer, Child
from registry.runtimes.tabular import Loading
from registry.sources.versions.model_files import as_artifact, find_model
from tests.registry.clinic import DIED, NUMBERS, ROWS, cohort_of, ward_pipeline

pytestmark = pytest.mark.filterwarnings("ignore:.*(Add type hints|Hint. Inferred schema contains integer)")

RISKS = (ROWS.age / 100).to_numpy()
both_ways = pytest.mark.parametrize("allow_code", [False, True])


class InProcess(Child):
    def __init__(self):
        super().__init__(0, None, 0, 0, SimpleNamespace(encode=json.dumps))
        self.worker = pyfunc_worker.Worker()

    def _exchange(self, expected, request):
        return expected.model_validate_json(pyfunc_worker.answer(self.worker, *json.loads(request)))


@pytest.fixture
def serve(tmp_path, monkeypatch):
    @contextmanager
    def load(folder, *_):
        child = InProcess()
        yield Pyfunc(child, child.ask(Answer[Inside], "load", str(folder), ""))

    monkeypatch.setattr(opening, "load_pyfunc", load)
    monkeypatch.setattr(opening, "environment_for", lambda *_: SimpleNamespace(packages={}, compile=len))
    monkeypatch.setattr(opening, "pyfunc_program", lambda *_: SimpleNamespace(sandboxed=True))
    monkeypatch.setattr(sys, "path", list(sys.path))

    with ExitStack() as stack:

        def serve(flavour, model, *, rows=ROWS, allow_code=True, output=(), edit=None, positive="1", **saving):
            """Gives vigil's model, with MLflow's own beside it."""
            path = tmp_path / f"model {len(list(tmp_path.iterdir()))}"
            given = {"python_model": model} if flavour is mlflow.pyfunc else {}
            flavour.save_model(
                *([] if given else [model]), path=str(path), pip_requirements=["numpy"], **given, **saving
            )
            if edit:
                edit(path)
            artifact, kept = as_artifact(find_model(path, "here"), "here")
            files = {hashed: each if isinstance(each, bytes) else each.read_bytes() for hashed, each in kept.items()}
            folder = stack.enter_context(opening.unpacked(artifact, files.__getitem__))
            loading = Loading(allow_code=allow_code)
            served = stack.enter_context(opening.MlflowModel(folder, kept[artifact.sha256], artifact, loading))
            cohort, spec = cohort_of(rows, positive=positive)
            ours = served.open(cohort, spec, output)
            theirs = mlflow.pyfunc.load_model(str(path), suppress_warnings=True)
            return SimpleNamespace(ours=ours, risks=ours.risks(cohort.columns), theirs=theirs, served=served)

        yield serve


def custom(answer):
    class Rules(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return answer((model_input["age"] / 100).to_numpy())

    return Rules()


@both_ways
def test_a_booster_that_stopped_early_is_served_with_all_its_trees(serve, allow_code):
    train, held = xgboost.DMatrix(NUMBERS[:60], DIED[:60]), xgboost.DMatrix(NUMBERS[60:], DIED[60:])
    settings = {"objective": "binary:logistic", "nthread": 1}
    booster = xgboost.train(settings, train, 60, evals=[(held, "held")], early_stopping_rounds=20, verbose_eval=False)
    found = serve(mlflow.xgboost, booster, allow_code=allow_code, signature=infer_signature(NUMBERS))
    np.testing.assert_allclose(found.risks, found.theirs.predict(NUMBERS), atol=1e-6)
    best = booster.predict(xgboost.DMatrix(NUMBERS), iteration_range=(0, booster.best_iteration + 1))
    assert np.abs(found.risks - best).max() > 0.05


@both_ways
@pytest.mark.parametrize("kind", ["pipeline", "tuned threshold", "xgboost", "lightgbm"])
def test_a_model_that_is_served_as_labels_gives_its_own_probabilities(serve, allow_code, kind):
    rows = ROWS if kind == "pipeline" else NUMBERS
    stopping = xgboost.XGBClassifier(n_estimators=40, early_stopping_rounds=10, n_jobs=1)
    flavour, model = {
        "pipeline": lambda: (mlflow.sklearn, ward_pipeline()),
        "tuned threshold": lambda: (mlflow.sklearn, FixedThresholdClassifier(LogisticRegression(), threshold=0.2)),
        "xgboost": lambda: (mlflow.xgboost, stopping.fit(rows[:60], DIED[:60], eval_set=[(rows, DIED)], verbose=0)),
        "lightgbm": lambda: (mlflow.lightgbm, lightgbm.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1)),
    }[kind]()
    model = model if kind in {"pipeline", "xgboost"} else model.fit(rows, DIED)
    found = serve(flavour, model, allow_code=allow_code, signature=infer_signature(rows, DIED), input_example=rows[:3])
    np.testing.assert_allclose(found.risks, model.predict_proba(rows)[:, 1], atol=1e-6)
    np.testing.assert_array_equal(found.ours.calls(found.ours.cohort.columns), found.theirs.predict(rows) == 1)
    assert found.served.scored_example
    assert (found.served.serves_labels, found.ours.sets_threshold) == (True, kind == "tuned threshold")


@both_ways
def test_labels_that_no_threshold_gives_are_not_audited_by_risks(serve, allow_code):
    model = FixedThresholdClassifier(DummyClassifier(strategy="stratified")).fit(NUMBERS, DIED)
    with pytest.raises(ModelError, match="no threshold on its `predict_proba`"):
        serve(mlflow.sklearn, model, allow_code=allow_code, signature=infer_signature(NUMBERS))


@both_ways
def test_rows_are_cast_as_the_signature_says(serve, allow_code):
    narrow = NUMBERS.astype({"sbp": "float32"})
    model = LogisticRegression().fit(narrow, DIED)
    options = {"allow_code": allow_code, "signature": infer_signature(narrow), "pyfunc_predict_fn": "predict_proba"}
    found = serve(mlflow.sklearn, model, **options)
    np.testing.assert_allclose(found.risks, found.theirs.predict(narrow)[:, 1], rtol=1e-12)
    np.testing.assert_array_equal(found.ours.risks(ROWS.assign(age=ROWS.age + 0.9)), found.risks)
    for odd, but in [(np.nan, "values are missing there"), (40.5, "the test data have others")]:
        with pytest.raises(ModelError, match=f"signature takes whole numbers in `age`, but {but}; log it with"):
            serve(mlflow.sklearn, model, rows=ROWS.assign(age=ROWS.age.where(ROWS.index > 0, odd)), **options)


@both_ways
def test_a_tensor_signature_gets_one_matrix_of_its_type(serve, allow_code):
    matrix = NUMBERS.to_numpy(np.float32)
    model = LogisticRegression().fit(matrix, DIED)
    found = serve(mlflow.sklearn, model, rows=NUMBERS, allow_code=allow_code, input_example=matrix[:2])
    np.testing.assert_array_equal(found.risks, model.predict_proba(matrix)[:, 1])
    assert found.served.scored_example


@both_ways
def test_a_model_that_does_not_fit_what_was_logged_with_it_is_not_audited(serve, allow_code):
    def another_example(path):
        (path / "input_example.json").write_text(ROWS[:1].assign(ward="canary").to_json(orient="split", index=False))

    options = {"allow_code": allow_code, "input_example": ROWS[:3]}
    with pytest.raises(ModelError, match=r"cannot score the input example .*\(ValueError\)\. Log it again"):
        serve(mlflow.sklearn, ward_pipeline(), edit=another_example, **options)
    with pytest.raises(ModelError, match="declares 3 outputs for each row, and it gives 2"):
        serve(mlflow.sklearn, ward_pipeline(), signature=infer_signature(ROWS, np.zeros((2, 3))), **options)


@pytest.mark.parametrize(
    ("answer", "output"),
    [
        (lambda risk: risk, ()),
        (lambda risk: risk.tolist(), ()),
        (lambda risk: risk[:, None].squeeze(), ()),
        (lambda risk: pd.DataFrame({"risk": risk}), ()),
        (lambda risk: np.column_stack([1 - risk, risk]), ()),
        (lambda risk: pd.DataFrame({1: risk, 0: 1 - risk}), ()),
        (lambda risk: [{"call": "high", "risk": each} for each in risk], ("risk",)),
        (lambda risk: {"stay": risk * 9, "risk": risk}, ("risk",)),
        (lambda risk: pd.DataFrame({"label": 1, "p": [[1 - each, each] for each in risk]}), ("p.1",)),
    ],
)
def test_a_python_functions_risk_is_found_however_it_is_returned(serve, answer, output):
    found = serve(mlflow.pyfunc, custom(answer), output=output)
    np.testing.assert_array_equal(found.risks, RISKS)
    assert found.ours.risks(ROWS[:1]) == RISKS[0]


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        (lambda risk: (risk > 0.5).astype(int), ModelError, "labels and no probabilities; have its `predict`"),
        (lambda risk: risk[1:], ModelError, "wrong shape; it must give one value or list for each row"),
        (lambda risk: risk.mean(), ModelError, "wrong shape"),
        (lambda risk: np.zeros((len(risk), 2, 2)), ModelError, "wrong shape"),
        (lambda risk: [object()] * len(risk), ModelError, "wrong shape"),
        (lambda risk: {}[f"canary {risk}"], ModelError, r"it raised an exception \(KeyError\)\.$"),
        (lambda risk: pd.DataFrame({"label": 1, "confidence": risk}), InputError, "several outputs"),
        (lambda risk: np.column_stack([risk, risk]), InputError, "several outputs"),
    ],
)
def test_an_answer_that_is_no_risk_is_never_taken_for_one(serve, answer, error, message):
    with pytest.raises(error, match=message):
        serve(mlflow.pyfunc, custom(answer), signature=infer_signature(ROWS))


def test_a_lone_number_is_not_turned_upside_down_because_the_positive_label_is_0(serve):
    with pytest.raises(InputError, match=r"(?s)one number.*`output: 1`.*`output: 0`"):
        serve(mlflow.pyfunc, custom(lambda risk: risk), positive="0")
    for output, risks in (("1", RISKS), ("0", 1 - RISKS)):
        found = serve(mlflow.pyfunc, custom(lambda risk: risk), positive="0", output=(output,))
        np.testing.assert_array_equal(found.risks, risks)


def test_rows_that_a_signature_cannot_take_are_the_models_fault_and_no_crash():
    rows = pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "b": pd.array([True, None, False], "boolean")})
    cast = Signature([Spec(type="double", name="a"), Spec(type="boolean", name="b")], ()).cast(rows)
    assert cast.fillna(9).to_numpy().tolist() == [[1, True], [9, 9], [3, False]]
    with pytest.raises(ModelError, match="whole numbers in `a`"):
        Signature([Spec(type="long", name="a")], ()).cast(rows)
    vector = {"type": "tensor", "tensor-spec": {"dtype": "float32", "shape": [-1, 3]}}
    with pytest.raises(ModelError, match="neither one matrix nor one for each column"):
        Signature([Spec.model_validate(vector | {"name": name}) for name in rows], ()).arrays(rows)


def test_code_needs_the_plans_leave(serve):
    with pytest.raises(InputError, match="is code\nSet `allow_code: true`"):
        serve(mlflow.pyfunc, custom(len), allow_code=False)
    with pytest.raises(InputError, match=r"a pickle.*\nSet `allow_code: true`.*`allow_pickle`"):
        serve(mlflow.sklearn, ward_pipeline(), allow_code=False, serialization_format="cloudpickle")


def test_named_arrays_go_in_and_come_back_whole(tmp_path):
    class Segmenter(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            image = model_input["image"]
            return {"mask": image > 0.5, "same": image, "seen": model_input["at"], "note": model_input["note"]}

    mlflow.pyfunc.save_model(str(tmp_path / "model"), python_model=Segmenter(), pip_requirements=["numpy"])
    child = InProcess()
    pyfunc = Pyfunc(child, child.ask(Answer[Inside], "load", str(tmp_path / "model"), ""))
    image = np.random.default_rng(0).random((2, 3, 8, 8), np.float32).transpose(0, 2, 3, 1)
    at, note = np.array(["2026-01-02", "NaT"], "datetime64[ns]"), np.array(["naïve\n", np.nan], object)
    outputs = pyfunc.predict({"image": image, "at": at, "note": note}, "arrays")
    for name, given in {"mask": image > 0.5, "same": image, "seen": at}.items():
        np.testing.assert_array_equal(outputs[name], given, strict=True)
    assert pd.Series(outputs["note"]).equals(pd.Series(note))
