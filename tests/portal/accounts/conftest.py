from datetime import datetime, timedelta

import pytest
from argon2 import PasswordHasher

from evidence.stores import database, ledger
from flows.steps.accounts import passwords
from flows.steps.browse.entries import explained
from tests.support.portal import empty_site
from vigil.portal.app import create_app


@pytest.fixture(autouse=True)
def real_hasher(monkeypatch):
    """Puts a cheap one in its place."""
    real = passwords.HASHER
    monkeypatch.setattr(passwords, "HASHER", PasswordHasher(time_cost=1, memory_cost=8, parallelism=1))
    return real


@pytest.fixture
def site(tmp_path):
    return empty_site(tmp_path)


@pytest.fixture
def app(site):
    return create_app(site)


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
def trail(site):
    """Call it for the ledger's sentences about accounts."""

    def read():
        with site.database.reading() as connection:
            return [explained(each).description for each in ledger.entries(connection)]

    return read
