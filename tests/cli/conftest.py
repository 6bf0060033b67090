import sys
from types import SimpleNamespace

import pytest

from tests.support.service import prefect_server
from vigil.cli import main


@pytest.fixture(scope="session")
def prefect_url(tmp_path_factory):
    """The one Prefect server of the test run. Prefect reads its address when it is first imported."""
    assert "prefect" not in sys.modules
    with prefect_server(tmp_path_factory.mktemp("prefect")) as prefect:
        yield prefect


@pytest.fixture
def vigil(world, prefect_url, monkeypatch, capsys):
    """Runs a command in this process, in the world's folder."""
    monkeypatch.setenv("PREFECT_API_URL", prefect_url.url)
    monkeypatch.setenv("PREFECT_HOME", str(prefect_url.home / "client"))
    monkeypatch.chdir(world.folder)

    def run(*arguments):
        for name, value in world.environment.items():
            monkeypatch.setenv(name, value)
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ending.value.code, out=out, err=err)

    return run
