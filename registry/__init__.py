"""Where model versions come from, and how to call one."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from registry.base import Registry

MLFLOW_PREFIX = "mlflow+"


def open_registry(url: str) -> "Registry":
    """The registry at `mlflow+<registry URI>`, or else in a folder. No server is contacted yet."""
    # Imported here because every model's child process imports this package.
    from evidence.errors import InputError
    from registry.folder import FolderRegistry
    from registry.mlflow.client import MlflowRegistry

    if url.startswith(MLFLOW_PREFIX):
        return MlflowRegistry(url.removeprefix(MLFLOW_PREFIX))
    if "://" in url or ":" in url.partition("/")[0]:  # a mistyped URL may hold a password, and folders are quoted
        remedy = f"Give a folder's path, or put `{MLFLOW_PREFIX}` before an MLflow server's address."
        raise InputError("VIGIL_REGISTRY_URL", "this is neither a folder nor an MLflow registry", remedy)
    return FolderRegistry(Path(url).expanduser())
