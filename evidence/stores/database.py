"""SQLite or Postgres, with one writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, inspect, make_url, text

from evidence.errors import InputError, IntegrityError, ServiceError
from evidence.stores.locks import file_lock
from evidence.stores.schema import REVISION

_SETTING = "VIGIL_DATABASE_URL"
_WRITER_LOCK = int.from_bytes(b"vigil")
_SILENCE = 120
"""Seconds after which Postgres ends a silent writer. One whose machine has vanished would block the rest for hours."""
# The other way round, a server that has vanished is given up after a minute.
_TIME_LIMITS = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Database:
    def __init__(self, url: str, home: Path, *, as_it_is: bool = False) -> None:
        """Open the database at `url`, or else the one in `home`, and bring it up to date unless told to leave it."""
        self.engine = _engine(url or URL.create("sqlite", database=str(home / "vigil.db")))
        self._sqlite = self.engine.dialect.name == "sqlite"
        if as_it_is:
            return
        # SQLite does not wait its turn when two processes switch a new file to write-ahead logging.
        with file_lock(home / "locks" / "database"):
            self._migrate()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except exc.DatabaseError as error:
            if isinstance(error, exc.IntegrityError | exc.ProgrammingError):
                raise
            if getattr(error.orig, "sqlite_errorname", "") in {"SQLITE_CORRUPT", "SQLITE_NOTADB"}:
                raise IntegrityError("The database's file is damaged.\nRestore it from a backup.") from None
            cause = str(error.orig).partition("\n")[0]
            where = "that its disk has room, and can be written" if self._sqlite else f"{_SETTING} and the server"
            raise ServiceError(f"The database cannot be used: {cause}\nCheck {where}.") from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that no other writer overlaps; otherwise two could append after the same entry."""
        with self.reading() as connection:
            limit = f"set_config('idle_in_transaction_session_timeout', '{_SILENCE}s', true)"
            lock = "BEGIN IMMEDIATE" if self._sqlite else f"SELECT {limit}, pg_advisory_xact_lock({_WRITER_LOCK})"
            connection.exec_driver_sql(lock)
            yield connection
            connection.commit()

    def _migrate(self) -> None:
        with self.reading() as connection:
            known = inspect(connection).has_table("vigil_revision")
            found = connection.scalar(text("SELECT version_num FROM vigil_revision")) if known else None
        if found == REVISION:
            return
        if found and found > REVISION:
            raise InputError(_SETTING, f"a newer vigil wrote this database (revision {found})", "Upgrade vigil.")
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", "evidence.stores:migrations")
        with self.writing() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def _engine(address: str | URL) -> Engine:
    remedy = "Write it as sqlite:////path/to/vigil.db or postgresql://user@host/database."
    try:
        url = make_url(address)
        if url.get_backend_name() == "postgresql":
            # Parameters hold replies and transcripts, and would otherwise be quoted in errors.
            return create_engine(url, hide_parameters=True, pool_pre_ping=True, connect_args=_TIME_LIMITS)
    except (exc.ArgumentError, ValueError):
        raise InputError(_SETTING, "this is not a database URL", remedy) from None
    except ImportError:
        raise InputError(
            _SETTING, "the Postgres driver is absent", "Install vigil with its `postgres` extra."
        ) from None
    if url.drivername not in {"sqlite", "sqlite+pysqlite"} or url.database in (None, "", ":memory:"):
        raise InputError(_SETTING, "only an SQLite file or Postgres can hold the ledger", remedy)
    engine = create_engine(url, hide_parameters=True, connect_args={"timeout": 60})

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.isolation_level = None  # `writing` begins each transaction itself
        # Without recursive triggers, INSERT OR REPLACE would slip past the ledger's guards.
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "recursive_triggers=ON"):
            connection.execute(f"PRAGMA {pragma}")
        connection.execute("PRAGMA secure_delete=ON")  # journalled replies may be patient data

    return engine
