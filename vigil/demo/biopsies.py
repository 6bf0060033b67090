"""Three real models of the Wisconsin breast cancer data: a good one, a sound update, and a regression."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import skops.io
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

LABEL = "malignant"
SUBGROUP = "texture"


@dataclass(frozen=True)
class Recipe:
    change: str
    table: pd.DataFrame

    def train(self, folder: Path) -> None:
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
        model.fit(self.table.drop(columns=[LABEL, SUBGROUP, "patient"]), self.table[LABEL])
        skops.io.dump(model, folder / "model.skops")
        self.table.to_csv(folder / "train.csv", index=False)


def write_data(folder: Path) -> list[Recipe]:
    """Write the plan's tables, and return how each version is made."""
    shipped = load_breast_cancer(as_frame=True)
    table = shipped.data.assign(**{LABEL: 1 - shipped.target, "patient": shipped.data.index + 1})
    table[SUBGROUP] = np.where(table["mean texture"] < table["mean texture"].median(), "even", "varied")
    train, test = train_test_split(table, test_size=0.4, random_state=42, stratify=table[LABEL])
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)

    # The planted fault: an export that records half of the cancers as benign.
    damaged = train.copy()
    damaged.loc[damaged.index[damaged[LABEL] == 1][::2], LABEL] = 0
    return [
        Recipe("First version: logistic regression on 280 cases.", train[:280]),
        Recipe(f"Retrained with {len(train) - 280} more cases.", train),
        Recipe("Retrained on labels from a new pathology export.", damaged),
    ]
