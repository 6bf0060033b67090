"""Classifiers whose every answer is planted: 100 ill and 100 well patients, and a column for each model."""

import os
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import skops.io
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from compliance.records.bundle import Bundle, unpack
from compliance.records.events import Decision
from evidence.errors import InputError
from evidence.stores.database import now
from flows.pipeline.monitoring.run import judge_field, lease_name
from flows.production_data.ingest import from_file, ingest
from vigil.selfcheck.harness import BY, Harness, Scratch, figures, refusal
from vigil.selfcheck.spy import SECRET, spy

PATIENT = "canary-patient"
MARKUP = "<b>Retrained</b> <img src=x>"
REASON = "The first result was doubted."

_FLOOR = {"metric": "performance.sensitivity", "at_least": 0.8}
_PLAN: dict[str, Any] = {
    "data": {"test": "test.csv", "label": "ill", "patient": "patient", "subgroups": ["site"]},
    "audits": {"performance": {}},
    "criteria": [
        _FLOOR,
        {"metric": "performance.sensitivity", "no_worse_than": "previous", "margin": 0.1},
        {"metric": "performance.sensitivity", "no_worse_than": "original", "margin": 0.1},
    ],
    "monitoring": {"features": ["ward"], "subgroups": [], "criteria": [{"metric": "field.drift", "at_most": 0.2}]},
}


@dataclass(frozen=True)
class ModelLife:
    scratch: Scratch
    good: Decision
    bad: Decision
    repeated: Decision
    later: tuple[Decision, Decision]


def life(run: Harness) -> ModelLife:
    scratch = _with_patients(run)
    scratch.approve(_PLAN)
    # From here on, anything that read the plan's files and not its frozen copies would get other answers.
    _patients().assign(ill=lambda table: 1 - table["ill"]).to_csv(scratch.folder / "test.csv", index=False)
    scratch.write_plan(_PLAN | {"criteria": [_FLOOR | {"at_least": 0.01}]})
    good = scratch.audit(_version(scratch, "1", "sharp"))
    bad = scratch.audit(blunt := _version(scratch, "2", "blunt", change=MARKUP))
    repeated = scratch.audit(blunt, again=REASON)
    third, fourth = (scratch.decide(_version(scratch, number, "sharp")) for number in "34")
    return ModelLife(scratch, good, bad, repeated, (third, fourth))


def unpassable_plan(run: Harness) -> None:
    _with_patients(run).approve(_PLAN | {"criteria": [_FLOOR | {"at_least": 0.99}]})


def monitored(run: Harness, version: str, on_ward_a: int) -> Bundle:
    """The evidence of a monitoring audit of 1,000 predictions. Half of the test patients are on ward A."""
    scratch, row = run.once(life).scratch, np.arange(1000)
    time = (now() - timedelta(days=1)).isoformat()
    rows = {"id": row + 1, "patient": row + 1, "time": time, "score": 0.1, "ward": np.where(row < on_ward_a, "A", "B")}
    pd.DataFrame(rows).to_csv(path := scratch.folder / "field.csv", index=False)
    ingest(scratch.installation, scratch.model, version, from_file(path), by=BY)
    with scratch.installation.leases.hold(lease_name(scratch.model)) as lease:
        decision = judge_field(scratch.installation, lease, scratch.history, version, now().date())
    return unpack(scratch.installation.kept(decision.evidence, "the evidence"))


@dataclass(frozen=True)
class Pickled:
    unasked: str
    ran_unasked: bool
    wrote_outside: bool
    saw_secret: bool


def pickled(run: Harness) -> Pickled:
    scratch = _with_patients(run)
    note, plan = scratch.folder / "note", _PLAN | {"criteria": [_FLOOR]}
    (scratch.folder / "model.pkl").write_bytes(spy(note))
    scratch.approve(plan)
    unasked = refusal(lambda: scratch.decide(scratch.version("1", artifact="model.pkl")), "allow_pickle")
    ran_unasked = note.exists()
    scratch.approve(plan | {"allow_pickle": True})
    os.environ[SECRET] = "made up"
    try:
        called_ill = figures(scratch.decide(scratch.version("2", artifact="model.pkl")), "performance", "sensitivity")
    except InputError as error:
        if "no sandbox" not in error.cause:
            raise
        called_ill = [0.0]  # where it cannot be confined, it is not run
    finally:
        del os.environ[SECRET]
    return Pickled(unasked, ran_unasked, note.exists(), called_ill != [0.0])


def published_baseline(run: Harness) -> Decision:
    """The split and the first model of the paper that defines the Security Posture Score."""
    scratch, shipped = Scratch(run, "biopsies"), load_breast_cancer(as_frame=True)
    table = shipped.data.assign(malignant=1 - shipped.target)
    train, test = train_test_split(table, test_size=0.2, random_state=42, stratify=table["malignant"])
    train.to_csv(scratch.folder / "train.csv", index=False)
    test.to_csv(scratch.folder / "test.csv", index=False)
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000, random_state=42))
    skops.io.dump(model.fit(train.drop(columns="malignant"), train["malignant"]), scratch.folder / "model.skops")
    data = {"train": "train.csv", "test": "test.csv", "label": "malignant"}
    scratch.approve({"data": data, "audits": {"sps": {}}, "criteria": [{"metric": "sps.score", "at_least": 65}]})
    return scratch.decide(scratch.version("1", artifact="model.skops"))


def _with_patients(run: Harness) -> Scratch:
    scratch = Scratch(run, "triage")
    _patients().to_csv(scratch.folder / "test.csv", index=False)
    return scratch


def _patients() -> pd.DataFrame:
    """`sharp` marks 95 of the ill and `blunt` 60, and both mark 10 of the well. Seven patients are at the island."""
    row = np.arange(200)
    return pd.DataFrame(
        {
            "patient": [f"{PATIENT}-{n}" for n in row],
            "ill": (row < 100).astype(int),
            "sharp": ((row < 95) | (row >= 190)).astype(int),
            "blunt": ((row < 60) | (row >= 190)).astype(int),
            "site": np.where(row % 30 == 0, "island", "town"),
            "ward": np.where(row % 2, "A", "B"),
        }
    )


def _version(scratch: Scratch, number: str, column: str, **facts: object) -> Path:
    """A model that gives a risk of 0.9 where its column has a mark, and 0.1 elsewhere."""
    model = LogisticRegression().fit(pd.DataFrame({column: [0, 1]}), [0, 1])
    model.coef_, model.intercept_ = np.array([[2 * np.log(9)]]), np.array([-np.log(9)])
    skops.io.dump(model, scratch.folder / f"{number}.skops")
    return scratch.version(number, artifact=f"{number}.skops", **facts)
