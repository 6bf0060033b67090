"""The home, the database, the vault and the workspace."""

import os
import secrets
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import create_engine, inspect, select, text

from compliance.records.events import Seal
from evidence.errors import InputError, IntegrityError, ServiceError
from evidence.settings import RETENTION_DAYS, Settings
from evidence.stores import ledger, schema
from evidence.stores.database import Database
from evidence.stores.objects import ObjectStore
from evidence.stores.s3 import S3Store
from evidence.stores.urls import open_store
from flows.installation import Installation, check_apart
from vigil.doctor.findings import UNREAD, Finding, Visit, ok, problem, warning

_GIGABYTE = 1 << 30
_TOO_LITTLE, _LITTLE = 0.2, 2
_MAKE_ROOM = "Free some space, or move it to a larger disk."


class _AsItIs(Installation):
    """For reading the database. An ordinary `Installation` would make the home and migrate."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings, self.database = settings, database


def home(visit: Visit) -> Finding:
    folder = visit.settings.home
    if trouble := _of_folder(folder, "VIGIL_HOME"):
        return trouble
    if not folder.exists():
        return warning(f"{folder} does not exist yet.", "It is made on first use. If vigil has run, check VIGIL_HOME.")
    return ok(f"{folder}, with {_free(folder):,.1f} GB free.")


def database(visit: Visit) -> Finding:
    opened = Database(visit.settings.database_url, visit.settings.home, as_it_is=True)
    url, kind = opened.engine.url, "Postgres"
    if url.get_backend_name() == "sqlite":
        path, kind = Path(url.database or ""), "SQLite"
        if not path.exists():
            visit.unread = False
            return _never_used(f"There is no {path} yet.")
        if not os.access(path, os.R_OK | os.W_OK):
            return problem(f"This user may not read and write {path}.", "Run vigil as the file's owner.")
        opened.engine = create_engine(url)  # vigil's own engine sets the file's journal mode as it connects
    try:
        with opened.reading() as connection:
            known = inspect(connection).has_table("vigil_revision")
            revision = connection.scalar(text("SELECT version_num FROM vigil_revision")) if known else None
    except ServiceError as error:
        return _unreached(kind, str(error))
    finally:
        opened.engine.dispose()
    if revision is None:
        visit.unread = False
        return _never_used(f"{kind} answers, and has none of vigil's tables yet.")
    found = f"{kind}, at revision {revision}"
    if revision > schema.REVISION:
        return problem(f"{found}, which a newer vigil wrote.", "Upgrade vigil.")
    if revision < schema.REVISION:
        return warning(f"{found}. The next command migrates it to {schema.REVISION}.", "Back it up first.")
    visit.installation, visit.unread = _AsItIs(visit.settings, opened), False
    return ok(f"{found}.")


def vault(visit: Visit) -> Finding:
    """Nothing is written, as it could never be taken out again."""
    store, days = open_store(visit.settings.vault_url), visit.settings.retention_days
    place = _place(store)
    if not isinstance(store, S3Store):
        remedy = "For records that must be kept, use an S3 bucket with Object Lock."
        unlocked = warning(f"{place} is a folder, which only its permissions protect.", remedy)
        return _of_folder(Path(place), "VIGIL_VAULT_URL") or _lost_dossier(visit, store) or unlocked
    next(store.keys(), None)
    if lost := _lost_dossier(visit, store):
        return lost
    if not store.has_object_lock():
        versions = "keeps versions" if store.is_versioned() else "keeps no versions"
        return warning(f"{place} has no Object Lock, and {versions}.", "Use a bucket that was made with Object Lock.")
    found = f"{place} keeps versions, and Object Lock holds each new dossier for {days:,} day{'s' * (days != 1)}."
    return ok(found) if days >= RETENTION_DAYS else warning(found, "For ten years, unset VIGIL_RETENTION_DAYS.")


def workspace(visit: Visit) -> Finding:
    """A few bytes are written, read and erased."""
    store = open_store(visit.settings.workspace_url)
    check_apart(open_store(visit.settings.vault_url), store)
    place = _place(store)
    if isinstance(store, S3Store):
        if store.has_object_lock():
            detail = f"{place} has Object Lock, which could keep patient data from being erased. Writing was not tried."
            return warning(detail, "Use a bucket without Object Lock.")
        _try_writing(store)
    elif trouble := _of_folder(Path(place), "VIGIL_WORKSPACE_URL"):
        return trouble
    elif not Path(place).exists():
        return ok(f"{place} will be made on first use.")
    else:
        with TemporaryDirectory(dir=place, prefix=".doctor-") as scratch:
            _try_writing(open_store(scratch))
    return ok(f"{place} can be written, read and erased.")


def field_database(visit: Visit) -> Finding:
    from evidence.data.tables.query import NAME, read_query  # slow to import

    try:
        list(read_query(visit.settings.field_database_url or "", "SELECT 1 AS one", "VIGIL_FIELD_DATABASE_URL"))
    except InputError as error:
        if error.place != NAME:  # a dialect that refuses the statement has still let vigil in
            raise
    return ok("It answers.")


def plans(visit: Visit) -> Finding:
    if visit.unread:
        return UNREAD
    if installation := visit.installation:
        with installation.database.reading() as connection:
            models = ledger.models(connection)
        visit.plans = [approval.plan for model in models for approval in installation.history(model).approvals[-1:]]
    if not visit.plans:
        return warning("No plan is approved, so nothing will be audited.", "Start one with `vigil init`.")
    return ok(f"{len(visit.plans):,} in force.")


def _never_used(detail: str) -> Finding:
    return warning(detail, "The first command sets it up. If vigil has run, check VIGIL_DATABASE_URL and VIGIL_HOME.")


def _unreached(kind: str, said: str) -> Finding:
    """The driver's words name the user, and part of a password with an `@` in it as the host."""
    if "password" in said or "authentication" in said or 'role "' in said:
        return problem(f"{kind} refused the user or the password.", "Correct VIGIL_DATABASE_URL.")
    if "does not exist" in said:
        return problem(f"{kind} has no database of that name.", "Create it, or correct VIGIL_DATABASE_URL.")
    return problem(f"{kind} cannot be reached or used.", "Check VIGIL_DATABASE_URL, and that the server is up.")


def _lost_dossier(visit: Visit, store: ObjectStore) -> Finding | None:
    if visit.installation is None:
        return None
    entries = schema.ledger.c
    with visit.installation.database.reading() as connection:
        last = connection.scalar(
            select(entries.body).where(entries.kind == Seal.KIND).order_by(entries.position.desc()).limit(1)
        )
    try:
        if last:
            store.read(Seal.model_validate_json(last).dossier)
    except IntegrityError as error:
        remedy = "Check that VIGIL_VAULT_URL names this ledger's vault, and run `vigil ledger verify`."
        return problem(f"The latest dossier is not as it was filed: {error}.", remedy)
    return None


def _try_writing(store: ObjectStore) -> None:
    stored = store.put(f"doctor-{secrets.token_hex(8)}", b"Written by vigil doctor. It can be deleted.")
    try:
        store.read(stored)
    finally:
        store.delete(stored.key)


def _place(store: ObjectStore) -> str:
    return store.location("x").removesuffix("/x")


def _of_folder(folder: Path, setting: str) -> Finding | None:
    """What is wrong with a folder or, if it is yet to be made, with the one that would hold it."""
    nearest = _nearest(folder)
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return problem(f"{nearest} is not a folder that this user may write to.", f"Mend that, or {setting}.")
    if (free := _free(nearest)) < _LITTLE:
        return (problem if free < _TOO_LITTLE else warning)(f"{folder} has only {free:.2f} GB free.", _MAKE_ROOM)
    return None


def _nearest(folder: Path) -> Path:
    return next(each for each in (folder, *folder.parents) if os.path.lexists(each))


def _free(folder: Path) -> float:
    return shutil.disk_usage(folder).free / _GIGABYTE
