"""The Open Inference Protocol, against a scripted server. tests/acceptance has MLServer and Triton."""

import math
from contextlib import ExitStack

import numpy as np
import pytest

from evidence.errors import InputError, ModelError
from evidence.records.endpoints import Endpoint
from registry.runtimes.remote.session import TRIES
from registry.runtimes.scoring import is_reachable, open_endpoint
from registry.runtimes.scoring.client import connect
from registry.runtimes.scoring.open_inference import InferenceModel, Tensor
from tests.registry.clinic import NUMBERS, ROWS, cohort_of
from tests.registry.test_scoring import Hurried
from tests.support.endpoint import Raw, serving

PATH = "/v2/models/risk"
GAPS = ROWS.assign(sbp=ROWS.sbp.mask(ROWS.index == 0), ward=ROWS.ward.mask(ROWS.index == 1))


def spec(name, datatype="FP32", shape=(-1, 1)):
    return {"name": name, "datatype": datatype, "shape": list(shape)}


def server_of(inputs=None, **outputs):
    """Each output is one row's cells. With no `inputs` it has no metadata."""

    def script(request):
        if request.body is None:
            return Raw(404) if inputs is None else Raw(body={"name": "risk", "inputs": inputs, "outputs": None})
        shape = request.body["inputs"][0]["shape"]
        count = shape[0] if len(shape) > 1 or inputs[0]["shape"] == [-1] else 1
        types = {str: "BYTES", int: "INT64", float: "FP32"}
        given = [
            spec(name, types[type(cells[0])], (count, len(cells))) | {"data": cells * count}
            for name, cells in (outputs or {"p": [0.25]}).items()
        ]
        return Raw(body={"model_name": "risk", "outputs": given})

    return script


@pytest.fixture
def served():
    with ExitStack() as stack:

        def served(script, rows=ROWS, output=(), path=PATH, data=None, **settings):
            scripted = stack.enter_context(serving(script))
            endpoint = Endpoint(url=scripted.url.removesuffix("/v1") + path, **settings)
            cohort, spec = cohort_of(rows, **data or {})
            return stack.enter_context(open_endpoint(endpoint, 1000, cohort, spec, output, Hurried())), scripted

        yield served


@pytest.mark.parametrize("path", [PATH, f"{PATH}/infer", f"/gateway{PATH}/versions/3/infer"])
def test_with_no_metadata_each_column_is_a_tensor_and_the_key_goes_with_both_requests(served, monkeypatch, path):
    monkeypatch.setenv("RISK_KEY", "a long secret")
    model, scripted = served(server_of(), GAPS, path=path, api_key_env="RISK_KEY")
    assert model.risks(GAPS[:2]).tolist() == [0.25, 0.25]
    base = path.removesuffix("/infer")
    assert [(each.path, each.headers["authorization"]) for each in scripted.requests] == [
        (base, "Bearer a long secret"),
        (f"{base}/infer", "Bearer a long secret"),
    ]
    text = {"data": [ROWS.ward[0], None], "parameters": {"content_type": "str"}}
    assert scripted.requests[1].body == {
        "inputs": [
            spec("age", "INT64", (2, 1)) | {"data": ROWS.age[:2].tolist()},
            spec("sbp", "FP64", (2, 1)) | {"data": [None, ROWS.sbp[1]]},
            spec("ward", "BYTES", (2, 1)) | text,
        ],
        "parameters": {"content_type": "pd"},
    }


def test_the_metadata_give_the_names_order_types_and_shapes(served):
    rows = ROWS.rename(columns={"sbp": "Systolic pressure"})
    model, scripted = served(server_of([spec("Systolic_pressure", shape=[-1]), spec("age", "INT32", [-1])]), rows)
    model.risks(rows[:2].assign(age=[40.4, 70.6]))
    assert model.features == ("Systolic pressure", "age")
    assert scripted.requests[1].body["inputs"] == [
        spec("Systolic_pressure", shape=[2]) | {"data": ROWS.sbp[:2].astype(np.float32).tolist()},
        spec("age", "INT32", [2]) | {"data": [40, 71]},
    ]


@pytest.mark.parametrize(
    ("inputs", "scoring", "shapes"),
    [
        ([spec("x", "FP64", (-1, 2))], {}, [[3, 2]]),
        ([spec("x", "FP64", (-1, -1))], {}, [[3, 2]]),
        ([spec("x", "FP64", (1, 2))], {}, [[1, 2]] * 3),
        ([spec("x", "FP64", (2,))], {}, [[2]] * 3),
        ([], {"matrix": "x"}, [[3, 2]]),
    ],
)
def test_one_matrix_is_sent_row_by_row_in_the_shape_that_is_asked(served, inputs, scoring, shapes):
    model, scripted = served(server_of(inputs), NUMBERS, scoring=scoring)
    assert model.risks(NUMBERS[:3]).tolist() == [0.25] * 3
    sent = [tensor for request in scripted.requests[1:] for tensor in request.body["inputs"]]
    assert [(each["name"], each["shape"]) for each in sent] == [("x", shape) for shape in shapes]
    assert [cell for each in sent for cell in each["data"]] == NUMBERS[:3].to_numpy().ravel().tolist()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([spec("x", shape=(-1, 30))], "takes 30 cells for each row, but the data offer 3"),
        ([spec("x", shape=(-1, 3))], "takes FP32, but the column `ward` holds text"),
        ([spec("age"), spec("sbp", "INT64")], "takes INT64, but the column `sbp` holds gaps, or numbers"),
        ([spec("age", "BOOL"), spec("sbp")], "takes BOOL, but the column `age` holds gaps, or numbers"),
        ([spec("age", "BYTES"), spec("sbp")], "holds numbers\nList the column under `text`"),
        ([spec("age", "BF16"), spec("sbp")], "a type or shape that rows of a table cannot fill"),
        ([spec("age"), spec("AGE")], "two of the model's inputs match one column"),
        *[([spec("age"), spec(name)], "not among the features that the plan sends") for name in ("mrn", "died", "sex")],
    ],
)
def test_data_that_do_not_fit_the_metadata_are_refused_before_any_is_sent(served, inputs, message):
    with pytest.raises(InputError, match=message):
        served(server_of(inputs), GAPS.assign(mrn=range(120), sex="F"), data={"patient": "mrn", "subgroups": ["sex"]})


def test_a_server_that_refuses_null_gets_nan_from_then_on(served):
    answer = server_of([spec("x", shape=(-1, 2))])
    model, scripted = served(
        lambda request: Raw(500) if request.body and None in request.body["inputs"][0]["data"] else answer(request),
        GAPS[["age", "sbp"]],
    )
    assert [model.risks(GAPS[:2]).tolist() for _ in range(2)] == [[0.25, 0.25]] * 2
    gaps = [request.body["inputs"][0]["data"][1] for request in scripted.requests[1:]]
    assert [gap and math.isnan(gap) for gap in gaps] == [None, True, True]


@pytest.mark.parametrize(
    ("outputs", "output", "asked"),
    [
        ({"label": [0], "probabilities": [0.75, 0.25]}, [], None),
        ({"label": ["no"], "probabilities": [0.75, 0.25]}, ["1"], None),
        ({"edema": [0.5], "nodule": [0.25]}, ["nodule"], [{"name": "nodule"}]),
        ({"predict_proba": [0.25, 0.75]}, ["predict_proba", "0"], [{"name": "predict_proba"}]),
    ],
)
def test_the_output_that_a_version_names_is_asked_for(served, outputs, output, asked):
    model, scripted = served(server_of(**outputs), output=output)
    assert model.risks(ROWS[:2]).tolist() == [0.25, 0.25]
    assert scripted.requests[1].body.get("outputs") == asked


def test_one_of_several_outputs_is_never_guessed(served):
    with pytest.raises(InputError, match="it has `edema`, `nodule`\nName the one"):
        served(server_of(edema=[0.5], nodule=[0.25]))[0].risks(ROWS)


def answering(body):
    return lambda request: Raw(body=body) if request.body else Raw(404)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        *[(server_of(predict=[label]), "labels, not probabilities.*`predict_proba`") for label in (1, 1.0, "died")],
        (answering({"outputs": [spec("p", shape=(1, 1)) | {"data": [0.5]}]}), "wrong shape"),
        (answering({"outputs": [spec("p", shape=(120, 1)) | {"data": [0.5]}]}), "wrong shape"),
        (answering({"outputs": [spec("p", shape=(120, 1)) | {"data": ["aged 87"] * 120}]}), "wrong shape"),
        (answering({"outputs": []}), "no list of `outputs`"),
        (answering({"error": "aged 87"}), "no list of `outputs`"),
        (lambda _: Raw(body=b"<html>aged 87"), "its metadata are not those"),
        (lambda _: Raw(400, b"aged 87"), "HTTP 400.*`scoring.matrix`"),
    ],
)
def test_a_bad_answer_is_named_and_never_quoted(served, script, cause):
    with pytest.raises(ModelError, match=cause) as failure:
        served(script)[0].risks(ROWS)
    assert "87" not in str(failure.value)


def test_a_model_that_never_scored_is_not_waited_for_and_one_that_is_swapped_is_noticed(served):
    model, scripted = served(lambda request: Raw(500) if request.body else Raw(body={}))
    with pytest.raises(ModelError, match=r"^outage: HTTP 500, which may mean that the model cannot read the rows"):
        model.risks(ROWS)
    assert len(scripted.requests) == 1 + TRIES

    def swapped(request):
        answer = server_of([])(request)
        return Raw(body=answer.body | {"model_version": str(len(scripted.requests))})

    model, scripted = served(swapped, scoring={"batch_rows": 60})
    with pytest.raises(ModelError, match="another version of it has begun to answer"):
        model.risks(ROWS)


def test_a_model_that_is_not_loaded_is_out_of_reach():
    with serving(lambda _: Raw(404)) as scripted:
        endpoint = Endpoint(url=scripted.url.removesuffix("/v1") + PATH)
        assert not is_reachable(endpoint)
        scripted.script = lambda request: Raw(200 if request.path == f"{PATH}/ready" else 404)
        assert is_reachable(endpoint)


def test_an_array_of_any_rank_comes_back_as_it_went():
    images = np.random.default_rng(0).random((2, 3, 4, 4), np.float32)
    with serving(lambda request: Raw(body={"outputs": request.body["inputs"]})) as scripted:
        endpoint = Endpoint(url=scripted.url.removesuffix("/v1") + PATH)
        with connect(endpoint) as client:
            echoed = InferenceModel(client, endpoint.url).infer([Tensor("image", images)], [], {}, "")
    np.testing.assert_array_equal(echoed["image"], images)
    assert scripted.requests[0].body["inputs"][0]["datatype"] == "FP32"
