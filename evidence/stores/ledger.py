"""The permanent record: append-only, each entry holding the hash of the one before."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from sqlalchemy import Connection, select

from evidence.records.entries import Entry as Entry
from evidence.stores.database import now
from evidence.stores.schema import ledger

FORMAT = 1
GENESIS = "0" * 64
NO_MODEL = ""
"""Stands for the model in entries about the installation, such as logins."""


def append(connection: Connection, kind: str, model: str, body: str, subject: str | None = None) -> Entry:
    """Add an entry, inside a `Database.writing` transaction."""
    position, previous = (head.position, head.hash) if (head := last(connection)) else (0, GENESIS)
    entry = Entry(position + 1, FORMAT, now().isoformat(), kind, model, subject, body, previous)
    entry = replace(entry, hash=entry.expected_hash())
    connection.execute(ledger.insert().values(asdict(entry)))
    return entry


def last(connection: Connection) -> Entry | None:
    row = connection.execute(ledger.select().order_by(ledger.c.position.desc()).limit(1)).first()
    return Entry(*row) if row else None


def entries(connection: Connection, **equal: str) -> Iterator[Entry]:
    """The entries whose columns have these values, oldest first."""
    for row in connection.execute(ledger.select().filter_by(**equal).order_by(ledger.c.position)):
        yield Entry(*row)


def models(connection: Connection) -> list[str]:
    return sorted(connection.scalars(select(ledger.c.model).where(ledger.c.model != NO_MODEL).distinct()))


def broken_links(connection: Connection) -> Iterator[str]:
    position, previous = 0, GENESIS
    for entry in entries(connection):
        if entry.position != position + 1:
            yield f"Ledger entry {position + 1} is missing."
        elif entry.previous != previous:
            yield f"Ledger entry {entry.position} does not follow from the one before."
        if entry.hash != entry.expected_hash():
            yield f"Ledger entry {entry.position} was changed after it was written."
        position, previous = entry.position, entry.hash
