"""Field rows held in memory, and a vendor's model with a known truth."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from compliance.gate.results import Check
from compliance.gate.verdict import assess
from compliance.plan import Plan
from compliance.plan.monitoring import Period
from evidence.stores.database import now
from flows.audits.field.predictions import count
from flows.pipeline.monitoring.measure import measurement_of, scope_of
from flows.pipeline.monitoring.run import judge_field
from flows.production_data.ingest import from_file, ingest
from flows.production_data.options import Options

START = now().date() - timedelta(400)
"""Within the usual retention, whenever the tests run."""


def day(number):
    return START + timedelta(number)


class Rows:
    """`FieldRows` over a frame whose columns are already named as the audit asks for them."""

    batches, orphans, corrections, overwritten = ("one",), 0, 0, 0

    def __init__(self, frame, size=100_000):
        self.table, self.columns, self.size = pa.Table.from_pandas(frame, preserve_index=False), set(frame), size
        self.days = frame["time"].to_numpy("datetime64[D]")

    def unmatched(self, since):
        return {}

    def read(self, columns, since, until):
        part = self.table.filter((self.days >= np.datetime64(since)) & (self.days <= np.datetime64(until)))
        asked = {name: part[name] if name in self.columns else pa.nulls(len(part)) for name in columns}
        return iter(pa.table(asked).to_batches(self.size))


def stream(rows, days=60, seed=0):
    """A calibrated model's predictions, spread evenly from `START`."""
    random = np.random.default_rng(seed)
    lactate = random.normal(size=rows)
    risk = 1 / (1 + np.exp(1 - 2 * lactate))
    return pd.DataFrame(
        {
            "time": pd.Timestamp(START) + pd.to_timedelta((np.arange(rows) + 0.5) * days / rows, "D").floor("s"),
            "score": risk,
            "outcome": pd.array(random.random(rows) < risk, "boolean"),
            "feature:lactate": lactate,
            "feature:age": random.normal(60, 15, rows),
            "group:site": random.choice(["north", "south", "rural"], rows, p=[0.5, 0.3, 0.2]),
        }
    )


def plan(*criteria, **monitoring):
    usual = {"label": "sepsis", "features": ["lactate", "age"], "subgroups": ["site"]}
    usual |= {} if "subgroups" in monitoring else {"known_labels": {"site": ["north", "south", "rural"]}}
    usual |= {"reference": {"since": START, "until": day(29)}}
    usual |= {"criteria": list(criteria) or [{"metric": "field.drift", "at_most": 0.2}]}
    return {"model": "sepsis", "intended_use": "Warns of sepsis.", "role": "deployer", "monitoring": usual | monitoring}


def measure(rows, content, until=59):
    """The plan as its gate sees it, the measurement and the window."""
    found = Plan.model_validate(content).in_the_field()
    scope = scope_of(found.monitoring, found.monitoring.threshold, day(until))
    period = found.monitoring.reference
    cells = count(rows if isinstance(rows, Rows) else Rows(rows), scope, period and (period.since, period.until))
    return found, measurement_of(found, cells, scope), Period.ending(day(until), scope.window)


def judge(found, measurement):
    """Without Great Expectations, which takes most of the time."""
    return assess(found, {"field": measurement}, {}, [Check(audit="field", name="", status="passed", detail="")])


def take(world, model, frame, version="1", **options):
    frame.to_csv(world.folder / "rows.csv", index=False)
    ingest(
        world.installation,
        model,
        version,
        from_file(world.folder / "rows.csv"),
        by="the test",
        options=Options(**options),
    )


def look(world, model, until, version="1"):
    """A decision and its alert, without the dossier."""
    with world.installation.leases.hold("test") as lease:
        return judge_field(world.installation, lease, world.installation.history(model), version, until)
