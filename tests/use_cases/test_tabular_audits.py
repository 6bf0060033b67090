import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from compliance.verify import read_dossier
from evidence.errors import InputError
from evidence.records import sha256
from flows.pipeline import runs
from flows.pipeline.status import standing
from tests.support import wdbc
from tests.support.world import BIOPSY_PLAN, TEST, TRAIN, outcomes
from vigil.release import release, withdraw

DATA = BIOPSY_PLAN["data"]


def test_a_models_life_from_first_version_to_regression(world):
    world.approve(BIOPSY_PLAN)
    first, bad = world.audit(world.biopsy("1")), world.audit(world.biopsy("2", "regressed", change="New labels"))
    risks = wdbc.baseline(TRAIN).predict_proba(TEST.drop(columns=wdbc.LABEL))[:, 1]
    assert first.assessment.metrics["performance.auroc"].value == pytest.approx(roc_auc_score(TEST.malignant, risks))
    assert (first.verdict, outcomes(first)) == ("pass", ["pass", "not_applicable"])
    assert (bad.verdict, outcomes(bad), bad.baselines) == ("fail", ["fail", "fail"], {"previous": "1"})

    (alert,) = world.alerts()
    assert alert.title == "vigil: biopsy version 2: fail"
    assert "Fail: Sensitivity must be at least 0.80. Found 0.400 (0.302 to 0.506), 0.400 beyond" in alert.body
    assert (f"Audit: {bad.audit}" in alert.body, str(world.folder) in alert.body) == (True, False)

    # Asking again repeats the answer, also under a looser plan; only --again makes a new record.
    world.approve(BIOPSY_PLAN | {"criteria": [{"metric": "performance.auroc", "at_least": 0.9}]})
    assert world.audit(world.biopsy("2", "regressed", change="Reworded")).audit == bad.audit
    second_try = world.audit(world.biopsy("2", "regressed"), again=True, reason="The limit was too strict.")
    dossier, _ = read_dossier(world.pdf(second_try))
    assert [(past.version, past.plan, past.verdict) for past in dossier.history] == [
        ("1", 1, "pass"),
        ("2", 1, "fail"),
        ("2", 2, "pass"),
    ]
    assert (dossier.previous_dossier, dossier.evidence) == (sha256(world.pdf(bad)), sha256(world.evidence(second_try)))
    pages = world.pages(second_try)
    assert "attempt 2 at this version; earlier verdicts: fail" in pages[0]
    assert "Reason given: The limit was too strict." in " ".join(pages)
    assert len(world.alerts()) == 1


def test_small_losses_cannot_add_up_unseen(world):
    relative = {"metric": "performance.sensitivity", "margin": 0.1, "judge_on": "estimate"}
    floor = {"metric": "performance.sensitivity", "at_least": 0.5}
    criteria = [floor, relative | {"no_worse_than": "previous"}, relative | {"no_worse_than": "original"}]
    world.approve(BIOPSY_PLAN | {"criteria": criteria, "data": DATA | {"threshold_range": [0.3, 1]}})
    model = wdbc.baseline(TRAIN)
    risks = np.sort(model.predict_proba(TEST[TEST.malignant == 1].drop(columns=wdbc.LABEL))[:, 1])
    # Each version misses seven more of the 85 cancers, by its own threshold, which it keeps as a baseline.
    thresholds = [float(risks[missed - 1 : missed + 1].mean()) for missed in (7, 14, 21)]
    found = [world.audit(world.biopsy(str(n), threshold=each)) for n, each in enumerate(thresholds, 1)]
    assert [outcomes(each)[1:] for each in found[1:]] == [["pass", "pass"], ["pass", "fail"]]


def test_after_an_amendment_the_baseline_sits_the_new_exam(world):
    world.approve(BIOPSY_PLAN)
    world.audit(world.biopsy("1"))
    shutil.rmtree(world.folder / "home/registry/biopsy/1")
    TEST[::-1][:200].to_csv(world.folder / "test.csv", index=False)
    world.approve(BIOPSY_PLAN)
    second = world.audit(world.biopsy("2"))
    bundle = world.bundle(second)
    assert bundle.baselines["previous"].measurements["performance"].exam == bundle.measurements["performance"].exam
    difference = second.assessment.rulings[1].comparisons[0].estimate
    assert (second.verdict, difference.value, difference.n) == ("pass", 0, TEST[::-1][:200].malignant.sum())


def test_a_baseline_that_cannot_be_measured_again_is_inconclusive(world):
    world.approve(BIOPSY_PLAN)
    first = world.audit(world.biopsy("1"))
    world.installation.workspace.delete(f"files/{first.version.artifact.sha256}")
    world.approve(BIOPSY_PLAN | {"data": DATA | {"threshold": 0.4}})
    second = world.audit(world.biopsy("2", content=skops.io.dumps(wdbc.baseline(TRAIN[:300]))))
    assert (second.verdict, outcomes(second)) == ("inconclusive", ["pass", "inconclusive"])
    assert "is gone" in world.alerts()[0].body


def test_an_original_that_was_never_audited_is_taken_from_the_registry(world):
    world.approve(BIOPSY_PLAN | {"original": "1", "criteria": BIOPSY_PLAN["criteria"][1:]})
    world.biopsy("1")
    assert world.audit(world.biopsy("2", "regressed")).verdict == "fail"


def test_changed_bytes_lose_their_verdict_are_audited_anew_and_alert(world):
    world.approve(BIOPSY_PLAN)
    first = world.audit(world.biopsy("1"))
    assert standing(world.installation, world.installation.history("biopsy"), "1") == first
    swapped = world.biopsy("1", content=skops.io.dumps(wdbc.baseline(TRAIN[:300])))
    with pytest.raises(InputError, match="changed since it was audited"):
        standing(world.installation, world.installation.history("biopsy"), "1")
    second = world.audit(swapped)
    assert (second.verdict, standing(world.installation, world.installation.history("biopsy"), "1")) == ("pass", second)
    assert [alert.title for alert in world.alerts()] == ["vigil: biopsy version 1: pass, after its contents changed"]


def test_a_model_that_cannot_be_loaded_is_invalid_with_a_dossier_and_an_alert(world):
    world.approve(BIOPSY_PLAN | {"audits": None})
    decision = world.audit(world.biopsy("1", content=b"not a model"))
    assert (decision.verdict, set(decision.assessment.invalid)) == ("invalid", {"performance", "sps", "security"})
    assert {estimate.value for estimate in decision.assessment.metrics.values()} == {None}
    assert "could not be loaded" in world.pages(decision)[0]
    assert "could not be loaded" in world.alerts()[0].body

    with pytest.raises(InputError, match="its verdict is invalid"):
        release(world.installation, "biopsy", "1", by="someone")
    release(world.installation, "biopsy", "1", by="someone", reason="The board insists.")
    assert "The board insists." in world.alerts()[1].body
    withdraw(world.installation, "biopsy", "1", by="someone")
    with pytest.raises(InputError, match="not recorded as in use"):
        withdraw(world.installation, "biopsy", "1", by="someone")


def test_a_version_that_trained_on_the_test_set_is_invalid(world):
    world.approve(BIOPSY_PLAN)
    pd.concat([TRAIN, TEST]).to_csv(world.folder / "all.csv", index=False)
    decision = world.audit(world.biopsy("1", train=str(world.folder / "all.csv")))
    assert decision.assessment.invalid == {"performance": "228 of 228 test rows also stand in the training data"}


@pytest.mark.parametrize(
    ("version", "message"),
    [
        (lambda w: w.biopsy("1", threshold=0.3), "the plan allows only 0.5"),
        (lambda w: w.biopsy("1", content=pickle.dumps(wdbc.baseline(TRAIN))), "allow_pickle"),
        (lambda w: w.biopsy("1", content=skops.io.dumps(wdbc.baseline(TRAIN.assign(sbp=1)))), "`sbp`"),
        (lambda w: w.register("biopsy", "1", endpoint={"url": "http://127.0.0.1:9", "name": "x"}), "no endpoint"),
        (lambda w: w.ward("1", "http://127.0.0.1:9"), "no approved plan"),
    ],
)
def test_a_version_that_does_not_fit_its_plan_is_refused_and_nothing_is_recorded(world, version, message):
    world.approve(BIOPSY_PLAN)
    with pytest.raises(InputError, match=message):
        world.audit(version(world))
    with world.installation.database.reading() as connection:
        assert runs.under_way(connection) == []
    assert (world.installation.history("biopsy").decisions, list(world.installation.vault.keys()), world.alerts()) == (
        [],
        [],
        [],
    )


def test_diabetes_130_with_categories_repeated_patients_and_subgroups(world, real_data):
    table = pd.read_csv(real_data / "diabetes-130/diabetic_data.csv.gz", keep_default_na=False)
    parts = next(GroupShuffleSplit(test_size=0.2, random_state=42).split(table, groups=table.patient_nbr))
    train, test = table.iloc[parts[0]].sample(20_000, random_state=42), table.iloc[parts[1]]
    counts, categories = ["time_in_hospital", "number_inpatient", "number_emergency"], ["age", "A1Cresult", "insulin"]
    columns = make_column_transformer((StandardScaler(), counts), (OneHotEncoder(handle_unknown="ignore"), categories))
    model = make_pipeline(columns, LogisticRegression()).fit(train[counts + categories], train.readmitted == "<30")
    train.to_csv(world.folder / "train.csv", index=False)
    test.to_csv(world.folder / "test.csv", index=False)
    data = DATA | {"label": "readmitted", "positive": "<30", "threshold": 0.11, "patient": "patient_nbr"}
    criterion = {"metric": "performance.auroc", "at_least": 0.55, "each": "gender"}
    world.approve(
        BIOPSY_PLAN | {"data": data | {"subgroups": ["race", "gender"]}, "audits": None, "criteria": [criterion]}
    )
    decision = world.audit(world.biopsy("1", content=skops.io.dumps(model)))

    truth, risks = test.readmitted == "<30", model.predict_proba(test)[:, 1]
    dossier, _ = read_dossier(world.pdf(decision))
    overall = dossier.assessment.metrics["performance.auroc"]
    assert (decision.verdict, overall.method) == ("pass", "score, by cluster")
    assert overall.value == pytest.approx(roc_auc_score(truth, risks))
    assert dossier.assessment.metrics["sps.score"].value is not None
    groups = {group.label: group for group in dossier.assessment.groups["performance"]}
    for label, rows in (("Hispanic", test.race == "Hispanic"), ("not recorded", test.race == "?")):
        found = groups[label].metrics["performance.sensitivity"].value
        assert found == pytest.approx(recall_score(truth[rows], risks[rows] >= 0.11))
    observed = world.bundle(decision).measurements["performance"].rows
    assert len({row.cluster for row in observed}) == test.patient_nbr.nunique()
    assert not any(
        str(number) in row.cluster + row.item
        for number, row in zip(test.patient_nbr, observed, strict=True)
        if number > 10**6
    )


def test_a_baseline_keeps_its_threshold_when_the_plans_is_amended(world):
    criteria = [{"metric": "performance.sensitivity", "at_least": 0.5}, BIOPSY_PLAN["criteria"][1]]
    world.approve(BIOPSY_PLAN | {"criteria": criteria})
    world.audit(world.biopsy("1"))
    world.approve(BIOPSY_PLAN | {"criteria": criteria, "data": DATA | {"threshold": 0.99}})
    assert outcomes(world.audit(world.biopsy("2"))) == ["pass", "fail"]
