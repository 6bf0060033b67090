"""One installation: its settings and its stores."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

from compliance.records.history import History
from evidence.errors import InputError, IntegrityError, full_disk_explained
from evidence.records import sha256
from evidence.settings import Settings
from evidence.stores.database import Database, now
from evidence.stores.leases import Leases
from evidence.stores.objects import ObjectStore
from evidence.stores.pseudonyms import Pseudonyms
from evidence.stores.urls import open_store
from registry.sources import open_registry
from registry.sources.base import Listing, Registry, Submission


class Installation:
    """The settings and three stores: the permanent ledger and vault, and the erasable workspace for patient data."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings = settings or Settings.from_environment()
        try:
            with full_disk_explained():
                settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
                if Path(settings.registry_url) == settings.home / "registry":
                    Path(settings.registry_url).mkdir(exist_ok=True)
            self.database = Database(settings.database_url, settings.home)
        except OSError as error:
            cause = f"{settings.home} cannot be written: {error.strerror}"
            raise InputError("VIGIL_HOME", cause, "Name a folder that this user may write to.") from None
        self.vault = open_store(settings.vault_url)
        self.workspace = open_store(settings.workspace_url, settings.home)  # no patient data in TMPDIR
        self.leases = Leases(self.database, settings.home / "locks")
        check_apart(self.vault, self.workspace)

    @cached_property
    def registry(self) -> Registry:
        return open_registry(self.settings.registry_url)

    @cached_property
    def pseudonyms(self) -> Pseudonyms:
        return Pseudonyms(self.database)

    def history(self, model: str) -> History:
        with self.database.reading() as connection:
            return History.read(connection, model)

    def listings(self, model: str) -> list[Listing]:
        """The registry's versions of a model. Those who only audit files need not have a registry at all."""
        try:
            return self.registry.versions(model)
        except InputError:
            return []

    @contextmanager
    def fetch(self, listing: Listing) -> Iterator[Submission]:
        with self.registry.fetch(listing) as submission:
            yield self.as_recorded(submission)

    def as_recorded(self, submission: Submission) -> Submission:
        """A version that the ledger knows by its model's file alone, without its MLflow folder, stays that version.

        Its verdict, its release and the comparisons with it all name that fingerprint.
        """
        version = submission.version
        if not (version.artifact and version.artifact.folder):
            return submission
        bare = version.model_copy(update={"artifact": version.artifact.model_copy(update={"folder": None})})
        history = self.history(version.model)
        known = {(each.version.version, each.fingerprint) for each in history.decisions if each.verdict != "invalid"}
        used = {(each.version, each.fingerprint) for each in history.deployments}
        return replace(submission, version=bare) if (bare.version, bare.fingerprint) in known | used else submission

    def retain_until(self) -> datetime:
        return now() + timedelta(days=self.settings.retention_days)

    def replace(self, key: str, data: bytes) -> None:
        """Write to the workspace over whatever a killed attempt left there."""
        self.workspace.replace(key, [data])

    def keep(self, data: bytes) -> str:
        """Put a copy in the workspace, under its SHA-256."""
        hashed = sha256(data)
        try:
            self.workspace.put(_copy(hashed), data)
        except IntegrityError:  # a damaged copy, which these bytes mend
            self.replace(_copy(hashed), data)
        return hashed

    def keep_pieces(self, hashed: str, pieces: Iterable[bytes]) -> None:
        """As `keep`, for a large file whose SHA-256 is known."""
        if not self.is_kept(hashed):
            self.workspace.replace(_copy(hashed), pieces)

    def kept(self, hashed: str, what: str) -> bytes:
        return kept_in(self.workspace, hashed, what)

    def is_kept(self, hashed: str) -> bool:
        return self.workspace.exists(_copy(hashed))

    def discard(self, hashed: str) -> None:
        self.workspace.delete(_copy(hashed))


def kept_in(workspace: ObjectStore, hashed: str, what: str) -> bytes:
    """The copy with this SHA-256."""
    data = workspace.get(_copy(hashed))
    if data is None or sha256(data) != hashed:
        raise IntegrityError(f"The workspace's copy of {what} {'is gone' if data is None else 'has changed'}.")
    return data


def _copy(hashed: str) -> str:
    return f"files/{hashed}"


def check_apart(vault: ObjectStore, workspace: ObjectStore) -> None:
    """Refuse a workspace that overlaps the vault."""
    permanent, erasable = (store.location("x").removesuffix("x") for store in (vault, workspace))
    if permanent.startswith(erasable) or erasable.startswith(permanent):
        cause = "the workspace, which holds patient data and is erased, overlaps the permanent vault"
        raise InputError("VIGIL_WORKSPACE_URL", cause, "Give each its own folder, bucket or prefix.")
