"""Three real models of the Wisconsin breast cancer data, and a deployment of one of them that drifts."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import skops.io
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from compliance.records.events import Decision
from evidence.stores.database import now
from flows.installation import Installation
from flows.pipeline.monitoring.run import monitor
from flows.production_data.ingest import from_file, ingest
from flows.production_data.options import Options
from vigil.release import release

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


MODEL, VERSION = "biopsy-triage", "2"
DAYS, DAILY = 90, 30
CHANGED_DAYS_AGO, OUTCOMES_AFTER = 35, 7
PLOT = (
    f"Version {VERSION} is released, and gets {DAYS} days of generated cases. "
    f"For the last {CHANGED_DAYS_AGO}, a new scanner has measured every cell a fifth too small."
)


def drift(installation: Installation) -> Decision:
    """Release a version that passed, send its predictions and then their outcomes, and audit them."""
    release(installation, MODEL, VERSION, by="the demo")
    cases, folder = _cases(installation), installation.settings.home / "field"
    folder.mkdir()
    confirmed = cases["time"] < now() - timedelta(OUTCOMES_AFTER - 1)
    cases.drop(columns=LABEL).to_csv(folder / "predictions.csv", index=False)
    cases.loc[confirmed, ["id", LABEL]].to_csv(folder / "outcomes.csv", index=False)
    for name in ("predictions.csv", "outcomes.csv"):
        ingest(installation, MODEL, VERSION, from_file(folder / name), by="the demo", options=Options(simulated=True))
    return monitor(installation, MODEL, VERSION)


def _cases(installation: Installation) -> pd.DataFrame:
    """The plan's test cases, drawn again and again with a little noise, and scored by the version itself."""
    random, count = np.random.default_rng(0), DAYS * DAILY
    model = skops.io.load(Path(installation.settings.registry_url) / MODEL / VERSION / "model.skops")
    features = list(model.feature_names_in_)
    test = pd.read_csv(installation.settings.home / "plans" / "test.csv")
    cases = test.sample(count, replace=True, random_state=random, ignore_index=True)
    cases[features] *= random.normal(1, 0.01, (count, len(features)))
    days_ago = np.linspace(DAYS, 0, count)
    for size, power in (("radius", 1), ("perimeter", 1), ("area", 2)):
        cases.loc[days_ago < CHANGED_DAYS_AGO, [name for name in features if size in name]] *= 0.8**power
    return cases.assign(
        id=np.arange(count) + 1,
        patient=np.arange(count) + 1001,
        time=now() - pd.to_timedelta(days_ago, unit="D").round("s"),
        score=model.predict_proba(cases[features])[:, 1],
    )
