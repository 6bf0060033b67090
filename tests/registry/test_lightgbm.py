"""LightGBM's files against the library that made them."""

import lightgbm
import numpy as np
import pytest
import skops.io
from lightgbm import LGBMClassifier, LGBMRegressor

from registry.runtimes.formats.base import Refusal
from tests.registry.clinic import DIED, NUMBERS, ROWS, cohort_of, fed, ward_pipeline

SMALL = {"n_estimators": 5, "min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1, "verbose": -1}
CATEGORIES = ROWS[["ward", "age", "sbp"]].astype({"ward": "category"})
WORDS = DIED.map({0: "survived", 1: "died"})


def text_of(model):
    return model.booster_.model_to_string().encode()


@pytest.mark.parametrize(
    "save",
    [text_of, lambda model: text_of(model).replace(b"\n", b"\r\n"), skops.io.dumps],
    ids=["text", "windows", "skops"],
)
def test_text_columns_take_the_models_categories_and_an_unseen_one_is_missing(loaded, save):
    model = LGBMClassifier(**SMALL).fit(CATEGORIES, DIED)
    assert model.feature_importances_[0]
    rows = CATEGORIES.astype({"ward": object}).replace("medical", "new")
    expected = model.predict_proba(rows.astype({"ward": "category"}))
    predictor = loaded(save(model))
    np.testing.assert_array_equal(predictor.probabilities(fed(predictor, rows)), expected)


def test_the_wrapper_keeps_its_classes_and_a_matrix_has_no_names(loaded):
    model = LGBMClassifier(**SMALL).fit(NUMBERS.to_numpy(), WORDS)
    predictor = loaded(skops.io.dumps(model))
    assert (predictor.description.classes, predictor.description.features) == (("died", "survived"), None)
    np.testing.assert_array_equal(predictor.labels(NUMBERS), model.predict(NUMBERS.to_numpy()))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_pipeline_loads_without_further_trust(loaded):
    model = ward_pipeline(LGBMClassifier(**SMALL))
    np.testing.assert_array_equal(loaded(skops.io.dumps(model)).probabilities(ROWS), model.predict_proba(ROWS))


def test_early_stopping_holds(loaded):
    stop = {"eval_set": [(NUMBERS[80:], DIED[80:])], "callbacks": [lightgbm.early_stopping(30, verbose=False)]}
    model = LGBMClassifier(**SMALL | {"n_estimators": 99}).fit(NUMBERS[:80], DIED[:80], **stop)
    assert model.best_iteration_ < 60
    np.testing.assert_array_equal(loaded(skops.io.dumps(model)).probabilities(NUMBERS), model.predict_proba(NUMBERS))


def test_what_would_be_misread_is_refused(loaded):
    whole = text_of(LGBMClassifier(**SMALL).fit(NUMBERS, DIED))
    for content, fault in [
        (whole[: whole.index(b"Tree=3")], "cut_off"),
        (text_of(LGBMRegressor(**SMALL).fit(NUMBERS, DIED)), "no_probabilities"),
    ]:
        with pytest.raises(Refusal, match=fault):
            loaded(content)


def test_names_with_spaces_find_their_columns(opened):
    rows = NUMBERS.rename(columns={"sbp": "systolic pressure"})
    model = LGBMClassifier(**SMALL).fit(rows, DIED)
    cohort, spec = cohort_of(rows.iloc[:, ::-1])
    with opened(text_of(model), (cohort, spec)) as opened_model:
        np.testing.assert_array_equal(opened_model.risks(cohort.columns), model.predict_proba(rows)[:, 1])
