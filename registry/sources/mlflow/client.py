"""The adapter for MLflow's model registry."""

import os
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from evidence.errors import InputError, ServiceError, VigilError, full_disk_explained
from evidence.records import digest
from evidence.records.versions import natural_key
from registry.sources.base import Listing, Registry, Submission
from registry.sources.versions.tags import check_alias, read_tags, stated_facts
from registry.sources.versions.version_file import listed_name, submit

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion
    from mlflow.store.entities import PagedList

    from registry.sources.mlflow.files import VersionFiles

LARGEST_PAGE = 1000
STALE_PAGES = 3
CLIENT_SETTINGS = {
    # Left alone, the client retries for four minutes. The watcher comes back by itself.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_DATABRICKS_ENDPOINT_HTTP_RETRY_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
"""The client reads these from the environment alone. The operator's own values stand."""

# Stricter than a URL parser, which takes part of a password for the host if it holds a slash.
_HOST = re.compile(r"[\w+-]+://(?:[^?]*@)?([\w.:\[\]-]+)(?:[/?][^@]*)?")

Entry = TypeVar("Entry")


class MlflowRegistry(Registry):
    _NAME = "MLflow registry"
    _DOT = "."
    _LOG_IN = "Set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and its password"

    def __init__(self, uri: str, page_size: int = 200) -> None:
        try:
            address = urlsplit(uri)
        except ValueError:
            address = None
        is_databricks = uri in {"databricks", "databricks-uc"}
        # Given no scheme, the client would start an empty registry here. It would log a server's query, key and all.
        if not address or not (address.scheme or is_databricks) or (uri.startswith("http") and address.query):
            remedy = "Write it like mlflow+https://mlflow.example.org, with no query."
            raise InputError("VIGIL_REGISTRY_URL", "this is not the address of an MLflow registry", remedy)
        self._uri, self._page_size = uri.rstrip("/"), min(page_size, LARGEST_PAGE)
        self._tracking_uri = self._uri
        self._shown = host[1] if (host := _HOST.fullmatch(uri)) else address.scheme or uri
        self._spellings: dict[str, str] = {}
        for name, value in CLIENT_SETTINGS.items():
            os.environ.setdefault(name, value)

    def versions(self, model: str | None = None) -> list[Listing]:
        wanted = None if model is None else listed_name(model)
        # MLflow's filters have no escapes, and tell apart the two ways to encode an accent.
        plain = wanted and wanted.isascii() and not set(wanted) & set("'\"`\\")
        query = f"name = '{wanted}'" if plain else None
        with self._reaching():
            # The default order is by last update, which shifts under the pages whenever a tag is set.
            versions = read_pages(
                lambda size, token: self._client.search_model_versions(query, size, ["name", "version_number"], token),
                lambda version: (version.name, str(version.version)),
                self._page_size,
            )
            # A search leaves each version's own aliases empty.
            models = read_pages(
                lambda size, token: self._client.search_registered_models(query, size, ["name"], token),
                lambda registered: registered.name,
                self._page_size,
            )
        aliases = {registered.name: registered.aliases for registered in models}
        self._spellings.update((listed_name(name), name) for name in aliases)
        versions.sort(key=lambda version: (version.creation_timestamp, natural_key(str(version.version))))
        return [
            listing_of(version, aliases.get(version.name, {}))
            for version in versions
            if version.status == "READY" and wanted in {None, listed_name(version.name)}
        ]

    @contextmanager
    def fetch(self, listing: Listing) -> Iterator[Submission]:
        with ExitStack() as stack:
            with full_disk_explained(), self._reaching(listing.origin):
                scratch = stack.enter_context(TemporaryDirectory(prefix="vigil-version-"))
                submission = self._submission(listing, Path(scratch))
            yield submission

    def annotate(self, listing: Listing, tags: Mapping[str, str]) -> None:
        """Set the tags that differ. Each one that is set fires the registry's webhooks."""
        with self._reaching(listing.origin):
            version = self._version(listing)
            for key, value in tags.items():
                if version.tags.get(key) != value:
                    self._client.set_model_version_tag(version.name, listing.version, key, value)

    def set_alias(self, listing: Listing, alias: str) -> None:
        """Point the alias at this version, unless it does already."""
        check_alias(alias, listing.origin)
        with self._reaching(listing.origin):
            version = self._version(listing)
            if alias not in version.aliases:
                self._client.set_registered_model_alias(version.name, alias, listing.version)

    def remove_alias(self, listing: Listing, alias: str) -> None:
        with self._reaching(listing.origin):
            version = self._version(listing)
            if alias in version.aliases:
                self._client.delete_registered_model_alias(version.name, alias)

    @cached_property
    def _client(self) -> "MlflowClient":
        database = self._uri.removeprefix("sqlite:///").partition("?")[0]
        if self._uri.startswith("sqlite:///") and not Path(database).is_file():
            raise ServiceError(f"There is no MLflow database at {database}.")
        from mlflow import MlflowClient

        return MlflowClient(self._tracking_uri, self._uri)

    def _version(self, listing: Listing) -> "ModelVersion":
        return self._client.get_model_version(self._spelling(listing), listing.version)

    def _spelling(self, listing: Listing) -> str:
        return self._spellings.get(listing.model, listing.model)

    def _files(self, version: "ModelVersion", origin: str, scratch: Path) -> "VersionFiles":
        from registry.sources.mlflow.files import VersionFiles

        return VersionFiles(self._client, self._uri, version, origin, scratch)

    def _submission(self, listing: Listing, scratch: Path) -> Submission:
        version, origin = self._version(listing), listing.origin
        facts, document = read_tags(listing, version.tags, version.description, self._DOT)
        files = self._files(version, origin, scratch)
        model = files.model() if facts.artifact else None
        return submit(facts, document, origin, model, files.table)

    @contextmanager
    def _reaching(self, origin: str | None = None) -> Iterator[None]:
        """MLflow lets each store's own exceptions through, and their texts quote addresses with the passwords in."""
        try:
            yield
        except VigilError:
            raise
        except Exception as error:
            code = getattr(error, "error_code", None)
            if origin and code in {"RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"}:
                cause = "the version, or the run or model that it refers to, is no longer in MLflow"
                raise InputError(origin, cause, "Register it again.") from None
            if origin and code == "INVALID_PARAMETER_VALUE":
                cause = "MLflow refuses the version's source or one of its tags"
                raise InputError(origin, cause, "Register the logged model again.") from None
            raise ServiceError(f"The {self._NAME} at {self._shown} {_trouble(error, code, self._LOG_IN)}.") from None


def read_pages(
    search: Callable[[int, str | None], "PagedList[Entry]"], identity: Callable[[Entry], Hashable], page_size: int
) -> list[Entry]:
    """Each entry of a search once, even from a server that repeats pages. `search` takes a page's size and token."""
    found: dict[Hashable, Entry] = {}
    token, stale = None, 0
    while stale < STALE_PAGES:
        page, known = search(page_size, token), len(found)
        found.update((identity(entry), entry) for entry in page)
        if not (token := page.token):
            return list(found.values())
        stale = 0 if len(found) > known else stale + 1

    # The pages go round in a circle. Stopping here could hide versions for ever, so ask for everything at once.
    entries = list(search(LARGEST_PAGE, None))
    if len(entries) >= LARGEST_PAGE:
        raise ServiceError("The MLflow registry keeps repeating a page, so some versions cannot be listed.")
    found.update((identity(entry), entry) for entry in entries)
    return list(found.values())


def listing_of(version: "ModelVersion", aliases: Mapping[str, object]) -> Listing:
    number, facts = str(version.version), stated_facts(version.tags, version.description)
    return Listing(
        model=listed_name(version.name),
        version=number,
        # Not the time of the last update, which writing a verdict back would move.
        stamp=digest(version.creation_timestamp, version.source, version.run_id, facts),
        tags=dict(version.tags),
        aliases=frozenset(alias for alias, target in aliases.items() if str(target) == number),
    )


def _trouble(error: Exception, code: object, log_in: str) -> str:
    if code in {"UNAUTHENTICATED", "CUSTOMER_UNAUTHORIZED", "PERMISSION_DENIED"}:
        return f"refused vigil's credentials. {log_in}"
    if isinstance(error, ImportError):
        return f"keeps its files in a store that needs the Python package `{error.name}`"
    return f"is out of reach or answered with an error ({type(error.__context__ or error).__name__})"
