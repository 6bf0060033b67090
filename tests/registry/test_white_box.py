"""Split points, checked against what each model really does, and shadow models, against a fit made here."""

import os

import numpy as np
import pytest
import skops.io
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler
from xgboost import XGBClassifier

from evidence.errors import ModelError
from evidence.records import white_box
from registry.runtimes.formats.estimator import _classifier
from registry.runtimes.formats.splits import raw_thresholds
from tests.registry.clinic import DIED, ROWS, cohort_of, scripted

NUMERIC = ["age", "sbp"]
FILLED = ROWS[NUMERIC].fillna(120.0)
CODED = ROWS.assign(ward=ROWS["ward"].astype("category"))
FEW = {"n_estimators": 4, "max_depth": 3, "random_state": 0}


def prepared(*steps):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), *steps)
    return make_column_transformer((OneHotEncoder(), ["ward"]), (numbers, NUMERIC[::-1]))


def points_of(model, rows):
    return raw_thresholds(_classifier(model).trees(), rows[:100], NUMERIC)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (RandomForestClassifier(**FEW), FILLED),
        (XGBClassifier(**FEW), FILLED),
        (LGBMClassifier(**FEW, verbose=-1), CODED),
        (HistGradientBoostingClassifier(max_iter=3, categorical_features=["ward"]), ROWS),
        (make_pipeline(prepared(StandardScaler()), XGBClassifier(**FEW)), ROWS),
        (make_pipeline(prepared(FunctionTransformer(np.log1p)), GradientBoostingClassifier(**FEW)), ROWS),
        (make_pipeline(FunctionTransformer(np.negative), LGBMClassifier(**FEW, verbose=-1)), FILLED),
        (CalibratedClassifierCV(RandomForestClassifier(**FEW), cv=2), FILLED),
    ],
    ids=["forest", "xgboost", "lightgbm", "categories", "scaled", "logarithm", "reversed", "calibrated"],
)
@pytest.mark.filterwarnings("ignore")
def test_risk_changes_at_the_split_points_and_nowhere_between(model, rows):
    model.fit(rows, DIED)
    found = points_of(model, rows)
    assert list(found) == NUMERIC
    assert len(found["age"])
    for name, points in found.items():
        just_above = points + 1e-9
        values = np.column_stack([[1, *just_above], [*points, 1000]]).ravel()  # both ends of each interval
        probes = rows.iloc[np.repeat(np.arange(60), len(values))].assign(**{name: np.tile(values, 60)})
        risks = model.predict_proba(probes)[:, 1].reshape(60, -1, 2)
        np.testing.assert_allclose(risks[:, :, 0], risks[:, :, 1], atol=1e-12)
        assert (risks[:, 1:, 0] != risks[:, :-1, 1]).any(axis=0).sum() >= 0.8 * len(points)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        make_pipeline(PCA(), RandomForestClassifier(**FEW)),
        make_pipeline(PolynomialFeatures(), RandomForestClassifier(**FEW)),
    ],
)
def test_no_split_points_are_claimed_where_features_mix(model):
    assert points_of(model.fit(FILLED, DIED), FILLED) == {}


def test_a_frozen_part_makes_no_shadow_model():
    model = CalibratedClassifierCV(FrozenEstimator(LogisticRegression().fit(FILLED, DIED))).fit(FILLED, DIED)
    assert _classifier(model).refitted(FILLED, DIED) is None


@pytest.mark.parametrize("kind", [XGBClassifier, LGBMClassifier])
def test_a_boosters_wrapper_is_refitted_with_its_categories(kind):
    model = kind(**FEW, **({"enable_categorical": True} if kind is XGBClassifier else {"verbose": -1}))
    shadow = _classifier(model.fit(CODED, DIED)).refitted(CODED[:90], DIED[:90].to_numpy())
    expected = clone(model).fit(CODED[:90], DIED[:90]).predict_proba(CODED)
    np.testing.assert_allclose(shadow.probabilities(CODED), expected, atol=1e-6)


def test_white_box_access_comes_through_the_child_in_the_datas_names(opened):
    words = DIED.map({0: "survived", 1: "died"})
    pipeline = make_pipeline(prepared(StandardScaler()), RandomForestClassifier(**FEW)).fit(ROWS, words)
    cohort, spec = cohort_of(ROWS.rename(columns=str.upper), words, positive="died")
    rows = cohort.columns
    with opened(skops.io.dumps(pipeline), (cohort, spec)) as model:
        assert white_box.queries_left(model) is None
        points = white_box.split_points(model)
        assert points.keys() == {"AGE", "SBP"}
        np.testing.assert_allclose(points["AGE"], points_of(pipeline, ROWS)["age"])

        shadow = white_box.retrained_risks(model, rows[:100], cohort.truth[:100], rows)
        np.testing.assert_allclose(shadow, clone(pipeline).fit(ROWS[:100], words[:100]).predict_proba(ROWS)[:, 0])
        assert white_box.retrained_risks(model, rows[:9], np.ones(9, bool), rows) is None
        np.testing.assert_allclose(model.risks(rows), pipeline.predict_proba(ROWS)[:, 0])


def test_a_crash_on_vigils_own_experiment_does_not_cost_the_model(opened):
    def predict(rows):
        return os._exit(1) if len(rows) == 2 else [[0.75, 0.25]] * len(rows) if len(rows) > 1 else 1 / 0

    content = scripted(predict, __sklearn_clone__=lambda _: os._exit(1))
    rows = ROWS[:4]
    with opened(content, allow_pickle=True) as model:
        assert white_box.retrained_risks(model, rows, np.array([True, False] * 2), rows) is None
        assert white_box.split_points(model) is None
        assert white_box.tentative_risks(model, rows[:1]) is None
        with pytest.raises(ModelError, match="crashed"):
            white_box.tentative_risks(model, rows[:2])
        assert model.risks(rows).tolist() == [0.25] * 4
