"""Seeded tables and models, made as people make them, each with the risks that its makers get.

The generator is model-written. The manual's figures are of seeds 23,000 to 23,399, on which no rule was tuned. Rules
are developed on seeds 0 to 399. Risks are equal if they agree within 0.00001.
"""

import io
import warnings
from dataclasses import dataclass

import lightgbm
import numpy as np
import pandas as pd
import skl2onnx
import skops.io
import xgboost
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder
from sklearn.utils.validation import check_array

from evidence.data.cohorts import read_cohort
from evidence.records import Source
from evidence.tasks.binary import BinarySpec

TRAIN, TEST = 400, 200
WORDS = [
    ["ICU", "Ward", "Emergency"],
    [" ICU", " Ward", " Emergency"],
    ["ICU", "ICU ", "icu", "Ward"],
    ["None", "Normal", ">7", ">8"],
    ["?", "Asian", "Other"],
    ["?", "", "None", "Low", "High"],
    ["NA", "EU", "n.a.", "Süd"],
    ["", "-", "+", "++"],
    ["Yes", "No", ""],
]
CODES = [
    ["1", "2", "3", "7"],
    ["0", "1", "2"],
    ["1", "2", "5", ""],
    ["01", "02", "10"],
    ["0117", "117", "0744"],
    ["250.01", "428", "V57", "?"],
    ["0.0", "1.0", "3.0", "?"],
]
FLAGS = [["True", "False"], ["TRUE", "FALSE", ""], ["0", "1"]]
READINGS = [
    {},
    {},
    {"na_values": "?"},
    {"keep_default_na": False},
    {"dtype": {"code": str}},
    {"skipinitialspace": True},
]
CATEGORIES, QUANTITIES = ["unit", "code", "flag"], ["lactate", "age", "visits"]


@dataclass
class Made:
    recipe: str
    content: bytes
    table: bytes
    keys: dict
    risks: np.ndarray
    is_ordinary: bool
    """Its file and its table together say how it was fed."""

    def data(self):
        spec = BinarySpec(test="test", label="died", **self.keys)
        return read_cohort(Source("test", self.table), spec), spec


def made(seed):
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    size, gap = TRAIN + TEST, pick([None, "", "NA", "-999"])
    cells = {
        name: random.choice(pick(pool), size) for name, pool in zip(CATEGORIES, (WORDS, CODES, FLAGS), strict=True)
    }
    numbers = {
        "lactate": random.gamma(3, 0.7, size).round(2),
        "age": random.integers(20, 90, size),
        "visits": random.poisson(1, size),
    }
    odds = numbers["lactate"] - 2 + (numbers["age"] - 55) / 25 + (numbers["visits"] - 1) * pick([-0.7, 0.7])
    odds += sum(random.normal(0, 1.2, 9)[pd.factorize(each)[0]] for each in cells.values())
    cells |= {name: each.astype(str) for name, each in numbers.items()}
    if gap is not None:
        cells["lactate"] = np.where(random.random(size) < 0.2, gap, cells["lactate"])
    died = (odds + random.logistic(size=size) > np.median(odds)).astype(int)
    written = pd.DataFrame(cells)[random.permutation(list(cells))].assign(died=died)

    reading = pick(READINGS)
    if "keep_default_na" in reading:
        reading = reading | {"na_values": dict.fromkeys(cells, ("",)) | {"lactate": ("", "NA")}}
    files = [part.to_csv(index=False).encode() for part in (written[:TRAIN], written[TRAIN:])]
    train, test = (pd.read_csv(io.BytesIO(each), **reading) for each in files)
    if is_parquet := random.random() < 0.35:
        narrower = pick([{}, {"lactate": "float32", "visits": "int8"}, {"age": "Int64"}, {"unit": "category"}])
        files = [each.astype(narrower).to_parquet() for each in (train, test)]
        train, test = (pd.read_parquet(io.BytesIO(each)) for each in files)
    listed = pick([None, None, ["?", "NA"], ["?", "NA", "-999"]])
    keys = {"categorical": ["code"], "missing_values": listed}

    recipe = pick(RECIPES)
    with warnings.catch_warnings(action="ignore"):
        content, risks = recipe(train.drop(columns="died"), train["died"], test.drop(columns="died"), pick)
    hides_codes = {"0117", "117"} <= set(cells["code"]) and test["code"].dtype == "str" and not is_parquet
    lists_a_number = gap == "-999" and "-999" in (listed or ())
    is_ordinary = not (hides_codes or lists_a_number or recipe is xgboost_with_other_gaps)
    if recipe in (xgboost_on_numbers, xgboost_with_other_gaps):
        keys["features"] = QUANTITIES
    return Made(recipe.__name__, content, files[1], keys, np.asarray(risks, float), is_ordinary)


def _wrapped(model, pick):
    return pick(
        [
            model,
            model,
            CalibratedClassifierCV(model, cv=2),
            GridSearchCV(model, {}, cv=2),
            VotingClassifier([("only", model)], voting="soft"),
        ]
    )


def _saved(model, train, died, test):
    return skops.io.dumps(model.fit(train, died)), model.predict_proba(test)[:, 1]


def _encoding(pick, *before):
    encoder = pick(
        [
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            OneHotEncoder(drop="first", sparse_output=False),
            OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2),
            TargetEncoder(cv=2),
        ]
    )
    imputer = pick([[], [SimpleImputer(strategy="most_frequent")]])
    return make_column_transformer(
        (make_pipeline(*before, *imputer, encoder), ["unit", "code"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["flag"]),
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), QUANTITIES),
    )


def _as_categories(train, test, pick, *, ordered=False):
    """Whatever is not a number must be a category, and codes may be."""
    names = [name for name in CATEGORIES if train[name].dtype.kind not in "ifb" or (name == "code" and pick([0, 1]))]
    kinds = {
        name: pd.CategoricalDtype(train[name].astype("category").cat.categories, ordered and pick([False, True]))
        for name in names
    }
    return train.astype(kinds), test.astype(kinds)


def _light():
    return lightgbm.LGBMClassifier(n_estimators=8, min_data_per_group=5, cat_smooth=1, n_jobs=1, verbose=-1)


def _extreme(**settings):
    return xgboost.XGBClassifier(**{"n_estimators": 12, "max_depth": 4, "n_jobs": 1} | settings)


def pipeline(train, died, test, pick):
    last = pick([LogisticRegression(), RandomForestClassifier(4, max_depth=5, random_state=0), _extreme(), _light()])
    return _saved(_wrapped(make_pipeline(_encoding(pick), last), pick), train, died, test)


def pipeline_with_a_function(train, died, test, pick):
    """vigil cannot see past the function, as it cannot into an endpoint."""
    function = FunctionTransformer(check_array, kw_args={"dtype": None, "ensure_all_finite": False})
    return _saved(make_pipeline(_encoding(pick, function), LogisticRegression()), train, died, test)


def histogram_booster(train, died, test, pick):
    model = HistGradientBoostingClassifier(max_iter=5, categorical_features=CATEGORIES)
    return _saved(_wrapped(model, pick), train, died, test)


def lightgbm_object(train, died, test, pick):
    train, test = _as_categories(train, test, pick, ordered=True)
    return _saved(_wrapped(_light(), pick), train, died, test)


def lightgbm_file(train, died, test, pick):
    train, test = _as_categories(train, test, pick, ordered=True)
    model = _light().fit(train, died, categorical_feature=pick(["auto", ["code"], ["visits"], ["unit", "visits"]]))
    return model.booster_.model_to_string().encode(), model.predict_proba(test)[:, 1]


def xgboost_with_categories(train, died, test, pick):
    # XGBoost takes categories that are words or whole numbers, and no others.
    train, test = (each.astype({"flag": float} if each["flag"].dtype != "str" else {}) for each in (train, test))
    train, test = _as_categories(train, test, (lambda _: 0) if train["code"].dtype.kind == "f" else pick)
    model = _extreme(enable_categorical=True)
    if pick([0, 1]):
        return _saved(_wrapped(model, pick), train, died, test)
    return model.fit(train, died).get_booster().save_raw(pick(["json", "ubj"])), model.predict_proba(test)[:, 1]


def xgboost_on_numbers(train, died, test, pick):
    form = pick([lambda rows: rows[QUANTITIES], lambda rows: rows[QUANTITIES].to_numpy(float)])
    model = _extreme(tree_method=pick(["hist", "hist", "approx", "exact"])).fit(form(train), died)
    return model.get_booster().save_raw("json"), model.predict_proba(form(test))[:, 1]


def xgboost_with_other_gaps(train, died, test, pick):
    form, missing = pick([(sparse.csr_matrix, np.nan), (np.asarray, -999), (np.asarray, 0)])
    train, test = (form(each[QUANTITIES].to_numpy(float)) for each in (train, test))
    model = _extreme(missing=missing, max_depth=pick([1, 4]), tree_method=pick(["hist", "exact"])).fit(train, died)
    return model.get_booster().save_raw("json"), model.predict_proba(test)[:, 1]


def onnx_pipeline(train, died, test, pick):
    """The converter takes no gaps among words, so its users spell them out as pandas does."""
    train, test = (
        each[QUANTITIES].astype(np.float32).assign(unit=each["unit"].astype(object).fillna("nan"))
        for each in (train, test)
    )
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["unit"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), QUANTITIES),
    )
    model = make_pipeline(columns, LogisticRegression()).fit(train, died)
    return skl2onnx.to_onnx(model, train[:1]).SerializeToString(), model.predict_proba(test)[:, 1]


RECIPES = [
    *[pipeline] * 3,
    pipeline_with_a_function,
    histogram_booster,
    lightgbm_object,
    lightgbm_file,
    xgboost_with_categories,
    xgboost_on_numbers,
    xgboost_with_other_gaps,
    onnx_pipeline,
]
