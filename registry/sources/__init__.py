"""Where model versions come from: a folder, or a model registry for which there is an adapter."""

from pathlib import Path
from pkgutil import resolve_name

from evidence.errors import InputError
from registry.sources.base import Registry
from registry.sources.folder import FolderRegistry

ADAPTERS = {
    "Unity Catalog on Databricks": ("mlflow+databricks-uc", "registry.sources.mlflow.unity:DatabricksRegistry"),
    "Unity Catalog": ("mlflow+uc:", "registry.sources.mlflow.unity:OpenCatalogRegistry"),
    "MLflow": ("mlflow+", "registry.sources.mlflow.client:MlflowRegistry"),
    "SageMaker": ("sagemaker+", "registry.sources.sagemaker.client:SageMakerRegistry"),
}
"""How `VIGIL_REGISTRY_URL` starts for each registry, and its adapter, which is given what follows the `+`."""


def adapter_name(url: str) -> str | None:
    """The name of the registry that the URL selects. Show this, and not the URL, which may hold a password."""
    return next((name for name, (start, _) in ADAPTERS.items() if url.startswith(start)), None)


def open_registry(url: str) -> Registry:
    """The registry at `<name>+<address>`, or else in a folder. No server is contacted yet."""
    if name := adapter_name(url):
        registry: Registry = resolve_name(ADAPTERS[name][1])(url.partition("+")[2])
        return registry
    if "://" in url or ":" in url.partition("/")[0]:  # a mistyped URL may hold a password, and folders are quoted
        prefixes = " or ".join(f"`{start}`" for start, _ in ADAPTERS.values() if start.endswith("+"))
        remedy = f"Give a folder's path, or put {prefixes} before a registry's address."
        raise InputError("VIGIL_REGISTRY_URL", "this is neither a folder nor a registry that vigil knows", remedy)
    return FolderRegistry(Path(url).expanduser())
