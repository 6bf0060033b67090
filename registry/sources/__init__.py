"""Where model versions come from: a folder, or MLflow's model registry."""

from pathlib import Path

from evidence.errors import InputError
from registry.sources.base import Registry
from registry.sources.folder import FolderRegistry
from registry.sources.mlflow.client import MlflowRegistry

MLFLOW_PREFIX = "mlflow+"


def open_registry(url: str) -> Registry:
    """The registry at `mlflow+<registry URI>`, or else in a folder. No server is contacted yet."""
    if url.startswith(MLFLOW_PREFIX):
        return MlflowRegistry(url.removeprefix(MLFLOW_PREFIX))
    if "://" in url or ":" in url.partition("/")[0]:  # a mistyped URL may hold a password, and folders are quoted
        remedy = f"Give a folder's path, or put `{MLFLOW_PREFIX}` before an MLflow server's address."
        raise InputError("VIGIL_REGISTRY_URL", "this is neither a folder nor an MLflow registry", remedy)
    return FolderRegistry(Path(url).expanduser())
