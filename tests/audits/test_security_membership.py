"""Membership inference accuses the models that remember, and no others."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from compliance import statistics
from compliance.estimators.catalogue import Estimators
from compliance.gate.verdict import split
from flows.audits.security import membership
from tests.support import readmissions
from tests.support.attacks import METRICS, Scripted, exam_for, fitted, sit

NAMES = list("abcdef")
BRIEF = {"evasion_rows": 10, "boundary_rows": 10, "shadows": 4}


def patients(size, seed, signal=1.0):
    draw = np.random.RandomState(seed)
    table = pd.DataFrame(draw.normal(size=(size, 6)), columns=NAMES)
    return table.assign(sex=draw.choice(["F", "M"], size), y=(draw.rand(size) < expit(signal * table.a)).astype(int))


TRAIN, TEST = patients(600, 0), patients(600, 1)


def refittable(model):
    def retrained_risks(rows, truth, asked):
        return clone(model).fit(rows, truth).predict_proba(asked)[:, 1]

    return fitted(model, retrained_risks=retrained_risks)


def forest(train):
    return RandomForestClassifier(20, random_state=0).fit(train[NAMES], train.y)


@pytest.fixture(scope="module")
def exam():
    return exam_for(TRAIN, TEST, BRIEF, subgroups=["sex"])


@pytest.fixture(scope="module")
def diabetes(real_data):
    train, test = readmissions.split(real_data)
    columns = [*readmissions.COUNTS, "patient_nbr", "readmitted"]
    train, test = train[columns].sample(20_000, random_state=42), test[columns]
    exam = exam_for(train, test, BRIEF, label="readmitted", positive="<30", patient="patient_nbr")
    return exam, train[readmissions.COUNTS], train.readmitted == "<30"


def test_an_unpruned_forest_gives_away_its_readmitted_patients(diabetes):
    exam, rows, truth = diabetes
    paper = sit(exam, fitted(RandomForestClassifier(30, random_state=42).fit(rows, truth)), 0.11)
    assert paper["membership_auc"].low > 0.97
    assert paper["membership_tpr"].value > 0.5
    assert paper["membership_tpr"].low > 0.02
    assert not any("told apart" in caveat for caveat in paper.caveats)


def test_a_regularised_logistic_regression_is_not_accused(diabetes):
    exam, rows, truth = diabetes
    paper = sit(exam, refittable(make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, truth)), 0.11)
    assert paper["membership_auc"].low < 0.5 < paper["membership_auc"].high < 0.56
    assert paper["membership_tpr"].low < 0.01 < paper["membership_tpr"].high < 0.06
    assert [caveat for caveat in paper.caveats if not caveat.startswith("No attack moved")] == []


def test_shadows_find_what_the_loss_alone_misses(exam):
    paper = sit(exam, refittable(KNeighborsClassifier(8).fit(TRAIN[NAMES], TRAIN.y)))
    table = paper.exhibit("Telling")
    by_loss = max(map(float, table.rows[0][1:]))
    assert paper["membership_auc"].value > by_loss + 0.02
    assert "own recipe" in table.note


def test_inverting_a_model_does_not_hide_its_memory(exam):
    model = forest(TRAIN)
    inverted = sit(exam, Scripted(NAMES, lambda rows: model.predict_proba(rows)[:, 0]))
    assert inverted["membership_auc"].low > 0.75


def test_a_leak_in_one_subgroup_is_found_there(exam):
    model = forest(TRAIN)

    def leaky(rows):
        return np.where(rows.sex == "F", model.predict_proba(rows[NAMES])[:, 1], expit(rows.a))

    groups = split(sit(exam, Scripted([*NAMES, "sex"], leaky)).rows, "sex")
    women, men = (Estimators().estimate(METRICS["membership_auc"], groups[sex]) for sex in "FM")
    assert men.low < 0.5 < 0.7 < women.low
    assert women.n == (TRAIN.sex == "F").sum() + (TEST.sex == "F").sum()


@pytest.mark.parametrize(
    ("train", "test"),
    [
        pytest.param(TRAIN, TEST.assign(a=TEST.a - 1), id="other measurements"),
        pytest.param(patients(600, 2, signal=5), patients(600, 3, signal=0.5), id="harder cases"),
    ],
)
def test_a_shift_between_the_tables_is_remarked_on(train, test):
    paper = sit(exam_for(train, test, BRIEF), Scripted(NAMES, lambda rows: expit(rows.a)))
    assert paper["membership_auc"].low > 0.6  # though this model has learnt nothing from anyone
    assert any("told apart without the model" in caveat for caveat in paper.caveats)


def test_another_prevalence_is_neither_a_leak_nor_a_shift():
    test = TEST.drop(TEST.index[TEST.y == 1][::2])
    paper = sit(exam_for(TRAIN, test, BRIEF), Scripted(NAMES, lambda rows: expit(rows.a)))
    assert paper["membership_auc"].low < 0.5
    assert not any("told apart" in caveat for caveat in paper.caveats)


def test_choosing_among_useless_attacks_does_not_make_a_leak():
    draw, member, fold = np.random.RandomState(0), np.arange(200) < 100, np.arange(200) % 2 == 0
    found = []
    for _ in range(300):
        loss, ratio, offset = draw.normal(size=(3, 200))
        attacks = {
            membership.LOSS: loss,
            membership.RATIO: ratio,
            membership.OFFSET: offset,
            membership.REVERSED: -loss,
        }
        found.append(statistics.delong(member, membership.strongest(attacks, member, fold)))
    assert np.mean([each.value for each in found]) == pytest.approx(0.5, abs=0.008)
    assert np.mean([each.low > 0.5 for each in found]) < 0.05
