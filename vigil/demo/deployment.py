"""A deployment that drifts. The model stays as it passed, and the laboratory changes how it measures."""

from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import skops.io

from compliance.records.events import Decision
from evidence.stores.database import now
from flows.installation import Installation
from flows.pipeline.monitoring.run import monitor
from flows.production_data.ingest import from_file, ingest
from flows.production_data.options import Options
from vigil.demo.biopsies import LABEL
from vigil.release import release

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
