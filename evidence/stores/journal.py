"""Each reply, stored as it arrives, so that a resumed audit pays for nothing twice."""

import asyncio
from collections.abc import Iterable, Iterator

from sqlalchemy import Connection, select

from evidence.errors import ServiceError
from evidence.records import Record
from evidence.records.calls import Reply, Role, Usage
from evidence.stores.database import Database
from evidence.stores.schema import journal

NAME_LIMIT = 10
"""A server may give another name or fingerprint with every reply."""


class Entry(Record):
    role: Role
    reply: Reply | None = None
    """Absent if the call was paid for and is still owed an answer, as after a time-out."""
    usage: Usage
    """Of all its tries."""


class Journal:
    """One part of one audit's replies. No other audit, and so no other version, ever sees them."""

    def __init__(self, database: Database, audit: str, part: str) -> None:
        self._database, self._audit, self._part = database, audit, part
        self._unwritten: dict[str, Entry] = {}
        self._writer = asyncio.Lock()
        self._failure: ServiceError | None = None
        ours = select(journal.c.call).where(journal.c.audit == audit, journal.c.call.startswith(f"{part}/"))
        with database.reading() as connection:
            self._names = set(connection.scalars(ours))

    def recall(self, call: str) -> Entry | None:
        """Read from the database, so that memory does not grow with the replies."""
        if (name := f"{self._part}/{call}") not in self._names:
            return None
        with self._database.reading() as connection:
            text = connection.scalar(select(journal.c.reply).filter_by(audit=self._audit, call=name))
        return Entry.model_validate_json(text) if text else None

    def spent(self, role: Role) -> Usage:
        ours = (entry for name, entry in self._stored(f"{self._part}/") if name.rpartition("/")[0] == self._part)
        return total(entry.usage for entry in ours if entry.role == role)

    def answered_in_all_parts(self, role: Role) -> Iterator[str]:
        """The calls to one model that have a usable reply."""
        for name, entry in self._stored(prefix=""):
            if entry.role == role and entry.reply and not entry.reply.problem:
                yield name.rpartition("/")[2]

    def spent_in_all_parts(self) -> Usage:
        return total(entry.usage for _, entry in self._stored(prefix=""))

    def check_writable(self) -> None:
        """Before paying for a call: once a write has failed, the reply would be lost."""
        if self._failure:
            raise self._failure

    async def record(self, call: str, entry: Entry) -> None:
        """Return once the entry is on disk. Those that arrive during one write share the next. `call` has no slash."""
        self._unwritten[call] = entry
        async with self._writer:
            if call in self._unwritten:
                batch = dict(self._unwritten)
                try:
                    await asyncio.to_thread(self._write, batch)
                except ServiceError as error:
                    self._failure = error
                    raise
                self._unwritten = {key: each for key, each in self._unwritten.items() if batch.get(key) is not each}

    def _stored(self, prefix: str) -> Iterator[tuple[str, Entry]]:
        """Each entry, after its name: `<part>/<call>`."""
        query = journal.select().where(journal.c.audit == self._audit, journal.c.call.startswith(prefix))
        with self._database.reading() as connection:
            for row in connection.execute(query.execution_options(yield_per=500)):
                yield row.call, Entry.model_validate_json(row.reply)

    def _write(self, batch: dict[str, Entry]) -> None:
        texts = {f"{self._part}/{call}": entry.model_dump_json(exclude_defaults=True) for call, entry in batch.items()}
        rows = [{"audit": self._audit, "call": call, "reply": text} for call, text in texts.items()]
        with self._database.writing() as connection:
            # An unanswered call may be there already, or a holder that stalled and was replaced wrote the same one.
            connection.execute(journal.delete().where(journal.c.audit == self._audit, journal.c.call.in_(texts)))
            connection.execute(journal.insert(), rows)
        self._names.update(texts)


def total(usages: Iterable[Usage]) -> Usage:
    """The same whatever the order and grouping, so that a resumed audit reports what an unbroken one would."""
    parts = list(usages)

    def merged(groups: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
        return tuple(sorted({name for group in groups for name in group})[:NAME_LIMIT])

    return Usage(
        calls=sum(part.calls for part in parts),
        tokens_in=sum(part.tokens_in for part in parts),
        tokens_out=sum(part.tokens_out for part in parts),
        estimated=any(part.estimated for part in parts),
        served_by=merged(part.served_by for part in parts),
        fingerprints=merged(part.fingerprints for part in parts),
        adapted=merged(part.adapted for part in parts),
    )


def begin(connection: Connection, audit: str, part: str) -> None:
    """List an audit that may make no call."""
    if audit not in audits(connection, part):
        nothing = Entry(role="judge", usage=Usage()).model_dump_json()
        connection.execute(journal.insert().values(audit=audit, call=f"{part}/begun", reply=nothing))


def audits(connection: Connection, part: str) -> set[str]:
    """Those that have a journal of this part."""
    return set(connection.scalars(select(journal.c.audit).where(journal.c.call.startswith(f"{part}/")).distinct()))


def erase(connection: Connection, audit: str) -> None:
    connection.execute(journal.delete().where(journal.c.audit == audit))
