"""Finding and downloading a version's files, from the registry's own server or a cloud store and nowhere else."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import Any
from urllib.parse import urlsplit

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from evidence.errors import InputError
from registry.sources.versions.model_files import FILE_LIMIT, check_size
from registry.sources.versions.model_folders import MANIFEST, ModelFile, check_folder_extent, inner_path, read_folder

STORES = {"", "file", "s3", "gs", "wasbs", "abfss", "dbfs"}
"""Schemes with which the operator's settings, and not the address, choose the provider."""

_PROXY_PATH = "/api/2.0/mlflow-artifacts/artifacts"
_LINK_LIMIT = 5


@dataclass(frozen=True)
class VersionFiles:
    """One version's files in MLflow. Each that vigil reads is downloaded into a folder under `scratch`."""

    client: MlflowClient
    registry_uri: str
    version: ModelVersion
    origin: str
    scratch: Path
    _listed: dict[tuple[str, str | None], dict[str, Any]] = field(default_factory=dict)
    """The files of each folder that was looked in, as thousands of masks may share one."""

    def model(self) -> ModelFile:
        root = self._root()
        store = self._store(root)
        entries = store.list_artifacts(None)
        if any(each.path == MANIFEST and not each.is_dir for each in entries):
            return read_folder(self._whole(store, entries), self.origin, f"{self.origin}/{MANIFEST}")
        folder, _, name = root.rpartition("/")
        is_top = root.endswith(_PROXY_PATH) or urlsplit(root).scheme in {folder.strip("/:"), "models"}
        if not is_top and (file := self._download(folder, PurePosixPath(name))):
            return ModelFile(file)
        cause = f"its source is neither a file nor a folder with an {MANIFEST} file"
        raise InputError(self.origin, cause, "Log the model again, or give a served model its `endpoint.url` tag.")

    def table(self, name: str, place: str) -> Path:
        path = inner_path(name, place)
        file = self._download(self._root(), path)
        if file is None and self.version.run_id:
            file = self._download(self._resolve(f"runs:/{self.version.run_id}"), path)
        if file is None:
            cause = f"there is no file `{path}` in the version's artifact or in its run"
            raise InputError(place, cause, "Log the table, or correct the tag.")
        return file

    def _root(self) -> str:
        return self._resolve(f"models:/{self.version.name}/{self.version.version}")

    def _resolve(self, uri: str) -> str:
        """Follow `models:` and `runs:` here: MLflow would go wherever they lead, with the registry's credentials."""
        for _ in range(_LINK_LIMIT):
            scheme, _, rest = uri.partition(":/")
            if scheme == "models":
                name, _, number = rest.rstrip("/").rpartition("/")
                uri = self._model_location(name, number)
            elif scheme == "runs":
                run, _, path = rest.partition("/")
                uri = self._run_location(run, path.strip("/"))
            else:
                return self._permitted(uri).rstrip("/")
        raise InputError(self.origin, "its source refers on and on", "Register the logged model itself.")

    def _model_location(self, name: str, number: str) -> str:
        if name:
            return self.client.get_model_version_download_uri(name, number)
        return self.client.get_logged_model(number).artifact_location

    def _run_location(self, run_id: str, path: str) -> str:
        run = self.client.get_run(run_id)
        # Since MLflow 3 a run's model lies apart from its artifacts, yet is still addressed as one of them.
        for output in reversed(run.outputs.model_outputs if path and run.outputs else []):
            if (logged := self.client.get_logged_model(output.model_id)).name == path:
                return logged.artifact_location
        return f"{run.info.artifact_uri}/{path}"

    def _permitted(self, uri: str) -> str:
        try:
            source, registry = urlsplit(uri), urlsplit(self.registry_uri)
            if source.scheme in STORES:
                return uri
            at_home = (source.hostname, source.port) == (registry.hostname, registry.port)
        except ValueError:
            raise InputError(self.origin, "its source is not an address", "Register the logged model.") from None
        # Rebuilt on the registry's own address, so that no quirk of a URL parser can lead elsewhere.
        if registry.scheme in {"http", "https"}:
            if source.scheme == "mlflow-artifacts" and (at_home or not source.netloc):
                return f"{self.registry_uri}{_PROXY_PATH}/{source.path.lstrip('/')}"
            if source.scheme == registry.scheme and at_home and _PROXY_PATH in source.path:
                return f"{registry.scheme}://{registry.netloc}{source.path}"
        cause = "its files are neither on the registry's artifact server nor in a cloud store"
        raise InputError(self.origin, cause, "Log the model to the registry's own server, and register that.")

    def _store(self, root: str) -> Any:
        return get_artifact_repository(root, self.registry_uri, self.registry_uri)

    def _whole(self, store: Any, entries: list[Any]) -> Path:
        """A model's folder, downloaded once its listing is within the limits."""
        if isinstance(store, LocalArtifactRepository):
            return Path(store.artifact_dir)  # a copy would hide that a file is a link to somewhere else
        for entry in entries:  # which grows
            if entry.is_dir and inner_path(entry.path, self.origin):
                entries += store.list_artifacts(entry.path)
                check_folder_extent(len(entries), 0, self.origin)
        check_folder_extent(len(entries), sum(each.file_size or 0 for each in entries), self.origin)
        return Path(store.download_artifacts("", mkdtemp(dir=self.scratch)))

    def _download(self, root: str, path: PurePosixPath) -> Path | None:
        """None if there is no such file. Listing first tells that from an outage, which a failed download does not."""
        store, folder = self._store(root), str(path.parent) if path.parent.parts else None
        if (root, folder) not in self._listed:
            self._listed[root, folder] = {each.path: each for each in store.list_artifacts(folder) if not each.is_dir}
        if (entry := self._listed[root, folder].get(str(path))) is None:
            return None
        check_size(entry.file_size or 0, str(path), self.origin, FILE_LIMIT)
        return Path(store.download_artifacts(str(path), mkdtemp(dir=self.scratch)))


class CatalogFiles(VersionFiles):
    """A version's files in Unity Catalog, which keeps its own copy of them."""

    def _root(self) -> str:
        """Under this address MLflow asks the catalog for temporary credentials. The version's source is not read."""
        return f"models:/{self.version.name}/{self.version.version}"
