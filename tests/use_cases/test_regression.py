import re

import numpy as np
import pandas as pd
import pytest
import yaml
from cryptography import x509
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, root_mean_squared_error
from sklearn.model_selection import cross_val_predict
from statsmodels.stats.proportion import proportion_confint

from compliance.verify import verify
from evidence.errors import InputError
from tests.support.portal import logged_in
from tests.support.processes import ROOT
from tests.support.world import ONE_FRAMEWORK, outcomes
from vigil.plans.approve import check_plan
from vigil.portal.app import create_app

_REAL = load_diabetes(as_frame=True, scaled=False)
TRUE = _REAL.target.to_numpy()
GOOD = cross_val_predict(LinearRegression(), _REAL.data, TRUE)
CASES = pd.DataFrame({"case": range(442), "sex": _REAL.data.sex.map({1: "A", 2: "B"}), "progression": TRUE})
PLAN = ONE_FRAMEWORK | {"model": "diabetes", "intended_use": "Forecasts the disease's progress."}
PLAN |= yaml.safe_load(
    re.search(r"```yaml\n(data:\n  task: regression.*?)```", (ROOT / "docs/tasks.md").read_text(), re.S)[1]
)


def plan(data=(), **changes):
    return PLAN | {"data": PLAN["data"] | dict(data)} | changes


@pytest.fixture
def clinic(world):
    CASES.to_csv(world.folder / "cases.csv", index=False)
    return world


def handed_in(world, version, predictions, **facts):
    path = world.register("diabetes", version, predictions="predictions.csv", **facts)
    table = pd.DataFrame({"case": range(len(predictions)), "prediction": predictions})
    table[::-1].to_csv(path.with_name("predictions.csv"), index=False)
    return path


def test_the_manuals_plan_from_approval_to_a_dossier_that_verifies(clinic):
    assert clinic.approve(PLAN).plan.data.largest_error == 330, "the range, 321, rounded up"
    first = clinic.audit(handed_in(clinic, "1", GOOD))
    errors, found = GOOD - TRUE, {name.partition(".")[2]: each for name, each in first.assessment.metrics.items()}
    low, high = stats.norm.interval(0.95, errors.mean(), errors.std(ddof=1))
    assert {name: each.value for name, each in found.items()} == pytest.approx(
        {"mae": mean_absolute_error(TRUE, GOOD), "rmse": root_mean_squared_error(TRUE, GOOD), "bias": errors.mean()}
        | {"agreement_low": low, "agreement_high": high, "within_tolerance": (abs(errors) <= 80).mean()}
    )
    within = found["within_tolerance"]
    assert (within.low, within.high) == pytest.approx(
        proportion_confint((abs(errors) <= 80).sum(), 442, method="wilson")
    )
    assert first.verdict == "pass"

    second = clinic.audit(handed_in(clinic, "2", GOOD - 90 * (CASES.sex == "B")))
    assert outcomes(second) == ["fail"] * 4 + ["pass", "fail"]
    by_sex = {each.group: each.outcome for each in second.assessment.rulings[-1].comparisons}
    assert (by_sex, second.assessment.rulings[2].baseline) == ({"A": "pass", "B": "fail"}, "1")

    pages = clinic.pages(second)
    assert "rare errors of up to 330 points" in pages[0]
    assert ["Bland-Altman plot" in " ".join(pages), "Threshold" in " ".join(pages)] == [True, False]
    words = " ".join(pages)
    assert all(each in words for each in ("Task: regression", "each case counts as a different patient"))
    assert "cut-off reply" not in words
    lowest = second.assessment.metrics["performance.agreement_low"].value
    assert (lowest < -100, f"−{-lowest:.2f} −" in words) == (True, True), "a long number is not broken in two"
    trust = x509.load_pem_x509_certificates((clinic.installation.settings.keys / "ca.pem").read_bytes())
    assert verify(clinic.pdf(second), trust, clinic.evidence(second)).problems == ()
    rows = clinic.bundle(first).measurements["performance"].rows
    assert [(row.value, row.target, row.prediction) for row in rows] == [(pytest.approx(e), (), ()) for e in errors]

    client = logged_in(create_app(clinic.installation), "viewer")
    assert "Bland-Altman plot" in client.get(f"/audits/{second.audit}").text
    assert "Mean absolute error in points" in client.get("/models/diabetes/plans/1").text
    for address in ("/", "/models/diabetes", f"/audits/{second.audit}/cases", "/api/v1/models/diabetes/plans/1"):
        assert client.get(address).status_code == 200


@pytest.mark.usefixtures("undrawn")
def test_a_missing_prediction_passes_no_limit_on_errors_and_hides_no_failure(clinic):
    clinic.approve(PLAN)
    first = clinic.audit(handed_in(clinic, "1", [np.nan, *GOOD[1:]]))
    assert (first.verdict, outcomes(first)[0], outcomes(first)[-1]) == ("inconclusive", "inconclusive", "pass")
    assert clinic.audit(handed_in(clinic, "2", GOOD[:400])).verdict == "invalid"
    assert clinic.audit(handed_in(clinic, "3", GOOD[:400] + 150)).verdict == "fail"
    assert clinic.audit(handed_in(clinic, "4", [np.nan] * 442)).verdict == "invalid"


@pytest.mark.usefixtures("undrawn")
def test_a_patients_repeated_rows_count_once_and_a_baseline_is_read_again_after_an_amendment(clinic):
    clinic.approve(PLAN)
    once = clinic.audit(handed_in(clinic, "1", GOOD)).assessment.metrics["performance.mae"]
    thrice = pd.concat([CASES.rename(columns={"case": "patient"})] * 3, ignore_index=True)
    thrice.rename_axis("case").to_csv(clinic.folder / "cases.csv")
    with pytest.raises(InputError, match="name `patient: patient`"):
        clinic.approve(PLAN)
    clinic.approve(plan({"patient": "patient"}))
    second = clinic.audit(handed_in(clinic, "2", np.tile(GOOD, 3)))
    found = second.assessment.metrics["performance.mae"]
    assert (found.low, found.high, found.n) == pytest.approx((once.low, once.high, 3 * 442))
    assert outcomes(second)[1] == "inconclusive", "version 1 has no predictions for the new rows"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": {"task": "regresion"}}, "Did you mean `regression`"),
        ({"data": {"threshold": 0.5}}, "`threshold` does not apply to the task `regression`"),
        ({"data": {"task": "binary"}}, "does not apply to the task `binary`\nRemove it, or set `task: regression`"),
        ({"data": {"tolerence": 1}}, "Did you mean `tolerance`"),
        ({"data": {"tolerance": -1}}, r"\(data.tolerance\)"),
        ({"data": {"largest_error": 50}}, "is within `tolerance`"),
        ({"data": {"label": "sex", "subgroups": []}}, "not a plain number"),
        ({"data": {"id": "sex"}}, "this id is on an earlier row too"),
        ({"audits": {"performance": {}, "sps": {}}}, "`sps` does not apply to the task `regression`: it needs"),
        ({"audits": {"performance": {"gaps": ["sex"]}}}, "unknown key `gaps`"),
        ({"criteria": [{"metric": "performance.auroc", "at_least": 0.8}]}, "unknown metric"),
        ({"criteria": [{"metric": "performance.bias", "at_most": -1}]}, "is best at 0"),
        ({"criteria": [{"metric": "performance.mae", "at_most": 1}]}, "even a perfect model could not pass"),
    ],
)
def test_a_plan_that_the_task_cannot_serve_is_refused(clinic, changes, message):
    with pytest.raises(InputError, match=message):
        check_plan(clinic.write("plan.yaml", plan(**changes)))


def test_a_plan_that_a_constant_would_pass_is_warned_of(clinic):
    lax = plan(criteria=[{"metric": "performance.mae", "at_most": 70}])
    warned = ["a constant model" in str(check_plan(clinic.write("plan.yaml", each)).warnings) for each in (lax, PLAN)]
    assert warned == [True, False]


def test_a_version_that_the_task_cannot_judge_is_refused(clinic):
    clinic.approve(PLAN)
    model = clinic.register("diabetes", "1", artifact="model.onnx", preprocess={"scale": 2})
    model.with_name("model.onnx").write_bytes(b"a model")
    for path, message in [
        (model, "`preprocess`, which is for files"),
        (handed_in(clinic, "2", GOOD, threshold=0.5), "has no threshold"),
        (handed_in(clinic, "3", TRUE), "the reference values themselves"),
        (handed_in(clinic, "4", ["12 points", *GOOD[1:]]), "not a plain number"),
        (handed_in(clinic, "5", [1e300, *GOOD[1:]]), "over the limit"),
    ]:
        with pytest.raises(InputError, match=message):
            clinic.audit(path)


@pytest.mark.usefixtures("undrawn")
def test_leaving_out_a_prediction_does_not_excuse_a_small_group(clinic):
    CASES.assign(sex=["C"] * 8 + [*CASES.sex[8:]]).to_csv(clinic.folder / "cases.csv", index=False)
    clinic.approve(plan(criteria=[{"metric": "performance.mae", "at_most": 70, "each": "sex"}]))
    poor = GOOD + 300 * (CASES.case < 8)
    for version, predictions in (("1", poor), ("2", [np.nan, *poor[1:]])):
        (ruling,) = clinic.audit(handed_in(clinic, version, predictions)).assessment.rulings
        assert ruling.outcome == "inconclusive"
        assert "too small to assess" in ruling.reason
