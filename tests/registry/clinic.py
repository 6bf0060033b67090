"""A small synthetic cohort, and models fitted to it."""

import cloudpickle
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from evidence.data.cohorts import read_cohort
from evidence.records import Source
from evidence.tasks.binary import BinarySpec
from registry.runtimes.feeding import settle

_random = np.random.default_rng(7)
ROWS = pd.DataFrame(
    {
        "age": _random.integers(20, 90, 120),
        "sbp": _random.normal(130, 20, 120).round(1),
        "ward": _random.choice(["icu", "medical", "surgical"], 120),
    }
)
NUMBERS = ROWS[["age", "sbp"]]
DIED = (ROWS.age + 25 * (ROWS.ward == "icu") + _random.normal(0, 12, 120) > 65).astype(int).rename("died")


def ward_pipeline(estimator=None, labels=DIED):
    columns = make_column_transformer((StandardScaler(), ["age", "sbp"]), (OneHotEncoder(), ["ward"]))
    return make_pipeline(columns, LogisticRegression() if estimator is None else estimator).fit(ROWS, labels)


def cohort_of(rows=ROWS, labels=DIED, **settings):
    """The cohort as vigil reads it from a file, with its specification."""
    spec = BinarySpec(test="test.csv", label="died", **settings)
    table = rows.assign(died=labels).to_csv(index=False).encode("utf-8-sig")
    return read_cohort(Source("test.csv", table), spec), spec


def fed(model, rows):
    """The rows as a loaded model is given them, where there is only one way."""
    cohort, spec = cohort_of(rows)
    return settle({name: name for name in rows}, model.description.intake, cohort, spec, score=None)(cohort.columns)


def scripted(predict_proba, **attributes):
    """A pickled model that does whatever the test needs."""
    members = {"classes_": [0, 1], "predict_proba": staticmethod(predict_proba), **attributes}
    return cloudpickle.dumps(type("Scripted", (), members)())
