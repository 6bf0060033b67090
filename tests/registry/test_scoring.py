"""A scoring endpoint: MLflow's own server, and a scripted one for the faults."""

import io
import sys
import time
from contextlib import ExitStack

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.models import infer_signature
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from evidence.errors import InputError, ModelError
from evidence.records import white_box
from evidence.records.endpoints import Endpoint
from registry.runtimes.remote.limits import Clock
from registry.runtimes.remote.session import TRIES
from registry.runtimes.scoring import is_reachable, open_endpoint
from registry.runtimes.scoring.batches import Batcher, plain
from tests.registry.clinic import DIED, ROWS, cohort_of
from tests.support.endpoint import Raw, serving
from tests.support.processes import free_port, server

WORDS = {"labels": DIED.map({0: "survived", 1: "died"}), "positive": "died"}


class Hurried(Clock):
    elapsed = 0.0

    def now(self):
        return self.elapsed

    async def sleep(self, seconds):
        self.elapsed += seconds


def each_row(prediction):
    return lambda request: Raw(body={"predictions": [prediction] * len(request.body["dataframe_split"]["data"])})


@pytest.fixture
def served():
    """Gives the model and the scripted server behind it."""
    with ExitStack() as stack:

        def served(script, data=None, budget=1000, output=(), **settings):
            scripted = stack.enter_context(serving(script))
            endpoint = Endpoint(url=scripted.url, **settings)
            model = open_endpoint(endpoint, budget, *cohort_of(**data or {}), output, Hurried())
            return stack.enter_context(model), scripted

        yield served


def test_mlflows_own_server_gives_the_models_risks_however_the_rows_are_batched(tmp_path):
    # Young patients who died have no ward and no pressure, and fill the first batches.
    rows, died = ROWS.assign(sbp=ROWS.sbp / 3), DIED.mask(ROWS.index < 30, 1)
    rows.loc[:29, ["age", "sbp", "ward"]] = 30, np.nan, np.nan
    ward = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer((SimpleImputer(), ["age", "sbp"]), (ward, ["ward"]))
    pipeline = make_pipeline(columns, LogisticRegression(max_iter=500)).fit(rows, died)
    options = {"pip_requirements": ["numpy"], "serialization_format": "cloudpickle", "signature": infer_signature(rows)}
    mlflow.sklearn.save_model(pipeline, tmp_path / "model", pyfunc_predict_fn="predict_proba", **options)
    port = free_port()
    # What `mlflow models serve --env-manager local` starts.
    command = [sys.executable, "-m", "uvicorn", "--port", str(port), "mlflow.pyfunc.scoring_server.app:app"]
    environment = {"__pyfunc_model_path__": str(tmp_path / "model"), "MLFLOW_DISABLE_TELEMETRY": "true"}
    endpoint, own = Endpoint(url=f"http://127.0.0.1:{port}"), pipeline.predict_proba(rows)[:, 1]
    cohort, spec = cohort_of(rows.iloc[:, ::-1], died)

    def risks(size, asked):
        with open_endpoint(Endpoint(url=endpoint.url, scoring={"batch_rows": size}), 1000, cohort, spec) as model:
            model.check_batches(0)
            return model.risks(cohort.columns[asked])

    with server(command, port, tmp_path / "log", cwd=tmp_path, env=environment | {"OMP_NUM_THREADS": "1"}):
        assert is_reachable(endpoint)
        for size, asked in ((1000, slice(None)), (20, slice(None)), (1000, slice(1))):
            np.testing.assert_allclose(risks(size, asked), own[asked], atol=1e-12)
        assert abs(risks(1, slice(1)) - own[0]) > 0.1, "with no room for padding, the server reads the gap as None"
        lacking = open_endpoint(endpoint, 1000, *cohort_of(rows.drop(columns="age")))
        with lacking as model, pytest.raises(ModelError, match=r"HTTP 400.*`data.features`"):
            model.risks(rows)
    assert not is_reachable(endpoint)


@pytest.mark.parametrize("seed", range(5))
def test_a_server_that_infers_types_reads_a_row_alike_in_any_batch(seed):
    random = np.random.default_rng(seed)

    def mostly(usual, rare):
        return [rare if row == random.integers(40) or row == seed else usual for row in range(40)]

    cells = {"text": (None, "icu"), "gap": (None, 1.5), "code": ("0117", "V57"), "date": ("2020-01-02", "none")}
    table = pd.DataFrame({name: random.permutation(np.array(mostly(*each), object)) for name, each in cells.items()})
    table = table.assign(
        gap=table.gap.astype(float),
        dose=random.permutation(mostly(2.0, 2.5)),
        count=pd.array(mostly(3, None), "Int64"),
        flag=pd.array(mostly(True, None), "boolean"),
    )

    def as_read(batch):
        text = batch.to_json(orient="split", index=False)
        read = pd.read_json(io.StringIO(text), orient="split")  # as many a custom server does
        return read.map(repr).to_numpy().tolist()

    size = int(random.integers(8, 20))
    batches = list(Batcher(table, size).split(table))
    whole = as_read(plain(table))
    assert [row for batch, asked in batches for row in as_read(batch)[:asked]] == whole
    assert max(len(batch) for batch, _ in batches) <= size
    assert any(as_read(plain(table)[start : start + 4]) != whole[start : start + 4] for start in range(0, 40, 4))


def test_a_model_that_reads_a_row_by_its_neighbours_is_refused_and_one_that_samples_is_not(served):
    def answering(risks):
        return lambda request: Raw(body=risks(pd.DataFrame(**request.body["dataframe_split"]).age).tolist())

    random = np.random.default_rng(0)
    served(answering(lambda age: age / 200 + random.random(len(age)) / 10))[0].check_batches(0)
    with pytest.raises(ModelError, match="depends on which rows share its batch"):
        served(answering(lambda age: (age - age.mean()) / 200 + 0.5))[0].check_batches(0)


def test_only_the_plans_features_and_key_are_sent(served, monkeypatch):
    monkeypatch.setenv("RISK_KEY", "a long secret")
    data = {"rows": ROWS.assign(mrn=range(120)), "patient": "mrn", "subgroups": ["ward"]}
    model, scripted = served(each_row(0.5), data, api_key_env="RISK_KEY", parameters={"method": "proba"})
    model.risks(data["rows"][3:4].assign(sbp=np.nan))
    (request,) = scripted.requests
    padding = [ROWS.age[0], ROWS.sbp[0]]
    table = {"columns": ["age", "sbp"], "data": [[ROWS.age[3], None], padding]}
    assert request.body == {"dataframe_split": table, "params": {"method": "proba"}}
    assert request.headers["authorization"] == "Bearer a long secret"


@pytest.mark.parametrize(
    ("prediction", "data", "scoring", "risk"),
    [
        (0.25, WORDS, {}, 0.25),
        ([0.25], {}, {}, 0.25),
        ([0.75, 0.25], {}, {}, 0.25),
        ([0.75, 0.25], {"positive": 0}, {}, 0.75),
        ([0, 1], {}, {}, 1),
        ([0.25, 0.75], WORDS, {"classes": ["died", "survived"]}, 0.25),
        (0.75, WORDS, {"classes": ["died", "survived"]}, 0.25),
        ({"survived": 0.75, "died": 0.25}, WORDS, {}, 0.25),
        ({"risk": 0.25}, {}, {}, 0.25),
        ({"class": "no", "p": 0.25}, {}, {"output": "p"}, 0.25),
        *[(odd, {}, {}, np.nan) for odd in (None, np.nan, 1.5, -0.1, [1, 0.8])],
    ],
)
def test_each_form_of_answer_gives_the_positive_class(served, prediction, data, scoring, risk):
    model, _ = served(each_row(prediction), data, scoring=scoring)
    np.testing.assert_array_equal(model.risks(ROWS[:2]), [risk, risk])


@pytest.mark.parametrize(
    ("prediction", "data", "key"),
    [([0.25, 0.75], WORDS, "classes"), (0.25, {"positive": 0}, "classes"), ({"p": 0.2, "q": 0.8}, {}, "output")],
)
def test_the_positive_class_is_never_guessed(served, prediction, data, key):
    with pytest.raises(InputError, match=f"`scoring.{key}`"):
        served(each_row(prediction), data)[0].risks(ROWS)


GRADES = [0.1, 0.2, 0.3, 0.25, 0.15]
FIVE = {"classes": list("01234")}
FINDINGS = {"effusion": 0.9, "nodule": 0.25, "edema": 0.6}


@pytest.mark.parametrize(
    ("prediction", "scoring", "output", "risk"),
    [
        (GRADES, FIVE, ["2", "3", "4"], 0.7),
        (GRADES, {"classes": list("12345")}, ["4", "5"], 0.4),
        (dict(enumerate(GRADES)), {}, ["3", "4"], 0.4),
        ({"grade": 2, "p": GRADES, "shap": GRADES}, FIVE, ["p", "3", "4"], 0.4),
        (FINDINGS, {}, ["nodule"], 0.25),
        (FINDINGS, {"output": "edema"}, ["nodule"], 0.25),
        (list(FINDINGS.values()), {"classes": list(FINDINGS)}, ["nodule"], 0.25),
        (FINDINGS, {}, ["nodule", "edema"], np.nan),
        ({"label": "no", "p": [0.75, 0.25]}, {}, [], 0.25),
        ([0.75, 0.25], {}, ["0"], 0.75),
    ],
)
def test_a_version_says_which_output_or_classes_are_its_score(served, prediction, scoring, output, risk):
    model, _ = served(each_row(prediction), scoring=scoring, output=output)
    np.testing.assert_allclose(model.risks(ROWS[:2]), [risk, risk])


@pytest.mark.parametrize(
    ("prediction", "scoring", "output", "message"),
    [
        (GRADES, {}, [], "`scoring.classes`"),
        (GRADES, {}, ["3", "4"], "`scoring.classes`"),
        (GRADES, FIVE, [], "which of the model's classes .*\n.*the version's `output`"),
        (dict(enumerate(GRADES)), {}, [], "the version's `output`"),
        (GRADES, FIVE, ["5"], "no class or output `5`"),
        (FINDINGS, {}, [], "it has `effusion`, `nodule`, `edema`"),
        (FINDINGS, {}, ["nodul"], "no output or class `nodul`"),
        ({"label": 0, "confidence": 0.9}, {}, [], "it has `label`, `confidence`"),
        (0.25, {}, ["nodule"], "no output or class `nodule`"),
    ],
)
def test_one_of_several_outputs_is_never_guessed(served, prediction, scoring, output, message):
    with pytest.raises(InputError, match=message):
        served(each_row(prediction), scoring=scoring, output=output)[0].risks(ROWS)


def test_outputs_may_come_by_name_as_an_onnx_models_do(served):
    model, _ = served(lambda _: Raw(body={"predictions": {"label": [0, 1], "probabilities": [[0.7, 0.3], [0.2, 0.8]]}}))
    assert model.risks(ROWS[:2]).tolist() == [0.3, 0.8]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        *[(each_row(label), "labels, not probabilities") for label in (1, 0.0, 4, True, "died", ["died"])],
        (each_row([[0.5]]), "wrong shape"),
        (each_row([]), "wrong shape"),
        (lambda _: Raw(body={"predictions": [0.5]}), r"wrong shape \(1 predictions for 120 rows\)"),
        (lambda _: Raw(body={"aged 87": 1}), "no list of `predictions`"),
        (lambda _: Raw(body=b"<html>aged 87"), "not JSON"),
        (lambda _: Raw(body=b"[" * 100_000), "not JSON"),
        (lambda _: Raw(body=b" " * 9_000_000), "over the limit of 8 MB"),
        (lambda _: Raw(400, b"aged 87"), "HTTP 400"),
    ],
)
def test_a_bad_answer_is_named_and_never_quoted(served, script, cause):
    with pytest.raises(ModelError, match=cause) as failure:
        served(script)[0].risks(ROWS)
    assert "87" not in str(failure.value)
    assert "outage" not in str(failure.value)


@pytest.mark.parametrize(
    ("script", "cause", "tries"),
    [
        (lambda _: Raw(503), "HTTP 503", TRIES),
        (lambda _: None, "could not be reached", TRIES),
        (lambda _: Raw(401), "HTTP 401", 1),
        (lambda _: Raw(429, headers={"Retry-After": "3600"}), "HTTP 429", 1),
        (lambda _: Raw(503, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), "HTTP 503", 1),
        (lambda _: Raw(307, headers={"Location": "/elsewhere"}), "never follows", 1),
    ],
)
def test_an_outage_is_tried_a_few_times_and_then_no_more(served, script, cause, tries):
    model, scripted = served(script)
    for _ in range(2):
        with pytest.raises(ModelError, match=f"^outage: .*{cause}"):
            model.risks(ROWS)
    assert [request.path for request in scripted.requests] == ["/v1"] * tries


def test_a_silent_endpoint_is_not_waited_for(served):
    with pytest.raises(ModelError, match=r"^outage: .*no reply within 0.05 s"):
        served(lambda _: time.sleep(1), timeout=0.05)[0].risks(ROWS)


def test_an_endpoint_that_was_working_is_waited_for(served):
    model, scripted = served(
        lambda request: Raw(502) if 1 < len(scripted.requests) < 8 else each_row(0.5)(request),
        scoring={"batch_rows": 60},
    )
    assert (model.risks(ROWS).tolist(), white_box.queries_left(model)) == ([0.5] * 120, 880)


def test_with_no_patience_an_endpoint_that_was_working_still_gets_its_tries(served):
    model, scripted = served(
        lambda request: Raw(502) if len(scripted.requests) > 1 else each_row(0.5)(request),
        scoring={"batch_rows": 60},
        patience=0,
    )
    with pytest.raises(ModelError, match=r"^outage: HTTP 502"):
        model.risks(ROWS)
    assert len(scripted.requests) == 1 + TRIES


def test_the_budget_is_never_overspent(served):
    model, scripted = served(each_row(0.5), budget=130)
    model.risks(ROWS)
    with pytest.raises(ModelError, match="budget of 130 calls"):
        model.risks(ROWS[:11])
    assert (len(scripted.requests), white_box.queries_left(model), len(model.risks(ROWS[:10]))) == (1, 10, 10)
