"""The adapters for Unity Catalog, which MLflow's client reaches, but with less than MLflow's own registry offers.

Its searches take no order, need a model's name to list versions, and carry neither tags nor aliases.
"""

import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from evidence.errors import InputError
from evidence.records.versions import clean_url
from registry.sources.base import Listing
from registry.sources.mlflow.client import MlflowRegistry, listing_of, read_pages
from registry.sources.recent import RecentDetails
from registry.sources.versions.tags import (
    ALIAS,
    PREFIX,
    aliases_in,
    check_alias,
    with_dots,
    with_results,
)
from registry.sources.versions.version_file import listed_name

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

    from registry.sources.mlflow.files import VersionFiles

_WORKSPACE = re.compile(r"databricks-uc(://[\w.-]+)?")
_TAG_VALUE = re.compile(r"\S(.{0,254}\S)?")
_STATED = re.compile(rf"^[ \t]*({re.escape(PREFIX)}[^\s:=]+)[ \t]*[:=](.*)\n?", re.MULTILINE)


class _Aliases(frozenset[str]):
    """Databricks takes `Champion` and `champion` for one alias."""

    def __contains__(self, alias: object) -> bool:
        return str(alias).lower() in map(str.lower, self)


class _UnityCatalog(MlflowRegistry):
    """The models that vigil may see. After the address, `#` and the start of their names selects some."""

    _NAME = "Unity Catalog"

    def __init__(self, address: str, page_size: int = 100) -> None:
        uri, _, self._start = address.partition("#")
        tracking_uri = self._tracking_server(uri)
        super().__init__(uri, page_size)
        self._tracking_uri, self._shown = tracking_uri, uri

    def versions(self, model: str | None = None) -> list[Listing]:
        with self._reaching():
            models = read_pages(
                lambda size, token: self._client.search_registered_models(max_results=size, page_token=token),
                lambda registered: registered.name,
                self._page_size,
            )
            # Databricks shows everyone its own foundation models, in the catalog `system`.
            names = [each.name for each in models if not each.name.startswith("system.")]
            self._spellings.update((listed_name(name), name) for name in names)
            wanted = (name for name in names if model is None or listed_name(model) == listed_name(name))
            return [each for name in wanted if name.startswith(self._start) for each in self._listings(name)]

    def _listings(self, name: str) -> list[Listing]:
        versions = read_pages(
            lambda size, token: self._client.search_model_versions(f"name = '{name}'", size, page_token=token),
            lambda version: version.version,
            self._page_size,
        )
        ready = sorted((each for each in versions if each.status == "READY"), key=lambda each: int(each.version))
        aliases = self._aliases(name)
        return [listing_of(self._in_full(version), aliases) for version in ready]

    def _files(self, version: "ModelVersion", origin: str, scratch: Path) -> "VersionFiles":
        from registry.sources.mlflow.files import CatalogFiles

        # To download, MLflow makes a client of its own, which would start a tracking database in this folder.
        os.environ.setdefault("MLFLOW_TRACKING_URI", self._tracking_uri)
        return CatalogFiles(self._client, self._uri, version, origin, scratch)

    @abstractmethod
    def _tracking_server(self, uri: str) -> str:
        """The tracking URI that goes with the registry's, once that is known to be well formed."""

    @abstractmethod
    def _in_full(self, found: "ModelVersion") -> "ModelVersion":
        """A version that a search found, with its tags as MLflow would spell them."""

    @abstractmethod
    def _aliases(self, name: str) -> Mapping[str, object]: ...


class DatabricksRegistry(_UnityCatalog):
    """Unity Catalog in a Databricks workspace. A tag's key may hold no dot, so `vigil.verdict` is `vigil_verdict`."""

    _DOT = "_"
    _LOG_IN = "Check DATABRICKS_HOST and the token or OAuth secret, and the privileges of vigil's principal"

    def __init__(self, address: str, page_size: int = 100) -> None:
        super().__init__(address, page_size)
        self._details = RecentDetails(lambda name, number: self._client.get_model_version(name, number))

    def annotate(self, listing: Listing, tags: Mapping[str, str]) -> None:
        results = {key.replace(".", "_"): value for key, value in tags.items()}
        with self._reaching(listing.origin):
            version = self._details.fresh(self._spelling(listing), listing.version)
            wanted = with_results(version.tags, results, _TAG_VALUE, listing.origin)
            for key in version.tags.keys() - wanted.keys():
                self._client.delete_model_version_tag(version.name, listing.version, key)
            for key, value in wanted.items():
                if version.tags.get(key) != value:
                    self._client.set_model_version_tag(version.name, listing.version, key, value)
            if wanted != version.tags:
                self._details.forget(version.name, listing.version)

    def set_alias(self, listing: Listing, alias: str) -> None:
        super().set_alias(listing, alias.lower())

    def remove_alias(self, listing: Listing, alias: str) -> None:
        super().remove_alias(listing, alias.lower())

    @contextmanager
    def _reaching(self, origin: str | None = None) -> Iterator[None]:
        """Databricks' SDK retries a silent workspace for many minutes, and no variable changes that. So ask first."""
        with super()._reaching(origin):
            if (host := os.environ.get("DATABRICKS_HOST")) and self._uri == "databricks-uc":
                from mlflow.utils.rest_utils import MlflowHostCreds, http_request

                address = host if "://" in host else f"https://{host}"
                workspace = MlflowHostCreds(address.partition("?")[0])  # type: ignore[no-untyped-call]
                http_request(workspace, "/.well-known/databricks-config", "GET")  # type: ignore[no-untyped-call]
            yield

    def _listings(self, name: str) -> list[Listing]:
        return [replace(each, aliases=_Aliases(each.aliases)) for each in super()._listings(name)]

    def _tracking_server(self, uri: str) -> str:
        if not _WORKSPACE.fullmatch(uri):
            remedy = "Write mlflow+databricks-uc, or mlflow+databricks-uc://PROFILE. DATABRICKS_HOST is the address."
            raise InputError("VIGIL_REGISTRY_URL", "this does not name a Databricks profile", remedy)
        return uri.replace("databricks-uc", "databricks", 1)

    def _version(self, listing: Listing) -> "ModelVersion":
        return _dotted(self._details.fresh(self._spelling(listing), listing.version))

    def _in_full(self, found: "ModelVersion") -> "ModelVersion":
        return _dotted(self._details.recent(found.name, str(found.version)))

    def _aliases(self, name: str) -> Mapping[str, object]:
        return dict(self._client.get_registered_model(name).aliases)


class OpenCatalogRegistry(_UnityCatalog):
    """The open-source Unity Catalog. It has no tags or aliases, so lines like `vigil.verdict: pass` stand for them.

    Tags are in the version's description, and aliases in the model's.
    """

    _LOG_IN = "Set MLFLOW_UC_OSS_TOKEN, and check the privileges of vigil's user"

    def annotate(self, listing: Listing, tags: Mapping[str, str]) -> None:
        with self._reaching(listing.origin):
            version = super()._version(listing)
            if not tags.items() <= _stated(version.description).items():
                self._client.update_model_version(version.name, listing.version, _restated(version.description, tags))

    def set_alias(self, listing: Listing, alias: str) -> None:
        check_alias(alias, listing.origin)
        self._point(listing, alias, listing.version)

    def remove_alias(self, listing: Listing, alias: str) -> None:
        with self._reaching(listing.origin):
            if self._aliases(self._spelling(listing)).get(alias) == listing.version:
                self._point(listing, alias, "")  # the line stays, since an empty description would be ignored

    def _point(self, listing: Listing, alias: str, version: str) -> None:
        with self._reaching(listing.origin):
            model = self._client.get_registered_model(self._spelling(listing))
            self._client.update_registered_model(model.name, _restated(model.description, {ALIAS + alias: version}))

    def _tracking_server(self, uri: str) -> str:
        try:
            return clean_url(uri.removeprefix("uc:"))  # which is never asked for runs
        except ValueError:
            remedy = "Write it like mlflow+uc:https://catalog.example.org, and put a token in MLFLOW_UC_OSS_TOKEN."
            raise InputError("VIGIL_REGISTRY_URL", "this is not the address of a Unity Catalog", remedy) from None

    def _version(self, listing: Listing) -> "ModelVersion":
        return self._in_full(super()._version(listing))

    def _in_full(self, found: "ModelVersion") -> "ModelVersion":
        prose = _STATED.sub("", found.description or "").strip()
        return _as_in_mlflow(found, _stated(found.description), prose, run_id=None)

    def _aliases(self, name: str) -> Mapping[str, object]:
        return aliases_in(_stated(self._client.get_registered_model(name).description))


def _dotted(version: "ModelVersion") -> "ModelVersion":
    """The keys as they were stay too, for a plan's `watch.tag`."""
    tags = version.tags | {with_dots(key): value for key, value in version.tags.items()}
    return _as_in_mlflow(version, tags, version.description, version.run_id, [each.lower() for each in version.aliases])


def _as_in_mlflow(
    version: "ModelVersion",
    tags: Mapping[str, str],
    description: str | None,
    run_id: str | None,
    aliases: list[str] | None = None,
) -> "ModelVersion":
    from mlflow.entities.model_registry import ModelVersion, ModelVersionTag

    return ModelVersion(
        version.name,
        str(version.version),
        version.creation_timestamp,
        description=description,
        source=version.source,
        run_id=run_id,
        tags=[ModelVersionTag(key, value) for key, value in tags.items()],  # type: ignore[no-untyped-call]
        aliases=aliases,
    )


def _stated(description: str | None) -> dict[str, str]:
    return {key: value.strip() for key, value in _STATED.findall(description or "")}


def _restated(description: str | None, tags: Mapping[str, str]) -> str:
    kept = _STATED.sub(lambda line: "" if line[1] in tags else line[0], description or "").rstrip()
    return "\n".join([kept, *(f"{key}: {value}" for key, value in tags.items())]).lstrip("\n")
