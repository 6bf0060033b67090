"""vigil runs a model on each case's file."""

import json
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import skops.io
import wfdb
from scipy.signal import find_peaks
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from compliance.records.signatures import lacks_root_cause
from evidence.errors import InputError
from flows.periodic.probe import probe
from registry.runtimes.remote.transport import JSON_LENGTH
from tests.support.endpoint import Raw, serving
from tests.support.manual import block
from tests.support.networks import linear, network, png
from tests.support.scans import AFFINE, nifti, npy
from tests.support.world import ONE_FRAMEWORK, outcomes
from vigil.plans.approve import check_plan

CASES = pd.DataFrame({"study": range(60), "image": [f"images/Okafor-{n}" for n in range(60)], "ill": [0, 1] * 30})
IMAGES = np.random.default_rng(0).integers(0, 100, (60, 8, 8)) + 100 * CASES.ill.to_numpy()[:, None, None]
MEAN = np.full((64, 1), 1 / 64)
RISKS = expit(20 * IMAGES.mean(axis=(1, 2)) / 255 - 8)
READER = linear((1, 8, 8), 20 * MEAN, -8)
READ = {"preprocess": {"scale": "1/255"}, "activation": "sigmoid"}
PLAN = ONE_FRAMEWORK | {
    "model": "chest",
    "intended_use": "Flags radiographs.",
    "data": {"test": "cases.csv", "id": "study", "input": "image", "label": "ill"},
    "audits": {"performance": {}},
    "criteria": [
        {"metric": "performance.sensitivity", "at_least": 0.7},
        {"metric": "performance.sensitivity", "no_worse_than": "previous", "margin": 0.2},
    ],
}


@pytest.fixture
def clinic(world, undrawn):
    (world.folder / "images").mkdir()
    CASES.to_csv(world.folder / "cases.csv", index=False)
    save(world, map(png, IMAGES))
    return world


def save(world, files, suffix=""):
    for name, content in zip(CASES.image, files, strict=False):
        (world.folder / f"{name}{suffix}").write_bytes(content)


def version(world, number, model=READER, own=None, **facts):
    path = world.register("chest", number, artifact="model", **facts, **{"expected": "own.csv"} if own else {})
    path.with_name("model").write_bytes(model)
    if own:
        CASES[["study"]].assign(**own).to_csv(path.with_name("own.csv"), index=False)
    return path


def measured(world, decision):
    return world.bundle(decision).measurements["performance"]


def by_case(world, decision):
    return [row.value if row.status == "ok" else row.reason for row in measured(world, decision).rows]


def plan_of(criterion, **data):
    return PLAN | {"data": {"test": "cases.csv", "id": "study", "input": "image", **data}, "criteria": [criterion]}


def test_a_network_passes_its_update_fails_and_the_baseline_is_run_again_on_new_files(clinic):
    clinic.approve(PLAN)
    first = clinic.audit(version(clinic, "1", own={"score": RISKS}, **READ))
    assert (first.verdict, first.sameness.outcome) == ("pass", "shown")
    np.testing.assert_allclose(by_case(clinic, first), RISKS, atol=1e-5)

    save(clinic, map(png, IMAGES[:10] + 5))
    clinic.approve(PLAN)
    shutil.rmtree(clinic.folder / "images")
    second = clinic.audit(version(clinic, "2", **READ | {"preprocess": {"scale": "1/4095"}}))
    assert (second.verdict, outcomes(second)) == ("fail", ["fail", "fail"])
    again = [row.value for row in clinic.bundle(second).baselines["previous"].measurements["performance"].rows]
    assert (np.isclose(again, RISKS, atol=1e-5, rtol=0)[::2] == (CASES.study[::2] >= 10)).all()


def test_expected_outputs_expose_other_preprocessing_and_logits_are_asked_about(clinic):
    clinic.approve(PLAN)
    with pytest.raises(InputError, match=r"`activation`, for .*cases.csv, line 2.*outside 0 to 1") as refusal:
        clinic.audit(version(clinic, "1", preprocess=READ["preprocess"]))
    assert "Okafor" not in str(refusal.value)
    decision = clinic.audit(version(clinic, "2", own={"score": RISKS}, **READ | {"preprocess": {"scale": "1/256"}}))
    assert (decision.verdict, decision.sameness.outcome) == ("invalid", "differs")
    unchanged = READ | {"preprocess": {"scale": "1/256", "mean": 0}}
    assert clinic.audit(version(clinic, "3", **unchanged)).sameness.differed_in == decision.audit
    right = clinic.audit(version(clinic, "4", own={"score": RISKS}, **READ))
    assert (right.verdict, lacks_root_cause(clinic.installation.history("chest"), right)) == ("pass", False)


def test_a_failed_case_is_missing_with_its_reason_and_blank_ones_are_remarked(clinic):
    save(clinic, [npy(np.full((8, 8), np.nan)), png(IMAGES[1, :4]), *[png(np.zeros((8, 8)))] * 12])
    clinic.approve(PLAN)
    body = "f = Reshape(x, row) m = MatMul(f, w) s = Sub(m, b) y = Sigmoid(s)"
    model = network("float[N,H,W] x", "float[N,1] y", body, row=[1, 64], w=MEAN, b=100.0)
    decision = clinic.audit(version(clinic, "1", model))
    gap, failed, *rest = by_case(clinic, decision)
    assert "`preprocess.gaps`" in gap
    assert failed.startswith("The model gave no prediction: it raised an exception")
    assert (decision.verdict != "pass", {type(each) for each in rest}) == (True, {float})
    assert measured(clinic, decision).caveats[0].startswith("12 of the test cases were nearly blank")


def test_scikit_learn_takes_the_pixels_as_a_row_and_names_its_classes(clinic):
    grades = np.array(["low", "mid", "high"])[CASES.study % 3]
    images = IMAGES % 50 + 80 * (CASES.study % 3).to_numpy()[:, None, None]
    save(clinic, map(png, images))
    CASES.assign(grade=grades).to_csv(clinic.folder / "cases.csv", index=False)
    criterion = {"metric": "performance.accuracy", "at_least": 0.9}
    clinic.approve(plan_of(criterion, task="ordinal", label="grade", classes=["low", "mid", "high"]))
    model = skops.io.dumps(LogisticRegression().fit(images.reshape(60, -1) / 255, grades))
    decision = clinic.audit(version(clinic, "1", model, {"prediction": grades}, preprocess=READ["preprocess"]))
    assert (decision.verdict, decision.sameness.outcome) == ("pass", "shown")


def test_a_segmenter_is_scored_on_the_references_grid_however_that_is_stored(clinic):
    truth = np.zeros((24, 6, 8, 10), np.uint8)
    for n, each in enumerate(truth):
        each[1:4, 2:5, 1 : 4 + n % 5] = 1
    seen = truth.copy()
    seen[:, 1, 2, 1] = 0
    save(clinic, (nifti(each * np.float32(100)) for each in seen))
    turned = AFFINE[:, [2, 1, 0, 3]]
    save(clinic, (nifti(each.T, turned) for each in truth), ".nii.gz")
    cases = CASES[:24].assign(mask=CASES.image + ".nii.gz")
    cases.to_csv(clinic.folder / "cases.csv", index=False)
    criterion = {"metric": "performance.dice.organ", "at_least": 0.6}
    clinic.approve(plan_of(criterion, task="segmentation", label="mask", classes={"organ": 1}))
    model = network("float[N,1,12,12,12] x", "float[N,1,12,12,12] y", "y = Sub(x, b)", b=50.0)
    steps = {"axes": "RAS", "size": [12, 12, 12], "resize": "centre"}

    def audited(number, theirs):
        path = version(clinic, number, model, preprocess=steps, activation="sigmoid", expected="own.csv")
        for n, each in enumerate(theirs):
            path.with_name(f"{n}.nii.gz").write_bytes(nifti(each))
        cases[["study"]].assign(prediction=[f"{n}.nii.gz" for n in range(24)]).to_csv(
            path.with_name("own.csv"), index=False
        )
        return clinic.audit(path)

    decision, volumes = audited("1", seen), truth.sum(axis=(1, 2, 3))
    assert (decision.verdict, decision.sameness.outcome) == ("pass", "shown")
    np.testing.assert_allclose(by_case(clinic, decision)[::2], (2 * volumes - 2) / (2 * volumes - 1))
    assert audited("2", np.roll(seen, 1, axis=1)).sameness.outcome == "differs"


def test_a_detectors_marks_are_put_back_in_the_images_pixels(clinic):
    images, columns = np.zeros((60, 16, 16)), 2 * (CASES.study % 8)
    for image, column in zip(images, columns, strict=True):
        image[4:6, column : column + 2] = 255
    save(clinic, map(png, images))
    CASES[["study"]].assign(x=columns + 1, y=5, diameter=1.5).to_csv(clinic.folder / "findings.csv", index=False)
    clinic.approve(plan_of(PLAN["criteria"][0], task="detection", findings="findings.csv"))
    rows, across = np.indices((8, 8)).reshape(2, -1) + 0.5
    model = linear((1, 8, 8), np.column_stack([rows, across, np.full(64, 0.9)]))
    steps, own = {"size": [8, 8], "resize": "nearest", "window": "own"}, {"x": columns + 1, "y": 5, "score": 0.9}
    decision = clinic.audit(version(clinic, "1", model, own, preprocess=steps, output=["y", "x", "score"]))
    assert (decision.verdict, decision.sameness.outcome) == ("pass", "shown")


@pytest.mark.parametrize(("frame", "axes"), [("LPS", "RAS"), ("RAS", "stored"), (None, "RAS")])
def test_a_volumes_marks_are_put_in_the_findings_millimetres(clinic, frame, axes):
    voxels = np.random.default_rng(0).integers(0, (4, 6, 8), (60, 3))
    volumes = np.zeros((60, 4, 6, 8), np.float32)
    volumes[np.arange(60), *voxels.T] = 1
    save(clinic, map(nifti, volumes))
    places = nibabel.affines.apply_affine(AFFINE, voxels) * ([1, 1, 1] if frame == "RAS" else [-1, -1, 1])
    findings = CASES[["study"]].assign(**dict(zip("xyz", places.T, strict=True)), diameter=0.1)
    findings.to_csv(clinic.folder / "findings.csv", index=False)
    clinic.approve(plan_of(PLAN["criteria"][0], task="detection", findings="findings.csv", frame=frame))
    shape = (8, 6, 4) if axes == "RAS" else (4, 6, 8)
    model = linear((1, *shape), np.column_stack([*np.indices(shape).reshape(3, -1) + 0.5, np.full(192, 0.9)]))
    path = version(clinic, "1", model, preprocess={"axes": axes}, output=["z", "y", "x", "score"])
    if frame:
        assert clinic.audit(path).assessment.metrics["performance.sensitivity"].value == 1
    else:
        with pytest.raises(InputError, match=r"`data\.frame`"):
            clinic.audit(path)


def test_physionets_records_are_read_as_they_are_by_the_manuals_version(clinic, real_data):
    records = [real_data / "wfdb" / name for name in ("100", "s0010_re")]  # 2 leads at 360 Hz, and 15 at 1,000 Hz
    labelled = sum(symbol in "NAV" for symbol in wfdb.rdann(str(records[0]), "atr").symbol)
    other = wfdb.rdrecord(str(records[1]), channel_names=["v2"])
    detected = len(find_peaks(other.p_signal[:, 0], prominence=0.8, distance=400)[0])
    rates = [labelled * 60 * 360 / 650_000, detected * 60 * other.fs / other.sig_len]
    CASES[:2].assign(image=records, rate=rates).to_csv(clinic.folder / "cases.csv", index=False)
    criterion = {"metric": "performance.within_tolerance", "at_least": 0.1}
    clinic.approve(plan_of(criterion, task="regression", label="rate", tolerance=2) | {"model": "heart-rate"})
    counts_beats = """
        slope = Conv(x, difference) steep = Abs(slope) top = MaxPool<kernel_shape = [151], pads = [75, 75]>(steep)
        usual = ReduceMean(top) floor = Mul(usual, share) least = Max(top, floor) peaks = GreaterOrEqual(steep, least)
        ones = Cast<to = 1>(peaks) each = ReduceMean<keepdims = 0>(ones, time) y = Mul(each, minute)
    """
    constants = {"difference": [[[-1.0, 0, 0, 0, 1]]], "share": 0.2, "time": [2], "minute": 60.0 * 250}
    path = clinic.write("version.yaml", block("case-files.md", "model: heart-rate").text)
    path.with_name("model.onnx").write_bytes(network("float[N,1,T] x", "float[N,1] y", counts_beats, **constants))
    errors = by_case(clinic, clinic.audit(path))
    assert errors == pytest.approx([0, 0], abs=2)


def scoring_server(protocol, fails=lambda _: False):
    def risk(array):
        return None if fails(array) else expit(20 * array.mean() - 8)

    def script(request):
        if request.path == "/v2":
            return Raw(body={"extensions": ["binary_tensor_data"] * (protocol == "binary")})
        if request.body is None:
            return Raw(body={"inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, 1, 8, 8]}]})
        if protocol == "invocations":
            assert np.shape(request.body["inputs"]) == (1, 1, 8, 8)
            found = risk(np.array(request.body["inputs"]))
            return Raw(body={"predictions": [[found]]}) if found else Raw(500)
        output = {"name": "y", "datatype": "FP32", "shape": [1, 1]}
        if protocol == "json":
            return Raw(body={"outputs": [output | {"data": [risk(np.array(request.body["inputs"][0]["data"]))]}]})
        text = json.dumps({"outputs": [output | {"parameters": {"binary_data_size": 4}}]}).encode()
        data = np.float32(risk(np.frombuffer(request.attached, "<f4"))).tobytes()
        return Raw(body=text + data, headers={JSON_LENGTH: len(text)})

    return serving(script)


def served(world, server, protocol, **plan):
    url = server.url.removesuffix("/v1") + ("" if protocol == "invocations" else "/v2/models/chest")
    world.approve(PLAN | {"endpoints": [{"url": url, "patience": 0}]} | plan)
    steps = READ["preprocess"] | {"layout": "channels-first"}
    return world.audit(world.register("chest", "1", endpoint={"url": url}, preprocess=steps))


@pytest.mark.parametrize("protocol", ["binary", "json", "invocations"])
def test_a_served_model_gets_one_tensor_for_each_case_and_nothing_else(clinic, protocol):
    with scoring_server(protocol) as server:
        decision = served(clinic, server, protocol)
        assert (decision.verdict, measured(clinic, decision).usage["target"].calls) == ("pass", 60)
        np.testing.assert_allclose(by_case(clinic, decision), RISKS, atol=1e-5)
        assert not any("Okafor" in repr(each) for each in server.requests)
        if protocol == "binary":
            assert probe(clinic.installation, decision).found == "reference"


def test_a_servers_error_costs_one_case_and_several_in_a_row_are_an_outage(clinic):
    bad = IMAGES[[3, *range(50, 60)]] / 255
    with scoring_server("invocations", lambda array: any(np.allclose(array, each) for each in bad)) as server:
        found = by_case(clinic, served(clinic, server, "invocations"))
    assert [n for n, each in enumerate(found) if isinstance(each, str)] == [3, *range(50, 60)]
    assert ("HTTP 500" in found[3], found[3].startswith("outage"), found[59].startswith("outage")) == (
        True,
        False,
        True,
    )


def test_plan_check_says_why_an_audit_of_rows_does_not_apply(clinic):
    with pytest.raises(InputError, match=r"`sps` .*alters the columns of a table, and this model reads files"):
        check_plan(clinic.write("plan.yaml", PLAN | {"audits": {"performance": {}, "sps": {}}}))
    warnings = check_plan(clinic.write("plan.yaml", {key: PLAN[key] for key in PLAN.keys() - {"audits"}})).warnings
    assert any("`security` and `sps`" in each and "reads files" in each for each in warnings)
