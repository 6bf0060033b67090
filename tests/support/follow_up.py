"""A clock that can be put forward, and the command line without Prefect."""

import io
from contextlib import ExitStack
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest

from evidence.stores import database
from flows.jobs import Runner
from tests.support.portal import PASSWORD
from vigil.cli import main


def days_later(monkeypatch, days):
    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days)

    monkeypatch.setattr(database, "datetime", Later)


class WithoutPrefect(Runner, ExitStack):
    """In place of `Orchestrator`, whose server takes seconds to start and can be had only once in a process."""


def command(home, capsys, *arguments):
    """Whoever is asked for a password gives the right one."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ending:  # noqa: PT012
        patch.setenv("VIGIL_HOME", str(home))
        patch.setattr("sys.stdin", io.StringIO(PASSWORD + "\n"))
        patch.setattr("flows.orchestration.Orchestrator", WithoutPrefect)
        capsys.readouterr()
        main([str(each) for each in arguments])
    out, err = capsys.readouterr()
    return SimpleNamespace(code=ending.value.code, out=out, err=err)
