"""The tasks with several classes or findings, from files of predictions."""

import numpy as np
import pandas as pd
import pytest
from cryptography import x509
from sklearn import metrics as reference

from compliance.records.withholding import as_published
from compliance.verify import verify
from evidence.errors import InputError
from tests.support.world import ONE_FRAMEWORK, outcomes
from vigil.plans.approve import check_plan

GRADES = ["None", "mild", "moderate", "severe"]
_RANDOM = np.random.default_rng(0)
TRUE = _RANDOM.choice(4, 600, p=[0.55, 0.25, 0.12, 0.08])
_EVIDENCE = np.exp(-2 * (TRUE[:, None] + _RANDOM.normal(0, 0.4, (600, 1)) - np.arange(4)) ** 2) + 1e-6
SCORES = _EVIDENCE / _EVIDENCE.sum(axis=1, keepdims=True)
CHOSEN = SCORES.argmax(axis=1)
CASES = pd.DataFrame({"case": range(600), "grade": np.take(GRADES, TRUE), "camera": ["A", "B"] * 300})
CRITERIA = [
    {"metric": "performance.kappa", "at_least": 0.7},
    {"metric": "performance.kappa", "no_worse_than": "previous", "margin": 0.08},
    {"metric": "performance.undergraded", "at_most": 0.02},
    {"metric": "performance.sensitivity.severe", "at_least": 0.6},
    {"metric": "performance.balanced_accuracy", "at_least": 0.5},
    {"metric": "performance.accuracy", "at_least": 0.6, "each": "camera"},
]


def plan(criteria=CRITERIA, **data):
    keys = {"task": "ordinal", "test": "cases.csv", "id": "case", "label": "grade", "classes": GRADES} | data
    keys = {key: value for key, value in keys.items() if value is not None}
    given = {"data": {"subgroups": ["camera"]} | keys, "criteria": criteria}
    return ONE_FRAMEWORK | {"model": "retina", "intended_use": "Grades retinopathy."} | given


@pytest.fixture
def clinic(world):
    CASES.to_csv(world.folder / "cases.csv", index=False)
    return world


def scored(scores):
    return {f"score_{name}": column for name, column in zip(GRADES, scores.T, strict=True)}


def named(chosen):
    return {"prediction": np.take(GRADES, chosen)}


def handed_in(world, version, columns):
    path = world.register("retina", version, predictions="predictions.csv")
    pd.DataFrame(columns).rename_axis("case")[::-1].to_csv(path.with_name("predictions.csv"))
    return path


def values(decision):
    return {name.partition(".")[2]: each.value for name, each in decision.assessment.metrics.items()}


def test_grades_from_approval_to_a_dossier_that_verifies(clinic):
    clinic.approve(plan())
    first = clinic.audit(handed_in(clinic, "1", scored(SCORES)))
    expected = {
        "accuracy": reference.accuracy_score(TRUE, CHOSEN),
        "balanced_accuracy": reference.balanced_accuracy_score(TRUE, CHOSEN),
        "kappa": reference.cohen_kappa_score(TRUE, CHOSEN, labels=range(4), weights="quadratic"),
        "undergraded": (TRUE - CHOSEN >= 2).mean(),
    }
    for index, name in enumerate(GRADES):
        expected[f"sensitivity.{name}"] = reference.recall_score(index == TRUE, index == CHOSEN)
        expected[f"specificity.{name}"] = reference.recall_score(index != TRUE, index != CHOSEN)
        expected[f"ppv.{name}"] = reference.precision_score(index == TRUE, index == CHOSEN)
        expected[f"auroc.{name}"] = reference.roc_auc_score(index == TRUE, SCORES[:, index])
    assert (values(first), first.verdict) == (pytest.approx(expected), "pass")

    blind = clinic.audit(handed_in(clinic, "2", named(np.where(CHOSEN == 3, 0, CHOSEN))))
    assert outcomes(blind)[:4] == ["fail"] * 4
    assert outcomes(blind)[5] == "pass", "accuracy hides the loss of a rare class"
    trust = x509.load_pem_x509_certificates((clinic.installation.settings.keys / "ca.pem").read_bytes())
    assert verify(clinic.pdf(blind), trust, clinic.evidence(blind)).problems == ()
    text = " ".join(clinic.pages(first))
    assert text.count("Of the cases of this class, the share that are given it") == 1, "a definition stands once"
    assert [each in text for each in ("Confusion matrix", "ROC curve: severe", "square of its distance")] == [True] * 3


@pytest.mark.usefixtures("undrawn")
def test_a_named_class_counts_before_the_highest_score_and_a_tie_is_not_guessed(clinic):
    clinic.approve(plan(CRITERIA[3:], task="multiclass"))
    cautious = np.where(SCORES[:, 3] > 0.05, 3, CHOSEN)
    found = values(clinic.audit(handed_in(clinic, "1", scored(SCORES) | named(cautious))))
    assert found["sensitivity.severe"] == reference.recall_score(TRUE == 3, cautious == 3)
    assert found["auroc.severe"] == pytest.approx(reference.roc_auc_score(TRUE == 3, SCORES[:, 3]))
    assert "kappa" not in found

    tied = clinic.audit(handed_in(clinic, "2", scored(np.where((TRUE == 3)[:, None], 0.25, SCORES))))
    assert tied.verdict == "invalid"
    assert "tie for the highest score" in tied.assessment.invalid["performance"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"classes": GRADES[:3]}, r"line 11, column `grade`: this is none of the plan's `classes`"),
        ({"classes": [*GRADES, "worse"]}, "no row has the class `worse`"),
        ({"classes": [*GRADES, "MILD"]}, "two of these mean the same"),
        ({"classes": GRADES[:2]}, "at least 3"),
        ({"classes": list(range(51))}, "at most 50"),
        ({"threshold": 0.5}, "`threshold` does not apply to the task `ordinal`"),
        ({"task": "multilabel", "classes": None, "labels": ["a", "b"]}, "List them under `labels`"),
        (
            {"task": "multilabel", "classes": None, "label": None, "labels": ["a", "b"], "threshold": {"a": 0.1}},
            "Give one for each",
        ),
    ],
)
def test_classes_that_do_not_fit_the_data_are_refused(clinic, changes, message):
    with pytest.raises(InputError, match=message):
        check_plan(clinic.write("plan.yaml", plan(CRITERIA[4:], **changes)))


def test_the_limit_on_rows_counts_one_for_each_class(clinic, monkeypatch):
    monkeypatch.setattr("flows.audits.performance.of_task.ROW_LIMIT", 2999)
    with pytest.raises(InputError, match="over the limit of 2,999"):
        check_plan(clinic.write("plan.yaml", plan()))


def test_predictions_that_do_not_fit_the_classes_are_refused(clinic):
    clinic.approve(plan())
    three = dict(list(scored(SCORES).items())[:3])
    for version, (columns, message) in enumerate(
        [
            ({"prediction": CHOSEN}, "none of the plan's `classes`"),
            (three | named(CHOSEN), "score_severe"),
            (scored(np.log(SCORES)), "outside 0 to 1"),
        ]
    ):
        with pytest.raises(InputError, match=message):
            clinic.audit(handed_in(clinic, str(version), columns))


def test_a_plan_that_would_pass_a_model_blind_to_a_class_is_warned_of(clinic):
    def warnings(criteria):
        return " ".join(check_plan(clinic.write("plan.yaml", plan(criteria))).warnings)

    assert "never answers `severe`" in warnings([{"metric": "performance.accuracy", "at_least": 0.8}])
    assert "always answers `None`" in warnings([{"metric": "performance.undergraded", "at_most": 0.3}])
    assert "answers `" not in warnings([{"metric": f"performance.sensitivity.{n}", "at_least": 0.5} for n in GRADES])


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("task", ["ordinal", "multilabel"])
def test_a_groups_few_cases_of_one_class_cannot_be_had_by_subtraction(clinic, task):
    camera = np.array(["A", "B", "C"] * 200)
    camera[TRUE == 3] = ["A"] * 3 + ["B"] * 20 + ["C"] * ((TRUE == 3).sum() - 23)
    findings = {name: (index == TRUE) * 1 for index, name in enumerate(GRADES)}
    CASES.assign(camera=camera, **findings).to_csv(clinic.folder / "cases.csv", index=False)
    keys = {"labels": GRADES, "label": None, "classes": None} if task == "multilabel" else {}
    clinic.approve(plan(CRITERIA[3:4], task=task, **keys))
    groups = as_published(clinic.bundle(clinic.audit(handed_in(clinic, "1", scored(SCORES))))).groups["performance"]

    shown = {each.label: {name for name, found in each.metrics.items() if found.n} for each in groups}
    assert [name for name in shown["A"] | shown["B"] if name.endswith(".severe")] == []
    assert "performance.sensitivity.severe" in shown["Pooled groups"]
    # Classes add up to the cases, and findings do not.
    assert ("performance.sensitivity.mild" in shown["A"]) == (task == "multilabel")
