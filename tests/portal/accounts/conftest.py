from datetime import datetime, timedelta

import pytest
from argon2 import PasswordHasher

from evidence.stores import database, ledger
from tests.support.portal import empty_site
from vigil.accounts import passwords
from vigil.portal.app import create_app
from vigil.queries.entries import explained


@pytest.fixture(autouse=True)
def real_hasher(monkeypatch):
    """Puts a cheap one in its place."""
    real = passwords.HASHER
    monkeypatch.setattr(passwords, "HASHER", PasswordHasher(time_cost=1, memory_cost=8, parallelism=1))
    return real


@pytest.fixture
def installation(tmp_path):
    return empty_site(tmp_path)


@pytest.fixture
def app(installation):
    return create_app(installation)


@pytest.fixture
def later(monkeypatch):
    """Stops vigil's clock. Call it to move the clock on."""

    class Clock(datetime):
        time = database.now()

        @classmethod
        def now(cls, _):
            return cls.time

    def move(**span):
        Clock.time += timedelta(**span)

    monkeypatch.setattr(database, "datetime", Clock)
    return move


@pytest.fixture
def trail(installation):
    """Call it for the ledger's sentences about accounts."""

    def read():
        with installation.database.reading() as connection:
            return [explained(each).description for each in ledger.entries(connection)]

    return read
