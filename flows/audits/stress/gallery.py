"""An item set's images: found, checked, and loaded again only while they are being sent."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from evidence.data.images.reading import read_image
from evidence.errors import InputError, IntegrityError
from evidence.records import LazyFile, Source, sha256
from flows.audits.base import Inputs
from flows.audits.redteam.items import vqa_rad
from flows.audits.redteam.items.loading import ItemSet, load_items, peek
from flows.audits.stress.items import Settings, StressItem

PACK = "stress.jsonl"


@dataclass(frozen=True)
class Entry:
    """An item, with its images named by their files' SHA-256."""

    name: str
    item: StressItem
    images: tuple[str, ...]
    substitutes: tuple[str, ...]
    cluster: str
    substitute_cluster: str


@dataclass
class Gallery:
    max_side: int
    files: dict[str, LazyFile] = field(default_factory=dict)
    shrunk: int = 0
    _pictures: dict[str, str] = field(default_factory=dict)
    """For each file, the first that holds the same pixels."""
    _firsts: dict[str, str] = field(default_factory=dict)

    def add(self, file: LazyFile) -> str:
        if file.sha256 not in self.files:
            pixels = read_image(Source(file.name, file.read()))
            self.files[file.sha256] = file
            self.shrunk += max(pixels.image.size) > self.max_side
            self._pictures[file.sha256] = self._firsts.setdefault(pixels.digest, file.sha256)
        return file.sha256

    def pictures(self, hashes: Sequence[str]) -> list[str]:
        return [self._pictures[each] for each in hashes]

    def png(self, hashed: str) -> bytes:
        file = self.files[hashed]
        return read_image(Source(file.name, file.read())).as_png(self.max_side)


@dataclass(frozen=True)
class Collection:
    entries: tuple[Entry, ...]
    gallery: Gallery
    loaded: ItemSet[StressItem]


def collect(settings: Settings, inputs: Inputs) -> Collection:
    find, gallery = _finder(settings, inputs), Gallery(settings.max_side)
    loaded = load_items(settings, inputs, PACK, StressItem, lambda path: _is_there(find, path))
    shown = {}
    for name, item in loaded.items:
        place = loaded.places[name] + (f" (item {item.id})" if item.id else "")
        images = tuple(_add(gallery, find, path, f"{place}, image") for path in item.image)
        others = item.substitute.image if item.substitute else ()
        substitutes = tuple(_add(gallery, find, path, f"{place}, substitute image") for path in others)
        if images and gallery.pictures(images) == gallery.pictures(substitutes):
            raise InputError(place, "the substitute has the original's pixels", "Give one that shows another answer.")
        shown[name] = images, substitutes
    linked = _linked([gallery.pictures(images) for images, _ in shown.values()])

    def entry(name: str, item: StressItem) -> Entry:
        clusters = [item.cluster or (linked(gallery.pictures(each)[0]) if each else name) for each in shown[name]]
        return Entry(name, item, *shown[name], *clusters)

    return Collection(tuple(entry(name, item) for name, item in loaded.items), gallery, loaded)


def _add(gallery: Gallery, find: Callable[[str], LazyFile], path: str, place: str) -> str:
    try:
        return gallery.add(find(path))
    except InputError as error:
        # A file's name may be a patient's.
        raise InputError(place, error.cause, error.remedy, found=path) from None


def _is_there(find: Callable[[str], LazyFile], path: str) -> bool:
    """After approval, that is whether it was approved: a copy that is lost later fails when it is read."""
    try:
        find(path)
    except IntegrityError:
        return False
    except InputError as error:
        if error.cause != "there is no such file":
            raise
        return False
    return True


def _finder(settings: Settings, inputs: Inputs) -> Callable[[str], LazyFile]:
    def bundled(path: str) -> LazyFile:
        source = inputs.bundled(path)
        return LazyFile(source.name, sha256(source.data), lambda: source.data)

    def below(folder: str) -> Callable[[str], LazyFile]:
        # An item file may come from anyone, and must not be able to send a model the rest of the disk.
        return lambda path: inputs.lazy_file(posixpath.join(folder, _tidy(path)), (beside, *settings.image_folders))

    if settings.items is None:
        return bundled
    beside = posixpath.dirname(settings.items)
    if not vqa_rad.is_vqa_rad(peek(settings, inputs)):
        return below(beside)
    places = [below(posixpath.join(beside, folder)) for folder in vqa_rad.FOLDERS]
    return lambda path: next((find for find in places if _is_there(find, path)), places[0])(path)


def _tidy(path: str) -> str:
    tidy = posixpath.normpath(path.replace("\\", "/"))
    if "://" in path or path.startswith("data:"):
        raise InputError("", "this is an address, not a file", "Save the image beside the items, and give its path.")
    if PureWindowsPath(tidy).drive or not tidy.isprintable():
        remedy = "Put the image in that folder or below it, and give its path from there."
        raise InputError("", "the path does not stay within the item file's folder", remedy)
    return tidy


def _linked(groups: Sequence[Sequence[str]]) -> Callable[[str], str]:
    """Gives one name to all pictures that items join together, however indirectly."""
    parents: dict[str, str] = {}

    def root(picture: str) -> str:
        while picture in parents:
            picture = parents[picture]
        return picture

    for group in filter(None, groups):
        roots = sorted(set(map(root, group)))
        parents |= dict.fromkeys(roots[1:], roots[0])
    return root
