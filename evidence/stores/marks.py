"""Small facts that the service's processes leave for each other, each with the time when it was last written."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection

from evidence.stores.database import now
from evidence.stores.schema.outbox import marks

Name = Literal[
    "first start",  # of the service: no earlier alert is repeated
    "portal",  # its address, renewed while it is served
    "last alert tried",  # the newest at a delivery that some address did not take
    "poll",  # the last one that the registry answered
    "waiting versions",  # in the registry, behind an audit: JSON of each one's model and number
    "monitoring asked for",  # JSON of the audits that have yet to run
    "first officer",  # the hash of the link that confirms them, and who made it
    "ledger damage",  # as last found, a line for each fault
    "certificate",  # when the seal's expires
    "shared",  # what a worker must have in common with the service
]


@dataclass(frozen=True)
class Mark:
    value: str
    at: datetime


def put(connection: Connection, name: Name, value: str = "") -> None:
    connection.execute(marks.delete().filter_by(name=name))
    connection.execute(marks.insert().values(name=name, value=value, at=now().isoformat()))


def get(connection: Connection, name: Name) -> Mark | None:
    row = connection.execute(marks.select().filter_by(name=name)).first()
    return Mark(row.value, datetime.fromisoformat(row.at)) if row else None
