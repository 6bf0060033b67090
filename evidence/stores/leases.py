"""Claims that make work happen once, however many processes and machines share the database."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import ColumnElement, Connection

from evidence.errors import ServiceError
from evidence.stores.database import Database
from evidence.stores.locks import file_lock, is_abandoned
from evidence.stores.schema import leases

TERM = 120.0
"""Seconds until a holder on another machine is taken for dead. One on this machine is noticed at once."""


@dataclass(frozen=True)
class Lease:
    name: str
    holder: str

    @property
    def row(self) -> ColumnElement[bool]:
        return (leases.c.name == self.name) & (leases.c.holder == self.holder)

    def confirm(self, connection: Connection) -> None:
        """Call inside the transaction that records the work: a holder that stalled may have been replaced."""
        if connection.execute(leases.select().where(self.row)).first() is None:
            raise ServiceError("Another process took this work over after this one stalled.\nRun the command again.")


class Leases:
    def __init__(self, database: Database, locks: Path, term: float = TERM) -> None:
        self._database, self._locks, self._term = database, locks, term

    @contextmanager
    def hold(self, name: str) -> Iterator[Lease]:
        """Wait for the lease, and keep renewing it until the block ends."""
        lease, done = Lease(name, secrets.token_hex(16)), threading.Event()
        sign_of_life = self._locks / lease.holder
        with file_lock(sign_of_life):
            try:
                while not self._take(lease):
                    time.sleep(0.2)
                threading.Thread(target=self._renew, args=(lease, done), daemon=True).start()
                yield lease
            finally:
                done.set()
                # If the database is away, the abandoned file stays and frees the lease.
                with suppress(ServiceError):
                    with self._database.writing() as connection:
                        connection.execute(leases.delete().where(lease.row))
                    sign_of_life.unlink(missing_ok=True)

    def is_held(self, name: str) -> bool:
        """Whether a holder has it and, for all that can be told, lives."""
        with self._database.reading() as connection:
            row = connection.execute(leases.select().where(leases.c.name == name)).first()
        return row is not None and row.expires > time.time() and not is_abandoned(self._locks / row.holder)

    def _take(self, lease: Lease) -> bool:
        with self._database.writing() as connection:
            if other := connection.execute(leases.select().where(leases.c.name == lease.name)).first():
                if other.expires > time.time() and not is_abandoned(self._locks / other.holder):
                    return False
                connection.execute(leases.delete().where(leases.c.name == lease.name))
            expires = time.time() + self._term
            connection.execute(leases.insert().values(name=lease.name, holder=lease.holder, expires=expires))
        if other and is_abandoned(self._locks / other.holder):
            # Not before the commit: the file is all that shows its holder to be dead.
            (self._locks / other.holder).unlink(missing_ok=True)
        return True

    def _renew(self, lease: Lease, done: threading.Event) -> None:
        while not done.wait(self._term / 4):
            with suppress(ServiceError), self._database.writing() as connection:
                connection.execute(leases.update().where(lease.row).values(expires=time.time() + self._term))
