"""A real MLflow server on loopback, shared by the whole test session."""

import os
import sys
from urllib.request import urlopen

import pytest

from tests.support.processes import free_port, server


@pytest.fixture(scope="session")
def mlflow_url(tmp_path_factory):
    """The server's address. It is never emptied, so each test gives its models names of their own."""
    home, port = tmp_path_factory.mktemp("mlflow"), free_port()
    command = [
        *(sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"),
        *("--backend-store-uri", f"sqlite:///{home}/mlflow.db", "--artifacts-destination", str(home / "artifacts")),
    ]
    environment = os.environ | {"HOME": str(home), "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with server(command, port, home / "server.log", cwd=home, env=environment):
        url = f"http://127.0.0.1:{port}"
        urlopen(f"{url}/health", timeout=120).close()
        yield url
