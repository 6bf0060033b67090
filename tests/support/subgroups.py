"""Test tables and feeds with subgroups of chosen sizes, and a model that hands in its risks as a file."""

import numpy as np
import pandas as pd

from flows.production_data.ingest import from_file, ingest
from flows.production_data.options import Options
from tests.support.world import ONE_FRAMEWORK

SENSITIVE = {"metric": "performance.sensitivity", "at_least": 0.5}


def patients(groups, seed=0):
    """`groups` gives each ward's numbers who died and who lived. The model is right about most of them."""
    random = np.random.default_rng(seed)
    rows = [(ward, died) for ward, counts in groups.items() for died in [1] * counts[0] + [0] * counts[1]]
    table = pd.DataFrame(rows, columns=["ward", "died"]).sample(frac=1, random_state=seed, ignore_index=True)
    risk = (1 / (1 + np.exp(1.3 - 2.6 * table.died - random.normal(size=len(table))))).round(6)
    sex, lactate = random.choice(["F", "M"], len(table)), random.normal(size=len(table)).round(6)
    return table.assign(case_id=table.index, mrn=[f"P{n}" for n in table.index], sex=sex, lactate=lactate, risk=risk)


def plan_for(world, table, *criteria, **data):
    table.drop(columns="risk").to_csv(world.folder / "cases.csv", index=False)
    usual = {"test": "cases.csv", "label": "died", "positive": 1, "threshold": 0.5, "patient": "mrn"}
    return ONE_FRAMEWORK | {
        "model": "mortality",
        "intended_use": "Warns of death in hospital.",
        "data": usual | {"features": ["lactate"], "subgroups": ["ward"]} | data,
        "audits": {"performance": {}},
        "criteria": list(criteria) or [SENSITIVE | {"each": "ward"}],
    }


def handed_in(world, table, version="1"):
    path = world.register("mortality", version, predictions="risks.csv")
    table[["case_id", "risk"]].to_csv(path.with_name("risks.csv"), index=False)
    return path


def take(world, model, frame):
    frame.to_csv(world.folder / "rows.csv", index=False)
    ingest(world.installation, model, "1", from_file(world.folder / "rows.csv"), by="the test", options=Options())
