"""Each reply, stored as it arrives, so that a resumed audit pays for nothing twice."""

import asyncio

from sqlalchemy import Connection

from evidence.calls import Reply
from evidence.database import Database
from evidence.schema import journal


class Journal:
    """One audit's replies. No other audit, and so no other version, ever sees them."""

    def __init__(self, database: Database, audit: str, part: str) -> None:
        self._database, self._audit, self._prefix = database, audit, f"{part}/"
        self._unwritten: dict[str, str] = {}
        self._writer = asyncio.Lock()
        with database.reading() as connection:
            ours = journal.select().where(journal.c.audit == audit, journal.c.call.startswith(self._prefix))
            self._earlier: dict[str, str] = {row.call: row.reply for row in connection.execute(ours)}

    def recall(self, call: str) -> Reply | None:
        stored = self._earlier.get(self._prefix + call)
        return Reply.model_validate_json(stored) if stored else None

    async def record(self, call: str, reply: Reply) -> None:
        """Return once the reply is on disk. Replies that arrive during one write share the next."""
        call = self._prefix + call
        self._unwritten[call] = reply.model_dump_json(exclude_defaults=True)
        async with self._writer:
            if call in self._unwritten:
                batch = dict(self._unwritten)
                await asyncio.to_thread(self._write, batch)
                for written in batch:
                    del self._unwritten[written]

    def _write(self, batch: dict[str, str]) -> None:
        rows = [{"audit": self._audit, "call": call, "reply": reply} for call, reply in batch.items()]
        with self._database.writing() as connection:
            # A holder that stalled and was replaced may have written the same call.
            connection.execute(journal.delete().where(journal.c.audit == self._audit, journal.c.call.in_(batch)))
            connection.execute(journal.insert(), rows)


def erase(connection: Connection, audit: str) -> None:
    connection.execute(journal.delete().where(journal.c.audit == audit))
