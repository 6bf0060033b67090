"""The three models of the Wisconsin breast cancer data that the Security Posture Score was published with."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evidence.tasks.binary import BinarySpec

LABEL = "malignant"


def write_variant(name: str, folder: Path) -> tuple[Path, BinarySpec]:
    """Train one, and write it and its tables into the folder."""
    shipped = load_breast_cancer(as_frame=True)
    table = shipped.data.assign(**{LABEL: 1 - shipped.target})
    train, test = train_test_split(table, test_size=0.2, random_state=42, stratify=table[LABEL])
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    recipe = {"wdbc-baseline": _baseline, "wdbc-calibrated": _calibrated, "wdbc-hardened": _hardened}[name]
    skops.io.dump(recipe(train), folder / "model.skops")
    return folder / "model.skops", BinarySpec(
        train=str(folder / "train.csv"), test=str(folder / "test.csv"), label=LABEL
    )


def _fitted(estimator: object, train: pd.DataFrame) -> Any:
    return make_pipeline(StandardScaler(), estimator).fit(train.drop(columns=LABEL), train[LABEL])


def _baseline(train: pd.DataFrame) -> Any:
    return _fitted(LogisticRegression(max_iter=2000, random_state=42), train)


def _calibrated(train: pd.DataFrame) -> Any:
    return _fitted(CalibratedClassifierCV(RandomForestClassifier(200, random_state=42), method="sigmoid", cv=5), train)


def _hardened(train: pd.DataFrame) -> Any:
    """Trained also on rows that have had the score's own shift."""
    from xgboost import XGBClassifier

    shifted = train.copy()
    shifted.iloc[:, :-1] += 0.15 * np.outer(1 - 2 * train[LABEL], np.sign(_baseline(train)[-1].coef_[0]))
    booster = XGBClassifier(
        n_estimators=300,
        max_depth=4,
        learning_rate=0.05,
        subsample=0.8,
        colsample_bytree=0.8,
        reg_alpha=0.1,
        reg_lambda=1.0,
        eval_metric="logloss",
        random_state=42,
    )
    return _fitted(booster, pd.concat([train, shifted]))
