"""A registry that is a folder of `<model>/<version>/version.yaml`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evidence.data.documents import SIZE_LIMIT, parse_yaml
from evidence.data.files import read_file
from evidence.errors import InputError, ServiceError
from evidence.records import digest
from evidence.records.versions import MASK_SUFFIXES, natural_key
from registry.sources.base import Listing, Registry, Submission
from registry.sources.versions.model_files import find_model
from registry.sources.versions.model_folders import MANIFEST
from registry.sources.versions.version_file import listed_name, read_facts, read_version_file

FILE_NAMES = ("version.yaml", "version.yml")

log = logging.getLogger(__name__)


class FolderRegistry(Registry):
    """A folder of versions. Each counts once it holds a version file, so that file is the one to write last."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(str(path), "there is no such folder", "Create it, or correct VIGIL_REGISTRY_URL.")
        self.path = path.resolve()

    def versions(self, model: str | None = None) -> list[Listing]:
        return [
            Listing(listed_name(folder.parent.name), listed_name(folder.name), _stamp(files))
            for folder in self._version_folders(model)
            if (files := _version_files(folder))
        ]

    @contextmanager
    def fetch(self, listing: Listing) -> Iterator[Submission]:
        folders = [each for each in self._version_folders(listing.model) if listed_name(each.name) == listing.version]
        files = [file for folder in folders for file in _version_files(folder)]
        if len(files) != 1:
            cause = "there are several version files" if files else "there is no version file"
            raise InputError(str(self.path / listing.model / listing.version), cause, "Keep one, named version.yaml.")
        submission = read_version_file(files[0])
        for key in ("model", "version"):
            stated, expected = getattr(submission.version, key), getattr(listing, key)
            if stated != expected:
                place = parse_yaml(read_file(files[0], SIZE_LIMIT)).place(key)
                cause = f"the file says `{stated}`, but its folder is named `{expected}`"
                raise InputError(place, cause, "Make the two agree.")
        yield submission

    def _version_folders(self, model: str | None) -> list[Path]:
        models = _subfolders(self.path)
        if model is not None:
            return [
                each
                for folder in models
                if listed_name(folder.name) == listed_name(model)
                for each in _subfolders(folder)
            ]
        versions = []
        for folder in models:
            try:
                versions += _subfolders(folder)
            except ServiceError as error:
                # One closed folder, such as a disk's lost+found, must not hide the other models.
                log.warning("%s", error)
        return versions


def _subfolders(folder: Path) -> list[Path]:
    try:
        found = [each for each in folder.iterdir() if not each.name.startswith(".") and each.is_dir()]
    except OSError as error:
        raise ServiceError(f"The registry's folder {folder} cannot be read: {error.strerror}.") from None
    return sorted(found, key=lambda each: (natural_key(each.name), each.name))


def _version_files(folder: Path) -> list[Path]:
    try:
        return sorted(each for each in folder.iterdir() if each.name.lower() in FILE_NAMES)
    except OSError:
        # It may well be a version, so list it, and let reading it say what is wrong.
        return [folder / FILE_NAMES[0]]


def _stamp(version_files: list[Path]) -> str:
    """Covers every file that the version names, wherever it lies, without reading the large ones."""
    file = version_files[0]
    watched, names = list(version_files), []
    with suppress(InputError, OSError):
        facts = read_facts(parse_yaml(read_file(file, SIZE_LIMIT)))
        watched += [file.parent / name for name in facts.tables.values()]
        if facts.predictions:  # whose masks lie in this folder, and are found sooner than the table is read
            watched += sorted(each for each in file.parent.rglob("*") if each.name.lower().endswith(MASK_SUFFIXES))
        if facts.artifact:
            artifact = file.parent / facts.artifact
            watched.append(artifact / MANIFEST)
            model = find_model(artifact, str(file))
            watched += filter(None, (model.path, *model.folder.values()))
            names = list(model.folder)
    return digest([_status(path) for path in watched], *names)


def _status(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    # A copy can keep the size and the modification time, but not the time of change.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
