"""The history of one row's outcome."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import select

from evidence.errors import NotFound
from evidence.field_rows import ID, OUTCOME
from evidence.records import Record
from evidence.schema.field import batches
from evidence.tables.table import Origin, encode
from flows.steps.field_data.catalogue import Arrival, live_parts
from flows.steps.field_data.cells import hashed_ids
from flows.steps.field_data.store import TEXT, TRAIL, may_hold, prefixes, read_part
from flows.steps.lookup import known_history
from flows.steps.site import Site


class Step(Record):
    positive: bool
    batch: Arrival


class Trace(Record):
    has_prediction: bool
    outcomes: list[Step]
    """Oldest first; the last one stands."""


def trace(site: Site, model: str, version: str, row: str) -> Trace:
    known_history(site, model)
    column = encode(Origin("the id given", "line", np.ones(1, dtype=np.int64)), ID, pa.array([row], TEXT))
    key = hashed_ids(column, site.pseudonyms, f"rows of {model}")
    with site.database.reading() as connection:
        parts = live_parts(connection, model, version)
    for part in parts:
        if may_hold(site, part, prefixes(key.to_numpy())):
            table = read_part(site, part, [ID, OUTCOME, TRAIL])
            for found in table.filter(pc.equal(table[ID], key[0])).to_pylist():
                trail = _arrivals(site, model, version, [int(each) for each in (found[TRAIL] or "").split()])
                steps = [Step(positive=found[OUTCOME] ^ n % 2, batch=each) for n, each in enumerate(trail[::-1])]
                return Trace(has_prediction=not part.waiting, outcomes=steps[::-1])
    raise NotFound(f"{model} version {version}", "no row that is kept has this id", "Check the id and the version.")


def _arrivals(site: Site, model: str, version: str, numbers: list[int]) -> list[Arrival]:
    bodies = select(batches.c.body).filter_by(model=model, version=version).where(batches.c.number.in_(numbers))
    with site.database.reading() as connection:
        return list(map(Arrival.model_validate_json, connection.scalars(bodies.order_by(batches.c.number))))
