"""Trains models and logs them to MLflow as their makers would, in whatever environment runs this script.

Arguments: the server, a folder with train.csv and test.csv, and the kinds of model. For each it saves the risks that
`mlflow.pyfunc` gives, under the version's number. It imports nothing of vigil's.
"""

import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

NUMBERS = ["age", "sbp", "lactate"]
CLIPPER = """
from sklearn.base import BaseEstimator, TransformerMixin

class Clipper(TransformerMixin, BaseEstimator):
    def fit(self, rows, labels=None):
        self.most_ = rows["lactate"].quantile(0.9)
        return self

    def transform(self, rows):
        return rows.assign(lactate=rows["lactate"].clip(upper=self.most_))
"""


def prepared(*steps):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((numbers, NUMBERS), (OneHotEncoder(handle_unknown="ignore"), ["ward", "code"]))
    return make_pipeline(*steps[:-1], columns, steps[-1])


def log(kind, rows, died, folder):
    """Gives what was logged, and the columns that it reads."""
    usual = {"name" if mlflow.__version__ >= "3" else "artifact_path": "model", "registered_model_name": "ward"}

    def estimator(model, **options):
        model.fit(rows, died)
        options |= {"input_example": rows[:5], "serialization_format": "cloudpickle"}
        return mlflow.sklearn.log_model(model, **usual, **options), list(rows)

    if kind == "columns":
        model = prepared(LogisticRegression()).fit(rows, died)
        options = {"input_example": rows[:5], "skops_trusted_types": ["numpy.dtype"]}
        return mlflow.sklearn.log_model(model, **usual, **options), list(rows)
    if kind == "function":
        logarithm = FunctionTransformer(lambda table: table.assign(lactate=np.log1p(table["lactate"])))
        return estimator(prepared(logarithm, LogisticRegression()), pyfunc_predict_fn="predict_proba")
    if kind == "transformer":
        (folder / "clipper.py").write_text(CLIPPER)
        sys.path.insert(0, str(folder))
        return estimator(prepared(__import__("clipper").Clipper(), LogisticRegression()), code_paths=["clipper.py"])
    if kind == "calibrated":
        return estimator(CalibratedClassifierCV(prepared(RandomForestClassifier(20, random_state=0)), cv=3))
    if kind == "old":
        return estimator(prepared(GradientBoostingClassifier(n_estimators=20, random_state=0)))
    rows = rows[NUMBERS]
    usual["input_example"] = rows[:5]
    if kind == "xgboost":
        import xgboost

        train, held = xgboost.DMatrix(rows[:300], died[:300]), xgboost.DMatrix(rows[300:], died[300:])
        booster = xgboost.train(
            {"objective": "binary:logistic"}, train, 99, evals=[(held, "")], early_stopping_rounds=9
        )
        return mlflow.xgboost.log_model(booster, **usual), NUMBERS
    if kind == "lightgbm":
        import lightgbm

        return mlflow.lightgbm.log_model(lightgbm.LGBMClassifier(n_estimators=20).fit(rows, died), **usual), NUMBERS

    class Score(mlflow.pyfunc.PythonModel):
        def load_context(self, context):
            self.weights = np.loadtxt(context.artifacts["weights"])

        def predict(self, context, model_input, params=None):
            points = model_input.fillna(2).to_numpy() @ self.weights - 3
            return pd.DataFrame({"risk": 1 / (1 + np.exp(-points))})

    np.savetxt(folder / "weights.txt", [0.05, -0.01, 0.6])
    return mlflow.pyfunc.log_model(python_model=Score(), artifacts={"weights": "weights.txt"}, **usual), NUMBERS


def served_risks(uri, rows):
    served = mlflow.pyfunc.load_model(uri)
    answer = np.asarray(served.predict(rows))
    if answer.dtype.kind != "f":  # labels
        risks = served.get_raw_model().predict_proba(rows)[:, 1]
        assert (answer == (risks > 0.5)).all()
        return risks
    return answer.reshape(len(rows), -1)[:, -1]


def main(server, folder, *kinds):
    folder = Path(folder)
    mlflow.set_tracking_uri(server)
    train, test = pd.read_csv(folder / "train.csv"), pd.read_csv(folder / "test.csv")
    for kind in kinds:
        with mlflow.start_run():
            logged, columns = log(kind, train.drop(columns="died"), train["died"], folder)
        np.save(folder / f"{logged.registered_model_version}.npy", served_risks(logged.model_uri, test[columns]))


if __name__ == "__main__":
    main(*sys.argv[1:])
