"""Where model versions come from: a folder, or a model registry for which there is an adapter."""

from pathlib import Path
from pkgutil import resolve_name

from evidence.errors import InputError
from registry.sources.base import Registry
from registry.sources.folder import FolderRegistry

ADAPTERS = {
    "MLflow": "registry.sources.mlflow.client:MlflowRegistry",
}
"""Each registry's adapter, imported when `VIGIL_REGISTRY_URL` is `<name in lower case>+<address>`."""


def adapter_name(url: str) -> str | None:
    """The name of the registry that the URL selects. Show this, and not the URL, which may hold a password."""
    return next((name for name in ADAPTERS if url.startswith(f"{name.lower()}+")), None)


def open_registry(url: str) -> Registry:
    """The registry at `<name>+<address>`, or else in a folder. No server is contacted yet."""
    if name := adapter_name(url):
        registry: Registry = resolve_name(ADAPTERS[name])(url.partition("+")[2])
        return registry
    if "://" in url or ":" in url.partition("/")[0]:  # a mistyped URL may hold a password, and folders are quoted
        prefixes = " or ".join(f"`{name.lower()}+`" for name in ADAPTERS)
        remedy = f"Give a folder's path, or put {prefixes} before a registry's address."
        raise InputError("VIGIL_REGISTRY_URL", "this is neither a folder nor a registry that vigil knows", remedy)
    return FolderRegistry(Path(url).expanduser())
