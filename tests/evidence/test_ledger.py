import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import event, exc, text

from evidence.errors import InputError, ServiceError
from evidence.stores import ledger, migrations, schema
from evidence.stores.database import Database
from evidence.stores.leases import Leases
from tests.support.processes import free_port


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    database = Database(request.getfixturevalue("postgres_url") if request.param == "postgres" else "", tmp_path)
    yield database
    database.engine.dispose()


def add(database, body="{}", subject=None):
    with database.writing() as connection:
        return ledger.append(connection, "note", "m", body, subject)


def problems(database):
    with database.reading() as connection:
        return list(ledger.broken_links(connection))


def tamper(database, statement):
    """As a database administrator could."""
    sqlite = ["DROP TRIGGER ledger_no_update", "DROP TRIGGER ledger_no_delete"]
    unguard = sqlite if database.engine.name == "sqlite" else ["DROP TRIGGER ledger_append_only ON ledger"]
    with database.writing() as connection:
        for each in (*unguard, statement):
            connection.execute(text(each))


def test_the_migrations_build_the_schema(database):
    with database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "vigil_revision"})
        assert compare_metadata(context, schema.metadata) == []
    assert ScriptDirectory(migrations.__path__[0]).get_current_head() == schema.REVISION


def test_writers_at_once_make_one_chain(database):
    with ThreadPoolExecutor(4) as pool:
        entries = list(pool.map(lambda n: add(database, f'{{"é": {n}.10}}'), range(100)))
    assert sorted(entry.position for entry in entries) == list(range(1, 101))
    assert problems(database) == []


def test_nothing_is_rewritten(database):
    add(database, subject="once")
    replace = (
        "INSERT OR REPLACE INTO ledger SELECT * FROM ledger" if database.engine.name == "sqlite" else "TRUNCATE ledger"
    )
    for statement in ("UPDATE ledger SET body = 'x'", "DELETE FROM ledger", replace):
        with pytest.raises(exc.DatabaseError, match="append-only"), database.writing() as connection:
            connection.execute(text(statement))
    with pytest.raises(exc.IntegrityError):
        add(database, subject="once")


def test_a_transaction_that_fails_leaves_no_entry(database):
    def half_done():
        with database.writing() as connection:
            ledger.append(connection, "note", "m", "{}")
            raise KeyError

    with pytest.raises(KeyError):
        half_done()
    assert add(database).position == 1


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("UPDATE ledger SET body = '[]' WHERE position = 2", "Ledger entry 2 was changed after it was written."),
        ("UPDATE ledger SET model = 'other' WHERE position = 3", "Ledger entry 3 was changed after it was written."),
        ("UPDATE ledger SET hash = 'new' WHERE position = 2", "Ledger entry 3 does not follow from the one before."),
        ("DELETE FROM ledger WHERE position = 1", "Ledger entry 1 is missing."),
    ],
)
def test_tampering_shows(database, statement, problem):
    for _ in range(3):
        add(database)
    tamper(database, statement)
    assert problem in problems(database)


def test_a_newer_database_is_refused(tmp_path):
    with Database("", tmp_path).writing() as connection:
        connection.execute(text("UPDATE vigil_revision SET version_num = '9999'"))
    with pytest.raises(InputError, match="Upgrade vigil"):
        Database("", tmp_path)


@pytest.mark.parametrize(
    ("url", "error"),
    [
        ("canary", InputError),
        ("sqlite://", InputError),
        ("sqlite+canary:///x.db", InputError),
        ("mysql://me:canary@127.0.0.1/x", InputError),
        ("postgresql://me:canary@127.0.0.1:{port}/x", ServiceError),
    ],
)
def test_an_unusable_database_is_explained_without_its_password(tmp_path, url, error):
    with pytest.raises(error, match="VIGIL_DATABASE_URL") as refusal:
        Database(url.format(port=free_port()), tmp_path)
    assert "canary" not in str(refusal.value)


def test_a_lease_admits_one_holder_and_outlasts_its_term_while_held(database, tmp_path):
    events, asked = [], threading.Event()

    def second():
        asked.set()
        with Leases(database, tmp_path / "another machine").hold("work"):
            events.append("second")

    with Leases(database, tmp_path / "locks", term=1.5).hold("work"):
        rival = threading.Thread(target=second)
        rival.start()
        asked.wait()
        rival.join(2.5)
        events.append("first")
    rival.join()
    assert events == ["first", "second"]


@pytest.mark.parametrize(("expires", "local"), [(0, False), (4e9, True)], ids=["lapsed elsewhere", "killed here"])
def test_a_dead_holders_lease_is_taken_over(database, tmp_path, expires, local):
    with database.writing() as connection:
        connection.execute(schema.leases.insert().values(name="work", holder="dead", expires=expires))
    if local:
        (tmp_path / "locks/dead").touch()
    with Leases(database, tmp_path / "locks").hold("work") as lease, database.reading() as connection:
        assert connection.execute(schema.leases.select()).one().holder == lease.holder


def test_a_takeover_that_is_cut_short_leaves_the_holder_known_for_dead(database, tmp_path):
    with database.writing() as connection:
        connection.execute(schema.leases.insert().values(name="work", holder="dead", expires=4e9))
    (tmp_path / "locks/dead").touch()
    leases = Leases(database, tmp_path / "locks")

    def drop(_connection, _cursor, statement, *_):
        if statement.startswith("INSERT"):
            raise ServiceError("The connection dropped.")

    event.listen(database.engine, "before_cursor_execute", drop)
    with pytest.raises(ServiceError, match="dropped"), leases.hold("work"):
        pass
    assert not leases.is_held("work"), "or the next process would wait out its term"
    event.remove(database.engine, "before_cursor_execute", drop)
    with leases.hold("work"):
        assert not (tmp_path / "locks/dead").exists()


def test_a_writer_that_falls_silent_does_not_block_postgres_for_good(postgres_url, tmp_path, monkeypatch):
    database = Database(postgres_url, tmp_path)

    def vanish_in_a_transaction():
        with database.writing() as connection, ThreadPoolExecutor() as other:
            monkeypatch.undo()
            ledger.append(connection, "note", "m", "lost")
            other.submit(add, database, "kept").result()

    monkeypatch.setattr("evidence.stores.database._SILENCE", 1)
    with pytest.raises(ServiceError, match="cannot be used"):
        vanish_in_a_transaction()
    with database.reading() as connection:
        assert [entry.body for entry in ledger.entries(connection)] == ["kept"]
    database.engine.dispose()
