"""A full disk is an outage wherever it is met: it is explained, and no version is judged out of turn."""

import errno
import os
import tempfile
from pathlib import Path

import pytest

from evidence.errors import CrashError, ServiceError, full_disk_explained
from flows.installation import Installation
from registry.sources.base import Listing
from registry.sources.mlflow.client import MlflowRegistry
from tests.support.world import BIOPSY_PLAN
from vigil.cli import main


def no_room(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(("owner", "name"), [(tempfile, "mkdtemp"), (Path, "write_bytes")])
def test_it_holds_back_the_versions_that_need_this_one_as_a_baseline(world, monkeypatch, owner, name):
    world.approve(BIOPSY_PLAN)
    world.biopsy("1")
    world.biopsy("2", "regressed")
    monkeypatch.setattr(owner, name, no_room)
    assert world.watch() == [("1", "ServiceError")]
    assert "A disk is full" in world.alerts()[0].body


def test_it_is_not_blamed_on_the_settings_or_on_the_registry(world, monkeypatch):
    monkeypatch.setattr(MlflowRegistry, "_submission", no_room)
    with (
        pytest.raises(ServiceError, match="disk is full"),
        MlflowRegistry("http://127.0.0.1:9").fetch(Listing("m", "1", "")),
    ):
        pass
    monkeypatch.setattr(Path, "mkdir", no_room)
    with pytest.raises(ServiceError, match="disk is full"):
        Installation(world.installation.settings)
    with pytest.raises(ServiceError, match="disk is full"), world.installation.leases.hold("work"):
        pass


def test_any_command_explains_it(monkeypatch, capsys):
    monkeypatch.setattr("flows.installation.Installation", no_room)
    with pytest.raises(SystemExit, match="1"):
        main(["history", "ward"])
    assert capsys.readouterr().err.startswith("Error: A disk is full.")


@pytest.mark.parametrize(
    ("cause", "raised"),
    [
        (OSError(errno.EDQUOT, "Disk quota exceeded"), ServiceError),
        (FileNotFoundError(errno.ENOENT, "No usable temporary directory found in ['/tmp']"), ServiceError),
        (OSError(errno.EACCES, "Permission denied"), CrashError),
    ],
)
def test_it_is_known_under_whatever_error_wraps_it(cause, raised):
    with pytest.raises(raised), full_disk_explained():
        raise CrashError("in a stage") from cause


def test_a_watcher_whose_temporary_server_died_exits_so_that_it_can_be_started_again(world, monkeypatch, capsys):
    monkeypatch.setenv("VIGIL_HOME", world.environment["VIGIL_HOME"])
    monkeypatch.setattr("flows.orchestration.Orchestrator.server_died", True)
    with pytest.raises(SystemExit, match="1"):
        main(["watch"])
    assert "temporary server has stopped" in capsys.readouterr().err
