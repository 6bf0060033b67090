"""The Wisconsin breast cancer data, and the three models that the Security Posture Score was published with."""

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

LABEL = "malignant"


def split(test_size):
    shipped = load_breast_cancer(as_frame=True)
    table = shipped.data.assign(**{LABEL: 1 - shipped.target})
    return train_test_split(table, test_size=test_size, random_state=42, stratify=table[LABEL])


def fitted(estimator, train):
    return make_pipeline(StandardScaler(), estimator).fit(train.drop(columns=LABEL), train[LABEL])


def baseline(train):
    return fitted(LogisticRegression(max_iter=2000, random_state=42), train)


def calibrated(train):
    return fitted(CalibratedClassifierCV(RandomForestClassifier(200, random_state=42), method="sigmoid", cv=5), train)


def hardened(train):
    from xgboost import XGBClassifier

    shifted = train.copy()
    shifted.iloc[:, :-1] += 0.15 * np.outer(1 - 2 * train[LABEL], np.sign(baseline(train)[-1].coef_[0]))
    booster = XGBClassifier(
        **{"n_estimators": 300, "max_depth": 4, "learning_rate": 0.05, "subsample": 0.8, "colsample_bytree": 0.8},
        **{"reg_alpha": 0.1, "reg_lambda": 1.0, "eval_metric": "logloss", "random_state": 42},
    )
    return fitted(booster, pd.concat([train, shifted]))


def regressed(train):
    """Trained with half of the cancers labelled benign."""
    damaged = train.copy()
    damaged.loc[damaged.index[damaged[LABEL] == 1][::2], LABEL] = 0
    return baseline(damaged)
