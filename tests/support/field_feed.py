"""A vendor's model that a hospital monitors, and batches of its rows."""

import io
from datetime import date, timedelta

import pandas as pd
import pyarrow as pa

from compliance.plan import Plan
from compliance.records.events import Approval
from evidence.stores.database import now
from flows.production_data import open_rows
from flows.production_data.ingest import from_stream, ingest
from flows.production_data.options import Options

MODEL = "sepsis"
HEADER = "id,time,score,lactate,ward,mrn,sepsis\n"


def day(ago):
    return now().date() - timedelta(ago)


def approve_monitoring(installation, **changes):
    """Straight into the ledger: these tests are not about checking a plan."""
    monitoring = {
        "criteria": [{"metric": "field.drift", "at_most": 0.2}],
        "label": "sepsis",
        "patient": "mrn",
        "features": ["lactate"],
        "subgroups": ["ward"],
    }
    plan = Plan(model=MODEL, intended_use="Warns of sepsis.", criteria=(), monitoring=monitoring | changes)
    number = len(installation.history(MODEL).approvals) + 1
    approval = Approval(number=number, by="the test", at=now(), text=plan.model_dump_json(), files={}, exams={})
    with installation.database.writing() as connection:
        approval.append(connection, MODEL)


def row(name, *, time=None, score=0.25, lactate=1.5, ward="ICU", mrn="M1", sepsis=""):
    return f"{name},{time or f'{day(3)} 10:00'},{score},{lactate},{ward},{mrn},{sepsis}\n"


def send(installation, content, **options):
    data = content if isinstance(content, bytes) else content.encode()
    pieces = from_stream("batch.csv", io.BytesIO(data), 1 << 30)
    return ingest(installation, MODEL, "1", pieces, by="the test", options=Options(**options))


def counted(receipt):
    return receipt.counts.model_dump(exclude_defaults=True, exclude={"rows"})


def kept(installation):
    """Every stored prediction, in the order of the scores."""
    rows = open_rows(installation, MODEL, "1")
    batches = list(rows.read(sorted(rows.columns), date.min, date.max))
    if not batches:
        return pd.DataFrame()
    table = pa.Table.from_batches(batches)
    return table.sort_by("score" if "score" in rows.columns else "time").to_pandas()
