import pytest

from evidence.records.versions import Artifact
from registry.runtimes.formats import load
from registry.runtimes.tabular import Loading, open_model
from registry.sources.versions.model_files import tell_format
from tests.registry.clinic import cohort_of


@pytest.fixture
def opened(tmp_path):
    def opened(content, data=None, features=None, output=(), expected=None, **loading):
        path = tmp_path / "model"
        path.write_bytes(content)
        artifact = Artifact(sha256="", format=tell_format(path, "here"), features=features)
        return open_model(path, artifact, *(data or cohort_of()), Loading(**loading), output=output, expected=expected)

    return opened


@pytest.fixture
def loaded(tmp_path):
    def loaded(content, *trusted_types):
        path = tmp_path / "model"
        path.write_bytes(content)
        return load(path, tell_format(path, "here"), trusted_types)

    return loaded


@pytest.fixture
def forked(monkeypatch):
    """No sandbox, and the operator's leave: a pickle then runs in a fork, as a file without code does."""
    monkeypatch.setattr("registry.runtimes.process.confinement.sandbox_problem", lambda: "bubblewrap is not installed")
    monkeypatch.setenv("VIGIL_ALLOW_UNSANDBOXED", "true")
